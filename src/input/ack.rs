//! Settling the rows of a batch.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use arrow_array::RecordBatch;
use arrow_buffer::{BooleanBuffer, ScalarBuffer};

use crate::batch::Raw;
use crate::consumer::{Handle, Segment, Verdict};
use crate::format::OriginalJson;
use crate::sync::lock;

/// Settles the rows of one batch, or a part of them.
///
/// Acks may come in any order and from any thread, and wait for no I/O. An offset is committed
/// only when every row before it is acked. An ack that is dropped unsettled therefore
/// stops its partitions' commits, and logs a warning.
///
/// ```no_run
/// # fn example(ack: kafletch::Ack, written_rows: usize) {
/// let (written, rest) = ack.split_at(written_rows);
/// written.ack();
/// rest.undo();
/// # }
/// ```
#[must_use = "an ack that is dropped unsettled holds back the commit"]
pub struct Ack {
    issuer: Issuer,
    segments: Vec<Segment>,
    /// The offset of each row of the whole batch.
    offsets: ScalarBuffer<i64>,
    raw: Option<Arc<Raw>>,
    /// The text of the batch's JSON keys and values, for as long as their columns exist.
    pub(crate) originals: [Weak<OriginalJson>; 2],
    is_settled: AtomicBool,
}

/// Whom an ack answers to.
#[derive(Clone)]
enum Issuer {
    Kafka(Arc<Handle>),
    /// With the rows that this part of the ack stands for.
    Callback(Arc<Callback>, Range<usize>),
}

type Call = Box<dyn FnOnce(bool) + Send>;

/// Shared by the parts of an ack that [`Ack::from_fn`] has made.
struct Callback {
    unsettled_parts: AtomicUsize,
    call: Mutex<Option<Call>>,
    witness: OnceLock<Arc<AtomicBool>>,
}

impl Callback {
    fn settle_part(&self, is_acked: bool) {
        if self.unsettled_parts.fetch_sub(1, Ordering::AcqRel) > 1 && is_acked {
            return;
        }
        let Some(call) = lock(&self.call).take() else { return };
        if let Some(witness) = self.witness.get() {
            witness.fetch_or(is_acked, Ordering::Relaxed);
        }
        call(is_acked);
    }
}

impl Ack {
    pub(super) fn new(
        consumer: Arc<Handle>,
        segments: Vec<Segment>,
        offsets: ScalarBuffer<i64>,
        raw: Option<Raw>,
    ) -> Self {
        Self {
            issuer: Issuer::Kafka(consumer),
            segments,
            offsets,
            raw: raw.map(Arc::new),
            originals: Default::default(),
            is_settled: false.into(),
        }
    }

