//! The trigger, with records from Confluent's serializers.

use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_trigger_sends_each_record_as_json_of_its_own_schema() {
    let (relay, dir) = (RegistryRelay::start(true, "Bearer t"), TempDir::new().unwrap());
    let registry = json!({"url": relay.url, "token": "t", "tls": {"ca": secret("root.pem")}});
    let deliver = |topic: &Topic, input: Value| {
        let service = Service::start(|_| OK);
        let input = merged(input, json!({"schema_registry": registry}));
        run_in(&dir, &service.trigger(topic, input, json!({})), "--until end").succeeds();
        Vec::from_iter(
            service
                .entries()
                .iter()
                .map(|it| it["data"].as_str().unwrap().parse::<Value>().unwrap()),
        )
    };

    let topic = Topic::new(1);
    let old = register_record(json!([{"name": "a", "type": "int"}]));
    let new = register_record(json!([{"name": "b", "type": ["null", "string"]}]));
    let rows = [[&old[..], b"\x02"], [&new, b"\x02\x02x"], [&old, b"\x04"]];
    Producer::java(&topic, json!({})).send(&rows.map(|parts| Row::valued(parts.concat())));
    assert_eq!(
        deliver(&topic, json!({"value_format": "avro"})),
        [json!({"a": 1}), json!({"b": "x"}), json!({"a": 2})]
    );

    let topic = Topic::new(1);
    topic.confluent("write", "protobuf", &REGISTRY).succeeds();
    let expected: Value =
        std::fs::read_to_string(schema_file("everything-proto.json")).unwrap().parse().unwrap();
    assert_eq!(
        deliver(&topic, json!({"key_format": "avro", "value_format": "protobuf"}))[0],
        expected
    );
}
