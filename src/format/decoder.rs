//! Finding the schema that each key or value was written in, and the columns that all of them need.

use std::collections::{BTreeMap, BTreeSet};

use super::framing::{Label, SchemaId, has_label, split_label};
use super::plan::{Plan, Target};
use super::registry::{Entry, Registry, unusable};
use super::rules::Use;
use super::schema::Schema;
use super::settings::{Part, Source};
use super::shape::MAX_COLUMNS;
use super::{Allowance, Checked, Column, Flaw, Format, Shape, connect, json};
use crate::cluster::at_startup;
use crate::error::Result;

/// Beyond this many schemas, all are forgotten and looked up again. The columns stay.
const MAX_WRITERS: usize = 1000;

/// For each batch: [`survey`](Self::survey) it, [`learn`](Self::learn) what that asks for, and then
/// [`begin`](Self::begin) to decode.
pub struct Decoder {
    pub(super) part: Part,
    has_registry: bool,
    /// The schema that fixes the columns, if there is one.
    reader: Option<Schema>,
    pub(super) shape: Shape,
    /// By the bytes of their labels. An empty one is for records that have none.
    pub(super) writers: BTreeMap<Vec<u8>, Checked<Writer>>,
    inference: Inference,
}

#[derive(Clone, Copy, PartialEq)]
enum Inference {
    Awaited,
    /// The shape is from records that were no objects, and gives way to the first that is.
    Provisional,
    Done,
}

pub(super) struct Writer {
    /// `None` for strings, and for JSON that is inferred.
    schema: Option<Schema>,
    pub plan: Plan,
}

/// A key or a value, and its label if that is in a header.
pub type Framed<'a> = (&'a [u8], Option<&'a [u8]>);

impl Decoder {
    /// `topic` names the subject, should the settings ask for its latest schema.
    pub async fn connect(part: Part, registry: Option<&Registry>, topic: &str) -> Result<Self> {
        let reader = match (&part.source, registry) {
            (Some(Source::Given(schema, _)), _) => Some(schema.clone()),
            (Some(Source::Latest), Some(registry)) => {
                let subject = part.subject(topic);
                let entry =
                    at_startup(|| registry.latest(&subject, part.format, Use::Reading)).await?;
                Some(part.parse(&entry.document, &[]).map_err(|why| unusable(&subject, &why))?)
            }
            _ => None,
        };
        Ok(Self::new(part, reader, registry.is_some()))
    }

    pub(super) fn new(part: Part, reader: Option<Schema>, has_registry: bool) -> Self {
        let unknown = if part.format == Format::String { Shape::Text } else { Shape::Null };
        let shape = reader.as_ref().map_or(unknown, Schema::shape);
        let inference = if part.format == Format::Json && reader.is_none() {
            Inference::Awaited
        } else {
            Inference::Done
        };
        Self { part, has_registry, reader, shape, writers: BTreeMap::new(), inference }
    }

    /// One with the same settings that has seen no record.
    #[cfg(feature = "pipelines")]
    pub(super) fn blank(&self) -> Self {
        Self::new(self.part.clone(), self.reader.clone(), self.has_registry)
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
        let unknown = self.labels(records.clone(), |label| !self.writers.contains_key(label));
        let mut wanted = Vec::new();
        for bytes in unknown {
            match Label::parse(bytes, self.has_paths()).ok() {
                _ if self.part.format == Format::ConnectJson => {
                    let schema = connect::Schema::parse(bytes, self.part.defaults)
                        .map(|it| Schema::Connect(it.into()));
                    let schema = schema.and_then(|it| self.make_room(it, bytes, records.clone()));
                    self.add(bytes.into(), schema);
                }
                Some(label) if self.asks_registry() => wanted.push((bytes.into(), label.id)),
                label => self.add(bytes.into(), self.own_schema(label)),
            }
        }
        if self.inference != Inference::Done {
            self.infer(records);
        }
        wanted
    }

