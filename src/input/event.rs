//! The events that an input reports.

use arrow_array::RecordBatch;

use super::Ack;
use crate::partition::TopicPartition;

/// What [`KafkaInput::next_event`](crate::KafkaInput::next_event) gives.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A batch of at least one row, and the ack that settles its rows.
    Batch(RecordBatch, Ack),
    /// The input now owns these partitions. A seek made now takes effect before any of their rows
    /// are delivered.
    Assigned(Vec<TopicPartition>),
    /// These partitions are being revoked, and deliver no more rows. Flush and ack the rows that
    /// you hold from them: the input waits for open acks for `revoke_timeout_ms`, counted from the
    /// start of the revocation.
    Revoking(Vec<TopicPartition>),
    /// The input no longer owns these partitions. Their acks have no effect, and their uncommitted
    /// rows will be read again, by this input or by another member.
    Lost(Vec<TopicPartition>),
}
