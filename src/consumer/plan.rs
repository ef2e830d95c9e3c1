//! Where a read starts and ends.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use crate::cluster::Metadata;
use crate::partition::{TopicId, TopicPartition};
use crate::sync::lock;

/// Where to read a partition from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// The oldest record.
    Earliest,
    /// After the newest record.
    Latest,
    /// This offset.
    Offset(i64),
    /// The first record with this timestamp or a later one, or else the end.
    Time(SystemTime),
}

/// Where a bounded read ends in each partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Until {
    /// At the end offsets seen on connecting: the last stable ones under `read_committed`.
    End,
    /// Before this offset. The read waits for a partition that has not yet come so far.
    Offset(i64),
    /// Before the first record with this timestamp or a later one, or else at the end. The read
    /// waits for a time that is still to come.
    Time(SystemTime),
}

/// Kafka's timestamps start in 1970, so an earlier time finds the same record as that.
pub fn epoch_millis(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(i64::MAX)
}

pub type Offsets = BTreeMap<TopicPartition, i64>;

/// What was looked up on connecting.
#[derive(Debug, Clone, Default)]
pub struct StartPlan {
    /// The topics as they were then.
    pub metadata: Metadata,
    /// Starts that overrule the commit.
    pub starts: Offsets,
    /// The partitions whose start has been committed or has lapsed. A stream's tasks and their
    /// restarts share this set.
    pub spent_starts: Arc<Mutex<BTreeSet<TopicPartition>>>,
    /// The commits on connecting, until their partitions are in the first assignment. One that
    /// comes later with another commit has been read by someone else, and its start has lapsed.
    pub commits: BTreeMap<TopicPartition, Option<i64>>,
    /// Starts that overrule a lower commit.
    pub floors: Offsets,
    pub ends: Ends,
}

#[derive(Debug, Clone, Default)]
pub enum Ends {
    #[default]
    Never,
    /// To be looked up for this timestamp, when its time has come.
    Due(Instant, i64),
    Known(Offsets),
}

impl StartPlan {
    pub fn start_of(&self, at: &TopicPartition) -> Option<i64> {
        self.starts.get(at).copied().filter(|_| !lock(&self.spent_starts).contains(at))
    }

    pub fn spend_start(&self, at: &TopicPartition) {
        lock(&self.spent_starts).insert(at.clone());
    }

    /// Whether the partition was there on connecting, in this very topic.
    pub fn knows(&self, at: &TopicPartition, topic_id: TopicId) -> bool {
        self.metadata.placement(at).is_some()
            && !self.metadata.topics[&at.topic].id.is_replaced_by(topic_id)
    }

    /// The first offset not to read. A partition that is younger than the ends has none to read.
    pub fn end_of(&self, at: &TopicPartition) -> i64 {
        match &self.ends {
            Ends::Never | Ends::Due(..) => i64::MAX,
            Ends::Known(ends) => ends.get(at).copied().unwrap_or(0),
        }
    }
}
