//! Columns to keys or values.

use std::sync::{Arc, Mutex};

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::{Array, LargeBinaryArray};
use arrow_schema::{DataType, Field};

use super::framing::Label;
use super::registry::unusable;
use super::rules::Use;
use super::schema::{Document, Schema};
use super::settings::{Part, Source};
use super::{Allowance, Cell, Checked, Column, Flaw, Format, Registry, Shape, avro, connect, json};
use crate::batch::Typed;
use crate::error::{Error, Result};
use crate::sync::lock;

/// For how many kinds of batch a derived schema is remembered.
const MAX_DERIVED: usize = 100;

pub struct Encoder {
    part: Part,
    registry: Option<Arc<Registry>>,
    subject: String,
    /// By the column that each was derived from. One that the settings choose serves all.
    targets: Mutex<Vec<(Option<DataType>, Arc<Target>)>>,
}

/// What records are written in.
struct Target {
    schema: Option<Schema>,
    /// What each record starts with.
    label: Vec<u8>,
}

impl Encoder {
    /// A schema that the settings give is registered now, so that a refusal comes at the start.
    pub async fn connect(part: Part, registry: Option<Arc<Registry>>, topic: &str) -> Result<Self> {
        let registry = registry.filter(|_| part.has_schemas() && !part.is_bare);
        let encoder =
            Self { subject: part.subject(topic), part, registry, targets: Mutex::default() };
        if encoder.part.source.is_some() {
            encoder.target(None).await?;
        }
        Ok(encoder)
    }

    pub fn part(&self) -> &Part {
        &self.part
    }

    /// A row that fails is null among the bytes.
    pub async fn encode(&self, typed: &Typed) -> Result<(LargeBinaryArray, Vec<(usize, Error)>)> {
        let (Typed { field, array, rest }, mut failures) = (typed, Vec::new());
        let is_all_null = |array: &dyn Array| array.logical_null_count() == array.len();
        // Keys that are all null need no schema, and may have none.
        if is_all_null(array) && rest.as_deref().is_none_or(is_all_null) {
            return Ok((LargeBinaryArray::new_null(array.len()), failures));
        }
        let shape = Shape::of(field).map_err(|flaw| self.failure(flaw))?;
        // Bytes say nothing of the types in them, and columns nothing of Protobuf's field numbers.
        let can_derive = !field.data_type().is_binary() && self.part.format != Format::Protobuf;
        let is_derived = can_derive && self.part.source.is_none() && self.registry.is_some();
        let target = match self.part.format {
            Format::ConnectJson => {
                let schema = connect::Schema::of(field).map_err(|flaw| self.failure(flaw))?;
                Arc::new(Target {
                    label: schema.opening(),
                    schema: Some(Schema::Connect(schema.into())),
                })
            }
            _ => self.target(is_derived.then_some((field, &shape))).await?,
        };
        let mut writer = Writer { format: self.part.format, target: &target, trial: None };
        let holds_json =
            matches!(shape, Shape::Text | Shape::Bytes) && writer.takes_text_for_json(&shape);
        let (mut bytes, mut out) = (LargeBinaryBuilder::with_capacity(array.len(), 0), Vec::new());
        for row in 0..array.len() {
            out.clone_from(&target.label);
            let written = typed.cell(row).transpose().map(|cell| match cell? {
                Cell::Bytes(text) if holds_json => writer.write(Cell::from_json(&text)?, &mut out),
                cell => writer.write(cell, &mut out),
            });
            bytes.append_option(matches!(written, Some(Ok(()))).then_some(&out));
            failures.extend(written.and_then(Checked::err).map(|flaw| (row, self.failure(flaw))));
        }
        Ok((bytes.finish(), failures))
    }

    fn failure(&self, flaw: Flaw) -> Error {
        Error::Unencodable {
            part: self.part.name,
            format: self.part.format,
            cause: flaw.to_string(),
        }
    }

