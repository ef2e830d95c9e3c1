//! The names of topics and partitions.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

/// One partition of one topic. Cheap to clone.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TopicPartition {
    pub(crate) topic: Arc<str>,
    pub(crate) partition: i32,
}

impl TopicPartition {
    /// Names partition number `partition` of `topic`.
    pub fn new(topic: impl Into<Arc<str>>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }

    /// The topic's name.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition's number, from 0.
    pub fn partition(&self) -> i32 {
        self.partition
    }
}

/// Orders by topic name, and then by partition number.
impl Ord for TopicPartition {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        // A topic's partitions usually share one `Arc`, which saves comparing the strings.
        let topics = match Arc::ptr_eq(&self.topic, &other.topic) {
            true => Ordering::Equal,
            false => self.topic.cmp(&other.topic),
        };
        topics.then(self.partition.cmp(&other.partition))
    }
}

impl PartialOrd for TopicPartition {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic.escape_debug(), self.partition)
    }
}

impl fmt::Debug for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The id that distinguishes a topic from an earlier topic of the same name (KIP-516).
///
/// Displays as Kafka's tools print it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicId(pub(crate) [u8; 16]);

impl TopicId {
    /// `None` for the zero id, which stands for "this cluster has no topic ids".
    pub(crate) fn known(self) -> Option<Self> {
        (self != Self::default()).then_some(self)
    }

    /// Whether `newer` is known to be another topic.
    pub(crate) fn is_replaced_by(self, newer: Self) -> bool {
        self.known().zip(newer.known()).is_some_and(|(old, new)| old != new)
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Groups consecutive items of the same topic, as Kafka requests list them. The order is kept.
pub(crate) fn by_topic<'a, T>(
    items: impl IntoIterator<Item = (&'a TopicPartition, T)>,
) -> impl Iterator<Item = (&'a str, Vec<T>)> {
    let mut topics: Vec<(&str, Vec<T>)> = Vec::new();
    for (partition, item) in items {
        match topics.last_mut() {
            Some((topic, items)) if *topic == partition.topic() => items.push(item),
            _ => topics.push((partition.topic(), vec![item])),
        }
    }
    topics.into_iter()
}

/// Gathers the numbers of neighbouring partitions of one topic.
pub(crate) fn numbers_by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a TopicPartition>,
) -> impl Iterator<Item = (&'a str, Vec<i32>)> {
    by_topic(partitions.into_iter().map(|at| (at, at.partition)))
}

/// Names the given partitions of a topic, with one copy of its name.
pub(crate) fn partitions_of<N: IntoIterator<Item = i32>>(
    topic: &str,
    numbers: N,
) -> impl Iterator<Item = TopicPartition> + use<N> {
    let topic: Arc<str> = topic.into();
    numbers.into_iter().map(move |number| TopicPartition::new(topic.clone(), number))
}

/// A place in a partition's log: the offset of the next record to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// The offset of the next record.
    pub offset: i64,
    /// The leader epoch of the record before `offset`, or -1 if that is unknown. It lets the broker
    /// detect that the log was truncated.
    pub epoch: i32,
}

/// A partition, with the ids that tell its log from an earlier one of the same name.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct PartitionLog {
    /// The topic's name and the partition's number.
    pub partition: TopicPartition,
    /// The topic's id, if the cluster has such ids. It changes when the topic is re-created.
    pub topic_id: Option<TopicId>,
    /// The cluster's id, if it has one.
    pub cluster_id: Option<String>,
}
