//! Confluent's serializers and Java's Avro read what we write, and we read what they write.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tempfile::TempDir;

use crate::support::*;

fn expected(name: &str) -> Value {
    fs::read_to_string(schema_file(name)).unwrap().parse().unwrap()
}

fn flags(format: &str, registry: &str) -> String {
    format!("--key-format avro --value-format {format} --registry {registry}")
}

fn values(topic: &Topic, flags: &str) -> Vec<Value> {
    topic
        .consume(&format!("--until end {flags}"))
        .succeeds()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect()
}

fn cases() -> [(&'static str, &'static str, Value); 3] {
    let items = json!([{"name": "café \"🦀\"\n", "price": 0.5}]);
    [
        ("avro", "everything.avsc", expected("everything-avro.json")),
        ("protobuf", "everything.proto", expected("everything-proto.json")),
        ("json", "order.schema.json", json!({"id": i64::MAX,  "items": items, "extra": [1]})),
    ]
}

#[test]
fn every_type_passes_both_ways_between_us_and_confluents_serializers() {
    for (format, schema, value) in cases() {
        let (theirs, flags, dir) =
            (Topic::new(1), flags(format, &REGISTRY), TempDir::new().unwrap());
        theirs.confluent("write", format, &REGISTRY).succeeds();
        assert_eq!(values(&theirs, &flags), [value]);

        // Through every kind of file, in both layouts.
        let ours = Topic::new(1);
        for (name, layout) in [
            ("a.parquet", "meta"),
            ("b.arrows", "records"),
            ("c.jsonl", "meta"),
            ("d.jsonl", "records"),
        ] {
            theirs
                .consume(&format!("--until end {flags} --layout {layout} -o {name}"))
                .current_dir(&dir)
                .succeeds();
            let schemas = format!("--key-schema string --value-schema {}", schema_file(schema));
            ours.produce(&format!("{flags} {schemas} -i {name}")).current_dir(&dir).succeeds();
        }
        ours.confluent("read", format, &REGISTRY).succeeds();
        let mut copies = values(&ours, &flags);
        // In the `meta` layout, a line has a null for each absent field.
        if format == "json" {
            assert_eq!(copies[2].as_object_mut().unwrap().remove("note"), Some(Value::Null));
        }
        assert_eq!(copies, [(); 4].map(|()| values(&theirs, &flags).remove(0)));
        assert_eq!(query(&dir, "select __meta_key from files"), json!([["key"]]));
    }
}

#[test]
fn a_label_in_a_header_is_read_and_is_not_copied_onto_a_new_encoding() {
    let relay = RegistryRelay::start(false, "");
    for (format, schema, value) in cases() {
        let (theirs, ours, dir) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
        theirs.confluent("write", format, &relay.url).arg("--header").succeeds();
        assert_eq!(theirs.oracle()[0].headers.len(), 2);
        assert_eq!(values(&theirs, &flags(format, &relay.url)), [value]);

        let formats = json!({"key_format": "avro", "value_format": format, "schema_registry": {"url": relay.url}});
        let output = ours
            .output_block(merged(formats.clone(), json!({"value_schema": schema_file(schema)})));
        run_in(
            &dir,
            &json!({"input": theirs.input_block(formats), "output": output}),
            "--until end",
        )
        .succeeds();
        assert_eq!(ours.oracle()[0].headers, []);
        ours.confluent("read", format, &REGISTRY).succeeds();
    }
}

#[test]
fn references_are_followed_and_versions_share_one_batch() {
    let topic = Topic::new(1);
    topic.confluent("write", "avro-versions", &REGISTRY).succeeds();
    let home = json!({"city": {"zip": 10115}});
    let old = json!({"id": 1, "home": home, "fax": "f", "mail": null});
    let new = json!({"id": 1i64 << 40, "home": home, "fax": null, "mail": "m"});
    assert_eq!(values(&topic, &flags("avro", &REGISTRY)), [old.clone(), new.clone(), old, new]);
    let (_, error) =
        topic.consume(&format!("{} --value-schema latest", flags("avro", &REGISTRY))).exits_with(1);
    assert!(
        error.contains("field `mail` is not in the writer's schema, and has no default"),
        "{error}"
    );
}

