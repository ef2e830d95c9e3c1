//! What a pipeline's task needs of the consumer besides reading.

use super::offsets::{Cue, Position};
use super::{Consumer, Segment};
use crate::partition::{TopicId, TopicPartition};

/// Which log a partition's offsets belong to.
#[derive(Debug, Clone)]
pub struct Provenance {
    pub partition: TopicPartition,
    pub topic_id: TopicId,
    pub cluster_id: Option<String>,
}

impl Consumer {
    pub fn provenance(&self, at: &TopicPartition) -> Option<Provenance> {
        let topic_id = self.holdings.partitions.get(at)?.topic_id;
        Some(Provenance { partition: at.clone(), topic_id, cluster_id: self.cluster_id() })
    }

    /// Lets a partition start, unless it has been assigned anew since the reader heard of it.
    pub fn cue(&mut self, at: &TopicPartition, stored: Option<Position>) {
        let is_announced = self.holdings.inbox.has_announced(at);
        if let Some(partition) = self.holdings.partitions.get_mut(at).filter(|_| is_announced) {
            (partition.cue, self.is_stirred) = (Cue::Given(stored), true);
        }
    }

    pub fn set_all_paused(&mut self, is_paused: bool) {
        let all = Vec::from_iter(self.holdings.partitions.keys().cloned());
        _ = self.set_paused(&all, is_paused);
    }

    /// Has rows that await an ack await one from the segment's branch too.
    pub fn await_ack(&mut self, segment: &Segment) {
        if let Some(partition) = self.holdings.partitions.get_mut(&segment.partition) {
            partition.ledger.branch(segment);
        }
    }

    pub fn epoch_before(&self, segment: &Segment, offset: i64) -> Option<i32> {
        let partition =
            self.holdings.partitions.get(&segment.partition).filter(|_| segment.is_whole())?;
        Some(partition.ledger.epoch_before(offset))
    }
}

impl Segment {
    pub(crate) fn in_branch(&self, branch: usize) -> Self {
        Self { branch, ..self.clone() }
    }
}
