//! A value is right, or its record is a named bad record.

use serde_json::json;

use super::harness::{FormatHarness, text_of};
use super::tests::{columns, encode, local, proto, record, rests, texts, try_encode};
use super::*;

/// The record as JSON, or what is wrong with it.
fn read(harness: &FormatHarness<'_>, record: impl AsRef<[u8]>) -> String {
    let (typed, mut errors) = harness.decode(&[record]);
    errors.pop().unwrap_or_else(|| text_of(&typed, 0))
}

fn with_schema(format: Format, schema: serde_json::Value) -> FormatHarness<'static> {
    FormatHarness::new(format, &[]).with_reader(&schema.to_string()).unwrap()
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
        assert_eq!(read(&FormatHarness::new(Format::ConnectJson, &[]), record), expected);
    }
}

#[test]
fn a_time_is_read_in_any_common_spelling_and_never_from_a_number_without_a_unit() {
    let harness = with_schema(Format::Json, json!({"type": "string", "format": "date-time"}));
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
            read(&harness, json!(text).to_string()),
            r#""2031-03-09T00:00:00.000000Z""#,
            "{text}"
        );
    }
    for text in ["31-03-09", "09-03-2031", "2031-03-09T00:00:00 CET", "2031-02-30"] {
        assert!(read(&harness, json!(text).to_string()).contains("does not fit"), "{text}");
    }
    assert!(read(&harness, "1930780800000").starts_with("it is a number, but"));
}

