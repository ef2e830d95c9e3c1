//! The settings that say which formats and schemas keys and values have.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cell::{MICRO, NANO};
use super::registry::RegistrySettings;
use super::schema::{Document, Schema, Selection};
use super::{Defaults, Framed, SubjectStrategy, UsedFields, ValueError, json, protobuf};
use crate::batch::Raw;
use crate::config::{self, Format, FromNode, Node, Section, named_values, read_text};
use crate::error::Error;
use crate::security::Hooks;

#[derive(Debug, Clone)]
pub struct Formats {
    pub key: Part,
    pub value: Part,
    pub registry: Option<RegistrySettings>,
}

/// The format settings of the key or of the value.
#[derive(Clone)]
pub struct Part {
    /// `key` or `value`.
    pub name: &'static str,
    /// The record header that may hold the schema id.
    pub header: &'static str,
    pub format: Format,
    pub source: Option<Source>,
    pub message: Option<String>,
    pub tick: i64,
    /// Whether this part is written without a schema id, although the other part may use a
    /// registry.
    pub omits_schema_id: bool,
    /// When the defaults in a Connect JSON schema are used.
    pub defaults: Defaults,
    /// How an output names the subject that it registers its schema under.
    pub subject_strategy: SubjectStrategy,
    /// `None` if any field may be used.
    pub used_fields: Option<UsedFields>,
}

#[derive(Clone)]
pub enum Source {
    /// The latest schema of the registry's subject.
    Latest,
    /// A schema from the settings, with its document. The short form for JSON has no document.
    Given(Schema, Option<Arc<Document>>),
}

#[derive(Clone, Copy)]
enum TimeUnit {
    Nanos,
    Micros,
}

named_values!(TimeUnit { Nanos = "ns", Micros = "us" });

impl Formats {
    pub(crate) fn read(section: &mut Section<'_>, hooks: &Hooks) -> Self {
        let registry = section.block("schema_registry", |it| RegistrySettings::read(it, hooks));
        let tick = if let Some(TimeUnit::Micros) = section.get("protobuf_time_unit") {
            MICRO
        } else {
            NANO
        };
        let mut part = |keys| Part::read(section, keys, registry.is_some(), tick);
        let key = part(["key", "__key_schema_id", "key_format", "key_schema", "key_message"]);
        let value =
            part(["value", "__value_schema_id", "value_format", "value_schema", "value_message"]);
        if registry.is_some()
            && !key.has_schemas()
            && !value.has_schemas()
            && !section.has_problems()
        {
            section.reject(
                "schema_registry",
                "has no effect unless `key_format` or `value_format` is json, avro or protobuf",
            );
        }
        Self { key, value, registry: registry.flatten() }
    }

    /// Reads the settings that only a writer has.
    pub(crate) fn read_for_writing(section: &mut Section<'_>, hooks: &Hooks) -> Self {
        let mut formats = Self::read(section, hooks);
        for (part, key) in [
            (&mut formats.key, "key_subject_name_strategy"),
            (&mut formats.value, "value_subject_name_strategy"),
        ] {
            let strategy = section.get(key).unwrap_or_default();
            if formats.registry.is_some() && part.has_schemas() {
                part.subject_strategy = strategy;
            }
        }
        formats
    }

    /// Leaves keys and values as bytes.
    pub fn switch_off(&mut self) {
        (self.key.format, self.value.format) = (Format::Bytes, Format::Bytes);
    }

    pub fn is_typed(&self) -> bool {
        self.parts().iter().any(|part| part.format != Format::Bytes)
    }

    /// The setting that asks for a subject's latest schema, if one does.
    pub fn asks_for_latest(&self) -> Option<String> {
        self.parts()
            .iter()
            .find(|it| matches!(it.source, Some(Source::Latest)))
            .map(|it| format!("{}_schema", it.name))
    }

    pub fn parts(&self) -> [&Part; 2] {
        [&self.key, &self.value]
    }
}

impl Part {
    /// JSON without a schema. `name` is `key` or `value`.
    pub fn inferred_json(name: &'static str) -> Self {
        Self::new(name, "", Format::Json, NANO)
    }

    fn new(name: &'static str, header: &'static str, format: Format, tick: i64) -> Self {
        Self {
            name,
            header,
            format,
            source: None,
            message: None,
            tick,
            omits_schema_id: false,
            defaults: Defaults::ForAbsent,
            subject_strategy: SubjectStrategy::Topic,
            used_fields: None,
        }
    }

    pub fn has_given_schema(&self) -> bool {
        matches!(self.source, Some(Source::Given(..)))
    }

