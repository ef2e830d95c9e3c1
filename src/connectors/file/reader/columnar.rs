//! Arrow IPC and Parquet.

use std::fs::File;
use std::io::{self, Read};

use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::{CHUNK_BYTES, Emit};

const FILE_MAGIC: &[u8] = b"ARROW1\0\0";
/// An output takes a batch whole, and a few bytes of Arrow can stand for any number of rows.
const BATCH_ROWS: usize = 1024;

/// The decoder takes memory as bytes arrive, whatever lengths they claim.
pub fn read_ipc(mut file: File, emit: Emit<'_>) -> io::Result<()> {
    let mut decoder = StreamDecoder::new();
    let mut chunk = Vec::new();
    (&mut file).take(FILE_MAGIC.len() as u64).read_to_end(&mut chunk)?;
    if chunk == FILE_MAGIC {
        return Err(io::Error::other(
            "it is an Arrow IPC file, not a stream; write it with pyarrow.ipc.new_stream",
        ));
    }
    while !chunk.is_empty() {
        let mut bytes = Buffer::from_vec(chunk);
        while !bytes.is_empty() {
            let Some(batch) = decoder.decode(&mut bytes).map_err(io::Error::other)? else {
                continue;
            };
            for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                emit(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))?;
            }
        }
        chunk = vec![0; CHUNK_BYTES];
        let size = file.read(&mut chunk)?;
        chunk.truncate(size);
    }
    decoder.finish().map_err(|_| io::Error::other("it is cut short, or is no Arrow IPC stream"))
}

pub fn read_parquet(file: File, emit: Emit<'_>) -> io::Result<()> {
    if !file.metadata()?.is_file() {
        return Err(io::Error::other(
            "Parquet is read from its end, so it cannot come through a pipe; use -i FILE",
        ));
    }
    let mut batches = ParquetRecordBatchReader::try_new(file, BATCH_ROWS)?;
    batches.try_for_each(|batch| emit(batch.map_err(io::Error::other)?))
}
