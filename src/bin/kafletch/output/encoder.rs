//! Batches to bytes, in each format.

use std::io;

use arrow_ipc::writer::StreamWriter;
use kafletch::arrow_array::RecordBatch;
use kafletch::arrow_schema::SchemaRef;
use kafletch::cli_support::{Cell, write_jsonl, write_text};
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
    schema: SchemaRef,
    /// Made for the first batch, as records can bring their own columns.
    kind: Option<Kind>,
    bytes: Vec<u8>,
}

enum Kind {
    Text { escapes: bool },
    Jsonl,
    Table { table: Table, header: Option<Vec<String>> },
    Arrow(Box<StreamWriter<Vec<u8>>>),
    Parquet(Box<ArrowWriter<Vec<u8>>>),
}

impl Kind {
    fn new(format: Format, schema: &SchemaRef, is_terminal: bool) -> io::Result<Self> {
        Ok(match format {
            Format::Text => Kind::Text { escapes: is_terminal },
            Format::Jsonl => Kind::Jsonl,
            Format::Table => {
                let header = schema.fields().iter().map(|field| field.name().clone()).collect();
                Kind::Table { table: Table::default(), header: Some(header) }
            }
            Format::Arrow => Kind::Arrow(
                StreamWriter::try_new(Vec::new(), schema).map_err(io::Error::other)?.into(),
            ),
            Format::Parquet => {
                let properties =
                    WriterProperties::builder().set_compression(Compression::SNAPPY).build();
                Kind::Parquet(
                    ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties))?.into(),
                )
            }
        })
    }
}

impl Encoder {
    /// `schema` serves if no batch comes.
    pub fn new(format: Format, schema: SchemaRef, is_terminal: bool) -> Self {
        Self { format, is_terminal, schema, kind: None, bytes: Vec::new() }
    }

    /// A file of columns cannot change them. A table gets a new heading.
    pub fn check(&self, batch: &RecordBatch) -> Result<(), String> {
        let (before, now) = (self.schema.fields(), batch.schema_ref().fields());
        let is_fixed = self.format.is_binary() && self.kind.is_some();
        match now
            .iter()
            .find(|field| is_fixed && before != now && !before.iter().any(|it| it == *field))
        {
            Some(field) => Err(format!(
                "a new schema changes the column {:?}, and one stream or file cannot change its columns; the rows \
                 before are written. Fix the columns with --value-schema or --key-schema, or use `kafletch run`, \
                 which starts a new file",
                field.name()
            )),
            None => Ok(()),
        }
    }

    /// Gives the next bytes of the output. Except in Parquet, they hold the whole batch.
    pub fn encode(&mut self, batch: &RecordBatch) -> io::Result<&[u8]> {
        if self.schema != *batch.schema_ref() && !(self.format.is_binary() && self.kind.is_some()) {
            (self.schema, self.kind) = (batch.schema(), None);
        }
        let (kind, out) = self.begin()?;
        match kind {
            Kind::Text { escapes } => write_text(batch, *escapes, out).map_err(io::Error::other)?,
            Kind::Jsonl => write_jsonl(batch, out).map_err(io::Error::other)?,
            Kind::Table { table, header } => {
                let cells = |row| {
                    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
                    columns.map(|(field, it)| Cell::show(field, it, row)).collect()
                };
                let rows =
                    header.take().map(Ok).into_iter().chain((0..batch.num_rows()).map(cells));
                let rows: Vec<_> = rows.collect::<Result<_, String>>().map_err(io::Error::other)?;
                table.write(&rows, out)?;
            }
            Kind::Arrow(writer) => writer.write(batch).map_err(io::Error::other)?,
            Kind::Parquet(writer) => {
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
        match self.begin()?.0 {
            Kind::Arrow(writer) => writer.finish().map_err(io::Error::other)?,
            Kind::Parquet(writer) => _ = writer.finish()?,
            Kind::Text { .. } | Kind::Jsonl | Kind::Table { .. } => {}
        }
        Ok(self.take())
    }

    fn begin(&mut self) -> io::Result<(&mut Kind, &mut Vec<u8>)> {
        self.bytes.clear();
        let kind = self
            .kind
            .take()
            .map_or_else(|| Kind::new(self.format, &self.schema, self.is_terminal), Ok)?;
        Ok((self.kind.insert(kind), &mut self.bytes))
    }

    /// The Arrow writers own their buffer, so they get our empty one in exchange.
    fn take(&mut self) -> &[u8] {
        match &mut self.kind {
            Some(Kind::Arrow(writer)) => std::mem::swap(writer.get_mut(), &mut self.bytes),
            Some(Kind::Parquet(writer)) => std::mem::swap(writer.inner_mut(), &mut self.bytes),
            _ => {}
        }
        &self.bytes
    }
}
