//! What DuckDB, pandas, polars and Spark make of our Parquet. Spark is in the long suite.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const QUICK: &[&str] = &["DuckDB", "pandas", "polars"];
const SPARK: &[&str] = &["Spark"];

/// Each engine's rows or error, by `ENGINE manual` and `ENGINE plain`.
fn read(dir: &TempDir, engines: &[&str]) -> BTreeMap<String, Value> {
    let mut report = read_in_all_ways(dir, engines);
    report.retain(|reader, _| !reader.ends_with("untyped"));
    report
}

fn read_in_all_ways(dir: &TempDir, engines: &[&str]) -> BTreeMap<String, Value> {
    let mut command = Command::new(script("peers/python"));
    let report = command.arg(script("peers/engines.py")).args(engines).current_dir(dir).succeeds();
    serde_json::from_str(report.lines().last().unwrap()).unwrap()
}

fn column(rows: &Value, name: &str) -> Value {
    assert!(rows.is_array(), "{rows}");
    items(rows).map(|row| row[name].clone()).collect()
}

/// Lands each record in a run of its own, in `lake/orders`.
fn land_one_by_one(layout: &str, records: &[&str]) -> TempDir {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let input =
        topic.input_block(json!({"value_format": "json", "layout": layout, "partitions": [0]}));
    let file = merged(archive(&topic, json!({})), json!({"input": input}));
    for record in records {
        topic.produce("").stdin(stdin(record)).succeeds();
        run_in(&dir, &file, "--until end").succeeds();
    }
    fs::rename(dir.path().join("lake").join(&topic.name), dir.path().join("lake/orders")).unwrap();
    dir
}

