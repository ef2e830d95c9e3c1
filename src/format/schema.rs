//! A schema of any format: as text, and parsed.

use std::sync::Arc;

use super::{Format, Shape, avro, connect, json, protobuf};

/// How many other schemas one may refer to, directly or not.
pub const MAX_IMPORTS: usize = 500;

#[derive(Clone)]
pub struct Document {
    pub text: String,
    /// The names of the files that the document imports directly.
    pub uses: Vec<String>,
    /// All direct and indirect imports. Each comes after the imports that it uses.
    pub imports: Vec<Import>,
}

#[derive(Clone)]
pub struct Import {
    pub name: String,
    pub text: String,
    pub uses: Vec<String>,
}

#[derive(Clone)]
pub enum Schema {
    Json(Arc<json::Schema>),
    Avro(Arc<avro::Schema>),
    Protobuf(protobuf::Schema),
    Connect(Arc<connect::Schema>),
}

/// The options for a Protobuf schema: its message type, by name or by indexes, and its time unit.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub name: Option<&'a str>,
    pub path: &'a [usize],
    pub tick: i64,
}

impl Document {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), uses: Vec::new(), imports: Vec::new() }
    }
}

impl Schema {
    /// Parses the document. An error message continues a sentence that starts with "the schema".
    pub fn parse(
        format: Format,
        document: &Document,
        Selection { name, path, tick }: Selection<'_>,
    ) -> Result<Self, String> {
        match format {
            Format::Avro => avro::Schema::parse(document).map(|it| Self::Avro(it.into())),
            Format::Protobuf => {
                protobuf::Schema::compile(document, name, path, tick).map(Self::Protobuf)
            }
            _ => json::Schema::parse(document).map(|it| Self::Json(it.into())),
        }
    }

    /// The name that Confluent's record-name strategies use for this schema's records.
    pub fn record_name(&self) -> Option<String> {
        match self {
            Self::Json(schema) => schema.title.clone(),
            Self::Avro(schema) => schema.record_name().map(String::from),
            Self::Protobuf(schema) => Some(schema.name().into()),
            Self::Connect(_) => None,
        }
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::Json(schema) => schema.shape.clone(),
            Self::Avro(schema) => schema.shape(),
            Self::Connect(schema) => schema.shape(),
            Self::Protobuf(schema) => schema.shape(),
        }
    }
}
