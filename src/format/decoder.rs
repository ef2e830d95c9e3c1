//! Keys or values to columns, each with the schema that it was written in.

use std::collections::{BTreeMap, BTreeSet};

use arrow_schema::{ArrowError, Field};

use super::framing::{Label, SchemaId, has_label, split_label};
use super::registry::{Entry, Registry, unusable};
use super::schema::Schema;
use super::settings::{Part, Source};
use super::shape::MAX_COLUMNS;
use super::{Allowance, Checked, Column, Flaw, Format, Shape, avro, json, protobuf};
use crate::batch::Typed;
use crate::cluster::at_startup;
use crate::error::Result;

/// Beyond this many schemas, all are forgotten and looked up again. The columns stay.
const MAX_WRITERS: usize = 1000;
/// The most rows that room is made for in advance, over all columns.
const RESERVED_CELLS: usize = 1 << 20;

/// For each batch: [`survey`](Self::survey) it, [`learn`](Self::learn) what that asks for, and then
/// [`begin`](Self::begin) to decode.
pub struct Decoder {
    part: Part,
    has_registry: bool,
    /// The schema that fixes the columns, if there is one.
    reader: Option<Schema>,
    shape: Shape,
    /// By the bytes of their labels. An empty one is for records that have none.
    writers: BTreeMap<Vec<u8>, Checked<Writer>>,
    /// Whether no JSON without a schema has come yet.
    awaits_inference: bool,
}

struct Writer {
    /// `None` for strings, and for JSON that is inferred.
    schema: Option<Schema>,
    plan: Plan,
}

enum Plan {
    String,
    Json { is_strict: bool },
    Avro(avro::Plan),
    Protobuf(protobuf::Plan),
}

/// A key or a value, and its label if that is in a header.
pub type Framed<'a> = (&'a [u8], Option<&'a [u8]>);

/// One batch's keys or values so far.
pub struct Decoded<'a> {
    decoder: &'a Decoder,
    column: Column,
    rest: Option<Column>,
    scratch: Vec<u8>,
    /// Neighbours mostly have the same.
    last_writer: Option<(&'a [u8], &'a Writer)>,
}

impl Decoder {
    /// `topic` names the subject, should the settings ask for its latest schema.
    pub async fn connect(part: Part, registry: Option<&Registry>, topic: &str) -> Result<Self> {
        let reader = match (&part.source, registry) {
            (Some(Source::Given(schema, _)), _) => Some(schema.clone()),
            (Some(Source::Latest), Some(registry)) => {
                let subject = part.subject(topic);
                let entry = at_startup(|| registry.latest(&subject, part.format)).await?;
                Some(part.parse(&entry.document, &[]).map_err(|why| unusable(&subject, &why))?)
            }
            _ => None,
        };
        Ok(Self::new(part, reader, registry.is_some()))
    }

    pub(super) fn new(part: Part, reader: Option<Schema>, has_registry: bool) -> Self {
        let unknown = if part.format == Format::String { Shape::Text } else { Shape::Null };
        let shape = reader.as_ref().map_or(unknown, Schema::shape);
        let awaits_inference = part.format == Format::Json && reader.is_none();
        Self { part, has_registry, reader, shape, writers: BTreeMap::new(), awaits_inference }
    }

    pub fn part(&self) -> &Part {
        &self.part
    }

