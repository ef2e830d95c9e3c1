//! Encoding columns as keys or values.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{Array, LargeBinaryArray};

use super::direct::DirectWriter;
use super::schema::Schema;
use super::settings::Part;
use super::target::{Target, Targets};
use super::{
    Cell, Column, DecodeBudget, Format, OriginalJson, Registry, Shape, ValueError, ValueResult,
    connect, json,
};
use crate::batch::Typed;
use crate::error::{Error, Result};

pub struct Encoder {
    targets: Targets,
}

impl Encoder {
    /// Creates an encoder. A configured schema is registered now, so that a refusal shows at
    /// startup.
    pub async fn connect(part: Part, registry: Option<Arc<Registry>>, topic: &str) -> Result<Self> {
        Ok(Self { targets: Targets::connect(part, registry, topic).await? })
    }

    pub fn part(&self) -> &Part {
        &self.targets.part
    }

    /// Encodes each row, and returns the bytes with the rows that failed, which are null among the
    /// bytes. `original` is the JSON that the columns were decoded from.
    pub async fn encode(
        &self,
        typed: &Typed,
        original: Option<&OriginalJson>,
    ) -> Result<(LargeBinaryArray, Vec<(usize, Error)>)> {
        let (Typed { field, array, rest, .. }, mut failures) = (typed, Vec::new());
        let is_all_null = |array: &dyn Array| array.logical_null_count() == array.len();
        // Keys that are all null need no schema, and may have none.
        if is_all_null(array) && rest.as_deref().is_none_or(is_all_null) {
            return Ok((LargeBinaryArray::new_null(array.len()), failures));
        }
        let part = self.part();
        let shape = Shape::of(field).map_err(|error| part.unencodable(error))?;
        let mut writers = self.writers(typed, &shape).await?;
        let (mut bytes, mut out) = (LargeBinaryBuilder::with_capacity(array.len(), 0), Vec::new());
        let only = writers.values().next().filter(|_| writers.len() == 1);
        let target = only.and_then(|it| Some(it.as_ref().ok()?.target.clone()));
        let direct = target.as_ref().and_then(|target| {
            Some((&target.label, self.direct_writer(target, typed, &shape, original)?))
        });
        for row in 0..array.len() {
            if let Some((label, write)) = &direct
                && typed.is_in_columns(row)
            {
                out.clone_from(label);
                if write(row, &mut out).is_some() {
                    bytes.append_value(&out);
                    continue;
                }
            }
            let written = typed.has_value(row).then(|| {
                // With one writer, which is usual, no name is looked up.
                let writer = match writers.len() {
                    1 => writers.values_mut().next(),
                    _ => writers.get_mut(&typed.record_name(row)),
                };
                let writer =
                    writer.expect("each name has one").as_mut().map_err(|it| it.clone())?;
                writer.write_row(typed, original, row, &mut out)
            });
            bytes.append_option(matches!(written, Some(Ok(true))).then_some(&out));
            let error = written.and_then(ValueResult::err);
            failures.extend(error.map(|error| (row, part.unencodable(error))));
        }
        Ok((bytes.finish(), failures))
    }

    /// A writer that needs no cell for a row. `None` if the columns or the schema are too unusual.
    fn direct_writer<'a>(
        &self,
        target: &'a Target,
        typed: &'a Typed,
        shape: &Shape,
        original: Option<&OriginalJson>,
    ) -> Option<DirectWriter<'a>> {
        let is_object = matches!(shape, Shape::Struct(_)) && typed.text.is_none();
        match &target.schema {
            Some(Schema::Avro(schema)) => schema.direct_writer(typed),
            Some(Schema::Protobuf(schema)) => schema.direct_writer(typed),
            None if self.part().format == Format::Json && original.is_none() && is_object => {
                let writer = json::ColumnWriter::new(&typed.field, &typed.array);
                Some(Box::new(move |row, out| writer.write(row, out).ok()))
            }
            _ => None,
        }
    }

    /// Gives a writer for each record name in the batch, or the reason why its rows are refused.
    async fn writers<'a>(
        &self,
        typed: &'a Typed,
        shape: &'a Shape,
    ) -> Result<HashMap<Option<&'a str>, ValueResult<Writer<'a>>>> {
        let (part, mut writers, mut last) = (self.part(), HashMap::new(), None);
        for row in (0..typed.array.len()).filter(|row| typed.has_value(*row)) {
            let name = typed.record_name(row);
            if last.replace(name) == Some(name) || writers.contains_key(&name) {
                continue;
            }
            if let Err(error) = self.targets.check_name(&typed.field, name) {
                writers.insert(name, Err(error));
                continue;
            }
            let target = match part.format {
                Format::ConnectJson => {
                    let schema = connect::Schema::of(&typed.field)
                        .map_err(|error| part.unencodable(error))?;
                    let label = schema.opening();
                    Arc::new(Target { label, schema: Some(Schema::Connect(schema.into())) })
                }
                _ => self.targets.find(&typed.field, shape, name).await?,
            };
            writers.insert(name, Ok(Writer::new(part.format, target, shape)));
        }
        Ok(writers)
    }
}

