//! What a pipeline's task needs of the consumer besides reading.

use super::offsets::{OutputOffsets, Position, SinkOffsets};
use super::partition::Partition;
use super::{Consumer, Segment};
use crate::partition::{PartitionLog, TopicPartition};

impl Consumer {
    pub fn partition_log(&self, at: &TopicPartition) -> Option<PartitionLog> {
        let topic_id = self.state.partitions.get(at)?.topic_id.known();
        Some(PartitionLog { partition: at.clone(), topic_id, cluster_id: self.cluster_id() })
    }

    /// Supplies the outputs' offsets so that a partition can start. This does nothing if the
    /// partition was assigned again since the reader was told of it.
    pub fn set_output_offsets(&mut self, at: &TopicPartition, outputs: SinkOffsets) {
        let is_announced = self.state.inbox.has_announced(at);
        if let Some(partition) = self.state.partitions.get_mut(at).filter(|_| is_announced) {
            (partition.output_offsets, self.needs_poll) = (OutputOffsets::Given(outputs), true);
        }
    }

    /// The offset below which the outputs that resume from the group's commit already have all
    /// rows.
    pub fn commit_floor(&self, at: &TopicPartition) -> Option<i64> {
        Some(self.state.partitions.get(at)?.commit_floor?.offset)
    }

    pub fn frontiers(&self) -> Vec<(TopicPartition, Position)> {
        let frontier = |(at, Partition { ledger, .. }): (&TopicPartition, &Partition)| {
            let offset = ledger.frontier()?;
            Some((at.clone(), Position { offset, epoch: ledger.epoch_before(offset) }))
        };
        self.state.partitions.iter().filter_map(frontier).collect()
    }

    /// Makes rows that are not yet acked also wait for an ack from the segment's branch.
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
