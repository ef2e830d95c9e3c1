//! What `kafletch consume` writes, read by other people's libraries.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

fn awkward_topic() -> (Topic, Vec<Row>) {
    let (topic, rows) = (Topic::new(1), awkward_rows());
    Producer::java(&topic, json!({})).send(&rows);
    (topic, rows)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_main_job_writes_a_stream_that_pyarrow_duckdb_and_polars_read() {
    let (topic, dir) = (Topic::filled(3, 5000), TempDir::new().unwrap());
    topic
        .consume_in_group("--until end --format arrow --layout meta -o events.arrows")
        .current_dir(&dir)
        .succeeds();
    let table = read_with_python(&dir.path().join("events.arrows"));
    assert_eq!(
        table["schema"],
        json!({
            "__value__": "binary", "__meta_source": "string", "__meta_partition": "uint32",
            "__meta_offset": "uint64", "__meta_key": "binary", "__meta_timestamp": "timestamp[ns]",
            "__meta_ingest_time": "timestamp[ns]", "__meta_ext": "map<string, string>",
        })
    );
    let row = |it: &Value| {
        assert_eq!(
            (&it["__meta_source"], &it["__meta_ext"]),
            (&json!("kafka"), &json!([["topic", topic.name]]))
        );
        Row::from_json(&json!({
            "partition": it["__meta_partition"], "offset": it["__meta_offset"], "key": it["__meta_key"],
            "timestamp": number::<i64>(&it["__meta_timestamp"]) / 1_000_000, "value": it["__value__"], "headers": [],
        }))
    };
    assert_eq!(Vec::from_iter(items(&table["rows"]).map(row)), topic.oracle());
    assert_eq!((topic.commits(), topic.member_count()), (topic.ends(), 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn null_and_empty_stay_distinct_in_arrow_and_parquet_files() {
    let ((topic, sent), dir) = (awkward_topic(), TempDir::new().unwrap());
    for name in ["out.arrows", "out.parquet"] {
        topic
            .consume(&format!("--until end --layout records -o {name}"))
            .current_dir(&dir)
            .succeeds();
        let table = read_with_python(&dir.path().join(name));
        assert_eq!(Vec::from_iter(items(&table["rows"]).map(Row::from_json)), sent, "{name}");
        assert!(!table["schema"].to_string().contains("view"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_meta_layout_reads_from_parquet_also_with_headers_or_no_rows() {
    let ((topic, sent), dir) = (awkward_topic(), TempDir::new().unwrap());
    topic.consume("--until end --layout meta -o all.parquet").current_dir(&dir).succeeds();
    let table = read_with_python(&dir.path().join("all.parquet"));
    assert_eq!(
        items(&table["rows"]).count(),
        sent.iter().filter(|row| row.value.is_some()).count()
    );
    let ext = json!([
        ["topic", topic.name],
        ["header_a", ""],
        ["header_a_2", ""],
        ["header_", "twelve bytes"]
    ]);
    assert_eq!(
        (&table["rows"][2]["__meta_ext"], &table["rows"][2]["__meta_timestamp"]),
        (&ext, &Value::Null)
    );

    for name in ["none.parquet", "none.arrows"] {
        topic.consume(&format!("--until 0 --layout meta -o {name}")).current_dir(&dir).succeeds();
        assert_eq!(read_with_python(&dir.path().join(name))["rows"], json!([]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn json_lines_lose_nothing() {
    let (topic, sent) = awkward_topic();
    let bytes = |value: &Value| match value {
        Value::String(text) => blob(text),
        _ => {
            Row::from_json(
                &json!({"partition": 0, "offset": 0, "headers": [], "value": value["base64"]}),
            )
            .value
        }
    };
    let row = |line: &str| {
        let it: Value = serde_json::from_str(line).unwrap();
        let headers = items(&it["headers"])
            .map(|it| (it["key"].as_str().unwrap().into(), bytes(&it["value"])));
        let (offset, timestamp) = (number(&it["offset"]), it["timestamp"].as_i64());
        Row {
            partition: 0,
            offset,
            timestamp,
            key: bytes(&it["key"]),
            value: bytes(&it["value"]),
            headers: headers.collect(),
        }
    };
    assert_eq!(
        Vec::from_iter(topic.consume("--until end --format jsonl").succeeds().lines().map(row)),
        sent
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn aborted_records_do_not_leak_into_files() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let (producer, secret) =
        (Producer::transactional(&JAVA, &topic), "a secret that was never committed");
    for (value, end) in [
        ("the first committed value", "commit"),
        (secret, "abort"),
        ("the last committed value", "commit"),
    ] {
        producer.transaction(&[value], end);
    }
    eventually("the last marker is written", || topic.oracle().len() == 2);
    let holds = |bytes: &[u8], text: &str| {
        bytes.windows(text.len()).any(|window| window == text.as_bytes())
    };
    for layout in ["meta", "records"] {
        topic
            .consume(&format!("--until end --layout {layout} --set contiguous=false -o out.arrows"))
            .current_dir(&dir)
            .succeeds();
        let file = fs::read(dir.path().join("out.arrows")).unwrap();
        assert!(holds(&file, "the last committed value") && !holds(&file, secret));
    }

    let (batch, _) = soon(connect(topic.input()).await.read()).await.unwrap().unwrap();
    let leaks = |batch: &arrow_array::RecordBatch| {
        batch["value"].to_data().buffers().iter().any(|it| holds(it, secret))
    };
    assert!(leaks(&batch) && !leaks(&compact(&batch).unwrap()));
}

#[tokio::test(flavor = "multi_thread")]
async fn control_characters_are_escaped_on_a_terminal_and_only_there() {
    let topic = Topic::new(1);
    Producer::java(&topic, json!({})).send_values(&["\x1b[2Jred\u{9b}"]);
    assert_eq!(topic.consume("--until end").succeeds(), "\x1b[2Jred\u{9b}\n");
    let on_terminal = |format: &str| {
        let command = topic.consume(&format!("--until end --format {format}"));
        wrapped(
            &[&script("peers/python"), "-c", "import pty, sys; pty.spawn(sys.argv[1:])"],
            &command,
        )
        .succeeds()
    };
    assert_eq!(on_terminal("text"), "\\u{1b}[2Jred\\u{9b}\r\n");
    assert!(on_terminal("jsonl").contains(r#""value":"\u001b[2Jred\u009b""#));
    let table = on_terminal("table");
    assert!(table.starts_with("topic ") && table.contains("  \\u{1b}[2Jred\\u{9b}"), "{table}");
    assert!(on_terminal("parquet").contains("this format is binary"));
}
