//! Lines to rows that an output can write.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BinaryBuilder, Int32Builder, Int64Builder, MapBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use super::typed::take_typed;
use crate::batch::{Extras, HEADER_PREFIX, KEY_TEXT, TOPIC};
use crate::format::rest_field;

/// Columns that say where a row was read, which means nothing to a writer.
const IGNORED: [&str; 8] = [
    KEY_TEXT,
    "topic",
    "offset",
    "__meta_source",
    "__meta_offset",
    "__meta_ingest_time",
    Extras::KEY.schema_id,
    Extras::VALUE.schema_id,
];
const RECORD_NAMES: [&str; 2] = [Extras::KEY.record_name, Extras::VALUE.record_name];

/// What each line of a file is.
#[derive(Debug, Clone)]
pub enum LineFormat {
    /// Each line is a value, or a key and a value.
    Text {
        /// The text that ends a line's key. Without one, records have no key.
        key_separator: Option<String>,
        /// The headers that every record gets.
        headers: Vec<(String, String)>,
        /// The partition that every record goes to.
        partition: Option<i32>,
    },
    /// Each line is a row of either layout, as the `jsonl` format writes it. If values are typed, a
    /// line that matches neither layout is taken whole as the value.
    Jsonl {
        /// Whether the output has a `key_format`, so that keys stay JSON.
        is_key_typed: bool,
        /// Whether the output has a `value_format`, so that values stay JSON.
        is_value_typed: bool,
    },
}

pub struct LineDecoder {
    format: LineFormat,
    partitions: Int32Builder,
    timestamps: Int64Builder,
    keys: BinaryBuilder,
    values: BinaryBuilder,
    headers: MapBuilder<BinaryBuilder, BinaryBuilder>,
    /// The record names of the key and of the value.
    record_names: [BinaryBuilder; 2],
}

type Bytes<'a> = Option<Cow<'a, [u8]>>;

#[derive(Default)]
struct Row<'a> {
    partition: Option<i32>,
    timestamp: Option<i64>,
    key: Bytes<'a>,
    value: Bytes<'a>,
    headers: Vec<(&'a str, Bytes<'a>)>,
    record_names: [Bytes<'a>; 2],
}

impl LineDecoder {
    pub fn new(format: LineFormat) -> Self {
        let (partitions, timestamps, keys, values, record_names) = Default::default();
        let headers = MapBuilder::new(None, BinaryBuilder::new(), BinaryBuilder::new());
        Self { format, partitions, timestamps, keys, values, headers, record_names }
    }

    pub fn rows(&self) -> usize {
        self.values.len()
    }

    /// Adds a row for `line`, which has no line ending. `now` is the timestamp unless the line
    /// states one. On an error, no row is added.
    pub fn push(&mut self, line: &[u8], now: i64) -> Result<(), String> {
        let (object, now) = (&mut Map::new(), Some(now));
        let row = match &self.format {
            LineFormat::Text { key_separator, headers, partition } => {
                let (key, value) = split(line, key_separator.as_deref())?;
                let headers =
                    headers.iter().map(|(key, value)| (&**key, Some(value.as_bytes().into())));
                Row {
                    partition: *partition,
                    timestamp: now,
                    key,
                    value,
                    headers: headers.collect(),
                    ..Row::default()
                }
            }
            LineFormat::Jsonl { .. } if line.trim_ascii().is_empty() => return Ok(()),
            LineFormat::Jsonl { is_key_typed, is_value_typed } => {
                let [key, value] = take_typed(line, [*is_key_typed, *is_value_typed], object)
                    .map_err(|error| error.to_string())?;
                let (key, value) = (key.map(Cow::Owned), value.map(Cow::Owned));
                let row =
                    Row { timestamp: now, key, value, ..Row::default() }.with_fields(object)?;
                let has_value = *is_value_typed
                    || ["value", "__value__"].iter().any(|name| object.contains_key(*name));
                has_value.then_some(row).ok_or_else(|| not_a_row("an object without a value"))?
            }
        };
        self.partitions.append_option(row.partition);
        self.timestamps.append_option(row.timestamp);
        self.keys.append_option(row.key);
        self.values.append_option(row.value);
        for (names, name) in self.record_names.iter_mut().zip(row.record_names) {
            names.append_option(name);
        }
        for (key, value) in row.headers {
            self.headers.keys().append_value(key);
            self.headers.values().append_option(value);
        }
        self.headers.append(true).map_err(|error| error.to_string())
    }