    fn read(
        section: &mut Section<'_>,
        keys: [&'static str; 5],
        has_registry: bool,
        tick: i64,
    ) -> Self {
        let [name, header, format_key, schema_key, message_key] = keys;
        let (format, message) =
            (section.get(format_key).unwrap_or_default(), section.get(message_key));
        let mut part = Self { message, ..Self::new(name, header, format, tick) };
        if format == Format::Protobuf && !cfg!(feature = "protobuf") {
            section.reject(format_key, "needs the `protobuf` feature of kafletch");
        }
        if part.message.is_some() && format != Format::Protobuf {
            section.reject(message_key, format_args!("needs `{format_key}: protobuf`"));
        }
        match section.get::<Node>(schema_key).map(|node| part.source(&node, has_registry)) {
            Some(Ok(source)) => part.source = Some(source),
            Some(Err(why)) => section.reject(schema_key, why),
            None if matches!(format, Format::Avro | Format::Protobuf) && !has_registry => {
                section
                    .reject(format_key, format_args!("needs `{schema_key}` or `schema_registry`"));
            }
            None => {}
        }
        part
    }

    /// Whether the format's schemas are kept outside the records, in the settings or a registry.
    pub fn has_schemas(&self) -> bool {
        matches!(self.format, Format::Json | Format::Avro | Format::Protobuf)
    }

    #[inline]
    pub fn framed<'a>(&self, raw: &'a Raw, row: usize) -> Option<Framed<'a>> {
        let bytes = if self.name == "key" { raw.key(row) } else { raw.value(row) }?;
        let header = raw.headers(row).rfind(|(key, _)| *key == self.header.as_bytes());
        Some((bytes, header.and_then(|(_, label)| label)))
    }

    /// The message that says why a record cannot be decoded.
    pub fn describe_failure(&self, error: &ValueError) -> String {
        let format = if self.format == Format::Bytes { Format::String } else { self.format };
        format!("the {} cannot be read as {}: {error}", self.name, format.name())
    }

    pub(super) fn unencodable(&self, error: ValueError) -> Error {
        Error::Unencodable { part: self.name, format: self.format, cause: error.to_string() }
    }

    pub fn subject(&self, topic: &str) -> String {
        format!("{topic}-{}", self.name)
    }

    /// Parses a schema. `path` holds a label's Protobuf message indexes. If it is empty, the
    /// settings choose the message.
    pub(super) fn parse(&self, document: &Document, path: &[usize]) -> Result<Schema, String> {
        let name = self.message.as_deref().filter(|_| path.is_empty());
        Schema::parse(self.format, document, Selection { name, path, tick: self.tick })
    }

    fn source(&self, node: &Node, has_registry: bool) -> Result<Source, String> {
        let declared =
            |block: &Node| Ok(Source::Given(Schema::Json(json::declared(block)?.into()), None));
        let mut file = None;
        let document = match (&node.value, self.format) {
            _ if !self.has_schemas() => {
                return Err(format!("needs `{}_format` json, avro or protobuf", self.name));
            }
            (config::Value::Text(text), _) if text == "latest" => {
                return has_registry
                    .then_some(Source::Latest)
                    .ok_or("is latest, which needs `schema_registry`".into());
            }
            // Avro's primitive types are schemas too.
            (config::Value::Text(text), Format::Avro)
                if let Some(quoted) = avro_primitive(text) =>
            {
                Document::new(quoted)
            }
            (config::Value::Text(text), _) if text.contains(['{', '"']) => Document::new(text),
            (config::Value::Text(path), _) => {
                file = Some(path);
                self.read_file(&PathBuf::from_text(path)?)?
            }
            (_, Format::Json) => return declared(node),
            _ => return Err("must be a file's path, or the schema in quotes".into()),
        };
        if self.format == Format::Json
            && let Some(block) = json::block_in(&document.text)
        {
            return declared(&block);
        }
        let schema = self.parse(&document, &[]).map_err(|why| {
            let why = why.replacen(protobuf::MAIN, file.map_or(protobuf::MAIN, |it| it), 1);
            super::escape(why.as_bytes())
        })?;
        Ok(Source::Given(schema, Some(document.into())))
    }

    fn read_file(&self, path: &Path) -> Result<Document, String> {
        match self.format {
            Format::Protobuf => protobuf::read_document(path),
            _ => read_text(path)
                .map(Document::new)
                .map_err(|error| format!("cannot be read from {path:?}: {error}")),
        }
    }
}

fn avro_primitive(name: &str) -> Option<String> {
    ["boolean", "int", "long", "float", "double", "bytes", "string"]
        .contains(&name)
        .then(|| format!("{name:?}"))
}

impl fmt::Debug for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.format.name())
    }
}