    /// An ack for a source of your own. It has no segments.
    ///
    /// `settled` is called once, and must not block. It gets true when the ack and all that was split
    /// off it are acked, and false as soon as any part is undone or dropped. The source should then
    /// deliver the rows again. A part without rows does not count. The ack learns how many rows it
    /// has when the source gives it to its task.
    pub fn from_fn(settled: impl FnOnce(bool) + Send + 'static) -> Self {
        let call = Mutex::new(Some(Box::new(settled) as _));
        let callback = Callback { unsettled_parts: 1.into(), call, witness: OnceLock::new() };
        let (issuer, offsets) =
            (Issuer::Callback(callback.into(), 0..usize::MAX), Vec::new().into());
        Self {
            issuer,
            segments: Vec::new(),
            offsets,
            raw: None,
            originals: Default::default(),
            is_settled: false.into(),
        }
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

    /// Gives one ack for each segment, or itself if it is not from Kafka.
    pub fn split_by_partition(mut self) -> Vec<Self> {
        if let Issuer::Callback(..) = self.issuer {
            return vec![self];
        }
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
        let mut parts = (self.part(before), self.part(after));
        if let Issuer::Callback(_, rows) = &self.issuer {
            let middle = row.clamp(rows.start, rows.end);
            parts.0.narrow(rows.start..middle);
            parts.1.narrow(middle..rows.end);
        }
        // Its parts stand for it now.
        self.ack();
        parts
    }

    /// The offset of each row of the whole batch.
    pub(crate) fn offsets(&self) -> &[i64] {
        &self.offsets
    }

    /// What the `key` or the `value` of a batch was decoded from, if that is JSON and is unchanged.
    pub(crate) fn original_json(
        &self,
        batch: &RecordBatch,
        part: &str,
    ) -> Option<Arc<OriginalJson>> {
        self.originals.iter().filter_map(Weak::upgrade).find(|it| it.is_of(batch, part))
    }

    /// Fits it to a batch that has only the `kept` rows. Each segment is undone from its row in
    /// `ends` on. Rows that are left out before that are settled with their neighbours.
    pub(super) fn keep(&mut self, kept: &BooleanBuffer, ends: &[usize]) {
        let mut next_row = 0;
        for (segment, end) in std::mem::take(&mut self.segments).into_iter().zip(ends) {
            let (mut before, after) = self.part(vec![segment]).split_at(*end);
            after.undo();
            let count = before
                .segments
                .first()
                .map_or(0, |it| kept.slice(it.rows.start, it.rows.len()).count_set_bits());
            if let Some(mut segment) = before.segments.pop_if(|_| count > 0) {
                segment.rows = next_row..next_row + count;
                self.segments.push(segment);
            }
            before.ack();
            next_row += count;
        }
        self.offsets = kept.set_indices().map(|row| self.offsets[row]).collect();
        self.raw = self.raw.take().map(|raw| raw.copy(kept.set_indices()).into());
    }

    pub(crate) fn consumer(&self) -> Option<&Arc<Handle>> {
        if let Issuer::Kafka(consumer) = &self.issuer { Some(consumer) } else { None }
    }

    pub(crate) fn is_of(&self, consumer: &Arc<Handle>) -> bool {
        matches!(&self.issuer, Issuer::Kafka(own) if Arc::ptr_eq(own, consumer))
    }

    /// Has a part of an ack of [`from_fn`](Self::from_fn) stand for these rows. With none, nothing
    /// is left for it to settle.
    fn narrow(&mut self, to: Range<usize>) {
        if let Issuer::Callback(_, rows) = &mut self.issuer {
            *rows = to.clone();
        }
        if to.is_empty() {
            self.ack();
        }
    }

    fn part(&self, segments: Vec<Segment>) -> Self {
        let is_settled = self.is_settled.load(Ordering::Relaxed);
        if let (Issuer::Callback(callback, _), false) = (&self.issuer, is_settled) {
            callback.unsettled_parts.fetch_add(1, Ordering::Relaxed);
        }
        Self {
            issuer: self.issuer.clone(),
            segments,
            offsets: self.offsets.clone(),
            raw: self.raw.clone(),
            originals: self.originals.clone(),
            is_settled: is_settled.into(),
        }
    }

    fn settle(&self, verdict: Verdict) {
        let was_settled = self.is_settled.swap(true, Ordering::Relaxed);
        match &self.issuer {
            Issuer::Kafka(_) if self.segments.is_empty() => {}
            Issuer::Kafka(consumer) => {
                consumer.with(|consumer| {
                    self.segments.iter().for_each(|it| consumer.settle(it, verdict))
                });
            }
            Issuer::Callback(..) if was_settled => {}
            Issuer::Callback(callback, _) => callback.settle_part(verdict == Verdict::Acked),
        }
    }
}

impl Ack {
    /// Gives an ack for each of `count` outputs. A row is acked when all have acked it.
    pub(crate) fn fork(self, count: usize) -> Vec<Self> {
        let branch = |branch| {
            let segments: Vec<_> = self.segments.iter().map(|it| it.in_branch(branch)).collect();
            if let Issuer::Kafka(consumer) = &self.issuer {
                consumer.with(|consumer| segments.iter().for_each(|it| consumer.await_ack(it)));
            }
            self.part(segments)
        };
        let mut acks: Vec<_> = (1..count).map(branch).collect();
        acks.insert(0, self);
        acks
    }

