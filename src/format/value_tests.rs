//! A value is right, or its record is a named bad record.

use serde_json::json;

use super::trial::{Trial, text_of};
use super::*;

/// The record as JSON, or what is wrong with it.
fn read(trial: &Trial<'_>, record: impl AsRef<[u8]>) -> String {
    let (typed, mut flaws) = trial.decode(&[record]);
    flaws.pop().unwrap_or_else(|| text_of(&typed, 0))
}

fn with_schema(format: Format, schema: serde_json::Value) -> Trial<'static> {
    Trial::new(format, &[]).with_reader(&schema.to_string()).unwrap()
}

#[test]
fn a_decimal_has_its_value_at_any_scale_that_a_database_allows() {
    for (precision, scale, digits, expected) in
        [(5, -2, 42, "4200"), (5, -2, 0, "0"), (2, 5, 42, "0.00042"), (5, 1, 0xd6, "-4.2")]
    {
        let avro = with_schema(
            Format::Avro,
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}),
        );
        assert_eq!(read(&avro, [2, digits]), expected);
        let (typed, _) = avro.decode(&[[2, digits]]);
        assert_eq!(avro.encode(&typed), [Ok(vec![2, digits])]);

        let schema = json!({
            "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale.to_string()},
        });
        let payload = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, [digits]);
        let record = json!({"schema": schema, "payload": payload}).to_string();
        assert_eq!(read(&Trial::new(Format::ConnectJson, &[]), record), expected);
    }
}

#[test]
fn a_time_is_read_in_any_common_spelling_and_never_from_a_number_without_a_unit() {
    let trial = with_schema(Format::Json, json!({"type": "string", "format": "date-time"}));
    for text in [
        "2031-03-09T02:00:00+0200",
        "2031-03-08 19:00:00-05",
        "2031-03-09T05:30+05:30",
        "2031-03-09T00:00Z",
        "2031-03-09T00:00",
        "2031-03-09 00:00:00,000",
        "20310309T010000+0100",
        "2031-03-09",
    ] {
        assert_eq!(
            read(&trial, json!(text).to_string()),
            r#""2031-03-09T00:00:00.000000Z""#,
            "{text}"
        );
    }
    for text in ["31-03-09", "09-03-2031", "2031-03-09T00:00:00 CET", "2031-02-30"] {
        assert!(read(&trial, json!(text).to_string()).contains("does not fit"), "{text}");
    }
    assert!(read(&trial, "1930780800000").starts_with("it is a number, but"));
}

#[test]
fn in_connects_json_a_default_stands_only_for_an_absent_field_unless_the_converter_says_otherwise()
{
    let field = |name| json!({"field": name, "type": "int32", "optional": true, "default": 5});
    let schema = json!({"type": "struct", "fields": [field("null"), field("absent")]});
    let record = json!({"schema": schema, "payload": {"null": null}}).to_string();
    let mut trial = Trial::new(Format::ConnectJson, &[]);
    assert_eq!(read(&trial, &record), r#"{"null":null,"absent":5}"#);
    trial.part.defaults = Defaults::ForAbsentAndNull;
    assert_eq!(read(&trial, &record), r#"{"null":5,"absent":5}"#);
    trial.part.defaults = Defaults::Unused;
    assert_eq!(read(&trial, &record), r#"{"null":null,"absent":null}"#);
}

#[test]
fn another_framing_and_a_second_value_are_named() {
    let bare = with_schema(Format::Avro, json!("string"));
    let registered = Trial::new(Format::Avro, &["not asked for"]);
    for (start, name) in
        [(&b"\xc3\x01"[..], "single-object"), (b"Obj\x01", "container"), (b"\x03\x00", "Glue")]
    {
        for trial in [&bare, &registered] {
            assert!(read(trial, [start, &[7; 16]].concat()).contains(name), "{name}");
        }
    }
    assert!(read(&bare, [0, 0, 0, 0, 0, 0, 0, 0, 9, 0]).contains("Apicurio"));
    assert_eq!(
        read(&Trial::new(Format::Json, &[]), "{}\n{}"),
        "it has a second JSON value from byte 3 on"
    );
}

#[test]
fn bytes_after_an_avro_record_are_passed_over_only_if_it_names_its_schema() {
    let registered = Trial::new(Format::Avro, &[r#""int""#]);
    assert_eq!(read(&registered, registered.frame(0, &[6, 0, 0])), "3");
    assert!(
        read(&with_schema(Format::Avro, json!("int")), [6, 0, 0]).contains("goes on for 2 bytes")
    );
}
