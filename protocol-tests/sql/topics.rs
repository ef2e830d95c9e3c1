//! Queries on real topics, from the command line and in streams.

use std::fs;
use std::thread::sleep;

use tempfile::TempDir;

use crate::support::*;

pub fn topic_with(values: &[&str]) -> Topic {
    let topic = Topic::new(1);
    Producer::java(&topic, json!({})).send_values(values);
    topic
}

#[test]
fn consume_counts_the_rows_that_pass_and_commits_no_later_one() {
    let topic = topic_with(&[
        r#"{"a": 1}"#,
        r#"{"a": 2}"#,
        r#"{"a": 3}"#,
        r#"{"a": 4, "b": "x"}"#,
        r#"{"a": 6}"#,
    ]);
    let consume = |more: &[&str]| {
        let mut command = topic.consume_in_group("--value-format json --from earliest --until end");
        command.args(more).exits_with(0)
    };
    assert_eq!(
        consume(&["--where", "a % 2 = 0", "-n", "2"]).0,
        "{\"a\": 2}\n{\"a\": 4, \"b\": \"x\"}\n"
    );
    assert_eq!(topic.commit(), Some(4));

    let (rows, log) =
        consume(&["--select", "a * 2 AS twice, b, offset", "--where", "b = 'x' OR typo"]);
    assert_eq!(rows, "{\"twice\":8,\"b\":\"x\",\"offset\":3}\n");
    assert!(log.contains("\"typo\"") && !log.contains("\"b\""), "{log}");
    assert_eq!(topic.commit(), Some(5));

    let (_, log) = topic.consume("--until end").args(["--select", "* EXCEPT (b)"]).exits_with(1);
    assert!(log.contains("value_format"), "{log}");
    topic.consume("").args(["--where", "a ="]).exits_with(2);
}

