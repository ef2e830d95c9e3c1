//! Columns that change, in each destination.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::support::*;

fn send(topic: &Topic, values: impl IntoIterator<Item = (i32, impl AsRef<[u8]>)>) {
    let row = |(partition, value)| Row { partition, ..Row::valued(value) };
    Producer::java(topic, json!({})).send(&Vec::from_iter(values.into_iter().map(row)));
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = folder.as_ref().read_dir().unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// A field's kind of value changes as the stream goes on.
fn random_record(rng: &mut fastrand::Rng, number: usize, kinds: &[[u8; 3]]) -> Value {
    let mut record = json!({"number": number});
    for (index, kinds) in kinds.iter().enumerate() {
        record[format!("f{index}")] = match kinds[rng.usize(..=(number / 40).min(2))] {
            0 => continue,
            1 => Value::Null,
            2 => rng.i32(..).into(),
            3 => (f64::from(rng.i16(..)) + 0.25).into(),
            4 => (rng.i64(..) | 1 << 60 | 1).into(),
            5 => rng.bool().into(),
            _ => format!("\"{}", rng.u8(..)).into(),
        };
    }
    record
}

/// `rows` has the `value` of each, as DuckDB has read it.
fn assert_all_shown(rows: &Value, records: &[Value], seed: u64) {
    assert_eq!(items(rows).count(), records.len(), "seed {seed}");
    for (row, record) in items(rows).zip(records) {
        for (name, value) in record.as_object().unwrap() {
            let shown = match &row[0][name] {
                Value::String(text) if !value.is_string() => text.parse().unwrap(),
                shown => shown.clone(),
            };
            let is_same_float =
                value.as_i64().is_some_and(|it| it.abs() < 1 << 53 && shown == it as f64);
            assert!(shown == *value || is_same_float, "seed {seed}: {name} of {record} is {shown}");
        }
    }
}

#[test]
fn every_value_of_a_random_stream_is_in_its_column_in_one_file_and_in_a_folder() {
    for seed in 0..3 {
        let (rng, topic, dir) =
            (&mut fastrand::Rng::with_seed(seed), Topic::new(3), TempDir::new().unwrap());
        let kinds = Vec::from_iter((0..20).map(|_| [(); 3].map(|()| rng.u8(..7))));
        let records = Vec::from_iter((0..150).map(|number| random_record(rng, number, &kinds)));
        let mut unsent = &records[..];
        while let Some(run) =
            unsent.split_off(..rng.usize(20..80).min(unsent.len())).filter(|it| !it.is_empty())
        {
            send(&topic, run.iter().map(|it| (rng.i32(0..3), it.to_string())));
            let input = json!({"value_format": "json", "batch_max_rows": rng.usize(1..20), "partitions": [0, 1, 2]});
            let output =
                json!({"type": "parquet", "path": "lake", "roll_bytes": rng.usize(1..20_000)});
            let file = json!({"input": topic.input_block(input), "output": output, "tasks": rng.usize(1..4)});
            run_in(&dir, &file, "--until end").succeeds();
        }
        let flags = format!(
            "--until end --value-format json --set batch_max_rows={} -o one.parquet",
            rng.usize(1..20)
        );
        topic.consume(&flags).current_dir(&dir).succeeds();
        for folder in [dir.path().join("lake").join(&topic.name), dir.path().into()] {
            assert_all_shown(
                &query(folder, "select value from files order by value.number"),
                &records,
                seed,
            );
        }
    }
}

#[test]
fn a_new_avro_version_widens_a_folder_and_a_file_and_goes_to_the_rest_of_a_stream() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let old = [register_record(json!([{"name": "a", "type": "int"}])), vec![2]].concat();
    let fields = json!([{"name": "b", "type": "string"}, {"name": "a", "type": "int"}]);
    let new = [register_record(fields), vec![2, b'x', 4]].concat();
    send(&topic, [&old; 10].into_iter().chain([&new, &old].repeat(45)).map(|it| (0, it)));

    let input = json!({"layout": "meta", "batch_max_rows": 1, "value_format": "avro", "schema_registry": {"url": *REGISTRY}});
    let output = json!({"type": "parquet", "path": "lake", "roll_bytes": 1000});
    run_in(&dir, &json!({"input": topic.input_block(input), "output": output}), "--until end")
        .succeeds();
    let (folder, counts) =
        (dir.path().join("lake").join(&topic.name), json!([[1, null, 55], [2, "x", 45]]));
    assert_eq!(
        query(
            &folder,
            "select a, b, count(distinct __meta_offset) from files group by all order by a"
        ),
        counts
    );
    assert_eq!(names_in(folder)[..2], ["+schema-999998.parquet", "+schema-999999.parquet"]);

    let flags =
        format!("--until end --value-format avro --registry {} --set batch_max_rows=1", *REGISTRY);
    for name in ["one.parquet", "one.arrows"] {
        let (topic, dir) =
            (Topic { group: unique("group"), ..topic.clone() }, TempDir::new().unwrap());
        topic.consume_in_group(&format!("{flags} -o {name}")).current_dir(&dir).succeeds();
        let report = read_with_python(&dir.path().join(name));
        assert_eq!(
            [&report["rows"][0]["value"], &report["rows"][98]["value"]],
            [&json!({"a": 1, "b": null}), &json!({"a": 2, "b": "x"})]
        );
        assert_eq!(
            (items(&report["rows"]).count(), topic.commit(), names_in(&dir)),
            (100, Some(100), vec![name.into()])
        );
    }
    let path = dir.path().join("piped.arrows");
    topic
        .consume(&format!("{flags} --format arrow"))
        .stdout(fs::File::create(&path).unwrap())
        .succeeds();
    assert_eq!(read_with_python(&path)["rows"][98]["__meta_rest"], r#"{"b":"x"}"#);
}

#[test]
fn a_stream_stops_before_a_value_that_its_column_cannot_hold_and_names_the_cure() {
    let topic = Topic::new(1);
    send(&topic, [(0, r#"{"weight":4}"#), (0, r#"{"weight":4.5}"#)]);
    let flags = "--until end --value-format json --set batch_max_rows=1 --format arrow";
    let (_, error) = topic.consume_in_group(flags).exits_with(1);
    assert!(error.contains("field `weight` is a number") && error.contains("with -o"), "{error}");
    assert_eq!(topic.commit(), Some(1));
}

#[test]
fn an_arrow_file_that_is_killed_has_every_committed_row_after_its_columns_changed() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let flags = "--value-format json --set auto_commit_interval_ms=100 -o live.arrows";
    let running = topic.consume_in_group(flags).current_dir(&dir).start();
    send(&topic, [(0, r#"{"n":1}"#); 500]);
    eventually("the first rows are committed", || topic.commit() == Some(500));
    send(&topic, [(0, r#"{"n":0.5}"#)]);
    eventually("the last is committed", || topic.commit() == Some(501));
    let (_, error) = topic.consume("--until end -o live.arrows").current_dir(&dir).exits_with(1);
    assert!(error.contains("another process is writing to it"), "{error}");
    drop(running);
    let report = read_with_python(&dir.path().join("live.arrows"));
    assert_eq!([&report["rows"][0]["value"]["n"], &report["rows"][500]["value"]["n"]], [1.0, 0.5]);
}

#[test]
fn a_folder_without_its_schema_file_gets_one_from_its_other_files() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let input =
        topic.input_block(json!({"value_format": "json", "layout": "meta", "partitions": [0]}));
    let file = merged(archive(&topic, json!({})), json!({"input": input}));
    let folder = dir.path().join("lake").join(&topic.name);
    send(&topic, [(0, r#"{"small":3,"large":[9007199254740993],"early":true}"#)]);
    run_in(&dir, &file, "--until end").succeeds();
    fs::remove_file(folder.join("+schema-999999.parquet")).unwrap();
    send(&topic, [(0, r#"{"small":0.5,"large":[0.5]}"#)]);
    run_in(&dir, &file, "--until end").succeeds();
    assert_eq!(
        query(&folder, "select small, large, early from files order by __meta_offset"),
        json!([[3.0, ["9007199254740993"], true], [0.5, ["0.5"], null]])
    );
}