struct Writer<'a> {
    format: Format,
    target: Arc<Target>,
    tells_absent_from_null: bool,
    column: &'a Shape,
    /// Whether the column is text or bytes that hold the value as JSON, rather than a string value.
    holds_json: bool,
    /// A scratch column. JSON is checked against its schema by decoding it into this column.
    scratch_column: Option<Column>,
}

impl<'a> Writer<'a> {
    fn new(format: Format, target: Arc<Target>, column: &'a Shape) -> Self {
        let target_shape = target.schema.as_ref().map(Schema::shape);
        let holds_json = matches!(column, Shape::Text | Shape::Bytes)
            && match (format, &target_shape) {
                (Format::Bytes | Format::String, _) => false,
                (_, Some(Shape::Text | Shape::Symbol(_) | Shape::Bytes | Shape::Base64)) => false,
                (_, Some(_)) => true,
                (_, None) => *column == Shape::Bytes,
            };
        // Connect's schema is made from the columns, so a struct stays a struct.
        let tells_absent_from_null = format != Format::ConnectJson
            && target_shape.is_some_and(|it| it.tells_absent_from_null());
        Self { format, target, tells_absent_from_null, column, holds_json, scratch_column: None }
    }

    /// Encodes one row into `out`. Returns false for a tombstone.
    fn write_row(
        &mut self,
        typed: &Typed,
        original: Option<&OriginalJson>,
        row: usize,
        out: &mut Vec<u8>,
    ) -> ValueResult<bool> {
        out.clone_from(&self.target.label);
        let is_logical =
            matches!(&self.target.schema, Some(Schema::Json(it)) if it.logical.is_some());
        let text = match original {
            _ if self.format != Format::Json => None,
            None if typed.text.is_none() && (self.holds_json || *self.column == Shape::Json) => {
                typed.whole_text(row)
            }
            // A time in the original text may be a number in another unit than the schema's.
            _ if is_logical => None,
            Some(original) => original.text(row),
            None => typed.unchanged_text(row),
        };
        // Text that the schema refuses may still fit it without its nulls, or with its times
        // converted.
        if let Some(text) = text
            && self.check_json(text).is_ok()
        {
            out.extend_from_slice(text);
            return Ok(true);
        }
        match typed.cell(row)? {
            None => return Ok(false),
            Some(Cell::Bytes(text)) if self.holds_json => {
                self.write(Cell::from_json(&text)?, out)?
            }
            Some(mut cell) => {
                if self.format == Format::Protobuf {
                    cell.mark_binary(self.column);
                }
                if self.tells_absent_from_null
                    && cell.mark_absent(self.column)
                    && let Some(text) = original.and_then(|it| it.text(row))
                {
                    cell.restore_nulls(&Cell::from_json(text)?);
                }
                self.write(cell, out)?
            }
        }
        Ok(true)
    }

    fn write(&mut self, mut cell: Cell<'_>, out: &mut Vec<u8>) -> ValueResult<()> {
        // Only JSON can have a field twice.
        if matches!(self.format, Format::Avro | Format::Protobuf | Format::ConnectJson) {
            cell.drop_repeats();
        }
        match &self.target.schema {
            Some(Schema::Avro(schema)) => schema.encode(&cell, !self.target.label.is_empty(), out),
            Some(Schema::Protobuf(schema)) => schema.encode(&cell, out),
            Some(Schema::Connect(schema)) => schema.write(cell, out),
            Some(Schema::Json(schema)) => {
                json::omit_optional_nulls(&mut cell, &schema.shape);
                if let Some(written) = &schema.logical {
                    json::write_logical(&mut cell, written)?;
                }
                let start = out.len();
                cell.write_json(out);
                self.check_json(&out[start..])
            }
            None => {
                match (self.format, cell.without_branch()) {
                    (Format::String, text @ Cell::Bytes(_)) => out.extend(
                        text.to_text().ok_or_else(|| ValueError::new("is not UTF-8"))?.as_bytes(),
                    ),
                    (Format::String, Cell::Time(time)) => out.extend(time.to_string().as_bytes()),
                    _ => cell.write_json(out),
                }
                Ok(())
            }
        }
    }

    /// Fails unless the text is JSON that the schema allows.
    fn check_json(&mut self, text: &[u8]) -> ValueResult<()> {
        let Some(Schema::Json(schema)) = &self.target.schema else { return json::check(text) };
        let scratch_column =
            self.scratch_column.get_or_insert_with(|| Column::new(&schema.shape, 1));
        scratch_column.truncate(0);
        let (rest, budget) = (&mut Vec::new(), &mut DecodeBudget::new());
        let fits = schema.logical.is_none()
            && json::decode(
                text,
                (&schema.shape, scratch_column),
                (schema.origin, &[]),
                rest,
                budget,
            )
            .is_ok();
        if fits && rest.is_empty() {
            Ok(())
        } else {
            schema.check(text).and(schema.check_fields(text))
        }
    }
}