#[test]
fn a_row_that_an_expression_fails_on_follows_on_error_and_its_data_is_not_logged() {
    let records = [r#"{"a":"1"}"#, r#"{"a": "secret"}"#, r#"{"a":"3"}"#];
    let (topic, letters, dir) = (topic_with(&records), Topic::new(1), TempDir::new().unwrap());
    let run = |on_error: Value, code| {
        let file = json!({
            "input": topic.input_block(merged(json!({"value_format": "json"}), on_error)),
            "processors": [{"type": "sql", "query": "SELECT CAST(a AS INTEGER) AS a FROM flow"}],
            "output": {"type": "stdout"},
        });
        let (rows, log) = run_in(&dir, &file, "--until end").exits_with(code);
        assert!(log.contains("at offset 1") && !log.contains("secret"), "{log}");
        (rows, topic.commit())
    };
    assert_eq!(run(json!({}), 1), ("{\"a\":1}\n".into(), Some(1)));
    let dead_letter = json!({"on_error": "dead_letter", "dead_letter_topic": letters.name});
    assert_eq!(run(dead_letter, 0), ("{\"a\":3}\n".into(), Some(3)));
    assert!(letters.oracle().iter().map(Row::text).eq([records[1]]));
}

#[test]
fn a_dropped_or_masked_field_reaches_no_output_even_if_it_appears_late() {
    let records = [
        r#"{"id":1}"#,
        r#"{"id":2,"email":"secret","user":{"pin":"secret","town":"Oslo"}}"#,
        r#"{"id":3,"Email":"secret","phone":"secret","phone":"secret"}"#,
        r#"{"id":4,"email":{"secret":1},"phone":7,"user":null}"#,
    ];
    let source = topic_with(&records);
    let edits = "EXCLUDE (email, user.pin) REPLACE (sha256(CAST(phone AS VARCHAR)) AS phone)";
    let inputs = [
        json!({"layout": "records"}),
        json!({"layout": "records", "batch_max_rows": 1}),
        json!({"layout": "meta", "batch_max_rows": 1}),
    ];
    for (input, star) in inputs.iter().flat_map(|it| [(it, "*"), (it, "value.*")]) {
        let (copy, dir) = (Topic::new(1), TempDir::new().unwrap());
        let service = Service::start(|_| OK);
        let source = Topic { group: unique("group"), ..source.clone() };
        let file = json!({
            "input": source.input_block(merged(json!({"value_format": "json"}), input.clone())),
            "processors": [{"type": "sql", "query": format!("SELECT {star} {edits} FROM flow")}],
            "outputs": [
                {"type": "stdout"},
                {"type": "file", "path": "rows.jsonl"},
                {"type": "parquet", "path": "lake"},
                {"type": "http", "url": service.url},
                copy.output_block(json!({"value_format": "json"})),
            ],
        });
        let (text, log) = run_in(&dir, &file, "--until end").exits_with(0);
        let lines = fs::read_to_string(dir.path().join("rows.jsonl")).unwrap();
        let landed =
            query(dir.path().join("lake").join(&source.name), "SELECT files::VARCHAR FROM files");
        let copied = String::from_iter(copy.oracle().iter().map(Row::text));
        for output in
            [text, lines, landed.to_string(), copied, json!(service.entries()).to_string()]
        {
            assert!(
                output.contains("Oslo") && !output.contains("secret"),
                "{input} {star}: {output}"
            );
        }
        assert!(!log.contains("secret"), "{log}");
    }
}

#[test]
fn an_object_that_is_empty_before_or_after_except_lands_and_gains_fields_later() {
    let source = topic_with(&[
        r#"{"id":1,"user":{}}"#,
        r#"{"id":2,"user":{"email":"secret"}}"#,
        r#"{"id":3}"#,
        r#"{"id":4,"user":{"email":"secret","town":"Oslo"}}"#,
    ]);
    let dir = TempDir::new().unwrap();
    let file = json!({
        "input": source.input_block(json!({"value_format": "json", "batch_max_rows": 1})),
        "processors": [{"type": "sql", "query": "SELECT value.* EXCEPT (user.email) FROM flow"}],
        "outputs": [{"type": "stdout"}, {"type": "parquet", "path": "lake"}],
    });
    let (text, _) = run_in(&dir, &file, "--until end").exits_with(0);
    assert!(text.starts_with("{\"id\":1,\"user\":{}}\n{\"id\":2,\"user\":{}}\n"), "{text}");
    let towns = "SELECT id, files.user IS NULL, files.user.town FROM files ORDER BY id";
    assert_eq!(
        query(dir.path().join("lake").join(&source.name), towns),
        json!([[1, false, null], [2, false, null], [3, true, null], [4, false, "Oslo"]])
    );

    let file = dir.path().join("rows.parquet");
    let mut command = source.consume("--value-format json --until end --where id=2 -o");
    command.arg(&file).args(["--select", "* EXCEPT (id, user.email, user.town)"]).succeeds();
    let copy = Topic::new(1);
    copy.produce("--value-format json -i").arg(&file).succeeds();
    assert_eq!(copy.consume("--until end").succeeds().trim(), r#"{"user":{}}"#);
}

#[test]
fn a_filter_and_a_projection_before_parquet_and_kafka_lose_and_repeat_nothing_through_kills() {
    let (source, copy, dir) = (Topic::new(4), Topic::new(4), TempDir::new().unwrap());
    let groups = [(); 2].map(|()| Topic { group: unique("group"), ..source.clone() });
    let stream = |index: usize, input: Value, output: Value| {
        let input = merged(input, json!({"group_instance_id": "only"}));
        let number = "regexp_extract(value, '^[0-9]+')::BIGINT";
        let query = format!("SELECT {number} AS number FROM flow WHERE {number} % 3 = 0");
        json!({"input": groups[index].input_block(input), "processors": [{"type": "sql", "query": query}], "output": output})
    };
    let transactions = json!({
        "exactly_once": true, "transactional_id": unique("copy"), "instance": "only",
        "offset_commit_group": groups[1].group, "value_format": "json",
    });
    let file = json!({"streams": [
        stream(0, json!({}), json!({"type": "parquet", "path": "lake", "roll_interval_ms": 300})),
        stream(1, json!({"transactional_offsets": true}), copy.output_block(transactions)),
    ]});
    let lake = dir.path().join("lake").join(&source.name);
    let progress = || (lake.read_dir().map_or(0, Iterator::count), copy.ends());

    let (load, mut rng) = (Load::start(&source, 1000), fastrand::Rng::with_seed(4));
    for _ in 0..4 {
        let (before, _killed_when_dropped) = (progress(), run_in(&dir, &file, "").start());
        eventually("both make progress", || {
            let now = progress();
            now.0 > before.0 && now.1 != before.1
        });
        sleep(millis(rng.u64(..1000)));
    }
    load.stop();
    Producer::java(&source, json!({})).send_values(&["1", "2"]);
    run_in(&dir, &file, "--until end").exits_with(0);

    let mut expected = sorted(numbers(&source.oracle()));
    expected.retain(|it| it % 3 == 0);
    assert!(groups.iter().all(|group| group.commits() == source.ends()));
    let landed = query(&lake, "SELECT number FROM files ORDER BY number");
    assert!(items(&landed).map(|row| number::<i64>(&row[0])).eq(expected.iter().copied()));
    let copied = |row: &Row| number::<i64>(&row.text().parse::<Value>().unwrap()["number"]);
    assert!(sorted(copy.oracle().iter().map(copied)) == expected);
}

#[test]
fn a_masked_field_of_avro_or_protobuf_reaches_no_output_even_as_an_unknown_field() {
    let dir = TempDir::new().unwrap();
    let avro = |fields: &[&str]| {
        let fields = Value::from_iter(
            fields.iter().map(|it| json!({"name": it, "type": "string", "default": ""})),
        );
        json!({"type": "record", "name": "User", "fields": fields}).to_string()
    };
    let proto =
        |fields: &str| format!("syntax = \"proto3\"; message User {{ string town = 1; {fields} }}");
    let formats = [
        ("avro", [avro(&["town"]), avro(&["town", "email"])]),
        ("protobuf", [proto(""), proto("string email = 2;")]),
    ];
    for (format, schemas) in formats {
        let source = Topic::new(1);
        for (schema, line) in
            schemas.iter().zip([r#"{"town":"Oslo"}"#, r#"{"town":"Bern","email":"secret"}"#])
        {
            let mut command =
                source.produce(&format!("--value-format {format} --registry {}", *REGISTRY));
            command.args(["--value-schema", schema]).stdin(stdin(line)).succeeds();
        }
        let registry = json!({"value_format": format, "schema_registry": {"url": *REGISTRY}, "batch_max_rows": 1});
        // In the older message, the email is an unknown field.
        let older = json!({"value_format": "protobuf", "value_schema": proto("")});
        for input in [Some(registry), (format == "protobuf").then_some(older)].into_iter().flatten()
        {
            let (source, copy) =
                (Topic { group: unique("group"), ..source.clone() }, Topic::new(1));
            let file = json!({
                "input": source.input_block(input.clone()),
                "processors": [{"type": "sql", "query": "SELECT * EXCEPT (email) FROM flow"}],
                "outputs": [
                    {"type": "stdout", "format": "jsonl"},
                    copy.output_block(json!({"value_format": format, "value_schema": schemas[1]})),
                ],
            });
            let lines = run_in(&dir, &file, "--until end").succeeds();
            let bytes =
                Vec::from_iter(copy.oracle().into_iter().flat_map(|it| it.value.unwrap().0));
            for output in [&*lines, &String::from_utf8_lossy(&bytes)] {
                assert!(output.contains("Bern") && !output.contains("secret"), "{input}: {output}");
            }
        }
    }
}

#[test]
fn a_filter_that_passes_nothing_for_longer_than_the_retention_loses_and_repeats_nothing() {
    let (source, copy, dir) =
        (topic_with(&["pass 1", "no"]), Topic::new(1), TempDir::new().unwrap());
    let groups = [(); 2].map(|()| Topic { group: unique("group"), ..source.clone() });
    let stream = |index: usize, input: Value, output: Value| {
        let processors =
            json!([{"type": "sql", "query": "SELECT * FROM flow WHERE value LIKE 'pass%'"}]);
        json!({"input": groups[index].input_block(input), "processors": processors, "output": output})
    };
    let transactions = json!({"exactly_once": true, "transactional_id": unique("copy"), "offset_commit_group": groups[1].group});
    let file = json!({"streams": [
        stream(0, json!({}), json!({"type": "parquet", "path": "lake", "roll_interval_ms": 300})),
        stream(1, json!({"transactional_offsets": true}), copy.output_block(transactions)),
    ]});
    let send = |values: &[&str]| Producer::java(&source, json!({})).send_values(values);
    run_in(&dir, &file, "--until end").exits_with(0);
    send(&["no"; 5]);
    run_in(&dir, &file, "--until end").exits_with(0);
    source.admin("delete_records", json!({"partition": 0, "before": 7}));
    send(&["pass 2"]);
    run_in(&dir, &file, "--until end").exits_with(0);
    assert_eq!(places_in(dir.path().join("lake")), [(0, 0), (0, 7)]);
    assert_eq!(texts(&copy.oracle()), ["pass 1", "pass 2"]);
}

#[test]
fn a_table_stays_a_table_whatever_its_columns_are_called_and_a_new_key_has_its_own_partition() {
    let readings = topic_with(&[r#"{"timestamp":5,"value":1}"#, "7"]);
    let mut command = readings.consume("--value-format json --until end --select value.*");
    let (rows, log) = command.exits_with(1);
    assert_eq!(rows, "{\"timestamp\":5,\"value\":1}\n");
    assert!(log.contains("at offset 1") && log.contains("is no struct"), "{log}");

    let (source, copy, dir) = (Topic::filled(4, 20), Topic::new(4), TempDir::new().unwrap());
    let processors = json!([{"type": "sql", "query": "SELECT * REPLACE ('one' AS key) FROM flow"}]);
    let file = json!({"input": source.input_block(json!({})), "processors": processors, "output": copy.output_block(json!({}))});
    run_in(&dir, &file, "--until end").succeeds();
    assert_eq!(sorted(copy.ends().into_values()), [0, 0, 0, 20]);
}

#[test]
fn a_record_with_another_type_in_a_field_changes_no_result_of_its_neighbours() {
    let topic = topic_with(&[
        r#"{"id":1,"a":10,"b":9,"user":{"pin":"secret","town":"x"}}"#,
        r#"{"id":2,"a":"","b":"","user":""}"#,
        r#"{"id":3,"a":10,"b":9,"user":{"pin":"secret"}}"#,
        r#"{"id":4,"a":9,"b":10}"#,
    ]);
    for rows in [1, 9] {
        let run = |select: &str, condition: &str| {
            let flags = format!(
                "--value-format json --until end --set on_error=skip --set batch_max_rows={rows}"
            );
            let lines =
                topic.consume(&flags).args(["--select", select, "--where", condition]).succeeds();
            Value::from_iter(lines.lines().map(|it| it.parse::<Value>().unwrap()))
        };
        assert_eq!(
            run("id, a // 3 AS third", "a > b"),
            json!([{"id": 1, "third": 3}, {"id": 3, "third": 3}])
        );
        let masked = run("* EXCEPT (a, b) REPLACE ('' AS user.pin)", "true");
        assert_eq!(Vec::from_iter(items(&masked).map(|it| &it["id"])), [1, 3, 4]);
        assert_eq!(masked[0]["user"], json!({"pin": "", "town": "x"}));
        assert!(!masked.to_string().contains("secret"));
    }
}

#[test]
fn a_query_sees_the_last_value_of_a_repeated_field_and_the_rest_keeps_the_others() {
    let topic = topic_with(&[
        r#"{"a":1,"a":2,"unused":1,"unused":[2],"u":{"pin":"secret","t":1},"u":{"pin":"secret"}}"#,
        r#"{"a":"x","unused":null,"u":"text"}"#,
        r#"{"a":3,"u":{"t":4,"t":5,"pin":"secret"}}"#,
    ]);
    let run = |select: &str| {
        let mut command = topic.consume("--value-format json --until end --set on_error=skip");
        let lines = command.args(["--format", "jsonl", "--select", select]).succeeds();
        Vec::from_iter(lines.lines().map(String::from))
    };
    assert_eq!(run("a")[0], r#"{"a":"2","__meta_rest":{"a":1,"a":2}}"#);
    let numbers =
        run("u.t + 0 AS t").into_iter().map(|it| it.parse::<Value>().unwrap()["t"].take());
    assert_eq!(Vec::from_iter(numbers.filter(|it| !it.is_null())), [5.0]);
    for select in ["* EXCEPT (u.pin)", "value.* EXCEPT (u.pin)"] {
        let all = run(select).concat();
        assert!(all.contains(r#""t":4,"t":5"#) && all.contains(r#""a":1,"a":2"#), "{all}");
        assert!(!all.contains("secret"), "{all}");
    }
}

#[test]
fn a_block_of_types_on_the_command_line_is_not_taken_for_a_json_schema() {
    let (topic, folder) = (topic_with(&[r#"{"at": 86400000}"#]), TempDir::new().unwrap());
    let file = folder.path().join("types.json");
    fs::write(&file, r#"{"at": "timestamp_ms"}"#).unwrap();
    let with_type = r#"{"at": "timestamp_ms", "type": "string"}"#;
    for block in ["{at: timestamp_ms}", with_type, file.to_str().unwrap()] {
        let mut command = topic.consume("--value-format json --until end --select at");
        let line = command.args(["--value-schema", block]).succeeds();
        assert!(line.starts_with(r#"{"at":"1970-01-02T00:00:00"#), "{line}");
    }
    let mut command = topic.consume("--value-format json --until end");
    let (_, error) = command.args(["--value-schema", r#"{"at": "time"}"#]).exits_with(2);
    assert!(error.contains(r#"has the type "time", which is none of"#), "{error}");
}

#[test]
fn a_repeated_field_is_written_with_its_last_value_in_the_type_of_its_column() {
    let topic = topic_with(&[concat!(
        r#"{"at":1,"at":86400000,"price":1,"price":"1.5","x":1,"x":2,"#,
        r#""in":{"at":1},"in":{"at":172800000}}"#
    )]);
    let (copy, folder) = (Topic::new(1), TempDir::new().unwrap());
    let file = folder.path().join("rows.parquet");
    let types = r#"{at: timestamp_ms, price: "decimal(5,2)", in: {at: timestamp_ms}}"#;
    let mut command = topic.consume("--value-format json --until end");
    command.args(["--value-schema", types, "-o"]).arg(&file).succeeds();

    let at = json!({"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}});
    let schema = json!({"type": "record", "name": "r", "fields": [
        at,
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2}},
        {"name": "x", "type": "long"},
        {"name": "in", "type": {"type": "record", "name": "s", "fields": [at]}},
    ]});
    let schema = ["--value-schema", &schema.to_string()];
    copy.produce("--value-format avro -i").arg(&file).args(schema).succeeds();
    assert_eq!(
        copy.consume("--value-format avro --until end").args(schema).succeeds().trim(),
        r#"{"at":"1970-01-02T00:00:00.000000Z","price":1.50,"x":2,"in":{"at":"1970-01-03T00:00:00.000000Z"}}"#
    );
    let mut command = topic.consume("--value-format json --until end --select price");
    assert_eq!(command.args(["--value-schema", types]).succeeds().trim(), r#"{"price":1.50}"#);
}

#[test]
fn avro_and_protobuf_get_only_the_last_value_of_a_repeated_key_also_if_it_is_null() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("rows.jsonl");
    fs::write(&file, r#"{"m":{"k":1,"k":2},"a":1,"a":null,"extra":1,"extra":null}"#).unwrap();
    let avro = json!({"type": "record", "name": "r", "fields": [
        {"name": "m", "type": {"type": "map", "values": "int"}},
        {"name": "a", "type": ["null", "int"]},
    ]});
    let protobuf =
        "syntax = 'proto3'; message M { map<string, int32> m = 1; optional int32 a = 2; }";
    for (format, schema) in [("avro", &*avro.to_string()), ("protobuf", protobuf)] {
        let (topic, options) =
            (Topic::new(1), ["--value-format", format, "--value-schema", schema]);
        topic.produce("-i").arg(&file).args(options).succeeds();
        let line = topic.consume("--until end").args(options).succeeds();
        assert_eq!(line.trim(), r#"{"m":{"k":2},"a":null}"#, "{format}");
    }
}

#[test]
fn connects_json_has_the_last_value_of_a_repeated_field() {
    let topic = topic_with(&[concat!(
        r#"{"schema":{"type":"struct","fields":[{"field":"a","type":"int32"},"#,
        r#"{"field":"b","type":"int32"}]},"payload":{"a":1,"b":2,"a":3}}"#
    )]);
    let line = topic.consume("--value-format connect_json --until end").succeeds();
    assert_eq!(line.trim(), r#"{"a":3,"b":2}"#);
}

#[test]
fn a_kafka_output_after_a_query_writes_json_as_the_input_reads_it() {
    let (source, copy) = (topic_with(&[r#"{"timestamp":1,"value":2,"x":3}"#]), Topic::new(1));
    let processors =
        json!([{"type": "sql", "query": "SELECT value.timestamp, value.value FROM flow"}]);
    let input = source.input_block(json!({"value_format": "json"}));
    let file =
        json!({"input": input, "processors": processors, "output": copy.output_block(json!({}))});
    run_in(TempDir::new().as_ref().unwrap(), &file, "--until end").succeeds();
    assert_eq!(texts(&copy.oracle()), [r#"{"timestamp":1,"value":2}"#]);
    let (_, log) = source
        .consume("--value-format json --until end")
        .args(["--where", "value > 1"])
        .exits_with(1);
    assert!(log.contains("the field is `value.value`"), "{log}");
}
