//! A record batch, with the send calls that wait for its records.

use std::sync::Arc;

use tokio::time::Instant;

use super::Written;
use super::receipt::Receipt;
use crate::error::Error;
use crate::wire::records::{BatchHeader, Body, Draft, NewRecord};

/// The estimated memory of a receipt and its channel, which counts towards `buffer_max_bytes`.
const RECEIPT_WEIGHT: usize = 400;

/// A batch is open while its records are a [`Draft`], and closed once they are a [`Body`].
pub struct Batch<Records> {
    pub records: Records,
    /// Batches are numbered in the order in which they were opened.
    pub serial: u64,
    pub opened_at: Instant,
    /// Each record's row number within the send call that it came from.
    rows: Vec<usize>,
    /// The receipt of each of those send calls, and the index of the call's first record.
    calls: Vec<(Arc<Receipt>, usize)>,
}

impl<Records> Batch<Records> {
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// The memory that the batch takes besides its records.
    pub fn overhead(&self) -> usize {
        size_of_val(&self.rows[..]) + self.calls.len() * RECEIPT_WEIGHT
    }

    pub fn confirm(self, first: Written) {
        for (receipt, start, rows) in self.shares() {
            let offset = first.offset.map(|base| base.saturating_add(start as i64));
            receipt.confirm(rows.len(), Written { offset, ..first });
        }
    }

    pub fn fail(self, cause: &Error) {
        self.shares().for_each(|(receipt, _, rows)| receipt.fail(rows, cause));
    }

    fn shares(&self) -> impl Iterator<Item = (&Arc<Receipt>, usize, &[usize])> {
        let ends = self.calls.iter().skip(1).map(|(_, start)| *start).chain([self.count()]);
        (self.calls.iter().zip(ends))
            .map(|((receipt, start), end)| (receipt, *start, &self.rows[*start..end]))
    }
}

impl Batch<Draft> {
    pub fn open(serial: u64, opened_at: Instant, capacity: usize) -> Self {
        let records = Draft::with_capacity(capacity);
        Self { records, serial, opened_at, rows: Vec::new(), calls: Vec::new() }
    }

    /// Whether a record of this size keeps the batch within `limit`.
    #[inline]
    pub fn has_room(&self, size_bound: usize, limit: usize) -> bool {
        BatchHeader::SIZE + self.records.size() + size_bound <= limit
    }

    /// Appends a record, and gives how much more memory the batch now takes.
    #[inline]
    pub fn push(&mut self, record: &NewRecord<'_>, row: usize, receipt: &Arc<Receipt>) -> usize {
        let before = self.records.size() + self.overhead();
        if self.calls.last().is_none_or(|(last, _)| !Arc::ptr_eq(last, receipt)) {
            self.calls.push((receipt.clone(), self.rows.len()));
        }
        self.rows.push(row);
        self.records.push(record);
        self.records.size() + self.overhead() - before
    }

    pub fn close(self) -> Batch<Body> {
        let Self { records, serial, opened_at, rows, calls } = self;
        Batch { records: records.finish(), serial, opened_at, rows, calls }
    }
}

impl Batch<Body> {
    /// Fails the records that `refusal` has an error for, and packs the rest within `limit`.
    pub fn repack(
        self,
        limit: usize,
        mut refusal: impl FnMut(usize) -> Option<Error>,
    ) -> Vec<Self> {
        let shares = self.shares();
        let mut rows = shares
            .flat_map(|(receipt, _, rows)| rows.iter().map(move |row| (receipt, *row)))
            .enumerate();
        let mut parts: Vec<Batch<Draft>> = Vec::new();
        self.records.for_each(|record| {
            let Some((index, (receipt, row))) = rows.next() else { return };
            if let Some(cause) = refusal(index) {
                return receipt.fail(&[row], &cause);
            }
            let roomy = parts.pop_if(|part| part.has_room(record.size_bound(), limit));
            let mut part = roomy.unwrap_or_else(|| Batch::open(self.serial, self.opened_at, 0));
            part.push(record, row, receipt);
            parts.push(part);
        });
        parts.into_iter().map(Batch::close).collect()
    }
}
