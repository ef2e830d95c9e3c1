//! Decoding and encoding with no broker and no registry, for tests, benches and fuzz targets.

use arrow_array::{BinaryArray, LargeBinaryArray, RecordBatch};
use futures_util::FutureExt;

use super::framing::{Label, SchemaId};
use super::registry::RegisteredSchema;
use super::schema::{Document, Schema};
use super::settings::Source;
use super::{Column, DecodeBudget, Decoder, Encoder, Format, Framed, Part, protobuf};
use crate::batch::Typed;
use crate::error::Error;

/// Decodes and encodes records of one format. `writers` stands in for a registry: each schema's
/// index is its id.
pub struct FormatHarness<'a> {
    pub part: Part,
    pub writers: Vec<&'a str>,
}

impl<'a> FormatHarness<'a> {
    pub fn new(format: Format, writers: &[&'a str]) -> Self {
        let part = Part {
            name: "value",
            header: "",
            format,
            source: None,
            message: None,
            tick: 1,
            omits_schema_id: false,
            defaults: super::Defaults::ForAbsent,
            subject_strategy: Default::default(),
            used_fields: None,
        };
        Self { part, writers: writers.into() }
    }

    pub fn with_reader(mut self, text: &str) -> Result<Self, String> {
        self.part.source = Some(Source::Given(self.part.parse(&Document::new(text), &[])?, None));
        Ok(self)
    }

    /// Prefixes the body with the label of the writer schema at this index.
    pub fn frame(&self, writer: usize, body: &[u8]) -> Vec<u8> {
        let path = Vec::from_iter((self.part.format == Format::Protobuf).then_some(0));
        [&Label { id: SchemaId::Number(writer as i32), path }.to_bytes(), body].concat()
    }

    /// Decodes the records, and returns the good rows and an error message for each of the others.
    pub fn decode(&self, records: &[impl AsRef<[u8]>]) -> (Typed, Vec<String>) {
        let (typed, errors) = self.decode_only(records);
        typed.array.to_data().validate_full().expect("the array is valid");
        assert_eq!(typed.array.len() + errors.len(), records.len());
        (typed, errors)
    }

    /// Like `decode`, but without validating the resulting array.
    pub fn decode_only(&self, records: &[impl AsRef<[u8]>]) -> (Typed, Vec<String>) {
        let (mut decoder, framed) =
            (self.decoder_for(records), || records.iter().map(|it| (it.as_ref(), None)));
        // This mimics an input, whose first batch sets the columns for the next.
        decoder.widen_for(framed().take(1));
        let mut outcome = decode_all(&decoder, framed());
        if !outcome.1.is_empty() && decoder.widen_for(framed()) {
            outcome = decode_all(&decoder, framed());
        }
        outcome
    }

    /// Gives a function that decodes batches of these records, as an input does that has seen them all.
    #[cfg(feature = "harness")]
    pub fn settled(&self, records: &[Vec<u8>]) -> impl FnMut(&[Vec<u8>]) -> Typed + use<> {
        let mut decoder = self.decoder_for(records);
        decoder.widen_for(records.iter().map(|it| (&it[..], None)));
        move |batch| {
            let framed = batch.iter().map(|it| (&it[..], None));
            decoder.find_unknown_schemas(framed.clone());
            decode_all(&decoder, framed).0
        }
    }

    fn decoder_for(&self, records: &[impl AsRef<[u8]>]) -> Decoder {
        let reader = if let Some(Source::Given(schema, _)) = &self.part.source {
            Some(schema.clone())
        } else {
            None
        };
        let mut decoder = Decoder::new(self.part.clone(), reader, !self.writers.is_empty());
        for (label, id) in
            decoder.find_unknown_schemas(records.iter().map(|it| (it.as_ref(), None)))
        {
            let text = if let SchemaId::Number(number) = id {
                self.writers.get(number as usize)
            } else {
                None
            };
            decoder.learn(
                label,
                text.map(|text| RegisteredSchema {
                    id: None,
                    format: self.part.format,
                    document: Document::new(*text),
                }),
                records.iter().map(|it| (it.as_ref(), None)),
            );
        }
        decoder
    }

    /// Encodes each row in the reader's schema, with no label.
    pub fn encode(&self, typed: &Typed) -> Vec<Result<Vec<u8>, String>> {
        let (bytes, failures) = self.encode_only(typed);
        let mut rows = Vec::from_iter(bytes.iter().map(|it| Ok(it.unwrap_or_default().into())));
        failures.into_iter().for_each(|(row, error)| rows[row] = Err(error.to_string()));
        rows
    }

    /// Like `encode`, but returns the bytes as one column, with the rows that failed.
    pub fn encode_only(&self, typed: &Typed) -> (LargeBinaryArray, Vec<(usize, Error)>) {
        let encode = async {
            Encoder::connect(self.part.clone(), None, "").await?.encode(typed, None).await
        };
        encode.now_or_never().expect("there is no registry to wait for").expect("the type is known")
    }
}

fn decode_all<'a>(
    decoder: &Decoder,
    records: impl ExactSizeIterator<Item = Framed<'a>>,
) -> (Typed, Vec<String>) {
    let (mut decoded, mut errors) = (decoder.begin(records.len()), Vec::new());
    for (index, record) in records.enumerate() {
        if let Err(error) = decoded.push(Some(record)) {
            decoded.truncate(index - errors.len());
            errors.push(error.to_string());
        }
    }
    (decoded.finish().expect("good rows make an array"), errors)
}

