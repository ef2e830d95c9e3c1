//! The parts of a connector that move its data.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch, StructArray};

use super::{Config, Context, Fields, Offset};
use crate::error::Result;
use crate::runtime::Sink;

/// Brings data into Kafka, at least once.
///
/// After an error or a panic it is dropped, and a new one goes on from the stored offsets.
/// [`Error::permanent`](crate::Error::permanent) prevents that.
pub trait SourceTask: Sized + Send + 'static {
    /// `config` is one of those that its connector has planned.
    fn start(config: Config, context: Context) -> impl Future<Output = Result<Self>> + Send;

    /// Waits for data. The future is dropped only together with the task, so it need not be
    /// cancel-safe.
    fn poll(&mut self) -> impl Future<Output = Result<SourceBatch>> + Send;

    /// Checks an offset that someone wants to set through the REST API. The error says what is wrong.
    fn check_offset(_partition: &Fields, _offset: &Fields) -> Result<(), String> {
        Ok(())
    }
}

/// Takes data out of Kafka. Its batches have the `records` layout, with keys and values as the
/// converters decode them.
pub trait SinkTask: Sink + Sized {
    /// `config` is one of those that its connector has planned.
    fn start(config: Config, context: Context) -> impl Future<Output = Result<Self>> + Send;
}

/// What one poll gives.
#[derive(Debug, Default)]
#[must_use]
pub struct SourceBatch {
    pub(crate) rows: Option<(String, RecordBatch)>,
    pub(crate) offsets: Vec<Offset>,
    /// Whether they are stored without waiting for `offset.flush.interval.ms`.
    pub(crate) has_urgent_offsets: bool,
    /// How often the source has found that some of its data is gone.
    pub(crate) data_losses: u64,
}

impl SourceBatch {
    /// A record for each row, whose value is the whole row.
    pub fn rows(topic: impl Into<String>, rows: RecordBatch) -> Self {
        let values = Arc::new(StructArray::from(rows)) as Arc<dyn Array>;
        let records =
            RecordBatch::try_from_iter([("value", values)]).expect("one column is always a batch");
        Self::records(topic, records)
    }

    /// A record for each row, from columns of the `records` layout: `value`, and any of `key`, `headers`,
    /// `timestamp` and `partition`. Keys and values may be of any type. Another column fails the task.
    pub fn records(topic: impl Into<String>, records: RecordBatch) -> Self {
        Self { rows: Some((topic.into(), records)), ..Self::default() }
    }

    /// Makes a batch without records. It can still carry offsets.
    pub fn empty() -> Self {
        Self::default()
    }

    /// Says how far a part of the source is read after these rows. That is stored once Kafka has them
    /// and all before them.
    pub fn with_offset(mut self, partition: Fields, offset: Fields) -> Self {
        self.offsets.push((partition, Some(offset)));
        self
    }

    /// Deletes the stored offset of a part of the source, once Kafka has these rows and all before
    /// them.
    pub fn without_offset(mut self, partition: Fields) -> Self {
        self.offsets.push((partition, None));
        self
    }
}