    /// The ids by which these records name the registry's schemas, known or not.
    pub fn ids<'a>(&self, records: impl Iterator<Item = Framed<'a>>) -> Vec<SchemaId> {
        let labels = self.labels(records, |_| self.asks_registry() && self.part.has_schemas());
        labels
            .into_iter()
            .filter_map(|it| Some(Label::parse(it, self.has_paths()).ok()?.id))
            .collect()
    }

    fn labels<'a>(
        &self,
        records: impl Iterator<Item = Framed<'a>>,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> BTreeSet<&'a [u8]> {
        let (mut labels, mut last) = (BTreeSet::new(), None);
        for (label, _) in records.filter_map(|record| self.split(record).ok()) {
            if !last.replace(label).is_some_and(|last| is_same(last, label)) && is_wanted(label) {
                labels.insert(label);
            }
        }
        labels
    }

    /// `entry` is `None` if the registry has no such schema. `records` are those of the survey.
    pub fn learn<'a>(
        &mut self,
        label: Vec<u8>,
        entry: Option<Entry>,
        records: impl Iterator<Item = Framed<'a>>,
    ) {
        let schema = Label::parse(&label, self.has_paths()).and_then(|Label { id, path }| {
            let flaw = |why: &str| Flaw::new(format_args!("names schema {id}, which {why}"));
            let schema = match entry {
                // The records may be sound, so they are not to be skipped.
                Some(entry) if entry.format == self.part.format => {
                    self.part.parse(&entry.document, &path).map_err(|why| flaw(&why).halting())?
                }
                Some(entry) => {
                    return Err(flaw(&format!(
                        "is {}, not {}",
                        entry.format.name(),
                        self.part.format.name()
                    )));
                }
                None => return Err(flaw("is not in the registry")),
            };
            self.make_room(schema, &label, records)
        });
        self.add(label, schema);
    }

    /// Adds the columns that its records need, unless a reader's schema fixes them.
    fn make_room<'a>(
        &mut self,
        schema: Schema,
        label: &[u8],
        records: impl Iterator<Item = Framed<'a>>,
    ) -> Checked<Option<Schema>> {
        if self.reader.is_none() {
            let bodies =
                records.filter_map(|it| self.split(it).ok()).filter(|(own, _)| *own == label);
            let shape = self.prove(&schema, bodies.map(|(_, body)| body))?;
            self.widen(&shape)?;
        }
        Ok(Some(schema))
    }

    /// Gives its shape if any of the bodies is in this schema, so that garbage adds no columns.
    fn prove<'a>(&self, schema: &Schema, bodies: impl Iterator<Item = &'a [u8]>) -> Checked<Shape> {
        let shape = schema.shape();
        let plan = Plan::new(Some(schema), true, Target { shape: &shape, ..self.target() });
        let (mut column, mut first_flaw) = (Column::new(&shape, 1), None);
        for body in bodies {
            match plan.decode(body, (&shape, &mut column), &mut Vec::new(), &mut Allowance::new()) {
                Ok(()) => return Ok(shape),
                Err(flaw) => _ = first_flaw.get_or_insert(flaw),
            }
            column.truncate(0);
        }
        first_flaw.map_or(Ok(shape), Err)
    }

    fn infer<'a>(&mut self, records: impl Iterator<Item = Framed<'a>>) {
        let takes_any = self.shape == Shape::Null;
        let bare = records
            .filter_map(|it| self.split(it).ok())
            .filter(|(label, _)| label.is_empty() || !self.has_registry);
        let bodies = bare
            .map(|(_, body)| body)
            .filter(|body| takes_any || body.trim_ascii_start().starts_with(b"{"));
        if let Some(shape) = json::infer(bodies)
            && self.widen(&shape).is_ok()
        {
            self.inference =
                if let Shape::Struct(_) = shape { Inference::Done } else { Inference::Provisional };
        }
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
    pub(super) fn split<'a>(&self, (bytes, header): Framed<'a>) -> Checked<(&'a [u8], &'a [u8])> {
        let is_framed = match self.part.format {
            Format::Bytes | Format::String => return Ok((&[], bytes)),
            // Its schema is its label.
            Format::ConnectJson => return connect::split(bytes),
            Format::Avro => self.has_registry,
            Format::Json | Format::Protobuf => has_label(bytes),
        };
        match header {
            Some(header) => Ok((split_label(header, self.has_paths())?.0, bytes)),
            None if is_framed => split_label(bytes, self.has_paths()),
            None => Ok((&[], bytes)),
        }
    }

    /// Names the framing that a bad Avro record seems to have, if that is not the one expected.
    #[cold]
    pub(super) fn explain(&self, (bytes, header): Framed<'_>, flaw: Flaw) -> Flaw {
        let framing = match bytes {
            _ if self.part.format != Format::Avro || header.is_some() || flaw.halts() => {
                return flaw;
            }
            [0xc3, 1, ..] => "Avro's single-object encoding",
            [b'O', b'b', b'j', 1, ..] => "an Avro container file",
            [3, 0 | 5, rest @ ..] if rest.len() >= 16 => "the header of AWS Glue's registry",
            [0, 0, 0, 0, 0, _, _, _, _, ..] => "Apicurio's schema id of 8 bytes",
            [0, 0, _, _, _, ..] if !self.has_registry => {
                return Flaw::new(format_args!(
                    "may need `schema_registry`, as it starts like a schema id: {flaw}"
                ));
            }
            _ => return flaw,
        };
        Flaw::new(format_args!("starts like {framing}, which kafletch does not read: {flaw}"))
    }

    /// The schema for records that the registry is not asked about.
    fn own_schema(&self, label: Option<Label>) -> Checked<Option<Schema>> {
        // The indexes of a local file need not be those of the writer's.
        let (name, is_registered) =
            (self.part.name, matches!(self.part.source, Some(Source::Latest)));
        match (&self.reader, label) {
            (Some(Schema::Protobuf(reader)), Some(Label { path, .. }))
                if path != reader.path() && (self.part.message.is_none() || is_registered) =>
            {
                Err(Flaw::new(format_args!(
                    "is the message at the indexes {path:?}, which is not `{name}_message`"
                )))
            }
            (None, _) if self.has_paths() => {
                Err(Flaw::new("has no schema id, neither before it nor in a header"))
            }
            (reader, _) => Ok(reader.clone()),
        }
    }

    fn add(&mut self, label: Vec<u8>, schema: Checked<Option<Schema>>) {
        let writer = schema.map(|schema| Writer {
            plan: Plan::new(schema.as_ref(), !label.is_empty(), self.target()),
            schema,
        });
        self.writers.insert(label, writer);
    }

    fn target(&self) -> Target<'_> {
        Target { format: self.part.format, shape: &self.shape, has_reader: self.reader.is_some() }
    }

    fn widen(&mut self, shape: &Shape) -> Checked<()> {
        let is_provisional = self.inference == Inference::Provisional;
        let merged = if is_provisional { shape.clone() } else { self.shape.merge(shape) };
        if merged.count_columns() > 4 * MAX_COLUMNS {
            return Err(Flaw::new(format_args!(
                "has a schema that makes more than {} columns with the others",
                4 * MAX_COLUMNS
            ))
            .halting());
        }
        if is_provisional {
            self.inference = Inference::Awaited;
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

/// `==` calls `memcmp`, which is slow for a few bytes, and on some CPUs far slower for none.
#[inline]
pub(super) fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(a, b)| a == b)
}
