//! The event of the typed workloads: its fields, its schemas, and its bytes as the peers write them.

use std::iter;

use anyhow::{Context, Result};
use apache_avro::{Schema as AvroSchema, types::Value as Avro, writer::datum::GenericDatumWriter};
use arrow_schema::{DataType, Field, Fields};
use kafletch::Format;
use prost_reflect::{DynamicMessage, MessageDescriptor, Value as Proto, prost::Message};
use protox::file::{File, FileResolver};
use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Kind {
    /// With the number of its bits.
    Long(u32),
    Int(u32),
    Double,
    Flag,
    /// With its usual length.
    Text(usize),
    /// Null half of the time.
    MaybeText(usize),
}

pub const FIELDS: [(&str, Kind); 20] = [
    ("event_id", Kind::Long(62)),
    ("occurred_at", Kind::Long(41)),
    ("user_id", Kind::Long(30)),
    ("account_id", Kind::Long(24)),
    ("product_id", Kind::Long(20)),
    ("quantity", Kind::Int(4)),
    ("status_code", Kind::Int(9)),
    ("latency_ms", Kind::Int(12)),
    ("amount", Kind::Double),
    ("latitude", Kind::Double),
    ("longitude", Kind::Double),
    ("is_returning", Kind::Flag),
    ("is_mobile", Kind::Flag),
    ("session_id", Kind::Text(32)),
    ("event_type", Kind::Text(10)),
    ("country", Kind::Text(2)),
    ("currency", Kind::Text(3)),
    ("page", Kind::Text(40)),
    ("coupon", Kind::MaybeText(8)),
    ("browser", Kind::Text(12)),
];

impl Kind {
    /// Its name in Avro, Protobuf and JSON Schema, and its type in Arrow.
    fn types(self) -> (Value, &'static str, Value, DataType) {
        match self {
            Self::Long(_) => (json!("long"), "int64", json!("integer"), DataType::Int64),
            Self::Int(_) => (json!("int"), "int32", json!("integer"), DataType::Int32),
            Self::Double => (json!("double"), "double", json!("number"), DataType::Float64),
            Self::Flag => (json!("boolean"), "bool", json!("boolean"), DataType::Boolean),
            Self::Text(_) => (json!("string"), "string", json!("string"), DataType::Utf8),
            Self::MaybeText(_) => (
                json!(["null", "string"]),
                "optional string",
                json!(["string", "null"]),
                DataType::Utf8,
            ),
        }
    }

    fn random(self, random: &mut fastrand::Rng) -> Value {
        match self {
            Self::Long(bits) | Self::Int(bits) => random.i64(0..1 << bits).into(),
            Self::Double => (f64::from(random.i32(-900_000..900_000)) / 10_000.0).into(),
            Self::Flag => random.bool().into(),
            Self::MaybeText(_) if random.bool() => Value::Null,
            Self::Text(usual) | Self::MaybeText(usual) => {
                let length = random.usize(usual - usual / 4..=usual + usual / 4);
                String::from_iter(iter::repeat_with(|| random.alphanumeric()).take(length)).into()
            }
        }
    }
}

pub fn schema(format: Format) -> String {
    let fields = FIELDS.iter().map(|(name, kind)| (*name, kind.types()));
    match format {
        Format::Avro => {
            let fields = Vec::from_iter(fields.map(|(name, types)| json!({"name": name, "type": types.0})));
            json!({"type": "record", "name": "Event", "fields": fields}).to_string()
        }
        Format::Protobuf => {
            let fields = fields.zip(1..).map(|((name, types), number)| format!("{} {name} = {number};", types.1));
            format!("syntax = \"proto3\"; message Event {{ {} }}", String::from_iter(fields))
        }
        _ => json!({"properties": Value::from_iter(fields.map(|(name, types)| (name, json!({"type": types.2}))))}).to_string(),
    }
}

/// JSON Schema has only one size of integer.
pub fn columns(format: Format) -> Fields {
    let column = |(name, kind): &(&str, Kind)| match kind.types().3 {
        DataType::Int32 if format == Format::Json => Field::new(*name, DataType::Int64, true),
        data_type => Field::new(*name, data_type, true),
    };
    FIELDS.iter().map(column).collect()
}

pub fn avro_schema() -> Result<AvroSchema> {
    Ok(AvroSchema::parse_str(&schema(Format::Avro))?)
}

pub fn descriptor() -> Result<MessageDescriptor> {
    struct Inline;
    impl FileResolver for Inline {
        fn open_file(&self, name: &str) -> Result<File, protox::Error> {
            File::from_source(name, &schema(Format::Protobuf))
        }
    }
    let pool =
        protox::Compiler::with_file_resolver(Inline).open_file("event.proto")?.descriptor_pool();
    pool.get_message_by_name("Event").context("the schema has no event")
}

pub fn samples(format: Format, count: usize) -> Result<Vec<Vec<u8>>> {
    let (mut random, avro, descriptor) =
        (fastrand::Rng::with_seed(0), avro_schema()?, descriptor()?);
    let writer = GenericDatumWriter::builder(&avro).build()?;
    let sample = |_| {
        let fields = FIELDS.map(|(name, kind)| (name, kind, kind.random(&mut random))).into_iter();
        Ok(match format {
            Format::Avro => writer.write_value_to_vec(Avro::Record(
                fields.map(|(name, kind, it)| (name.into(), to_avro(kind, &it))).collect(),
            ))?,
            Format::Protobuf => {
                let mut message = DynamicMessage::new(descriptor.clone());
                fields.filter(|(.., it)| !it.is_null()).for_each(|(name, kind, it)| {
                    message.set_field_by_name(name, to_proto(kind, &it))
                });
                message.encode_to_vec()
            }
            _ => serde_json::to_vec(&Value::from_iter(fields.map(|(name, _, it)| (name, it))))?,
        })
    };
    (0..count).map(sample).collect()
}

fn to_avro(kind: Kind, value: &Value) -> Avro {
    match to_proto(kind, value) {
        _ if value.is_null() => Avro::Union(0, Avro::Null.into()),
        Proto::String(text) if matches!(kind, Kind::MaybeText(_)) => {
            Avro::Union(1, Avro::String(text).into())
        }
        Proto::String(text) => Avro::String(text),
        Proto::I64(number) => Avro::Long(number),
        Proto::I32(number) => Avro::Int(number),
        Proto::F64(number) => Avro::Double(number),
        other => Avro::Boolean(other.as_bool() == Some(true)),
    }
}

fn to_proto(kind: Kind, value: &Value) -> Proto {
    match kind {
        Kind::Long(_) => Proto::I64(value.as_i64().unwrap_or_default()),
        Kind::Int(_) => Proto::I32(value.as_i64().unwrap_or_default() as i32),
        Kind::Double => Proto::F64(value.as_f64().unwrap_or_default()),
        Kind::Flag => Proto::Bool(value == true),
        Kind::Text(_) | Kind::MaybeText(_) => {
            Proto::String(value.as_str().unwrap_or_default().into())
        }
    }
}