#[test]
fn message_indexes_choose_a_second_and_a_nested_message_and_imports_are_registered() {
    let (theirs, ours, dir, flags) =
        (Topic::new(1), Topic::new(1), TempDir::new().unwrap(), flags("protobuf", &REGISTRY));
    theirs.confluent("write", "protobuf-messages", &REGISTRY).succeeds();
    let row = |fields| merged(json!({"name": null, "x": null, "place": null}), fields);
    assert_eq!(
        values(&theirs, &flags),
        [json!({"name": "n"}), json!({"x": 7}), json!({"place": {"x": 8}})].map(row)
    );

    let protoc = [
        "-m",
        "grpc_tools.protoc",
        "-I",
        &schema_file(""),
        "--include_imports",
        "-o",
        "order.desc",
        "order.proto",
    ];
    Command::new(script("peers/python")).args(protoc).current_dir(&dir).succeeds();
    let everything = schema_file("everything.proto");
    for (schema, line) in [
        (format!("{everything} --set value_message=Second"), r#"{"name": "n"}"#),
        (format!("{everything} --set value_message=test.Second.Point"), r#"{"x": 7}"#),
        (schema_file("order.proto"), r#"{"place": {"x": 8}}"#),
    ] {
        fs::write(dir.path().join("line"), format!("key|{line}")).unwrap();
        ours.produce(&format!("{flags} -K | -i line --key-schema string --value-schema {schema}"))
            .current_dir(&dir)
            .succeeds();
    }
    ours.confluent("read", "protobuf-messages", &REGISTRY).succeeds();
    assert_eq!(values(&ours, &flags), values(&theirs, &flags));
    let after_id = |topic: &Topic| {
        Vec::from_iter(topic.oracle().into_iter().map(|it| it.value.unwrap().0.split_off(5)))
    };
    assert_eq!(after_id(&ours), after_id(&theirs));

    let local = format!(
        "--value-format protobuf --value-schema {}",
        dir.path().join("order.desc").display()
    );
    assert_eq!(
        values(&theirs, &format!("{local} --set on_error=skip")),
        [json!({"place": {"x": 8}})]
    );
}

#[test]
fn javas_avro_reads_ours_and_we_read_its_blocks_with_a_local_schema() {
    let (topic, dir, schema) =
        (Topic::new(1), TempDir::new().unwrap(), schema_file("everything.avsc"));
    let (flags, value) =
        (format!("--value-format avro --value-schema {schema}"), expected("everything-avro.json"));
    fs::write(dir.path().join("events.jsonl"), value.to_string()).unwrap();
    topic.produce(&format!("{flags} -i events.jsonl")).current_dir(&dir).succeeds();
    let ours = topic.oracle().remove(0).value.unwrap().0;

    // The registry brings the library along.
    let libraries =
        format!("{}/lib", Command::new(script("registry")).arg("home").succeeds().trim());
    let jars = fs::read_dir(libraries).unwrap().map(|it| it.unwrap().path().display().to_string());
    let jars = jars.filter(|jar| {
        ["org.apache.avro", "jackson.core", "slf4j-api"].iter().any(|it| jar.contains(it))
    });
    let mut java = Command::new("java");
    java.args([
        "-XX:TieredStopAtLevel=1",
        "-cp",
        &Vec::from_iter(jars).join(":"),
        &script("peers/avro/AvroPeer.java"),
    ]);
    let theirs = STANDARD
        .decode(
            java.args([schema, schema_file("everything-java.json"), STANDARD.encode(&ours)])
                .succeeds(),
        )
        .unwrap();
    assert_ne!(theirs, ours);
    Producer::java(&topic, json!({})).send(&[Row::valued(theirs)]);
    assert_eq!(values(&topic, &flags), [value.clone(), value]);
}
