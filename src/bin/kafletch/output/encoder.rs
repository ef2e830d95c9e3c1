//! Batches to bytes, in each format.

use std::io;

use arrow_ipc::writer::StreamWriter;
use kafletch::arrow_array::RecordBatch;
use kafletch::arrow_schema::SchemaRef;
use kafletch::cli_support::{Cell, Originals, write_jsonl, write_values};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::Format;
use crate::table::Table;

/// A row group is kept in memory until it is complete.
const ROW_GROUP_BYTES: usize = 64 << 20;

pub struct Encoder {
    format: Format,
    is_terminal: bool,
    /// Made for the first batch, as records can bring their own columns.
    kind: Option<(SchemaRef, FormatWriter)>,
    bytes: Vec<u8>,
}

enum FormatWriter {
    Text { escapes: bool },
    Jsonl,
    Table { table: Table, header: Option<Vec<String>> },
    Arrow(Box<StreamWriter<Vec<u8>>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl FormatWriter {
    fn new(format: Format, schema: &SchemaRef, is_terminal: bool) -> io::Result<Self> {
        Ok(match format {
            Format::Text => FormatWriter::Text { escapes: is_terminal },
            Format::Jsonl => FormatWriter::Jsonl,
            Format::Table => {
                let header = schema.fields().iter().map(|field| field.name().clone()).collect();
                FormatWriter::Table { table: Table::default(), header: Some(header) }
            }
            Format::Arrow => FormatWriter::Arrow(
                StreamWriter::try_new(Vec::new(), schema).map_err(io::Error::other)?.into(),
            ),
            Format::Parquet => {
                let properties =
                    WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                FormatWriter::Parquet(
                    ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?.into(),
                )
            }
        })
    }
}

impl Encoder {
    pub fn new(format: Format, is_terminal: bool) -> Self {
        Self { format, is_terminal, kind: None, bytes: Vec::new() }
    }

    /// Gives the next bytes of the output. Except in Parquet, they hold the whole batch. With other
    /// columns, a table gets a new heading. In a binary format they must stay the same.
    pub fn encode(&mut self, batch: &RecordBatch, originals: &Originals) -> io::Result<&[u8]> {
        let kind = match self.kind.take() {
            Some((schema, kind)) if self.format.is_binary() || schema == batch.schema() => kind,
            _ => FormatWriter::new(self.format, batch.schema_ref(), self.is_terminal)?,
        };
        self.bytes.clear();
        let out = &mut self.bytes;
        match &mut self.kind.insert((batch.schema(), kind)).1 {
            FormatWriter::Text { escapes } => {
                write_values(batch, originals[1].as_deref(), false, *escapes, out)
                    .map_err(io::Error::other)?
            }
            FormatWriter::Jsonl => write_jsonl(batch, originals, out).map_err(io::Error::other)?,
            FormatWriter::Table { table, header } => {
                let cells = |row| {
                    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
                    columns.map(|(field, it)| Cell::show(field, it, row)).collect()
                };
                let rows =
                    header.take().map(Ok).into_iter().chain((0..batch.num_rows()).map(cells));
                let rows: Vec<_> = rows.collect::<Result<_, String>>().map_err(io::Error::other)?;
                table.write(&rows, out)?;
            }
            FormatWriter::Arrow(writer) => writer.write(batch).map_err(io::Error::other)?,
            FormatWriter::Parquet(writer) => {
                writer.write(batch)?;
                if writer.memory_size() >= ROW_GROUP_BYTES {
                    writer.flush()?;
                }
            }
        }
        Ok(self.take())
    }

    /// Gives the last bytes.
    pub fn finish(&mut self) -> io::Result<&[u8]> {
        self.bytes.clear();
        match &mut self.kind {
            Some((_, FormatWriter::Arrow(writer))) => writer.finish().map_err(io::Error::other)?,
            Some((_, FormatWriter::Parquet(writer))) => _ = writer.finish()?,
            _ => {}
        }
        Ok(self.take())
    }

    /// The Arrow writers own their buffer, so they get our empty one in exchange.
    fn take(&mut self) -> &[u8] {
        match &mut self.kind {
            Some((_, FormatWriter::Arrow(writer))) => {
                std::mem::swap(writer.get_mut(), &mut self.bytes)
            }
            Some((_, FormatWriter::Parquet(writer))) => {
                std::mem::swap(writer.inner_mut(), &mut self.bytes)
            }
            _ => {}
        }
        &self.bytes
    }
}
