//! What passes through with the default settings arrives as it was.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

fn contents(topic: &Topic) -> Vec<Row> {
    topic.oracle().into_iter().map(|row| Row { offset: 0, ..row }).collect()
}

#[test]
fn a_topic_is_restored_from_each_file_with_its_tombstones_and_binary_headers() {
    let (source, dir) = (Topic::new(1), TempDir::new().unwrap());
    let traced = Row { headers: vec![("trace".into(), blob([0xff, 0]))], ..Row::keyed("k", "v") };
    Producer::java(&source, json!({})).send(&[traced, Row { value: None, ..Row::keyed("k", "") }]);
    assert_eq!(source.consume("--until end").succeeds(), "v\n\n");

    let mut input = source.input_block(json!({}));
    input.as_object_mut().unwrap().remove("layout");
    run_in(
        &dir,
        &json!({"input": input, "output": {"type": "parquet", "path": "."}}),
        "--until end",
    )
    .succeeds();
    for name in ["all.parquet", "all.arrows"] {
        source.consume(&format!("--until end -o {name}")).current_dir(&dir).succeeds();
    }
    for name in ["all.parquet", "all.arrows", &format!("{}/0-{:020}.parquet", source.name, 0)] {
        let target = Topic::new(1);
        target.produce(&format!("-i {name}")).current_dir(&dir).succeeds();
        assert_eq!(contents(&target), contents(&source), "{name}");
    }
}

