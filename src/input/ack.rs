//! Settling the rows of a batch.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_buffer::ScalarBuffer;

use crate::consumer::{Handle, Segment, Verdict};

/// Settles the rows of one batch, or a part of them.
///
/// Acks may come in any order and from any thread, and wait for no I/O. An offset is committed
/// only when every row before it is acked. An ack that is dropped unsettled therefore
/// stops its partitions' commits, and logs a warning.
#[must_use = "an ack that is dropped unsettled holds back the commit"]
pub struct Ack {
    consumer: Arc<Handle>,
    segments: Vec<Segment>,
    /// The offset of each row of the whole batch.
    offsets: ScalarBuffer<i64>,
    is_settled: AtomicBool,
}

impl Ack {
    pub(super) fn new(
        consumer: Arc<Handle>,
        segments: Vec<Segment>,
        offsets: ScalarBuffer<i64>,
    ) -> Self {
        Self { consumer, segments, offsets, is_settled: AtomicBool::new(false) }
    }

    /// Says that the rows are dealt with, so that their offsets may be committed.
    pub fn ack(&self) {
        self.settle(Verdict::Acked);
    }

    /// Has the rows delivered again, with all later rows of their partitions, even after
    /// [`ack`](Self::ack). The acks of all those rows become void.
    pub fn undo(&self) {
        self.settle(Verdict::Undone);
    }

    /// One segment for each partition, in the order of the rows.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// Gives one ack for each segment.
    pub fn split_by_partition(mut self) -> Vec<Self> {
        let segments = std::mem::take(&mut self.segments);
        segments.into_iter().map(|segment| self.part(vec![segment])).collect()
    }

    /// Gives one ack for the rows before `row` and one for the rest. Either may be empty.
    ///
    /// Rows keep the numbers that they have in the batch, also in an ack that was split off.
    pub fn split_at(mut self, row: usize) -> (Self, Self) {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for mut segment in std::mem::take(&mut self.segments) {
            if row <= segment.rows.start {
                after.push(segment);
                continue;
            }
            if row < segment.rows.end {
                let mut rest = segment.clone();
                (rest.rows.start, rest.offsets.start) = (row, self.offsets[row]);
                (segment.rows.end, segment.offsets.end) = (row, self.offsets[row]);
                after.push(rest);
            }
            before.push(segment);
        }
        (self.part(before), self.part(after))
    }

    pub(crate) fn is_of(&self, consumer: &Arc<Handle>) -> bool {
        Arc::ptr_eq(&self.consumer, consumer)
    }

    fn part(&self, segments: Vec<Segment>) -> Self {
        let is_settled = AtomicBool::new(self.is_settled.load(Ordering::Relaxed));
        Self {
            consumer: self.consumer.clone(),
            segments,
            offsets: self.offsets.clone(),
            is_settled,
        }
    }

    fn settle(&self, verdict: Verdict) {
        self.is_settled.store(true, Ordering::Relaxed);
        self.consumer
            .with(|consumer| self.segments.iter().for_each(|it| consumer.settle(it, verdict)));
    }
}

impl Drop for Ack {
    fn drop(&mut self) {
        if !*self.is_settled.get_mut() && !self.segments.is_empty() {
            self.settle(Verdict::Dropped);
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.segments.iter().map(|it| (&it.partition, &it.offsets))).finish()
    }
}
