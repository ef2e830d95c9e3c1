//! Changing and filtering rows between a source and its sinks.

use arrow_array::{Array, BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_select::filter::{filter_record_batch, prep_null_mask_filter};

use crate::error::{Error, Result};
use crate::format::Originals;
use crate::input::Ack;

/// Changes or filters the rows of a task before its sinks get them. Each row gives at most one row,
/// and the rows keep their order.
///
/// The task moves each batch's [`Ack`] along. So a sink still knows the partition and the offset of
/// each row, and a row that was filtered out is committed with its neighbours.
///
/// ```
/// use kafletch::arrow_array::{Array, BooleanArray, RecordBatch};
/// use kafletch::pipeline::{Processed, Processor};
///
/// struct DropTombstones;
///
/// impl Processor for DropTombstones {
///     fn process(&mut self, rows: RecordBatch) -> kafletch::Result<Processed> {
///         let values = &rows["value"];
///         let kept = BooleanArray::from_iter((0..values.len()).map(|row| values.is_valid(row)));
///         Ok(Processed::filter(kept))
///     }
/// }
/// ```
pub trait Processor: Send + 'static {
    /// Works on one batch, and must not block. After an error or a panic the task fails or restarts,
    /// as after a sink's.
    fn process(&mut self, rows: RecordBatch) -> Result<Processed>;
}

/// What a processor has made of a batch.
#[derive(Debug, Clone)]
#[must_use]
pub struct Processed {
    /// `None` leaves the columns as they are.
    rows: Option<RecordBatch>,
    /// Which input rows have a new row. `None` if all have.
    kept: Option<BooleanBuffer>,
}

impl Processed {
    /// One new row for each input row.
    pub fn rows(rows: RecordBatch) -> Self {
        Self { rows: Some(rows), kept: None }
    }

    /// The input rows for which `kept` is true, unchanged. A null counts as false. JSON records
    /// keep their original text.
    pub fn filter(kept: BooleanArray) -> Self {
        let kept = if kept.nulls().is_some() { prep_null_mask_filter(&kept) } else { kept };
        Self { rows: None, kept: Some(kept.into_parts().0) }
    }

    /// One new row for each input row for which `kept` is true.
    pub fn filtered_rows(rows: RecordBatch, kept: BooleanArray) -> Self {
        Self { rows: Some(rows), ..Self::filter(kept) }
    }

    /// Gives the new batch, and makes `ack` the ack of that batch.
    pub(super) fn apply(
        self,
        input: &RecordBatch,
        ack: &mut Ack,
        originals: &mut Originals,
    ) -> Result<RecordBatch> {
        let (given, had) = (self.kept.as_ref().map(BooleanBuffer::len), input.num_rows());
        if let Some(given) = given.filter(|given| *given != had) {
            let why =
                format!("a processor has given a filter of {given} rows for a batch of {had}");
            return Err(Error::permanent(why));
        }
        let expected = self.kept.as_ref().map_or(had, BooleanBuffer::count_set_bits);
        if let Some(given) =
            self.rows.as_ref().map(RecordBatch::num_rows).filter(|it| *it != expected)
        {
            return Err(Error::permanent(format_args!(
                "a processor has given {given} rows in place of {expected}; to leave rows out, use \
                 `Processed::filter` or `Processed::filtered_rows`"
            )));
        }
        match (self.rows, self.kept.filter(|_| expected < had)) {
            (rows, None) => Ok(rows.unwrap_or_else(|| input.clone())),
            (None, Some(kept)) => filter_rows(input, kept, ack, originals),
            (Some(rows), Some(kept)) => {
                ack.filter(&kept);
                ack.originals = Default::default();
                Ok(rows)
            }
        }
    }
}

/// Takes rows out of a batch and of its ack. `originals` keeps the JSON text of those that are left.
pub(super) fn filter_rows(
    batch: &RecordBatch,
    kept: BooleanBuffer,
    ack: &mut Ack,
    originals: &mut Originals,
) -> Result<RecordBatch> {
    let kept = BooleanArray::new(kept, None);
    let rows = filter_record_batch(batch, &kept)?;
    ack.filter(kept.values());
    ack.move_originals(batch, &rows, &kept, originals);
    Ok(rows)
}
