//! The parts of a connector that move its data.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::{Config, Fields};
use crate::error::{Error, Result};
use crate::runtime::Sink;
use crate::worker::settings::Reach;
use crate::worker::store::OffsetStore;

/// Brings data into Kafka, at least once.
///
/// After an error or a panic it is dropped, and a new one goes on from the stored offsets.
/// [`Error::permanent`] prevents that.
pub trait SourceTask: Sized + Send + 'static {
    /// `config` is one of those that its connector has planned.
    fn start(config: Config, context: SourceContext) -> impl Future<Output = Result<Self>> + Send;

    /// Waits for data. The future is dropped only when the task is.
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
    fn start(config: Config) -> impl Future<Output = Result<Self>> + Send;
}

/// What one poll gives.
#[derive(Debug, Default)]
#[must_use]
pub struct SourceBatch {
    pub(crate) rows: Option<(String, RecordBatch)>,
    pub(crate) offsets: Vec<(Fields, Option<Fields>)>,
}

/// What a source task may ask of its worker.
#[derive(Clone)]
pub struct SourceContext {
    pub(crate) connector: String,
    pub(crate) offsets: Arc<OffsetStore>,
    pub(crate) reach: Reach,
    /// Whether values are written as they are.
    pub(crate) keeps_bytes: bool,
}

impl SourceBatch {
    /// A record for each row. If the columns are among those of the `records` layout, they are its
    /// value, key, headers, timestamp and partition. Otherwise the whole row is its value.
    pub fn new(topic: impl Into<String>, rows: RecordBatch) -> Self {
        Self { rows: Some((topic.into(), rows)), offsets: Vec::new() }
    }

    /// One that has only offsets, or nothing.
    pub fn empty() -> Self {
        Self::default()
    }

    /// Says how far a part of the source is read after these rows. That is stored once Kafka has them
    /// and all before them.
    pub fn with_offset(mut self, partition: Fields, offset: Fields) -> Self {
        self.offsets.push((partition, Some(offset)));
        self
    }

    /// Likewise has a stored offset deleted.
    pub fn without_offset(mut self, partition: Fields) -> Self {
        self.offsets.push((partition, None));
        self
    }
}

impl SourceContext {
    /// The stored offset of a part of the source.
    pub fn offset(&self, partition: &Fields) -> Option<Fields> {
        self.offsets.get(&self.connector, partition)
    }

    /// Fails if the config came by REST and the path leads outside `allowed.paths`. Settings of the
    /// type [`Path`](super::SettingType::Path) are checked already, but not what lies in a folder.
    pub fn check_path(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.reach.check_path(path).map_err(|why| Error::transient(format_args!("{path:?} {why}")))
    }
}

impl fmt::Debug for SourceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceContext").field("connector", &self.connector).finish_non_exhaustive()
    }
}
