//! What a pipeline's task needs of the consumer besides reading.

use std::sync::atomic::Ordering;

use super::offsets::{OutputOffsets, Outputs, Position};
use super::partition::Partition;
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
        let topic_id = self.state.partitions.get(at)?.topic_id;
        Some(Provenance { partition: at.clone(), topic_id, cluster_id: self.cluster_id() })
    }

    /// Lets a partition start, unless it has been assigned anew since the reader heard of it.
    pub fn set_output_offsets(&mut self, at: &TopicPartition, outputs: Outputs) {
        let is_announced = self.state.inbox.has_announced(at);
        if let Some(partition) = self.state.partitions.get_mut(at).filter(|_| is_announced) {
            (partition.output_offsets, self.needs_poll) = (OutputOffsets::Given(outputs), true);
        }
    }

    /// The offset below which the outputs that go by the group's commit have all rows already.
    pub fn least_commit(&self, at: &TopicPartition) -> Option<i64> {
        Some(self.state.partitions.get(at)?.least_commit?.offset)
    }

    pub fn frontiers(&self) -> Vec<(TopicPartition, Position)> {
        let frontier = |(at, Partition { ledger, .. }): (&TopicPartition, &Partition)| {
            let offset = ledger.frontier()?;
            Some((at.clone(), Position { offset, epoch: ledger.epoch_before(offset) }))
        };
        self.state.partitions.iter().filter_map(frontier).collect()
    }

    /// Has rows that await an ack await one from the segment's branch too.
    pub fn await_ack(&mut self, segment: &Segment) {
        if let Some(partition) = self.state.partitions.get_mut(&segment.partition) {
            partition.ledger.branch(segment);
        }
    }

    pub fn is_revoking(&self, at: &TopicPartition) -> bool {
        self.state.partitions.get(at).is_some_and(|it| it.revocation.is_some())
    }

    pub fn epoch_before(&self, segment: &Segment, offset: i64) -> Option<i32> {
        let partition =
            self.state.partitions.get(&segment.partition).filter(|_| segment.is_whole())?;
        Some(partition.ledger.epoch_before(offset))
    }
}

impl Segment {
    /// Whether the log has lost any of its rows, so that others may come under their offsets.
    pub(crate) fn is_truncated(&self) -> bool {
        self.delivery_epoch.truncated_at.load(Ordering::Relaxed) < self.offsets.end
    }

    pub(crate) fn in_branch(&self, branch: usize) -> Self {
        Self { branch, ..self.clone() }
    }
}
