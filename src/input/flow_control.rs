//! Pausing an input's partitions from the side of a sink.

use std::sync::Arc;
use std::{fmt, slice};

use crate::consumer::Handle;
use crate::partition::TopicPartition;

/// Pauses and resumes the partitions of one input, so that a sink which is behind on one partition
/// still gets the others. [`Ack::flow_control`](crate::Ack::flow_control) gives it.
#[derive(Clone)]
pub struct FlowControl(pub(super) Arc<Handle>);

impl FlowControl {
    /// Stops the partition's rows. It does nothing if the input no longer owns the partition.
    pub fn pause(&self, partition: &TopicPartition) {
        _ = self.0.with(|consumer| consumer.set_paused(slice::from_ref(partition), true));
    }

    /// Lets the partition's rows go on from where they stopped.
    pub fn resume(&self, partition: &TopicPartition) {
        _ = self.0.with(|consumer| consumer.set_paused(slice::from_ref(partition), false));
    }
}

impl fmt::Debug for FlowControl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlowControl").finish_non_exhaustive()
    }
}