#[test]
fn json_keeps_its_bytes_on_the_way_to_a_topic_or_to_lines() {
    let (source, dir) = (Topic::new(1), TempDir::new().unwrap());
    let values =
        [r#"{"a":1}"#, r#"{ "b": "\u00e9", "a": 2.50 }"#, r#"{"b":7,"a":null}"#, "[1e3]", "null"];
    let rows = values.map(|it| Row::keyed(r#"{"id": 1}"#, it));
    Producer::java(&source, json!({})).send(&[&[Row::valued("no JSON")][..], &rows].concat());
    let (lines, expected) = (values.join("\n") + "\n", &contents(&source)[1..]);

    let (copy, formats) = (Topic::new(1), json!({"key_format": "json", "value_format": "json"}));
    let file = json!({
        "input": source.input_block(merged(formats.clone(), json!({"on_error": "skip"}))),
        "outputs": [copy.output_block(formats), {"type": "file", "path": "a.txt"}, {"type": "file", "path": "a.jsonl"}],
    });
    run_in(&dir, &file, "--until end").succeeds();
    assert_eq!(contents(&copy), expected);
    assert_eq!(fs::read_to_string(dir.path().join("a.txt")).unwrap(), lines);
    assert_eq!(copy.consume("--until end --value-format json").succeeds(), lines);

    let restored = Topic::new(1);
    restored
        .produce("--key-format json --value-format json -i a.jsonl")
        .current_dir(&dir)
        .succeeds();
    assert_eq!(contents(&restored), expected);
}

#[test]
fn a_json_key_is_restored_from_a_file_with_its_bytes_so_that_its_tombstone_meets_it() {
    let (source, dir) = (Topic::new(1), TempDir::new().unwrap());
    let keys = [
        r#"{"id": 1}"#,
        r#"{"zone":"eu","id":2.50}"#,
        r#"{"id":"x","zone":null}"#,
        r#" {"id":3,"id":NaN}"#,
    ];
    let rows = keys
        .into_iter()
        .zip(["5", r#""a""#, "{}", "null"])
        .map(|(key, value)| Row::keyed(key, value));
    Producer::java(&source, json!({})).send(&Vec::from_iter(rows));
    let formats = "--key-format json --value-format json";
    for (name, layout) in [("a.parquet", "records"), ("b.jsonl", "records"), ("c.jsonl", "meta")] {
        let flags =
            format!("--until end {formats} --set batch_max_rows=1 --layout {layout} -o {name}");
        source.consume(&flags).current_dir(&dir).succeeds();
        let target = Topic::new(1);
        target.produce(&format!("{formats} -i {name}")).current_dir(&dir).succeeds();
        assert_eq!(contents(&target), contents(&source), "{name}");
    }
}

#[test]
fn each_event_type_has_its_name_and_id_and_is_written_under_its_own_subject() {
    let (source, dir) = (Topic::new(1), TempDir::new().unwrap());
    let names =
        ["Shipped", "Returned"].map(|name| format!("{}.{name}", unique("shop").replace('-', "_")));
    let registry = format!("--value-format avro --registry {}", *REGISTRY);
    for name in &names {
        let schema =
            json!({"type": "record", "name": name, "fields": [{"name": "id", "type": "long"}]});
        let flags = format!(
            "{registry} --set value_subject_name_strategy=record_name --value-schema {schema}"
        );
        source.produce(&flags).stdin(stdin(r#"{"id":4}"#)).succeeds();
    }
    let id_of = |subject: &str| {
        call_http("GET", &format!("{}/subjects/{subject}/versions/latest", *REGISTRY), "").1["id"]
            .take()
    };
    let types_in = |topic: &Topic| {
        topic
            .consume(&format!("--until end {registry} -o all.parquet"))
            .current_dir(&dir)
            .succeeds();
        query(
            &dir,
            "select __meta_record_name, __meta_schema_id, value.id from files order by \"offset\"",
        )
    };
    let expected = |prefix: &str| {
        Value::from_iter(names.iter().map(|it| json!([it, id_of(&format!("{prefix}{it}")), 4])))
    };
    assert_eq!(types_in(&source), expected(""));

    // Confluent's key in a property file, and lines that state their types.
    let strategy = json!({"value.subject.name.strategy": "io.confluent.kafka.serializers.subject.RecordNameStrategy"});
    let (copy, lines) = (
        Topic::new(1),
        source.consume(&format!("--until end {registry} --format jsonl")).succeeds(),
    );
    copy.produce(&format!("{registry} --format jsonl -F"))
        .arg(save_properties(&dir, &strategy))
        .stdin(stdin(lines))
        .succeeds();
    assert_eq!(contents(&copy), contents(&source));

    // Neither one derived schema nor one type's schema may take both.
    let schema =
        json!({"type": "record", "name": names[0], "fields": [{"name": "id", "type": "long"}]});
    for more in [
        String::new(),
        format!("--set value_subject_name_strategy=record_name --value-schema {schema}"),
    ] {
        let (_, error) = Topic::new(1)
            .produce(&format!("{registry} -i all.parquet {more}"))
            .current_dir(&dir)
            .exits_with(1);
        assert!(
            error.contains(&format!(
                "record 2: cannot write the value as avro: it is a {}",
                names[1]
            )),
            "{error}"
        );
    }

    // These subjects are new, so their schemas are derived.
    let copy = Topic::new(1);
    let flags =
        format!("{registry} --set value_subject_name_strategy=topic_record_name -i all.parquet");
    copy.produce(&flags).current_dir(&dir).succeeds();
    assert_eq!(types_in(&copy), expected(&format!("{}-", copy.name)));
}

#[test]
fn a_derived_json_schema_gains_a_column_under_backward_compatibility() {
    let (source, target, dir) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
    let subject = format!("{}-value", target.name);
    let output =
        target.output_block(json!({"value_format": "json", "schema_registry": {"url": *REGISTRY}}));
    let file = json!({"input": source.input_block(json!({"value_format": "json", "partitions": [0]})), "output": output});
    let records = [r#"{"a":1}"#, r#"{"a":2,"b":"x"}"#, r#"{"c":true}"#, r#"{"a":0.5}"#];
    for record in records {
        source.produce("").stdin(stdin(record)).succeeds();
        run_in(&dir, &file, "--until end").succeeds();
        let rule = call_http(
            "PUT",
            &format!("{}/config/{subject}", *REGISTRY),
            r#"{"compatibility":"BACKWARD"}"#,
        );
        assert_eq!(rule.0, 200);
    }
    let flags = format!("--until end --value-format json --registry {}", *REGISTRY);
    assert_eq!(target.consume(&flags).succeeds(), records.join("\n") + "\n");
    // The registry does enforce the rule.
    let narrower = r#"{"type":"object","properties":{"a":{"type":"string"}}}"#;
    let flags = format!("--value-format json --registry {} --value-schema {narrower}", *REGISTRY);
    assert!(target.produce(&flags).stdin(stdin("{}")).exits_with(1).1.contains("409"));
}

#[test]
fn bytes_and_logical_types_keep_their_meaning_from_one_schema_to_another() {
    let avro = json!({"type": "record", "name": "R", "fields": [{"name": "b", "type": "bytes"}]})
        .to_string();
    let formats = [
        ("avro", &*avro, &b"\x08word"[..]),
        ("protobuf", "message M { optional bytes b = 1; }", b"\n\x04word"),
    ];
    for [from, to] in [formats, [formats[1], formats[0]]] {
        let (source, target) = (Topic::new(1), Topic::new(1));
        Producer::java(&source, json!({})).send(&[Row::valued(from.2)]);
        let flags = |format| format!("--format jsonl --value-format {format} --value-schema");
        let lines =
            source.consume(&format!("--until end {}", flags(from.0))).arg(from.1).succeeds();
        target.produce(&flags(to.0)).arg(to.1).stdin(stdin(lines)).succeeds();
        assert_eq!(target.oracle()[0].value, blob(to.2));
    }

    let (source, target) = (Topic::new(1), Topic::new(1));
    let union = r#"--format jsonl --value-format avro --value-schema [{"type":"map","values":"string"},"bytes"]"#;
    Producer::java(&source, json!({})).send(&[Row::valued(b"\x02\x08word")]);
    let lines = source.consume(&format!("--until end {union}")).succeeds();
    target.produce(union).stdin(stdin(lines)).succeeds();
    assert_eq!(contents(&target), contents(&source));

    let (source, target, dir) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
    source.produce("").stdin(stdin(r#""AQ==""#)).succeeds();
    let with_scale = |scale: &str| {
        let schema = json!({"type": "string", "title": "org.apache.kafka.connect.data.Decimal", "connect.parameters": {"scale": scale}});
        json!({"value_format": "json", "value_schema": schema.to_string()})
    };
    let file = json!({"input": source.input_block(with_scale("1")), "output": target.output_block(with_scale("2"))});
    run_in(&dir, &file, "--until end").succeeds();
    assert_eq!(target.oracle()[0].text(), r#""Cg==""#);
}
