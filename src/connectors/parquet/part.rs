//! A partition's next file, while it is being written.
//!
//! Rows wait as Arrow until they make a row group, and the file is open only while one is added.
//! So a partition costs neither encoders nor a file descriptor in between.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use arrow_array::RecordBatch;

use tokio::time::Instant;

use super::encoder::ParquetEncoder;
use super::folder::remove;
use super::footer::Footer;
use super::settings::ParquetSettings;
use crate::consumer::{Position, Segment};
use crate::format::Widest;
use crate::input::AckGuard;

/// A file in progress. Dropping it removes the temporary file, and its unacked rows are read again.
pub struct Part {
    pub path: PathBuf,
    /// Its columns, which are settled when its first row group is written.
    pub columns: Option<Widest>,
    pub opened_at: Instant,
    /// The ack of the first rows. Until it is settled, no later row can be committed.
    pub first: Option<AckGuard>,
    /// The segment of the last rows. If a truncation removed any of the part's rows, it affects
    /// this segment.
    pub last: Segment,
    pub end: Position,
    waiting: Vec<RecordBatch>,
    pub waiting_bytes: usize,
    writer: Option<ParquetEncoder>,
}

impl Part {
    pub fn new(path: PathBuf, last: Segment, end: Position) -> Self {
        Self {
            path,
            columns: None,
            opened_at: Instant::now(),
            first: None,
            last,
            end,
            waiting: Vec::new(),
            waiting_bytes: 0,
            writer: None,
        }
    }

    /// Whether the part must be dropped. If another output undoes later rows, they are delivered
    /// again and skipped. But once the first rows are undone, nothing holds the commit back.
    pub fn is_void(&self) -> bool {
        let mut first = self.first.iter().flat_map(|guard| guard.get().segments());
        self.last.is_truncated() || !first.all(Segment::is_whole)
    }

    pub fn push(&mut self, rows: RecordBatch) {
        self.waiting_bytes += rows.get_array_memory_size();
        self.waiting.push(rows);
    }

    pub fn written_bytes(&self) -> usize {
        self.writer.as_ref().map_or(0, ParquetEncoder::written_bytes)
    }

    /// Returns the memory of the row group metadata, which is freed only when the file is finished.
    pub fn metadata_bytes(&self) -> usize {
        self.writer.as_ref().map_or(0, ParquetEncoder::metadata_bytes)
    }

    pub fn write_row_group(&mut self, settings: &ParquetSettings) -> io::Result<()> {
        self.encode(settings)?.end_row_group()?;
        self.drain()
    }

    /// Completes and syncs the file.
    pub fn finish(&mut self, settings: &ParquetSettings, footer: &Footer) -> io::Result<()> {
        self.encode(settings)?.finish(footer.entries())?;
        self.drain()
    }

    fn encode(&mut self, settings: &ParquetSettings) -> io::Result<&mut ParquetEncoder> {
        let columns = self.columns.as_ref().expect("the sink has settled them");
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                File::create_new(&self.path)?;
                ParquetEncoder::new(columns.schema(), settings.compression)?
            }
        };
        let writer = self.writer.insert(writer);
        self.waiting_bytes = 0;
        for rows in std::mem::take(&mut self.waiting) {
            for rows in columns.conform(&rows) {
                writer.write(&rows.map_err(|error| io::Error::other(error.to_string()))?)?;
            }
        }
        Ok(writer)
    }

    /// Appends the encoded bytes to the file. Each row group is synced through the descriptor that
    /// wrote it, as another descriptor might not report a write failure.
    fn drain(&mut self) -> io::Result<()> {
        let bytes = self.writer.as_mut().map(ParquetEncoder::take_bytes);
        let mut file = File::options().append(true).open(&self.path)?;
        file.write_all(&bytes.unwrap_or_default())?;
        file.sync_all()
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        _ = remove(&self.path);
    }
}