/// Checks that nothing panics, and that a record decodes the same whatever has come before it.
pub fn exercise(format: Format, schemas: &[&str], record: &[u8]) {
    if format == Format::Json {
        compare_with_serde(record);
    }
    let harness = FormatHarness::new(format, schemas);
    let framed = |writer, body: &[u8]| {
        if schemas.is_empty() { body.into() } else { harness.frame(writer, body) }
    };
    let half = &record[..record.len() / 2];
    let (typed, _) = harness.decode(&[
        framed(0, record),
        framed(schemas.len().saturating_sub(1), half),
        framed(0, record),
    ]);
    if typed.array.len() >= 2 {
        assert_eq!(text_of(&typed, 0), text_of(&typed, typed.array.len() - 1));
    }
    _ = RecordBatch::try_new(
        arrow_schema::Schema::new([typed.field.clone()]).into(),
        vec![typed.array.clone()],
    )
    .expect("it has its field's type");
    let Some(Ok(with_reader)) =
        schemas.last().map(|it| FormatHarness::new(format, schemas).with_reader(it))
    else {
        return;
    };
    with_reader.encode(&typed);
    with_reader.decode(&[framed(0, record)]);
    if let Some(Source::Given(Schema::Protobuf(schema), _)) = &with_reader.part.source {
        compare_both_ways(schema, record);
    }
}

pub fn text_of(typed: &Typed, row: usize) -> String {
    let mut text = Vec::new();
    typed.cell(row).into_iter().flatten().for_each(|cell| cell.write_json(&mut text));
    String::from_utf8(text).expect("JSON is UTF-8")
}

/// Checks that JSON comes back from its columns as a plain parser reads it, and that it is refused or
/// taken alike when none of its fields is used.
pub fn compare_with_serde(record: &[u8]) {
    use serde_json::Value;

    /// Columns tell neither null from absent, nor 1 from 1.0. serde_json's floats may be off by a bit.
    fn is_alike(ours: &Value, theirs: &Value) -> bool {
        match (ours, theirs) {
            (Value::Object(one), Value::Object(other)) => {
                one.keys().chain(other.keys()).all(|name| is_alike(&ours[name], &theirs[name]))
            }
            (Value::Array(one), Value::Array(other)) => {
                one.len() == other.len() && one.iter().zip(other).all(|it| is_alike(it.0, it.1))
            }
            (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
                let (one, other) = (one.as_f64().unwrap_or(0.0), other.as_f64().unwrap_or(0.0));
                (one - other).abs() <= 1e-14 * one.abs() + 1e-300
            }
            _ => ours == theirs,
        }
    }
    let mut harness = FormatHarness::new(Format::Json, &[]);
    let (typed, errors) = harness.decode(&[record]);
    let is_json = super::json::check(record).is_ok();
    assert!(is_json || !errors.is_empty() || super::framing::has_label(record));
    if let (Ok(theirs), true) = (serde_json::from_slice::<Value>(record), errors.is_empty()) {
        let text = text_of(&typed, 0);
        assert!(serde_json::from_str(&text).is_ok_and(|ours| is_alike(&ours, &theirs)), "{text}");
    }
    harness.part.used_fields = Some(super::UsedFields(Vec::new()));
    assert!(harness.decode(&[record]).1.len() == errors.len() || is_json);
}

/// Checks that the fast path agrees with prost-reflect, apart from the order of map entries and
/// duplicate keys.
fn compare_both_ways(schema: &protobuf::Schema, record: &[u8]) {
    let shape = schema.shape();
    let [direct, by_cell] =
        [protobuf::ProtobufPlan::new(schema, &shape), protobuf::ProtobufPlan::by_cell(schema)].map(
            |plan| {
                let (mut column, field) = (Column::new(&shape, 1), shape.field(""));
                let mut rest = Vec::new();
                plan.decode(record, (&shape, &mut column), &mut rest, &mut DecodeBudget::new())
                    .ok()?;
                let array = column.finish(&field).expect("a good row makes an array");
                let rest = BinaryArray::from(vec![Some(&rest[..]).filter(|it| !it.is_empty())]);
                let typed =
                    Typed { rest: Some(std::sync::Arc::new(rest)), ..Typed::new(field, array) };
                Some(
                    serde_json::from_str::<serde_json::Value>(&text_of(&typed, 0))
                        .unwrap_or_default(),
                )
            },
        );
    assert_eq!(direct, by_cell);
}