fn an_evolved_folder_is_read_rightly(engines: &[&str]) {
    let records = [
        r#"{"price":10,"note":null,"code":7,"id":9007199254740993,"tags":[],"geo":{"lat":1},"cart":null,"more":{}}"#,
        r#"{"price":19.99,"note":"hi","code":"x","id":0.5,"tags":["a"],"geo":{"lon":2.5},"late":true,"cart":[{"n":1}]}"#,
        r#"{"price":3,"more":{"x":1},"code":8,"cart":[{"n":1.5,"sku":"s"}]}"#,
    ];
    let expected = json!([
        {"price": 10.0, "code": "7", "id": "9007199254740993", "tags": [], "geo": {"lat": 1}, "more": {}},
        {"price": 19.99, "note": "hi", "code": "x", "id": "0.5", "tags": ["a"], "geo": {"lon": 2.5}, "late": true, "cart": [{"n": 1.0}]},
        {"price": 3.0, "more": {"x": 1}, "code": "8", "cart": [{"n": 1.5, "sku": "s"}]},
    ]);
    for layout in ["records", "meta"] {
        for (reader, mut rows) in read(&land_one_by_one(layout, &records), engines) {
            if reader.ends_with("plain") && rows.is_string() {
                continue;
            }
            for row in rows.as_array_mut().into_iter().flatten().filter(|_| layout == "meta") {
                row.as_object_mut().unwrap().retain(|name, _| !name.starts_with("__meta_"));
                *row = json!({"value": row});
            }
            assert_eq!(column(&rows, "value"), expected, "{reader} in {layout}");
        }
    }

    let dir = land_one_by_one("records", &[r#"{"a":{"b":1}}"#, r#"{"a":"x"}"#]);
    for (reader, rows) in read_in_all_ways(&dir, engines) {
        match reader.ends_with("untyped") {
            true => assert_eq!(column(&rows, "value"), json!([{"a": {"b": 1}}, {"a": "x"}])),
            false => assert!(rows.is_string(), "{reader}: {rows}"),
        }
    }
}

#[test]
fn an_evolved_folder_is_read_rightly_by_the_manuals_lines_and_never_wrongly_by_a_plain_query() {
    an_evolved_folder_is_read_rightly(QUICK);
}

#[test]
#[ignore = "long"]
fn spark_reads_an_evolved_folder_rightly() {
    an_evolved_folder_is_read_rightly(SPARK);
}

/// Writes one record with `consume -o`, as the only file of `lake/orders`.
fn export(format: &str, schema: &str, record: &str, flags: &str) -> TempDir {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    fs::create_dir_all(dir.path().join("lake/orders")).unwrap();
    let typed = |mut command: Command| {
        command.args(["--value-format", format]).current_dir(&dir);
        if !schema.is_empty() {
            command.args(["--value-schema", schema]);
        }
        command
    };
    typed(topic.produce("")).stdin(stdin(record.replace('\n', " "))).succeeds();
    typed(topic.consume(&format!("--until end -o lake/orders/all.parquet {flags}"))).succeeds();
    dir
}

fn every_type_is_read(engines: &[&str]) {
    let logical = |of: &str, name: &str| json!({"type": of, "logicalType": name});
    let decimal = |precision: u8, scale: i8| json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
    let digits = "9".repeat(60);
    // Each type, a value as we take it, and that value as the engines give it.
    let avro = [
        (json!("boolean"), json!(true), json!(true)),
        (json!("int"), json!(i32::MIN), json!(i32::MIN)),
        (json!("long"), json!(i64::MAX), json!(i64::MAX)),
        (json!("float"), json!(0.5), json!(0.5)),
        (json!("double"), json!("NaN"), json!("nan")),
        (json!("string"), json!("é"), json!("é")),
        (json!("bytes"), json!({"base64": "/w=="}), json!("ff")),
        (decimal(5, -2), json!(700), json!("700")),
        (decimal(38, 37), json!("0.1"), json!(format!("0.1{}", "0".repeat(36)))),
        (decimal(64, 2), json!("90071992547409.93"), json!("90071992547409.93")),
        (decimal(64, 0), json!(digits), json!(digits)),
        (logical("int", "date"), json!("9999-12-31"), json!("9999-12-31")),
        (logical("int", "time-millis"), json!("01:02:03.004"), json!("01:02:03.004000")),
        (logical("long", "time-micros"), json!("23:59:59.999999"), json!("23:59:59.999999")),
        (
            logical("long", "timestamp-millis"),
            json!("2031-03-09T01:00:00+01:00"),
            json!("2031-03-09T00:00:00"),
        ),
        (
            logical("long", "timestamp-nanos"),
            json!("2031-03-09T00:00:00.000001002Z"),
            json!("2031-03-09T00:00:00.000001"),
        ),
        (
            logical("long", "local-timestamp-nanos"),
            json!("2031-03-09T00:00:00"),
            json!("2031-03-09T00:00:00"),
        ),
        (json!({"type": "array", "items": "null"}), json!([null]), json!([null])),
        (json!({"type": "map", "values": "int"}), json!({"k": 1}), json!({"k": 1})),
        (json!(["int", "string"]), json!("s"), json!({"string": "s"})),
        (json!({"type": "record", "name": "Empty", "fields": []}), json!({}), json!("{}")),
    ];
    let named = || avro.iter().enumerate().map(|(index, it)| (format!("f{index}"), it));
    let fields = Value::from_iter(named().map(|(name, it)| json!({"name": name, "type": it.0})));
    let of_avro = (
        "avro",
        json!({"type": "record", "name": "R", "fields": fields}).to_string(),
        Value::from_iter(named().map(|(name, it)| (name, it.1.clone()))).to_string(),
        Value::from_iter(named().map(|(name, it)| (name, it.2.clone()))),
    );
    let message = r#"syntax = "proto3"; import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
        message M { uint32 u = 1; uint64 w = 2; google.protobuf.Duration d = 3; google.protobuf.Struct s = 4; map<int32, bytes> m = 5; }"#;
    let of_protobuf = (
        "protobuf",
        message.into(),
        json!({"u": u32::MAX, "w": 7, "d": "2s", "s": {"a": "b"}, "m": {"1": "/w=="}}).to_string(),
        json!({"u": u32::MAX, "w": 7, "d": 2_000_000_000, "s": r#"{"a":"b"}"#, "m": {"1": "ff"}}),
    );
    let of_json = (
        "json",
        String::new(),
        r#"{"":1,"a b.c":2,"cut":"x\ud83e","none":null,"mixed":[1,"a"]}"#.into(),
        json!({"a b.c": 2, "cut": "x\u{fffd}", "mixed": ["1", "a"]}),
    );
    for (format, schema, record, expected) in [of_avro, of_protobuf, of_json] {
        for (reader, rows) in read(&export(format, &schema, &record, ""), engines) {
            let mut value = column(&rows, "value")[0].take();
            // Spark has unsigned 64-bit integers as decimals.
            if value["w"] == "7" {
                value["w"] = 7.into();
            }
            assert_eq!(value, expected, "{reader}");
            if format == "avro" {
                let rest = rows[0]["__meta_rest"].as_str().unwrap();
                assert!(rest.ends_with(r#""f15":"2031-03-09T00:00:00.000001002Z"}"#), "{rest}");
            }
        }
    }

    let dir = export("json", "", r#"{"id":1,"ID":2}"#, "--layout meta");
    let instants =
        query(dir.path().join("lake/orders"), "select typeof(__meta_timestamp) from files");
    assert_eq!(instants, json!([["TIMESTAMP WITH TIME ZONE"]]));
    for (reader, rows) in read(&dir, engines) {
        let twin = if reader.starts_with("DuckDB") { "ID_1" } else { "ID" };
        assert_eq!(
            [column(&rows, "id"), column(&rows, twin)],
            [json!([1]), json!([2])],
            "{reader}"
        );
    }
}

#[test]
fn every_type_that_we_write_is_read_exactly() {
    every_type_is_read(QUICK);
}

#[test]
#[ignore = "long"]
fn spark_reads_every_type_that_we_write() {
    every_type_is_read(SPARK);
}
