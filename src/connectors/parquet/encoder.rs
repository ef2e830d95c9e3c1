//! Batches to the bytes of a Parquet file. Every Parquet file of rows is written through this.

use std::io;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

pub const DEFAULT_COMPRESSION: Compression = Compression::SNAPPY;
/// The memory that the rows of one row group may take.
pub const ROW_GROUP_BYTES: usize = 32 << 20;
/// What the writer keeps of each column of each row group, until the footer.
const CHUNK_METADATA_BYTES: usize = 1024;
/// Columns whose values hardly repeat, so that a dictionary would only cost time.
const UNIQUE: [&str; 6] = ["__value__", "__meta_offset", "__meta_key", "value", "offset", "key"];

pub struct ParquetEncoder(ArrowWriter<Vec<u8>>);

impl ParquetEncoder {
    pub fn new(schema: SchemaRef, compression: Compression) -> io::Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        for column in UNIQUE {
            properties = properties.set_column_dictionary_enabled(column.into(), false);
        }
        Ok(Self(ArrowWriter::try_new(Vec::new(), schema, Some(properties.build()))?))
    }

    pub fn write(&mut self, rows: &RecordBatch) -> io::Result<()> {
        Ok(self.0.write(rows)?)
    }

    pub fn is_row_group_full(&self) -> bool {
        self.0.memory_size() >= ROW_GROUP_BYTES
    }

    pub fn end_row_group(&mut self) -> io::Result<()> {
        Ok(self.0.flush()?)
    }

    /// Ends the last row group, and writes the footer with these entries.
    pub fn finish(&mut self, entries: impl IntoIterator<Item = KeyValue>) -> io::Result<()> {
        for entry in entries {
            self.0.append_key_value_metadata(entry);
        }
        self.0.finish()?;
        Ok(())
    }

    /// Takes the bytes that are ready for the file.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        std::mem::take(self.0.inner_mut())
    }

    pub fn written_bytes(&self) -> usize {
        self.0.bytes_written()
    }

    /// Returns the memory of the row group metadata, which is freed only when the file is finished.
    pub fn metadata_bytes(&self) -> usize {
        let groups = self.0.flushed_row_groups();
        groups.len() * groups.first().map_or(0, |group| group.num_columns()) * CHUNK_METADATA_BYTES
    }
}