    async fn target(&self, column: Option<(&Field, &Shape)>) -> Result<Arc<Target>> {
        let key = column.map(|(field, _)| field.data_type());
        if let Some((_, target)) = lock(&self.targets).iter().find(|(own, _)| own.as_ref() == key) {
            return Ok(target.clone());
        }
        let target = Arc::new(self.find_target(column.map(|(_, shape)| shape)).await?);
        let targets = &mut *lock(&self.targets);
        targets.insert(0, (key.cloned(), target.clone()));
        targets.truncate(MAX_DERIVED);
        Ok(target)
    }

    async fn find_target(&self, shape: Option<&Shape>) -> Result<Target> {
        let (part, given) = (&self.part, self.part.source.clone());
        let Some(registry) = &self.registry else {
            let schema =
                if let Some(Source::Given(schema, _)) = given { Some(schema) } else { None };
            return Ok(Target { schema, label: Vec::new() });
        };
        let (schema, document, id) = match (given, shape) {
            (Some(Source::Given(schema, Some(document))), _) => {
                (Some(schema), Document::clone(&document), None)
            }
            (Some(Source::Given(schema, None)), _) => {
                (Some(schema.clone()), self.derive(&schema.shape())?, None)
            }
            (_, Some(shape)) => (None, self.derive(shape)?, None),
            (_, None) => registry
                .latest(&self.subject, part.format, Use::Writing)
                .await
                .map(|it| (None, it.document, it.id))?,
        };
        let schema = schema
            .map_or_else(|| part.parse(&document, &[]), Ok)
            .map_err(|why| unusable(&self.subject, &why))?;
        let path = match &schema {
            Schema::Protobuf(it) if it.path().is_empty() => {
                return Err(unusable(&self.subject, "has that message only in an import"));
            }
            Schema::Protobuf(it) => it.path(),
            _ => Vec::new(),
        };
        let id = match id {
            Some(id) => id,
            None => registry.register(&self.subject, part.format, &document).await?,
        };
        Ok(Target { schema: Some(schema), label: Label { id, path }.to_bytes() })
    }

    fn derive(&self, shape: &Shape) -> Result<Document> {
        let json = match self.part.format {
            Format::Avro => {
                avro::derive(shape, self.part.name).map_err(|flaw| self.failure(flaw))?
            }
            _ => json::derive(shape),
        };
        Ok(Document::new(json.to_string()))
    }
}

struct Writer<'a> {
    format: Format,
    target: &'a Target,
    /// JSON is checked against its schema by reading it into this.
    trial: Option<Column>,
}

impl Writer<'_> {
    /// Whether a column of text or bytes holds JSON, and is not itself the value.
    fn takes_text_for_json(&self, column: &Shape) -> bool {
        match (self.format, self.target.schema.as_ref().map(Schema::shape)) {
            (Format::Bytes | Format::String, _) => false,
            (_, Some(Shape::Text | Shape::Symbol(_) | Shape::Bytes)) => false,
            (_, Some(_)) => true,
            (_, None) => *column == Shape::Bytes,
        }
    }

    fn write(&mut self, mut cell: Cell<'_>, out: &mut Vec<u8>) -> Checked<()> {
        match &self.target.schema {
            Some(Schema::Avro(schema)) => {
                return schema.encode(&cell, !self.target.label.is_empty(), out);
            }
            Some(Schema::Protobuf(schema)) => return schema.encode(&cell, out),
            Some(Schema::Connect(schema)) => return schema.write(cell, out),
            Some(Schema::Json(shape, rigour)) => {
                json::omit_optional_nulls(&mut cell, shape);
                let (start, trial) =
                    (out.len(), self.trial.get_or_insert_with(|| Column::new(shape, 1)));
                cell.write_json(out);
                trial.truncate(0);
                json::decode(
                    &out[start..],
                    (shape, trial),
                    *rigour,
                    &mut Vec::new(),
                    &mut Allowance::new(),
                )?;
            }
            None => match (self.format, cell.without_branch()) {
                (Format::String, Cell::Bytes(_)) => out.extend(
                    cell.without_branch()
                        .to_text()
                        .ok_or_else(|| Flaw::new("is not UTF-8"))?
                        .as_bytes(),
                ),
                (Format::String, Cell::Time(time)) => out.extend(time.to_string().as_bytes()),
                _ => cell.write_json(out),
            },
        }
        Ok(())
    }
}
