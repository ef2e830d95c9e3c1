//! The text of decoded JSON, so that a record which passes unchanged can keep its bytes.
//!
//! Columns cannot tell 1 from 1.0, nor null from absent. A batch counts as unchanged while it has
//! the very arrays that were decoded, and the text is kept for as long as those arrays are.

use std::fmt;
use std::sync::{Arc, Weak};

use arrow_array::{Array, ArrayRef, BinaryViewArray, RecordBatch};

use super::framing::{has_label, split_label};
use crate::batch::decoded_columns;

/// The JSON that the keys or the values of one batch were decoded from.
pub struct OriginalJson {
    /// `key` or `value`.
    part: &'static str,
    records: BinaryViewArray,
    columns: Vec<Weak<dyn Array>>,
}

/// The original JSON of a batch's keys and of its values, where there is any.
pub type OriginalParts = [Option<Arc<OriginalJson>>; 2];

/// Owns the text of the batches that an input has given out.
#[derive(Default)]
pub struct Originals {
    kept: Vec<Arc<OriginalJson>>,
    /// The length of `kept` after the last sweep for entries whose batch was dropped.
    alive: usize,
}

impl Originals {
    /// Like `keep`, for a batch that was filtered to the `kept` rows of the batch that `original`
    /// belongs to.
    pub fn keep_some(
        &mut self,
        batch: &RecordBatch,
        original: &OriginalJson,
        kept: &arrow_array::BooleanArray,
    ) -> Weak<OriginalJson> {
        let rows = kept.values().set_indices();
        let records =
            rows.map(|row| original.records.is_valid(row).then(|| original.records.value(row)));
        self.keep(batch, original.part, records.collect())
    }

    /// `records` are the keys or the values of the batch's rows, as they were fetched.
    pub fn keep(
        &mut self,
        batch: &RecordBatch,
        part: &'static str,
        records: BinaryViewArray,
    ) -> Weak<OriginalJson> {
        // Sweeping only when the entries have doubled stays cheap for a reader that holds every
        // batch.
        if self.kept.len() >= 2 * self.alive {
            self.kept.retain(|it| it.columns.iter().all(|column| column.strong_count() > 0));
            self.alive = self.kept.len();
        }
        let columns = decoded_columns(batch, part).map(Arc::downgrade).collect();
        let original = Arc::new(OriginalJson { part, records, columns });
        let weak = Arc::downgrade(&original);
        self.kept.push(original);
        weak
    }
}

impl OriginalJson {
    /// Whether this part of the batch is as it was decoded.
    pub(crate) fn is_of(&self, batch: &RecordBatch, part: &str) -> bool {
        let address = |column: &ArrayRef| Arc::as_ptr(column).cast::<()>();
        let own = self.columns.iter().map(|column| column.as_ptr().cast::<()>());
        self.part == part && decoded_columns(batch, part).map(address).eq(own)
    }

    /// The text of some rows only. It belongs to no batch.
    pub(crate) fn take(&self, rows: &[u32]) -> Self {
        let record = |row| self.records.is_valid(row).then(|| self.records.value(row));
        let records = rows.iter().map(|row| record(*row as usize)).collect();
        Self { part: self.part, records, columns: Vec::new() }
    }

    /// The JSON of one row, without its schema id. `None` is a tombstone, or the lack of a key.
    pub fn text(&self, row: usize) -> Option<&[u8]> {
        let record = self.records.is_valid(row).then(|| self.records.value(row))?;
        let body = has_label(record).then(|| split_label(record, false).ok()).flatten();
        Some(body.map_or(record, |(_, body)| body))
    }
}

impl fmt::Debug for OriginalJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OriginalJson").field("part", &self.part).finish_non_exhaustive()
    }
}
