use std::sync::Arc;

use arrow_array::{Array, BinaryArray};
use arrow_schema::{DataType, Field};
use serde_json::{Value, json};

use super::harness::{FormatHarness, exercise, text_of};
use super::*;
use crate::batch::Typed;

const AVRO: &str = include_str!("../../protocol-tests/schemas/everything.avsc");
const AVRO_VALUE: &str = include_str!("../../protocol-tests/schemas/everything-avro.json");
const PROTO: &str = include_str!("../../protocol-tests/schemas/everything.proto");
const PROTO_VALUE: &str = include_str!("../../protocol-tests/schemas/everything-proto.json");

pub fn local(format: Format, schema: &str) -> FormatHarness<'static> {
    FormatHarness::new(format, &[]).with_reader(schema).unwrap()
}

pub fn try_encode(format: Format, schema: &str, json: &str) -> Result<Vec<u8>, String> {
    let (field, array) =
        (Field::new("", DataType::Binary, true), BinaryArray::from_iter_values([json]));
    local(format, schema).encode(&Typed::new(field, Arc::new(array))).remove(0)
}

pub fn encode(format: Format, schema: &str, json: &str) -> Vec<u8> {
    try_encode(format, schema, json).unwrap()
}

pub fn texts(typed: &Typed) -> Vec<String> {
    (0..typed.array.len()).map(|row| text_of(typed, row)).collect()
}

pub fn columns(typed: &Typed) -> String {
    let DataType::Struct(fields) = typed.field.data_type() else {
        return typed.field.data_type().to_string();
    };
    let name = |it: &Field| match Shape::of(it).unwrap() {
        shape @ (Shape::Json | Shape::Mixed) => format!("{shape:?}"),
        shape => shape.to_string(),
    };
    Vec::from_iter(fields.iter().map(|it| format!("{} {}", it.name(), name(it)))).join(", ")
}

pub fn rests(typed: &Typed) -> Vec<&str> {
    arrow_array::cast::as_string_array(typed.rest.as_ref().unwrap())
        .iter()
        .map(Option::unwrap_or_default)
        .collect()
}

pub fn record(fields: Value) -> String {
    json!({"type": "record", "name": "R", "fields": fields}).to_string()
}

pub fn proto(declarations: &str) -> String {
    format!("syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; {declarations}")
}

#[test]
fn every_type_comes_back_as_it_was_written() {
    for (format, schema, value) in
        [(Format::Avro, AVRO, AVRO_VALUE), (Format::Protobuf, PROTO, PROTO_VALUE)]
    {
        let (harness, bytes) = (local(format, schema), encode(format, schema, value));
        let (typed, errors) = harness.decode(&[&bytes]);
        assert_eq!(errors, [""; 0]);
        assert_eq!(text_of(&typed, 0).parse::<Value>().unwrap(), value.parse::<Value>().unwrap());
        let (again, _) = harness.decode(&[harness.encode(&typed).remove(0).unwrap()]);
        assert_eq!(texts(&again)[0].parse::<Value>().unwrap(), value.parse::<Value>().unwrap());
    }
}

