//! The worker's converters that use a registry.

use std::fs;

use tempfile::TempDir;

use crate::support::*;

#[test]
fn sinks_read_what_confluents_serializers_write_and_a_source_registers_its_schema() {
    let (relay, dir) =
        (RegistryRelay::start(true, "Basic YXBwOmEtc2VjcmV0"), TempDir::new().unwrap());
    let converter = |part: &str, class: &str| {
        let key = |option: &str| format!("{part}.converter{option}");
        json!({
            key(""): class, key(".schema.registry.url"): relay.url, key(".basic.auth.user.info"): "app:a-secret",
            key(".schema.registry.ssl.truststore.location"): secret("root.pem"), key(".schemas.enable"): true,
        })
    };
    let avro = "io.confluent.connect.avro.AvroConverter";
    let settings = standalone(
        &dir,
        merged(
            merged(converter("key", avro), converter("value", avro)),
            json!({"allowed.paths": format!("{}, {}", dir.path().display(), secret(""))}),
        ),
    );
    let worker = Worker::start(&dir, &settings, &[]);
    assert!(worker.log().contains("`value.converter.schemas.enable` has no effect"));

    let protobuf = converter("value", "io.confluent.connect.protobuf.ProtobufConverter");
    for (case, expected, config) in [
        ("avro", "everything-avro.json", json!({})),
        ("protobuf", "everything-proto.json", protobuf.clone()),
    ] {
        let (topic, output) = (Topic::new(1), dir.path().join(case));
        topic.confluent("write", case, &REGISTRY).succeeds();
        worker.put(&unique("sink"), merged(topic.file_sink(&output), config));
        eventually("it is written", || {
            fs::read_to_string(&output).is_ok_and(|it| it.contains('\n'))
        });
        let first: Value =
            fs::read_to_string(&output).unwrap().lines().next().unwrap().parse().unwrap();
        assert_eq!(
            first,
            fs::read_to_string(schema_file(expected)).unwrap().parse::<Value>().unwrap()
        );
    }

    let topic = Topic::new(1);
    append(dir.path().join("lines"), "é\n");
    worker.put("avro", topic.file_source(dir.path().join("lines")));
    eventually("it has arrived", || topic.ends()[&0] == 1);
    let (_, registered) = call_http(
        "GET",
        &format!("{}/subjects/{}-value/versions/latest", *REGISTRY, topic.name),
        "",
    );
    let expected =
        [&[0][..], &number::<i32>(&registered["id"]).to_be_bytes(), b"\x04\xc3\xa9"].concat();
    assert_eq!(
        (&topic.oracle()[0].value, &registered["schema"]),
        (&blob(expected), &json!("\"string\""))
    );

    // Plain JSON stays plain beside a key that has a registry.
    let (topic, plain) = (
        Topic::new(1),
        json!({"value.converter": "JsonConverter", "value.converter.schemas.enable": false}),
    );
    worker.put("plain", merged(topic.file_source(dir.path().join("lines")), plain));
    eventually("it has arrived", || topic.ends()[&0] == 1);
    assert_eq!(topic.oracle()[0].text(), "\"é\"");

    // Protobuf is written in the subject's latest schema, and a line is then its JSON.
    let topic = Topic::new(1);
    let schema = json!({"schemaType": "PROTOBUF", "schema": "syntax = \"proto3\"; message M { int32 n = 1; }"});
    assert_eq!(
        call_http(
            "POST",
            &format!("{}/subjects/{}-value/versions", *REGISTRY, topic.name),
            &schema.to_string()
        )
        .0,
        200
    );
    append(dir.path().join("objects"), "{\"n\": 7}\n");
    worker.put("protobuf", merged(topic.file_source(dir.path().join("objects")), protobuf));
    eventually("it has arrived", || topic.ends()[&0] == 1);
    assert_eq!(topic.oracle()[0].value.as_ref().unwrap().0[5..], [0, 8, 7]);
}
