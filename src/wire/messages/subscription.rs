//! What the members of a classic consumer group tell each other through the coordinator.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::partition::{TopicPartition, numbers_by_topic, partitions_of};
use crate::wire::declare::messages;
use crate::wire::{DecodeError, Field, Reader, Writer};

/// The protocol type of consumer groups.
pub const CONSUMER_PROTOCOL: &str = "consumer";

const NEWEST_VERSION: i16 = 3;

messages! {
    struct Subscription {
        topics: Vec<String>,
        user_data: Option<Bytes>,
        owned_partitions: Vec<PartitionsByName> [1..],
        generation_id: i32 [2..] = -1,
        rack_id: Option<String> [3..],
    }

    struct Assignment {
        assigned_partitions: Vec<PartitionsByName>,
        user_data: Option<Bytes>,
    }

    struct PartitionsByName {
        topic: String,
        partitions: Vec<i32>,
    }
}

impl Subscription {
    pub fn encode(&self) -> Bytes {
        encode(self)
    }

    pub fn decode(bytes: Bytes) -> Result<Self, DecodeError> {
        decode(bytes)
    }
}

impl Assignment {
    pub fn encode(partitions: &BTreeSet<TopicPartition>) -> Bytes {
        encode(&Self { assigned_partitions: PartitionsByName::list(partitions), user_data: None })
    }

    /// Decodes an assignment. A member that the group leader left out receives zero bytes.
    pub fn decode(bytes: Bytes) -> Result<BTreeSet<TopicPartition>, DecodeError> {
        if bytes.is_empty() {
            return Ok(BTreeSet::new());
        }
        Ok(PartitionsByName::flatten(decode::<Self>(bytes)?.assigned_partitions))
    }
}

impl PartitionsByName {
    pub fn list<'a>(partitions: impl IntoIterator<Item = &'a TopicPartition>) -> Vec<Self> {
        let topics = numbers_by_topic(partitions);
        topics.map(|(topic, partitions)| Self { topic: topic.into(), partitions }).collect()
    }

    pub fn flatten(topics: Vec<Self>) -> BTreeSet<TopicPartition> {
        topics.into_iter().flat_map(|it| partitions_of(&it.topic, it.partitions)).collect()
    }
}

fn encode(message: &impl Field) -> Bytes {
    let mut writer = Writer::new(NEWEST_VERSION, false);
    NEWEST_VERSION.write(&mut writer);
    message.write(&mut writer);
    writer.finish().into()
}

/// Newer versions only append fields, so whatever follows the known ones is ignored.
fn decode<T: Field>(bytes: Bytes) -> Result<T, DecodeError> {
    let version = Reader::new(bytes.clone(), 0, false).read()?;
    Reader::new(bytes.slice(size_of::<i16>()..), version, false).read()
}