#[test]
fn a_derived_avro_schema_holds_the_same_values() {
    for (format, schema, value) in
        [(Format::Avro, AVRO, AVRO_VALUE), (Format::Json, "{}", r#"{"a": [1, "b"]}"#)]
    {
        let (typed, _) = local(format, schema).decode(&[encode(format, schema, value)]);
        let derived = local(
            Format::Avro,
            &avro::derive(&Shape::of(&typed.field).unwrap(), "value").unwrap().to_string(),
        );
        let (again, errors) = derived.decode(&[derived.encode(&typed).remove(0).unwrap()]);
        assert!(errors.is_empty() && again.array.len() == 1);
        // What was JSON text is a string now.
        assert_eq!(
            text_of(&again, 0).replace(['\\', '"'], ""),
            text_of(&typed, 0).replace(['\\', '"'], "")
        );
    }
}

#[test]
fn damaged_records_never_panic_or_touch_their_neighbours() {
    let json_schema =
        json::derive(&avro::Schema::parse(&schema::Document::new(AVRO)).unwrap().shape())
            .to_string();
    for (format, schema, value) in [
        (Format::Avro, AVRO, AVRO_VALUE),
        (Format::Protobuf, PROTO, PROTO_VALUE),
        (Format::Json, &json_schema, AVRO_VALUE),
    ] {
        let (good, mut rng) = (encode(format, schema, value), fastrand::Rng::with_seed(7));
        let mut damaged = || {
            let mut bytes = good.clone();
            bytes[rng.usize(..good.len())] = rng.u8(..);
            bytes.truncate(rng.usize(..3 * good.len()));
            bytes
        };
        let records = Vec::from_iter((0..500).flat_map(|_| [damaged(), good.clone()]));
        let (harness, expected) =
            (local(format, schema), texts(&local(format, schema).decode(&[&good]).0).remove(0));
        let (typed, errors) = harness.decode(&records);
        // The entries of a map come in any order.
        let expected: Value = expected.parse().unwrap();
        let is_whole = |row: &&String| row.parse::<Value>().is_ok_and(|it| it == expected);
        assert!(errors.len() > 100 && texts(&typed).iter().filter(is_whole).count() >= 500);
        records.iter().step_by(20).for_each(|record| exercise(format, &[schema], record));
    }
}

#[test]
fn avro_versions_share_the_union_of_their_columns() {
    let old = record(
        json!([{"name": "n", "type": "int"}, {"name": "gone", "type": "string"}, {"name": "odd", "type": "int"}]),
    );
    let new = record(json!([
        {"name": "added", "type": "bytes", "default": "\u{ff}"}, {"name": "n", "type": "long"}, {"name": "odd", "type": "string"},
    ]));
    let harness = FormatHarness::new(Format::Avro, &[&old, &new]);
    let first = harness.frame(0, &encode(Format::Avro, &old, r#"{"n": 1, "gone": "g", "odd": 2}"#));
    let second = harness.frame(
        1,
        &encode(Format::Avro, &new, r#"{"n": 9007199254740993, "added": "a", "odd": "o"}"#),
    );
    let (typed, errors) =
        harness.decode(&[&first[..], &second, &harness.frame(5, b""), b"{}", &first]);
    assert_eq!(columns(&typed), "n Int64, gone Utf8, odd Mixed, added Binary");
    let of_old = r#"{"n":1,"gone":"g","odd":2,"added":null}"#;
    assert_eq!(
        texts(&typed),
        [of_old, r#"{"n":9007199254740993,"gone":null,"odd":"o","added":"a"}"#, of_old]
    );
    assert_eq!(
        errors,
        [
            "it names schema 5, which is not in the registry",
            "it has no schema id, neither before it nor in a header"
        ]
    );
}

#[test]
fn an_avro_reader_renames_promotes_leaves_out_and_insists() {
    let suit =
        |symbols: Value| json!({"type": "enum", "name": "S", "symbols": symbols, "default": "A"});
    let writer = record(json!([
        {"name": "was", "type": "int"}, {"name": "extra", "type": {"type": "array", "items": "string"}},
        {"name": "s", "type": suit(json!(["A", "NEW"]))}, {"name": "u", "type": "string"},
    ]));
    let reader = record(json!([
        {"name": "is", "type": "double", "aliases": ["was"]}, {"name": "s", "type": suit(json!(["B", "A"]))},
        {"name": "u", "type": ["int", "string"]},
        {"name": "d", "default": {}, "type": {"type": "record", "name": "D", "fields": [{"name": "b", "type": "bytes", "default": "\u{ff}"}]}},
    ]));
    let other = record(json!([]));
    let harness =
        FormatHarness::new(Format::Avro, &[&writer, &other]).with_reader(&reader).unwrap();
    let bytes =
        encode(Format::Avro, &writer, r#"{"was": 3, "extra": ["x"], "s": "NEW", "u": "text"}"#);
    let (typed, errors) = harness.decode(&[harness.frame(0, &bytes), harness.frame(1, b"")]);
    assert_eq!(texts(&typed), [r#"{"is":3.0,"s":"A","u":"text","d":{"b":{"base64":"/w=="}}}"#]);
    assert_eq!(errors, ["field `is` is not in the writer's schema, and has no default"]);
}

#[test]
fn a_few_bytes_cannot_take_all_memory_or_all_stack() {
    let huge_count = [0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let list = record(json!([{"name": "next", "type": ["null", "R"]}]));
    let nested = (0..200).fold(Vec::new(), |inner: Vec<u8>, _| {
        let length = if inner.len() < 128 {
            vec![inner.len() as u8]
        } else {
            vec![inner.len() as u8 | 0x80, (inner.len() >> 7) as u8]
        };
        [vec![0x0a], length, inner].concat()
    });
    for (format, schema, bytes, expected) in [
        (
            Format::Avro,
            r#"{"type": "array", "items": "null"}"#,
            &huge_count[..],
            "more than 256 MiB",
        ),
        (Format::Avro, r#""string""#, &huge_count, "cut short"),
        (Format::Avro, &list, &[2; 1000], "nested more than 100"),
        (
            Format::Avro,
            &record(json!([{"name": "itself", "type": "R"}])),
            &[],
            "nested more than 100",
        ),
        (Format::Json, "{}", &[b'['; 100_000], "nested more than 100"),
        (Format::Protobuf, &proto("message M { M next = 1; }"), &nested, "recursion limit"),
    ] {
        let (_, errors) = local(format, schema).decode(&[bytes]);
        assert!(errors[0].contains(expected), "{errors:?}");
    }
    let deep = format!("syntax = 'proto3'; // it's deep\n{}", "message M {".repeat(50_000));
    assert!(
        FormatHarness::new(Format::Protobuf, &[])
            .with_reader(&deep)
            .is_err_and(|why| why.contains("nested"))
    );
    // Each level doubles the columns.
    let doubling = (0..25).fold(json!("int"), |inner: Value, level| {
        let again = if level == 0 { "int".into() } else { format!("L{}", level - 1) };
        json!({"type": "record", "name": format!("L{level}"), "fields": [{"name": "a", "type": inner}, {"name": "b", "type": again}]})
    });
    assert!(
        avro::Schema::parse(&schema::Document::new(doubling.to_string()))
            .unwrap()
            .shape()
            .count_columns()
            < 10_100
    );
}

#[test]
fn protobuf_merges_repeats_takes_either_packing_and_lets_the_last_of_a_oneof_win() {
    let schema = proto(
        "message M { int32 n = 1; repeated sint32 l = 2; oneof o { bool a = 3; string b = 4; } P p = 5; } message P { int32 x = 1; int32 y = 2; }",
    );
    let bytes = [
        &[8, 1, 0x10, 1, 0x18, 1, 0x2a, 2, 8, 5][..],
        &[8, 2, 0x12, 2, 2, 4, 0x22, 0, 0x2a, 2, 0x10, 6, 0x78, 0],
    ];
    let (typed, errors) =
        local(Format::Protobuf, &schema).decode(&[bytes[1], &bytes.concat(), &[], &[0x0a, 0]]);
    let expected = [
        r#"{"n":2,"l":[1,2],"a":null,"b":"","p":{"x":0,"y":6},"15":0}"#,
        r#"{"n":2,"l":[-1,1,2],"a":null,"b":"","p":{"x":5,"y":6},"15":0}"#,
        r#"{"n":0,"l":[],"a":null,"b":null,"p":null}"#,
    ];
    assert_eq!(texts(&typed), expected);
    assert!(errors[0].contains("invalid wire type"), "{errors:?}");
}

#[test]
fn protobuf_versions_share_columns_and_a_far_timestamp_turns_its_column_to_microseconds() {
    let (old, new) = (
        proto("message M { int32 n = 1; string s = 2; }"),
        proto("message M { int64 n = 1; google.protobuf.Timestamp t = 3; }"),
    );
    let harness = FormatHarness::new(Format::Protobuf, &[&old, &new]);
    let first = encode(Format::Protobuf, &old, r#"{"n": -1, "s": "x"}"#);
    let records = [
        harness.frame(0, &first),
        harness.frame(1, &encode(Format::Protobuf, &new, r#"{"t": "0001-01-01T00:00:00Z"}"#)),
        harness.frame(
            1,
            &encode(Format::Protobuf, &new, r#"{"t": "2031-01-01T00:00:00.000000007Z"}"#),
        ),
    ];
    let (typed, _) = harness.decode(&records);
    assert_eq!(columns(&typed), "n Int64, s Utf8, t Timestamp(µs, \"UTC\")");
    assert_eq!(
        texts(&typed),
        [
            r#"{"n":-1,"s":"x","t":null}"#,
            r#"{"n":0,"s":null,"t":"0001-01-01T00:00:00.000000Z"}"#,
            r#"{"n":0,"s":null,"t":"2031-01-01T00:00:00.000000007Z"}"#
        ]
    );
}

#[test]
fn json_keeps_what_has_no_column_and_every_digit() {
    let schema = json!({"properties": {
        "id": {"type": "integer"}, "x": {"type": "number"}, "at": {"type": "string", "format": "date-time"},
        "items": {"type": "array", "items": {"$ref": "#/$defs/item"}}, "next": {"$ref": "#"},
    }, "$defs": {"item": {"type": "object", "properties": {"n": {"type": ["integer", "null"]}}}}});
    let (typed, errors) = local(Format::Json, &schema.to_string()).decode(&[
        r#"{"id": 9223372036854775807, "x": 9007199254740993, "n\u00e9w": [1, 2], "items": [{"n": 1}, {"n": 2.0, "m": {}}]}"#,
        r#"{"at": "2026-01-01T01:00:00.123456789+01:00", "id": 1, "id": 2, "next": {"id": "any"}}"#,
        "null",
        r#"{"items": [{"n": "1"}]}"#,
        r#"{"id": 1,}"#,
    ]);
    assert_eq!(
        columns(&typed),
        "id Int64, x Mixed, at Timestamp(µs, \"UTC\"), items List, next Json"
    );
    let first = r#"{"x":9007199254740993,"néw":[1, 2],"items":[null,{"m":{}}]}"#;
    assert_eq!(
        rests(&typed),
        [first, r#"{"at":"2026-01-01T01:00:00.123456789+01:00","id":1,"id":2}"#, "null"]
    );
    assert!(text_of(&typed, 1).starts_with(r#"{"id":2,"#));
    let whole = r#"{"id":9223372036854775807,"x":9007199254740993,"at":null,"items":[{"n":1},{"n":2,"m":{}}],"next":null,"néw":[1,2]}"#;
    assert_eq!([text_of(&typed, 0), text_of(&typed, 2)], [whole, "null"]);
    assert_eq!(
        errors,
        [
            "field `items.n` is a string that does not fit the type Int64",
            "it is not JSON from byte 9 on"
        ]
    );
}

#[test]
fn inference_widens_numbers_and_leaves_open_what_it_cannot_tell() {
    let records = [
        r#"{"i": 1, "f": 1, "big": 1, "mixed": 1, "none": null, "l": []}"#,
        "7",
        r#"{"f": 0.5, "big": 18446744073709551615, "mixed": "a", "l": [true]}"#,
    ];
    let (typed, _) = FormatHarness::new(Format::Json, &[]).decode(&records);
    assert_eq!(
        columns(&typed),
        "i Int64, f Float64, big Decimal128(38, 0), mixed Mixed, none Null, l List"
    );
    assert_eq!(rests(&typed), [r#"{"mixed":1}"#, "7", ""]);
}

#[test]
fn a_value_that_does_not_fit_its_schema_is_refused_by_name() {
    let avro = record(
        json!([{"name": "n", "type": "int"}, {"name": "u", "type": ["null", "string", "long"], "default": null}]),
    );
    let message = proto("message M { int32 n = 1; oneof o { bool a = 2; bool b = 3; } }");
    for (format, schema, value, expected) in [
        (
            Format::Avro,
            &*avro,
            r#"{"n": 2147483648}"#,
            "field `n` is a number that does not fit the type int",
        ),
        (Format::Avro, &avro, r#"{"n": 1, "m": 1}"#, "field `m` is not in the schema"),
        (Format::Avro, &avro, "{}", "field `n` is null"),
        (Format::Protobuf, &message, r#"{"m": 1}"#, "field `m` is not in the schema"),
        (
            Format::Protobuf,
            &message,
            r#"{"a": true, "b": true}"#,
            "field `b` is set beside another",
        ),
        (
            Format::Json,
            r#"{"properties": {"n": {"type": "integer"}}}"#,
            r#"{"n": 0.5}"#,
            "field `n` is a number",
        ),
    ] {
        assert!(
            try_encode(format, schema, value).is_err_and(|it| it.contains(expected)),
            "{value}"
        );
    }
    assert_eq!(
        [r#"{"n": 1, "u": 2}"#, r#"{"n": 1, "u": {"long": 2}}"#].map(|it| encode(
            Format::Avro,
            &avro,
            it
        )),
        [[2, 4, 4]; 2]
    );
}

#[test]
fn settings_that_cannot_work_are_refused_before_anything_connects() {
    for (settings, expected) in [
        ("value_format: avro", "`value_format` needs `value_schema` or `schema_registry`"),
        ("value_schema: a.avsc", "`value_schema` needs `value_format`"),
        ("key_format: avro, key_schema: no.avsc", "`key_schema` cannot be read from \"no.avsc\""),
        (
            r#"value_format: avro, value_schema: '{"type": "R"}'"#,
            "uses the type \"R\" without defining it",
        ),
        (
            "value_format: protobuf, value_schema: 'message M { x }'",
            "does not compile: schema.proto:1:",
        ),
        ("value_format: json, value_schema: {type: object}", "a JSON Schema must be quoted"),
        ("value_format: json, value_schema: latest", "needs `schema_registry`"),
        ("schema_registry: {url: 'http://r'}", "has no effect"),
        (
            "value_format: avro, schema_registry: {url: 'http://u:hunter2@r'}",
            "without a user or password",
        ),
        (
            "value_format: avro, schema_registry: {url: 'http://r', password: hunter2}",
            "both `username` and `password`",
        ),
        ("on_error: dead_letter", "needs `dead_letter_topic`"),
        ("on_error: dead_letter, dead_letter_topic: t", "would go round"),
    ] {
        let built = crate::InputConfig::builder()
            .yaml(&format!("input: {{brokers: b, topics: t, {settings}}}"))
            .build();
        let error = built.unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_stray_record_changes_no_column() {
    let (event, other) = (
        record(json!([{"name": "n", "type": "int"}])),
        record(json!([{"name": "s", "type": "string"}])),
    );
    let harness = FormatHarness::new(Format::Avro, &[&event, r#""string""#, &other]);
    let (typed, errors) = harness.decode(&[
        harness.frame(0, &[2]),
        harness.frame(1, b"junk"),
        harness.frame(2, b"junk"),
    ]);
    assert_eq!((columns(&typed), errors.len()), ("n Int32".into(), 2));

    let harness =
        FormatHarness::new(Format::Json, &[r#"{"properties": {"n": {"type": "integer"}}}"#]);
    let (typed, _) =
        harness.decode(&[&b"123"[..], &harness.frame(0, br#"{"n": 18446744073709551615}"#)]);
    assert_eq!((columns(&typed), rests(&typed)), ("n Decimal128(38, 0)".into(), vec!["123", ""]));
}

#[test]
fn json_is_judged_by_its_own_version() {
    let harness = FormatHarness::new(
        Format::Json,
        &[r#"{"properties": {"a": {}}}"#, r#"{"properties": {"x": {"type": "integer"}}}"#],
    );
    let text = br#"{"x": "s"}"#;
    let (typed, errors) = harness.decode(&[
        harness.frame(0, text),
        harness.frame(1, br#"{"x": 1}"#),
        harness.frame(1, text),
    ]);
    assert_eq!(texts(&typed)[..2], [r#"{"a":null,"x":"s"}"#, r#"{"a":null,"x":1}"#]);
    assert_eq!((columns(&typed), errors.len()), ("a Json, x Mixed".into(), 0));
    assert_eq!(
        harness.decode(&[harness.frame(1, br#"{"x": 1}"#), harness.frame(1, text)]).1.len(),
        1
    );
}

#[test]
fn the_deepest_record_that_decodes_can_be_written_as_text() {
    let deepest = format!(r#"{{"x":{}{}}}"#, "[".repeat(100), "]".repeat(100));
    let (typed, _) = local(Format::Json, r#"{"properties": {"a": {}}}"#).decode(&[&deepest]);
    assert_eq!(text_of(&typed, 0), deepest.replacen('{', r#"{"a":null,"#, 1));
}

#[test]
fn records_in_a_union_are_told_apart_by_their_names() {
    let event =
        |name| json!({"type": "record", "name": name, "fields": [{"name": "id", "type": "int"}]});
    let both = json!([event("Created"), event("Cancelled")]).to_string();
    let (typed, _) = local(Format::Avro, &both).decode(&[[2, 14]]);
    assert_eq!(texts(&typed), [r#"{"Cancelled":{"id":7}}"#]);
    assert_eq!(encode(Format::Avro, &both, &text_of(&typed, 0)), [2, 14]);

    let mut renamed = event("Opened");
    renamed["aliases"] = json!(["Created"]);
    for reader in [json!(["null", event("Created")]), json!(["string", renamed])] {
        let harness =
            FormatHarness::new(Format::Avro, &[&both]).with_reader(&reader.to_string()).unwrap();
        let (typed, errors) =
            harness.decode(&[harness.frame(0, &[0, 14]), harness.frame(0, &[2, 14])]);
        assert_eq!(
            (texts(&typed), errors),
            (
                vec![r#"{"id":7}"#.into()],
                vec!["it is a Cancelled, which the reader's schema lacks there".into()]
            )
        );
    }
}

#[test]
fn a_map_never_has_a_key_twice() {
    let twice = [0x0a, 4, 8, 1, 0x10, 1, 0x0a, 4, 8, 1, 0x10, 2];
    assert_eq!(
        texts(
            &local(Format::Protobuf, &proto("message M { map<int32, int32> m = 1; }"))
                .decode(&[twice])
                .0
        ),
        [r#"{"m":{"1":2}}"#]
    );
    assert_eq!(
        local(Format::Avro, r#"{"type": "map", "values": "null"}"#)
            .decode(&[[&[20][..], &[0; 11]].concat()])
            .1,
        ["it has a key twice"]
    );
    let of_json = local(Format::Json, r#"{"type": "object", "additionalProperties": {}}"#);
    assert_eq!(of_json.decode(&[r#"{"a": 1, "a": 2}"#]).1, ["it has a key twice"]);
}

#[test]
fn message_indexes_pass_over_maps_and_odd_descriptors_are_refused() {
    let compile = |text: &str, name, path| {
        protobuf::Schema::compile(&schema::Document::new(text), name, path, 1)
    };
    let text = proto(
        "message O { map<string, string> m = 1; message A { int32 a = 1; } message B { int32 b = 1; } }",
    );
    assert_eq!(compile(&text, Some("O.B"), &[]).unwrap().path(), [0, 1]);
    assert!(
        matches!(compile(&text, None, &[0, 0]).unwrap().shape(), Shape::Struct(it) if it.list[0].name == "a")
    );
    // The second is a descriptor with `syntax: "editions"`.
    for text in [
        &proto("message M { message E { option map_entry = true; } repeated E e = 1; }"),
        "YghlZGl0aW9ucw==",
    ] {
        assert!(compile(text, None, &[]).is_err());
    }
}

#[test]
fn connects_json_takes_defaults_and_odd_maps_and_names_what_is_wrong() {
    let record =
        |schema: &str, payload: &str| format!(r#"{{"payload": {payload}, "schema": {schema}}}"#);
    let read = |record: String| {
        let (typed, errors) = FormatHarness::new(Format::ConnectJson, &[]).decode(&[record]);
        errors.first().cloned().unwrap_or_else(|| {
            let mut json = Vec::new();
            typed.cell(0).unwrap().unwrap_or(Cell::Null).write_json(&mut json);
            String::from_utf8(json).unwrap()
        })
    };
    let fields = r#"{"type": "struct", "fields": [{"field": "a", "type": "int8", "default": 3}, {"field": "b", "type": "string"}]}"#;
    let pairs = r#"{"type": "map", "keys": {"type": "array", "items": {"type": "int32"}}, "values": {"type": "boolean"}}"#;
    let decimal = r#"{"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "1"}}"#;
    for (record, expected) in [
        (record(fields, r#"{"b": "x", "c": 1}"#), r#"{"a":3,"b":"x"}"#),
        (record(fields, r#"{"a": 1}"#), "field `b` is null, but not optional"),
        (record(fields, r#"{"a": "1", "b": ""}"#), "field `a` is a string"),
        (record(pairs, "[[[1], true]]"), r#"[{"key":[1],"value":true}]"#),
        (record(decimal, "1.5"), "1.5"),
        (record(decimal, r#""/w==""#), "-0.1"),
        (record("null", r#"{"any": [1]}"#), r#"{"any":[1]}"#),
        (record(r#"{"type": "int128"}"#, "1"), "it has a schema that has an unknown type"),
        (r#"{"a": 1}"#.into(), "it is not just `schema` and `payload`"),
    ] {
        assert!(read(record.clone()).starts_with(expected), "{}", read(record));
    }
}
