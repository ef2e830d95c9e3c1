//! The rows of one partition in one batch.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::partition::{TopicId, TopicPartition};

/// The rows of one partition in a batch, and the offsets that they span.
#[derive(Debug, Clone)]
pub struct Segment {
    pub(crate) partition: TopicPartition,
    pub(crate) topic_id: TopicId,
    pub(crate) offsets: Range<i64>,
    pub(crate) rows: Range<usize>,
    pub(in crate::consumer) delivery_epoch: Arc<DeliveryEpoch>,
    /// The ack that this segment belongs to, if its rows went to several outputs that each ack
    /// them.
    pub(crate) branch: usize,
}

impl Segment {
    /// The partition that the rows come from.
    pub fn partition(&self) -> &TopicPartition {
        &self.partition
    }

    /// The topic's id, if the cluster has such ids.
    pub fn topic_id(&self) -> Option<TopicId> {
        self.topic_id.known()
    }

    /// The offsets that an ack of this segment settles. The range covers the offsets of all its
    /// rows, but not every offset in the range has a row.
    pub fn offsets(&self) -> Range<i64> {
        self.offsets.clone()
    }

    /// Where the rows lie in the batch as it was delivered.
    pub fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    /// Whether acks of this segment have no effect any more, after an undo, a seek or a revocation.
    pub fn is_void(&self) -> bool {
        self.live_offsets().is_empty()
    }

    /// Whether an ack would still settle all of the segment's offsets. If not, some rows will be
    /// delivered again.
    pub fn is_whole(&self) -> bool {
        self.live_offsets() == self.offsets
    }

    /// Whether a log truncation has removed any of the segment's rows, so that other records may
    /// reuse their offsets.
    pub fn is_truncated(&self) -> bool {
        self.delivery_epoch.truncated_at.load(Ordering::Relaxed) < self.offsets.end
    }

    pub(crate) fn in_branch(&self, branch: usize) -> Self {
        Self { branch, ..self.clone() }
    }

    /// Returns the offsets that an ack would still settle. A log truncation can void just the end
    /// of a segment.
    pub(super) fn live_offsets(&self) -> Range<i64> {
        self.offsets.start
            ..self.offsets.end.min(self.delivery_epoch.void_from.load(Ordering::Relaxed))
    }
}

/// What became of a segment's rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Acked,
    Undone,
    Dropped,
}

/// A stretch of deliveries in which the position never went back.
#[derive(Debug)]
pub struct DeliveryEpoch {
    /// The first offset whose acks have no effect. It is only changed under the consumer's lock.
    void_from: AtomicI64,
    pub(super) truncated_at: AtomicI64,
}

impl DeliveryEpoch {
    pub(super) fn void_from(&self, offset: i64) {
        self.void_from.fetch_min(offset, Ordering::Relaxed);
    }
}

impl Default for DeliveryEpoch {
    fn default() -> Self {
        Self { void_from: i64::MAX.into(), truncated_at: i64::MAX.into() }
    }
}
