//! Reading a file or a pipe as batches that a Kafka output can write.

mod columnar;
mod lines;

use std::fs::File;
use std::io::{self, BufReader};

use arrow_array::RecordBatch;

use crate::format::LineFormat;

const CHUNK_BYTES: usize = 256 << 10;

/// What a file holds.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum ReadFormat {
    /// A record on each line.
    Lines(LineFormat),
    /// An Arrow IPC stream.
    Arrow,
    /// Parquet, which cannot come through a pipe.
    Parquet,
}

type Emit<'a> = &'a dyn Fn(RecordBatch) -> io::Result<()>;

/// Reads a file to its end, as `kafletch produce` does, and gives each batch to `emit`. An error of
/// `emit` ends the reading.
///
/// This blocks. Arrow's own readers panic on some corrupt files, and so may this.
pub fn read_file(
    file: File,
    format: ReadFormat,
    emit: impl Fn(RecordBatch) -> io::Result<()>,
) -> io::Result<()> {
    match format {
        ReadFormat::Lines(format) => {
            lines::read(BufReader::with_capacity(CHUNK_BYTES, file), format, &emit)
        }
        ReadFormat::Arrow => columnar::read_ipc(file, &emit),
        ReadFormat::Parquet => columnar::read_parquet(file, &emit),
    }
}
