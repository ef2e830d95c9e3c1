//! JSON objects that are written as maps. Their columns are structs, with the keys of all records.

use tempfile::TempDir;

use super::topics::topic_with;
use crate::support::*;

const AVRO_MAP: &str = r#"{"type": "map", "values": ["null", "int"]}"#;

/// Copies JSON records into a topic of this schema, and reads them back.
fn copied_text(records: &[&str], format: &str, schema: &str, more: Value) -> String {
    let (source, copy, dir) = (topic_with(records), Topic::new(1), TempDir::new().unwrap());
    let file = json!({
        "input": source.input_block(json!({"value_format": "json"})),
        "output": copy.output_block(json!({"value_format": format, "value_schema": schema})),
    });
    run_in(&dir, &merged(file, more), "--until end").exits_with(0);
    let options = ["--value-format", format, "--value-schema", schema];
    copy.consume("--until end").args(options).succeeds()
}

fn copied(records: &[&str], format: &str, schema: &str, more: Value) -> Vec<Value> {
    parsed(copied_text(records, format, schema, more).lines())
}

fn parsed<'a>(records: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
    records.into_iter().map(|it| it.parse().unwrap()).collect()
}

#[track_caller]
fn assert_copied_as(records: &[&str], (format, schema): (&str, String), expected: &[&str]) {
    let found = copied(records, format, &schema, json!({}));
    assert_eq!(found, parsed(expected.iter().copied()), "{schema}");
}

fn avro(fields: &str) -> (&'static str, String) {
    let fields = fields.replace("MAP", AVRO_MAP);
    ("avro", format!(r#"{{"type": "record", "name": "r", "fields": [{fields}]}}"#))
}

fn protobuf(fields: &str) -> (&'static str, String) {
    let start = "syntax = 'proto3'; import 'google/protobuf/struct.proto';";
    ("protobuf", format!("{start} message M {{ {fields} }}"))
}

#[test]
fn a_map_gains_no_keys_of_other_records() {
    let records =
        [r#"{"m":{"k":1},"in":[{"m":{"a":3}}]}"#, r#"{"m":{"j":2},"in":[{"m":{"b":4}}]}"#];
    for (format, schema) in [
        avro(
            r#"{"name": "m", "type": MAP}, {"name": "in", "type": {"type": "array", "items":
            {"type": "record", "name": "s", "fields": [{"name": "m", "type": ["null", {"type": "map", "values": "int"}]}]}}}"#,
        ),
        protobuf(
            "map<string, int32> m = 1; repeated S in = 2; message S { map<string, int32> m = 1; }",
        ),
    ] {
        let text = copied_text(&records, format, &schema, json!({}));
        assert_eq!(Vec::from_iter(text.lines()), records, "{format}");
    }
}

#[test]
fn a_map_keeps_its_own_nulls() {
    let records = [
        r#"{"m":{"k":true,"j":null},"in":[{"a":true},{"b":null}]}"#,
        r#"{"m":{"j":false},"in":[{"b":true,"a":null}]}"#,
    ];
    let (format, schema) = avro(
        r#"{"name": "m", "type": MAP}, {"name": "in", "type": {"type": "array", "items": MAP}}"#,
    );
    for schema in [
        (format, schema.replace("int", "boolean")),
        protobuf(
            "map<string, google.protobuf.Value> m = 1; repeated google.protobuf.Struct in = 2;",
        ),
        protobuf("google.protobuf.Struct m = 1; google.protobuf.Value in = 2;"),
    ] {
        assert_copied_as(&records, schema, &records);
    }
}

#[test]
fn a_map_is_found_under_a_json_name_and_in_a_recursive_type() {
    assert_copied_as(
        &[r#"{"myMap":{"k":1}}"#, r#"{"myMap":{"j":2}}"#],
        protobuf("map<string, int32> my_map = 1;"),
        &[r#"{"my_map":{"k":1}}"#, r#"{"my_map":{"j":2}}"#],
    );
    let records =
        [r#"{"m":{"a":1},"next":{"m":{"b":1}}}"#, r#"{"m":{"c":1},"next":{"m":{"d":1}}}"#];
    for (format, schema) in [
        avro(r#"{"name": "m", "type": MAP}, {"name": "next", "type": ["null", "r"]}"#),
        protobuf("map<string, int32> m = 1; M next = 2;"),
    ] {
        let found = copied(&records, format, &schema, json!({}));
        let inner = Vec::from_iter(found.iter().map(|it| it["next"]["m"].clone()));
        assert_eq!(inner, [json!({"b": 1}), json!({"d": 1})], "{format}");
    }
}

#[test]
fn a_map_is_found_in_a_union_also_in_avros_json_encoding() {
    let union = || {
        avro(
            r#"{"name": "m", "type": [{"type": "record", "name": "x", "fields": [{"name": "q", "type": "int"}]}, MAP]}"#,
        )
    };
    let wrapped =
        [r#"{"m":{"map":{"k":1}}}"#, r#"{"m":{"map":{"j":2}}}"#, r#"{"m":{"x":{"q":3}}}"#];
    let bare = [r#"{"m":{"k":1}}"#, r#"{"m":{"j":2}}"#, r#"{"m":{"q":3}}"#];
    assert_copied_as(&bare, union(), &wrapped);
    assert_copied_as(&wrapped, union(), &wrapped);
    assert_copied_as(&wrapped[..2], avro(r#"{"name": "m", "type": ["null", MAP]}"#), &bare[..2]);
}

#[test]
fn a_map_gains_no_keys_after_a_processor_has_changed_the_record() {
    let query = json!({"processors": [{"type": "sql", "query": "SELECT m FROM flow"}]});
    let json_schema = json!({"type": "object", "properties": {
        "m": {"type": "object", "additionalProperties": {"type": ["boolean", "null"]}},
    }});
    let (format, schema) = avro(r#"{"name": "m", "type": MAP}"#);
    for (format, schema) in [
        (format, schema.replace("int", "boolean")),
        protobuf("google.protobuf.Struct m = 1;"),
        ("json", json_schema.to_string()),
    ] {
        let records = [r#"{"m":{"k":true},"n":1}"#, r#"{"m":{"j":true},"n":2}"#];
        let found = copied(&records, format, &schema, query.clone());
        assert_eq!(found, [json!({"m": {"k": true}}), json!({"m": {"j": true}})], "{format}");
    }
}

#[test]
fn a_record_whose_only_value_is_in_a_field_named_like_its_type_is_no_wrapper() {
    let schema = avro(
        r#"{"name": "m", "type": MAP}, {"name": "at", "type": ["null", {"type": "record", "name": "location", "fields": [
            {"name": "name", "type": ["null", "string"]},
            {"name": "location", "type": ["null", {"type": "record", "name": "place", "fields": [{"name": "name", "type": "string"}]}]}
        ]}]}"#,
    );
    assert_copied_as(
        &[r#"{"m":{},"at":{"location":{"name":"inner"}}}"#, r#"{"m":{},"at":{"name":"outer"}}"#],
        schema,
        &[
            r#"{"m":{},"at":{"name":null,"location":{"name":"inner"}}}"#,
            r#"{"m":{},"at":{"name":"outer","location":null}}"#,
        ],
    );
}
