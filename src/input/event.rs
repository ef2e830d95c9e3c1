//! What an input has to tell.

use arrow_array::RecordBatch;

use super::Ack;
use crate::partition::TopicPartition;

/// What [`KafkaInput::next_event`](crate::KafkaInput::next_event) gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// At least one row, and the ack that settles them.
    Batch(RecordBatch, Ack),
    /// The input now owns these partitions. A seek made now comes before any of their rows.
    Assigned(Vec<TopicPartition>),
    /// These partitions are being taken away, and bring no more rows. Flush and ack what you hold
    /// of them: open acks have `revoke_timeout_ms`, counted from the start of the revocation.
    Revoking(Vec<TopicPartition>),
    /// These partitions are gone. Their acks do nothing, and their uncommitted rows come again,
    /// here or elsewhere.
    Lost(Vec<TopicPartition>),
}