    /// Gives the labels whose schemas must be looked up.
    pub fn survey<'a>(
        &mut self,
        records: impl Iterator<Item = Framed<'a>> + Clone,
    ) -> Vec<(Vec<u8>, SchemaId)> {
        let is_crowded = self.writers.len() > MAX_WRITERS;
        self.writers.retain(|_, writer| writer.is_ok() && !is_crowded);
        let (mut unknown, mut last) = (BTreeSet::new(), None);
        for (label, _) in records.clone().filter_map(|record| self.split(record).ok()) {
            if last.replace(label) != Some(label) && !self.writers.contains_key(label) {
                unknown.insert(label);
            }
        }
        let mut wanted = Vec::new();
        for bytes in unknown {
            match Label::parse(bytes, self.has_paths()).ok() {
                Some(label) if self.asks_registry() => wanted.push((bytes.into(), label.id)),
                label => self.add(bytes.into(), self.own_schema(label)),
            }
        }
        if self.awaits_inference {
            let bare = records
                .filter_map(|it| self.split(it).ok())
                .filter(|(label, _)| label.is_empty() || !self.has_registry);
            if let Some(shape) = json::infer(bare.map(|(_, body)| body)) {
                self.awaits_inference = self.widen(&shape).is_err();
            }
        }
        wanted
    }

    /// `entry` is `None` if the registry has no such schema.
    pub fn learn(&mut self, label: Vec<u8>, entry: Option<Entry>) {
        let schema = Label::parse(&label, self.has_paths()).and_then(|Label { id, path }| {
            let parsed = match entry {
                Some(entry) if entry.format == self.part.format => {
                    self.part.parse(&entry.document, &path)
                }
                Some(entry) => {
                    Err(format!("is {}, not {}", entry.format.name(), self.part.format.name()))
                }
                None => Err("is not in the registry".into()),
            };
            let schema =
                parsed.map_err(|why| Flaw::new(format_args!("names schema {id}, which {why}")))?;
            if self.reader.is_none() {
                self.widen(&schema.shape())?;
            }
            Ok(Some(schema))
        });
        self.add(label, schema);
    }

    pub fn begin(&self, rows: usize) -> Decoded<'_> {
        let column =
            Column::new(&self.shape, rows.min(RESERVED_CELLS / self.shape.count_columns()));
        let rest = (self.part.format == Format::Json).then(|| Column::new(&Shape::Json, 0));
        Decoded { decoder: self, column, rest, scratch: Vec::new(), last_writer: None }
    }

    fn has_paths(&self) -> bool {
        self.part.format == Format::Protobuf
    }

    /// Only Avro needs the writer's schema when the reader has its own.
    fn asks_registry(&self) -> bool {
        self.has_registry && (self.reader.is_none() || self.part.format == Format::Avro)
    }

    /// Gives the label, which may be empty, and the body.
    #[inline]
    fn split<'a>(&self, (bytes, header): Framed<'a>) -> Checked<(&'a [u8], &'a [u8])> {
        let is_framed = match self.part.format {
            Format::Bytes | Format::String => return Ok((&[], bytes)),
            Format::Avro => self.has_registry,
            Format::Json | Format::Protobuf => has_label(bytes),
        };
        match header {
            Some(header) => Ok((split_label(header, self.has_paths())?.0, bytes)),
            None if is_framed => split_label(bytes, self.has_paths()),
            None => Ok((&[], bytes)),
        }
    }

    /// The schema for records that the registry is not asked about.
    fn own_schema(&self, label: Option<Label>) -> Checked<Option<Schema>> {
        let name = self.part.name;
        match (&self.reader, label) {
            (Some(Schema::Protobuf(reader)), Some(Label { path, .. }))
                if path != reader.path() && self.part.message.is_none() =>
            {
                Err(Flaw::new(format_args!(
                    "is the message at the indexes {path:?}, not the first; set `{name}_message`"
                )))
            }
            (None, _) if self.has_paths() => {
                Err(Flaw::new("has no schema id, neither before it nor in a header"))
            }
            (reader, _) => Ok(reader.clone()),
        }
    }

    fn add(&mut self, label: Vec<u8>, schema: Checked<Option<Schema>>) {
        let writer =
            schema.map(|schema| Writer { plan: self.plan(schema.as_ref(), &label), schema });
        self.writers.insert(label, writer);
    }

    fn plan(&self, writer: Option<&Schema>, label: &[u8]) -> Plan {
        match writer {
            Some(Schema::Avro(it)) => Plan::Avro(avro::Plan::new(
                it.clone(),
                &self.shape,
                self.reader.is_some(),
                !label.is_empty(),
            )),
            Some(Schema::Protobuf(it)) => Plan::Protobuf(protobuf::Plan::new(it, &self.shape)),
            _ if self.part.format == Format::Json => Plan::Json { is_strict: writer.is_some() },
            _ => Plan::String,
        }
    }

    fn widen(&mut self, shape: &Shape) -> Checked<()> {
        let merged = self.shape.merge(shape);
        if merged.count_columns() > 4 * MAX_COLUMNS {
            return Err(Flaw::new(format_args!(
                "has a schema that makes more than {} columns with the others",
                4 * MAX_COLUMNS
            )));
        }
        if merged != self.shape {
            self.shape = merged;
            for (label, writer) in std::mem::take(&mut self.writers) {
                self.add(label, writer.map(|writer| writer.schema));
            }
        }
        Ok(())
    }
}

impl<'a> Decoded<'a> {
    pub fn part(&self) -> &'a Part {
        &self.decoder.part
    }

    /// Gives how much memory the row takes, beyond its own bytes. After a failure, `truncate`.
    #[inline]
    pub fn push(&mut self, record: Option<Framed<'_>>) -> Checked<usize> {
        self.scratch.clear();
        let mut allowance = Allowance::new();
        match record {
            Some(record) => self.decode(record, &mut allowance)?,
            None => self.column.push_null(),
        }
        match &mut self.rest {
            Some(rest) if self.scratch.is_empty() => rest.push_null(),
            Some(rest) => rest.push_bytes(&self.scratch),
            None => {}
        }
        Ok(self.column.weight + allowance.spent())
    }

    #[inline]
    fn decode(&mut self, record: Framed<'_>, allowance: &mut Allowance) -> Checked<()> {
        let (label, body) = self.decoder.split(record)?;
        let writer = match self.last_writer {
            Some((last, writer)) if last == label => writer,
            _ => {
                let (label, writer) =
                    self.decoder.writers.get_key_value(label).expect("the batch was surveyed");
                self.last_writer.insert((label, writer.as_ref().map_err(Flaw::clone)?)).1
            }
        };
        let target = (&self.decoder.shape, &mut self.column);
        match &writer.plan {
            Plan::String => self.column.push_text(body),
            Plan::Json { is_strict } => {
                json::decode(body, target, *is_strict, &mut self.scratch, allowance)
            }
            Plan::Protobuf(plan) => plan.decode(body, target, allowance),
            Plan::Avro(plan) => plan.decode(body, target, allowance).map_err(|flaw| match body {
                [0, 0, _, _, _, ..] if label.is_empty() => Flaw::new(format_args!(
                    "may need `schema_registry`, as it starts like a schema id: {flaw}"
                )),
                _ => flaw,
            }),
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        [&mut self.column]
            .into_iter()
            .chain(&mut self.rest)
            .for_each(|column| column.truncate(rows));
    }

    pub fn finish(self) -> Result<Typed, ArrowError> {
        let field = self.decoder.shape.field(self.decoder.part.name);
        let rest = self.rest.map(|rest| rest.finish(&rest_field())).transpose()?;
        Ok(Typed { array: self.column.finish(&field)?, field: field.into(), rest })
    }
}

/// That of a column with JSON text.
pub fn rest_field() -> Field {
    Shape::Json.field("")
}
