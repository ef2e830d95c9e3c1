//! Finding a truncated log on a broker whose Fetch cannot report one.
//!
//! From version 12, a fetch states the epoch of the last record read, and the leader answers if its
//! log has diverged (KIP-595). An older broker is asked with OffsetForLeaderEpoch, once for each
//! leader epoch and before the fetch (KIP-320). Its answer is put into the fetch response, as a
//! newer broker would have given it.

use std::collections::BTreeMap;

use super::session::PartitionFetch;
use crate::partition::{TopicPartition, by_topic};
use crate::wire::ErrorCode;
use crate::wire::messages::*;

/// The positions in one fetch whose last record was read from an earlier leader.
#[derive(Debug, Clone, Default)]
pub struct Validation(pub(super) BTreeMap<TopicPartition, PartitionFetch>);

impl Validation {
    /// The first version of Fetch that validates positions by itself.
    pub const FETCH_VERSION: i16 = 12;

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn request(&self) -> OffsetForLeaderEpochRequest {
        let partitions = self.0.iter().map(|(at, want)| {
            let (current_leader_epoch, leader_epoch) = (want.leader_epoch, want.last_epoch);
            (
                at,
                OffsetForLeaderPartition {
                    partition: at.partition,
                    current_leader_epoch,
                    leader_epoch,
                },
            )
        });
        let topic =
            |(name, partitions): (&str, _)| OffsetForLeaderTopic { topic: name.into(), partitions };
        OffsetForLeaderEpochRequest {
            topics: by_topic(partitions).map(topic).collect(),
            ..Default::default()
        }
    }

    /// Replaces the fetched data of each partition that has diverged, or could not be validated.
    pub fn apply(&self, answer: OffsetForLeaderEpochResponse, fetched: &mut FetchResponse) {
        for OffsetForLeaderTopicResult { topic, partitions } in answer.topics {
            let divergence_or_error = |end: EpochEndOffset| {
                divergence_or_error(
                    self.0.get(&TopicPartition::new(topic.as_str(), end.partition))?,
                    &end,
                )
            };
            let objections = Vec::from_iter(partitions.into_iter().filter_map(divergence_or_error));
            for same in fetched.responses.iter_mut().filter(|it| it.topic == topic) {
                same.partitions.retain(|data| {
                    objections.iter().all(|it| it.partition_index != data.partition_index)
                });
            }
            fetched.responses.push(FetchedTopic {
                topic,
                partitions: objections,
                ..Default::default()
            });
        }
    }
}

/// Turns an error or a divergence into the partition data that a newer broker's Fetch would give. A
/// broker that keeps no leader epochs answers -1, and then no divergence can be detected.
fn divergence_or_error(want: &PartitionFetch, end: &EpochEndOffset) -> Option<FetchedPartition> {
    let data = FetchedPartition {
        partition_index: end.partition,
        error_code: end.error_code,
        ..Default::default()
    };
    if end.error_code != ErrorCode::NONE {
        return Some(data);
    }
    let is_known = end.leader_epoch >= 0 && end.end_offset >= 0;
    let has_diverged = end.leader_epoch < want.last_epoch || end.end_offset < want.offset;
    let diverging_epoch = EpochEnd { epoch: end.leader_epoch, end_offset: end.end_offset };
    (is_known && has_diverged).then_some(FetchedPartition { diverging_epoch, ..data })
}