    pub fn finish(&mut self) -> RecordBatch {
        let columns: [(_, ArrayRef); 7] = [
            ("partition", Arc::new(self.partitions.finish())),
            ("timestamp", Arc::new(self.timestamps.finish())),
            ("key", Arc::new(self.keys.finish())),
            ("value", Arc::new(self.values.finish())),
            ("headers", Arc::new(self.headers.finish())),
            (RECORD_NAMES[0], Arc::new(self.record_names[0].finish())),
            (RECORD_NAMES[1], Arc::new(self.record_names[1].finish())),
        ];
        let field = |(name, array): &(&str, ArrayRef)| match (&self.format, *name) {
            (LineFormat::Jsonl { is_key_typed: true, .. }, "key")
            | (LineFormat::Jsonl { is_value_typed: true, .. }, "value") => {
                rest_field().with_name(*name).with_data_type(array.data_type().clone())
            }
            _ => Field::new(*name, array.data_type().clone(), true),
        };
        let schema = Schema::new(Vec::from_iter(columns.iter().map(field)));
        RecordBatch::try_new(schema.into(), columns.map(|(_, array)| array).into())
            .expect("each row adds to every column")
    }
}

fn split<'a>(line: &'a [u8], separator: Option<&str>) -> Result<(Bytes<'a>, Bytes<'a>), String> {
    let Some(separator) = separator else { return Ok((None, Some(line.into()))) };
    let at = (0..line.len()).find(|at| line[*at..].starts_with(separator.as_bytes()));
    let at = at.ok_or_else(|| format!("it lacks the key separator {separator:?}"))?;
    Ok((Some(line[..at].into()), Some(line[at + separator.len()..].into())))
}

impl<'a> Row<'a> {
    fn with_fields(mut self, object: &'a Map<String, Value>) -> Result<Self, String> {
        for (name, field) in object {
            let taken = match name.as_str() {
                "value" | "__value__" => bytes(field).map(|it| self.value = it),
                "key" | "__meta_key" => bytes(field).map(|it| self.key = it),
                "timestamp" => integer(field).map(|it| self.timestamp = it),
                "__meta_timestamp" => integer::<i64>(field)
                    .map(|it| self.timestamp = it.map(|nanos| nanos.div_euclid(1_000_000))),
                "partition" | "__meta_partition" => integer(field).map(|it| self.partition = it),
                "headers" => headers(field).map(|it| self.headers = it),
                "__meta_ext" => ext(field).map(|it| self.headers = it),
                name if let Some(part) = RECORD_NAMES.iter().position(|it| *it == name) => {
                    bytes(field).map(|it| self.record_names[part] = it)
                }
                name if IGNORED.contains(&name) => Some(()),
                _ => None,
            };
            taken.ok_or_else(|| not_a_row(&format!("its field {name:?}")))?;
        }
        Ok(self)
    }
}

fn not_a_row(what: &str) -> String {
    format!("{what} is not what `consume` writes; to send each line as it is, use --format text")
}

fn integer<T: TryFrom<i64>>(field: &Value) -> Option<Option<T>> {
    if field.is_null() { Some(None) } else { field.as_i64()?.try_into().ok().map(Some) }
}

fn bytes(field: &Value) -> Option<Bytes<'_>> {
    match field {
        Value::Null => Some(None),
        Value::String(text) => Some(Some(text.as_bytes().into())),
        Value::Object(object) if object.len() == 1 => {
            Some(Some(STANDARD.decode(object.get("base64")?.as_str()?).ok()?.into()))
        }
        _ => None,
    }
}

fn headers(field: &Value) -> Option<Vec<(&str, Bytes<'_>)>> {
    field
        .as_array()?
        .iter()
        .map(|it| Some((it.get("key")?.as_str()?, bytes(it.get("value")?)?)))
        .collect()
}

fn ext(field: &Value) -> Option<Vec<(&str, Bytes<'_>)>> {
    let entries = field.as_object()?.iter().filter(|(key, _)| *key != TOPIC);
    entries
        .map(|(key, value)| Some((key.strip_prefix(HEADER_PREFIX).unwrap_or(key), bytes(value)?)))
        .collect()
}