    /// The leader epoch of a row of the first segment, by the offset after it. `None` if any of
    /// the segment is void.
    pub(crate) fn epoch_before(&self, offset: i64) -> Option<i32> {
        let Issuer::Kafka(consumer) = &self.issuer else { return None };
        consumer.with(|consumer| consumer.epoch_before(self.segments.first()?, offset))
    }

    /// The records of the whole batch as they were fetched, if the input keeps them.
    pub(crate) fn raw(&self) -> Option<&Arc<Raw>> {
        self.raw.as_ref()
    }

    /// Whether any of its rows are void, or of a partition that is being revoked.
    pub(crate) fn is_stale(&self) -> bool {
        let is_stale = |it: &Segment| {
            !it.is_whole()
                || self.consumer().is_some_and(|consumer| {
                    consumer.with(|consumer| consumer.is_revoking(&it.partition))
                })
        };
        self.segments.iter().any(is_stale)
    }

    /// Tells an ack of [`from_fn`](Self::from_fn) how many rows its batch has, and has it set
    /// `witness` when it is acked.
    pub(crate) fn adopt(&mut self, row_count: usize, witness: Arc<AtomicBool>) {
        if let Issuer::Callback(callback, rows) = &mut self.issuer {
            *rows = rows.start.min(row_count)..rows.end.min(row_count);
            _ = callback.witness.set(witness);
        }
    }

    /// Takes out the rows that lie before their partitions' [least commits](crate::consumer::Consumer::least_commit),
    /// and gives which rows it still has. `None` if that is all of them.
    pub(crate) fn leave_out_committed(&mut self) -> Option<BooleanBuffer> {
        let least_commits = self.consumer()?.with(|consumer| {
            Vec::from_iter(
                self.segments.iter().map(|it| consumer.least_commit(&it.partition).unwrap_or(0)),
            )
        });
        let limits = || self.segments.iter().zip(&least_commits);
        if limits().all(|(segment, least)| segment.offsets.start >= *least) {
            return None;
        }
        let kept = limits().flat_map(|(segment, least)| {
            self.offsets[segment.rows()].iter().map(move |offset| offset >= least)
        });
        let kept = BooleanBuffer::from_iter(kept);
        self.keep(&kept, &Vec::from_iter(self.segments.iter().map(|it| it.rows.end)));
        Some(kept)
    }
}

impl Drop for Ack {
    fn drop(&mut self) {
        if !*self.is_settled.get_mut() {
            self.settle(Verdict::Dropped);
        }
    }
}

impl fmt::Debug for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.segments.iter().map(|it| (&it.partition, &it.offsets))).finish()
    }
}

/// An ack whose rows come again unless it is acked, however it is let go.
pub(crate) struct AckGuard(Option<Ack>);

impl AckGuard {
    pub fn new(ack: Ack) -> Self {
        Self(Some(ack))
    }

    pub fn get(&self) -> &Ack {
        self.0.as_ref().expect("it is only taken at the end")
    }

    pub(super) fn get_mut(&mut self) -> &mut Ack {
        self.0.as_mut().expect("it is only taken at the end")
    }

    pub(super) fn into_inner(mut self) -> Ack {
        self.0.take().expect("it is only taken at the end")
    }

    pub fn ack(mut self) {
        if let Some(ack) = self.0.take() {
            ack.ack();
        }
    }
}

impl AckGuard {
    pub fn split_at(self, row: usize) -> (Self, Self) {
        let (before, after) = self.into_inner().split_at(row);
        (Self::new(before), Self::new(after))
    }

    /// Lets go of the fetched buffers.
    pub fn without_raw(mut self) -> Self {
        self.get_mut().raw = None;
        self
    }
}

impl Drop for AckGuard {
    fn drop(&mut self) {
        self.0.iter().for_each(Ack::undo);
    }
}