#[test]
fn in_connects_json_a_default_stands_only_for_an_absent_field_unless_the_converter_says_otherwise()
{
    let field = |name| json!({"field": name, "type": "int32", "optional": true, "default": 5});
    let schema = json!({"type": "struct", "fields": [field("null"), field("absent")]});
    let record = json!({"schema": schema, "payload": {"null": null}}).to_string();
    let mut harness = FormatHarness::new(Format::ConnectJson, &[]);
    assert_eq!(read(&harness, &record), r#"{"null":null,"absent":5}"#);
    harness.part.defaults = Defaults::ForAbsentAndNull;
    assert_eq!(read(&harness, &record), r#"{"null":5,"absent":5}"#);
    harness.part.defaults = Defaults::Unused;
    assert_eq!(read(&harness, &record), r#"{"null":null,"absent":null}"#);
}

#[test]
fn another_framing_and_a_second_value_are_named() {
    let bare = with_schema(Format::Avro, json!("string"));
    let registered = FormatHarness::new(Format::Avro, &["not asked for"]);
    for (start, name) in
        [(&b"\xc3\x01"[..], "single-object"), (b"Obj\x01", "container"), (b"\x03\x00", "Glue")]
    {
        for harness in [&bare, &registered] {
            assert!(read(harness, [start, &[7; 16]].concat()).contains(name), "{name}");
        }
    }
    assert!(read(&bare, [0, 0, 0, 0, 0, 0, 0, 0, 9, 0]).contains("Apicurio"));
    assert_eq!(
        read(&FormatHarness::new(Format::Json, &[]), "{}\n{}"),
        "it has a second JSON value from byte 3 on"
    );
}

#[test]
fn bytes_after_an_avro_record_are_passed_over_only_if_it_names_its_schema() {
    let registered = FormatHarness::new(Format::Avro, &[r#""int""#]);
    assert_eq!(read(&registered, registered.frame(0, &[6, 0, 0])), "3");
    assert!(
        read(&with_schema(Format::Avro, json!("int")), [6, 0, 0]).contains("goes on for 2 bytes")
    );
}

#[test]
fn a_number_keeps_every_digit_or_is_refused_by_name() {
    for (first, second, expected) in [
        ("7", "2.5", "n Float64"),
        ("7", "3.0", "n Float64"),
        ("9007199254740993", "2.5", "n Mixed"),
        ("2.5", "9007199254740993", "n Mixed"),
        ("2.5", "92057594037927.99", "n Mixed"),
        ("2.5", "1e999", "n Mixed"),
        ("-9223372036854775808", "9223372036854775808", "n Decimal128(38, 0)"),
        ("1", "170141183460469231731687303715884105727", "n Mixed"),
        ("1", "340282366920938463463374607431768211457", "n Mixed"),
    ] {
        let records = [first, second].map(|it| format!(r#"{{"n":{it}}}"#));
        let (typed, errors) = FormatHarness::new(Format::Json, &[]).decode(&records);
        assert_eq!((columns(&typed), errors.len()), (expected.into(), 0), "{first} {second}");
        assert!(expected == "n Float64" || texts(&typed) == records, "{:?}", texts(&typed));
    }
    let message = proto("message M { float f = 1; double d = 2; }");
    let avro = record(
        json!([{"name": "f", "type": ["null", "float"]}, {"name": "d", "type": ["null", "double"]}]),
    );
    for (format, schema) in [(Format::Protobuf, &message), (Format::Avro, &avro)] {
        for lossy in [
            r#"{"f": 16777217}"#,
            r#"{"f": 4321.8765432}"#,
            r#"{"f": 8388608.5}"#,
            r#"{"f": 1e-60}"#,
            r#"{"d": 9007199254740993}"#,
            r#"{"d": 0.12345678901234567891}"#,
        ] {
            assert!(
                try_encode(format, schema, lossy).unwrap_err().contains("does not fit"),
                "{lossy}"
            );
        }
        encode(format, schema, r#"{"f": 0.1, "d": 0.10000000000000001}"#);
    }
}

#[test]
fn a_long_that_a_later_version_makes_a_double_is_never_rounded() {
    let [old, new] = ["long", "double"].map(|of| record(json!([{"name": "n", "type": of}])));
    let harness = FormatHarness::new(Format::Avro, &[&old, &new]);
    let half = harness.frame(1, &0.5f64.to_le_bytes());
    let long = |text| harness.frame(0, &encode(Format::Avro, &old, text));
    assert_eq!(columns(&harness.decode(&[long(r#"{"n": 3}"#), half.clone()]).0), "n Float64");
    let records = [long(r#"{"n": 9007199254740993}"#), half];
    assert_eq!(texts(&harness.decode(&records).0), [r#"{"n":9007199254740993}"#, r#"{"n":0.5}"#]);
    let (_, errors) = harness.with_reader(&new).unwrap().decode(&records);
    assert!(errors[0].ends_with("field `n` is a number that does not fit the type Float64"));
}

#[test]
fn pythons_nan_and_half_an_emoji_make_rows() {
    let records =
        [r#"{"x":NaN,"s":"a\ud83e"}"#, r#"{"x":-Infinity,"s":"\udd80\ud83e\n\ud83e\udd80"}"#];
    let (typed, _) = FormatHarness::new(Format::Json, &[]).decode(&records);
    assert_eq!(columns(&typed), "x Float64, s Utf8");
    assert_eq!(texts(&typed), [r#"{"x":"NaN","s":"a�"}"#, r#"{"x":"-Infinity","s":"��\n🦀"}"#]);
}

#[test]
fn a_time_is_not_written_in_a_type_that_would_change_it_and_an_offset_is_not_lost() {
    let millis = json!({"type": "long", "logicalType": "timestamp-millis"}).to_string();
    assert_eq!(encode(Format::Avro, &millis, r#""1970-01-01T00:00:00.001000Z""#), [2]);
    assert!(try_encode(Format::Avro, &millis, r#""1970-01-01T00:00:00.0015Z""#).is_err());
    let of_day = json!({"type": "int", "logicalType": "time-millis"}).to_string();
    assert!(try_encode(Format::Avro, &of_day, r#""25:00:00""#).is_err());
    let zoned = json!({"type": "string", "connect.name": "io.debezium.time.ZonedTime"});
    assert_eq!(read(&with_schema(Format::Avro, zoned), b"\x1c01:00:00+02:00"), r#""23:00:00""#);
}

#[test]
fn a_databases_extreme_decimals_are_numbers() {
    for (declared, expected) in [
        (json!({"precision": 1000, "scale": 1}), "n Decimal256(76, 1)"),
        (json!({"scale": 1}), "n Decimal128(38, 1)"),
        (json!({"precision": 2, "scale": 1}), "n Decimal128(5, 1)"),
    ] {
        let mut of = json!({"type": "bytes", "logicalType": "decimal"});
        of.as_object_mut().unwrap().extend(declared.as_object().unwrap().clone());
        let (typed, _) = local(Format::Avro, &record(json!([{"name": "n", "type": of}])))
            .decode(&[[4, 0x30, 0x39]]);
        assert_eq!(
            (columns(&typed), texts(&typed)),
            (expected.into(), vec![r#"{"n":1234.5}"#.into()])
        );
    }
}

/// Connect's name and type of a field, its value in Connect's JSON, and its column and text.
const CDC_TYPES: [(&str, &str, &str, &str, &str); 15] = [
    ("io.debezium.time.Timestamp", "int64", "9223372036825200000", "Mixed", r#""infinity""#),
    ("io.debezium.time.NanoTimestamp", "int64", "-9223372036832400000", "Mixed", r#""-infinity""#),
    (
        "io.debezium.time.ZonedTimestamp",
        "string",
        r#""+10000-01-01T00:00:00.000000Z""#,
        r#"Timestamp(µs, "UTC")"#,
        r#""+10000-01-01T00:00:00.000000Z""#,
    ),
    ("io.debezium.time.Date", "int32", "-1", "Date32", r#""1969-12-31""#),
    ("io.debezium.time.Time", "int32", "1500", "Time32(ms)", r#""00:00:01.500""#),
    ("io.debezium.time.MicroTime", "int64", "86399999999", "Time64(µs)", r#""23:59:59.999999""#),
    ("io.debezium.time.MicroTime", "int64", "-3020399000000", "Mixed", r#""-838:59:59""#),
    ("io.debezium.time.NanoTime", "int64", "1", "Time64(ns)", r#""00:00:00.000000001""#),
    (
        "io.debezium.time.Timestamp",
        "int64",
        "253402300799000",
        "Timestamp(ms)",
        r#""9999-12-31T23:59:59.000""#,
    ),
    (
        "io.debezium.time.MicroTimestamp",
        "int64",
        "1",
        "Timestamp(µs)",
        r#""1970-01-01T00:00:00.000001""#,
    ),
    (
        "io.debezium.time.NanoTimestamp",
        "int64",
        "1",
        "Timestamp(ns)",
        r#""1970-01-01T00:00:00.000000001""#,
    ),
    (
        "io.debezium.time.ZonedTimestamp",
        "string",
        r#""2031-03-09T10:00:00.123456700Z""#,
        r#"Timestamp(µs, "UTC")"#,
        r#""2031-03-09T10:00:00.123456700Z""#,
    ),
    ("io.debezium.time.ZonedTimestamp", "string", r#""infinity""#, "Mixed", r#""infinity""#),
    ("io.debezium.time.ZonedTime", "string", r#""10:15:30Z""#, "Time64(µs)", r#""10:15:30""#),
    (
        "org.apache.kafka.connect.data.Timestamp",
        "int64",
        "5",
        r#"Timestamp(ms, "UTC")"#,
        r#""1970-01-01T00:00:00.005Z""#,
    ),
];

#[test]
fn debeziums_times_are_typed_from_every_converter_and_written_back_as_they_came() {
    for (name, kind, value, column, text) in CDC_TYPES {
        let (payload, is_text) = (format!(r#"{{"t":{value}}}"#), kind == "string");
        let expected = (format!("t {column}"), vec![format!(r#"{{"t":{text}}}"#)]);
        let field = json!({"field": "t", "type": kind, "name": name});
        let connect = format!(
            r#"{{"schema":{},"payload":{payload}}}"#,
            json!({"type": "struct", "fields": [field]})
        );
        let (typed, _) = FormatHarness::new(Format::ConnectJson, &[]).decode(&[connect]);
        assert_eq!((columns(&typed), texts(&typed)), expected);

        let of = kind.replace("int32", "int").replace("int64", "long");
        let plain = record(json!([{"name": "t", "type": of}]));
        let avro = record(json!([{"name": "t", "type": {"type": of, "connect.name": name}}]));
        let of = json!({"type": if is_text { "string" } else { "integer" }, "title": name});
        let json = json!({"properties": {"t": {"oneOf": [{"type": "null"}, of]}}}).to_string();
        for (harness, bytes) in [
            (local(Format::Avro, &avro), encode(Format::Avro, &plain, &payload)),
            (local(Format::Json, &json), payload.clone().into_bytes()),
        ] {
            let (typed, _) = harness.decode(&[&bytes]);
            assert_eq!((columns(&typed), texts(&typed)), expected);
            assert_eq!(harness.encode(&typed), [Ok(bytes)], "{name}");
        }
    }
}

#[test]
fn decimals_whose_values_bring_their_own_scale_share_the_finest() {
    const NAME: &str = "io.debezium.data.VariableScaleDecimal";
    let expected = (
        "n Decimal128(38, 3)".to_owned(),
        vec![r#"{"n":-7.000}"#.to_owned(), r#"{"n":0.258}"#.into()],
    );
    let payloads = [r#"{"n":{"scale":0,"value":"+Q=="}}"#, r#"{"n":{"scale":3,"value":"AQI="}}"#];

    let parts = json!([{"field": "scale", "type": "int32"}, {"field": "value", "type": "bytes"}]);
    let schema = json!({"type": "struct", "fields": [{"field": "n", "type": "struct", "name": NAME, "fields": parts}]});
    let connect =
        payloads.map(|it| format!(r#"{{"schema":{schema},"payload":{it}}}"#).into_bytes());
    let parts = json!([{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}]);
    let avro =
        record(json!([{"name": "n", "type": {"type": "record", "name": NAME, "fields": parts}}]));
    let json = json!({"properties": {"n": {"type": "object", "title": NAME}}}).to_string();
    let message =
        proto("import 'confluent/type/decimal.proto'; message M { confluent.type.Decimal n = 1; }");
    for (harness, records) in [
        (FormatHarness::new(Format::ConnectJson, &[]), connect),
        (local(Format::Avro, &avro), [vec![0, 2, 0xf9], vec![6, 4, 1, 2]]),
        (local(Format::Json, &json), payloads.map(Into::into)),
        (
            local(Format::Protobuf, &message),
            [vec![10, 3, 10, 1, 0xf9], vec![10, 6, 10, 2, 1, 2, 24, 3]],
        ),
    ] {
        let (typed, _) = harness.decode(&records);
        assert_eq!((columns(&typed), texts(&typed)), expected);
        let written = Vec::from_iter(harness.encode(&typed).into_iter().flatten());
        assert_eq!(texts(&harness.decode(&written).0), expected.1);
    }
}

#[test]
fn a_protobuf_decimal_has_the_scale_that_its_field_declares() {
    let message = proto(
        "import 'confluent/type/decimal.proto'; import 'confluent/meta.proto';
        message M { confluent.type.Decimal n = 1 [(confluent.field_meta) = { params: [
        { key: 'precision', value: '9' }, { key: 'scale', value: '2' }] }]; }",
    );
    let bytes = encode(Format::Protobuf, &message, r#"{"n": 1}"#);
    assert_eq!(bytes, [10, 7, 10, 1, 100, 16, 3, 24, 2]);
    assert_eq!(
        columns(&local(Format::Protobuf, &message).decode(&[bytes]).0),
        "n Decimal128(9, 2)"
    );
    assert!(try_encode(Format::Protobuf, &message, r#"{"n": 0.001}"#).is_err());
}

#[test]
fn protobufs_bytes_are_base64_in_json_and_themselves_in_a_column() {
    let message = proto("message M { bytes b = 1; }");
    for text in ["/+8=", "/+8", "_-8"] {
        assert_eq!(
            encode(Format::Protobuf, &message, &json!({"b": text}).to_string()),
            [10, 2, 0xff, 0xef]
        );
    }
    assert!(
        try_encode(Format::Protobuf, &message, r#"{"b": "a b"}"#).unwrap_err().contains("base64")
    );
    let harness = local(Format::Protobuf, &message);
    assert_eq!(read(&harness, b"\n\x04word"), r#"{"b":"d29yZA=="}"#);
    let (of_avro, _) = local(Format::Avro, &record(json!([{"name": "b", "type": "bytes"}])))
        .decode(&[b"\x08word"]);
    assert_eq!(harness.encode(&of_avro), [Ok(b"\n\x04word".into())]);
}

#[test]
fn protobuf_fields_that_the_schema_lacks_are_in_the_rest_and_are_written_back() {
    let harness = local(
        Format::Protobuf,
        &proto("message M { int32 n = 1; repeated M2 m = 2; } message M2 { bool b = 1; }"),
    );
    let records: [&[u8]; 2] = [
        b"\x08\x01\x18\x05\x22\x02hi\x2d\x01\0\0\0",
        b"\x12\x00\x12\x03\x1a\x01\xff\x18\x01\x18\x02\x23\x08\x07\x24",
    ];
    let (typed, _) = harness.decode(&records);
    assert_eq!(
        rests(&typed),
        [
            r#"{"3":5,"4":"hi","5":{"fixed32":1}}"#,
            r#"{"m":[null,{"3":{"base64":"/w=="}}],"3":[1,2],"4":{"group":{"1":7}}}"#
        ]
    );
    assert_eq!(harness.encode(&typed), records.map(|it| Ok(it.into())));
    let other = local(
        Format::Protobuf,
        &proto("message M { int32 n = 1; repeated M m = 2; int32 age = 3; }"),
    );
    assert!(other.encode(&typed)[0].as_ref().unwrap_err().contains("that of `age`"));
}

#[test]
fn proto2_fields_may_share_a_json_name() {
    let harness = local(
        Format::Protobuf,
        "syntax = 'proto2'; message M { optional int32 a_b = 1; optional int32 aB = 2; }",
    );
    assert_eq!(read(&harness, [8, 1, 16, 2]), r#"{"a_b":1,"aB":2}"#);
    assert_eq!(harness.encode(&harness.decode(&[[8, 1, 16, 2]]).0), [Ok(vec![8, 1, 16, 2])]);
}

#[test]
fn a_derived_json_schema_gains_properties_and_never_loses_one() {
    let derived = |record: &str| {
        json::derive(
            &Shape::of(&FormatHarness::new(Format::Json, &[]).decode(&[record]).0.field).unwrap(),
        )
    };
    let latest = derived(r#"{"a": 1.5, "b": null, "c": [1], "gone": true}"#);
    assert!(json::is_derived(&latest) && latest["additionalProperties"] == false);
    let now = derived(r#"{"a": 1, "b": "x", "c": [0.5], "new": 1}"#);
    assert_eq!(
        json::extend(&latest, &now),
        derived(r#"{"a": 1.5, "b": "x", "c": [0.5], "gone": true, "new": 1}"#)
    );
    // One that allows other fields cannot gain a property, and has no need to.
    let open =
        json!({"type": ["object", "null"], "properties": {"a": {"type": ["number", "null"]}}});
    assert_eq!(json::extend(&open, &now), open);
    for own in [json!({"type": ["array", "null"]}), json!({"type": ["integer", "string"]})] {
        assert!(!json::is_derived(&json!({"properties": {"a": own}})));
    }
}

#[test]
fn a_closed_json_schema_refuses_a_field_that_it_lacks_at_any_depth() {
    let item = json!({"properties": {"n": {"type": "integer"}}, "additionalProperties": false});
    let schema = json!({"properties": {"items": {"type": "array", "items": item}}}).to_string();
    let refusal = try_encode(Format::Json, &schema, r#"{"items": [{"m": 1}]}"#).unwrap_err();
    assert!(refusal.ends_with("field `items.m` is not in the schema"), "{refusal}");
    let allowed = r#"{"items": [{"n": 18446744073709551616}], "other": 1}"#;
    assert_eq!(encode(Format::Json, &schema, allowed), allowed.as_bytes());
}

#[test]
fn a_proto_file_that_does_not_compile_is_called_by_its_own_name() {
    let file = tempfile::Builder::new().suffix(".proto").tempfile().unwrap();
    std::fs::write(&file, "message M { optional Missing m = 1; }").unwrap();
    let path = file.path().to_str().unwrap();
    let builder = crate::InputConfig::builder().brokers(["b"]).topics(["t"]);
    let error = builder.value_format(Format::Protobuf).value_schema(path).build().unwrap_err();
    assert!(error.to_string().contains(&format!("{path}:1:")), "{error}");
}
