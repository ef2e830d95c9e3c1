//! Other clients' property files: each key is honoured, harmless or refused.

use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

#[test]
fn no_key_of_javas_clients_or_of_librdkafka_is_unknown() {
    let of_java = JAVA.call("config_names", json!({}));
    let of_java = items(&of_java).flat_map(items).map(|it| it.as_str().unwrap());
    let listed = Command::new("kcat").args(["-X", "list"]).succeeds();
    let rows =
        listed.lines().filter(|it| it.contains("*Type: ") && !it.contains("see dedicated API"));
    let keys = Vec::from_iter(rows.map(|row| row.split(' ').next().unwrap()).chain(of_java));
    assert!(keys.len() > 300);

    let dir = TempDir::new().unwrap();
    let file = save_properties(
        &dir,
        &keys.iter().chain([&"no.such.key"]).map(|key| (*key, "x")).collect(),
    );
    for command in ["consume", "produce", "topics"] {
        let (_, log) = kafletch(&format!("{command} -F")).arg(&file).exits_with(2);
        let ignored = Vec::from_iter(log.lines().filter(|line| line.contains("is ignored")));
        assert!(matches!(ignored[..], [line] if line.contains("no.such.key")), "{ignored:#?}");
    }
}

#[test]
fn consume_commits_nothing_if_the_file_turns_automatic_commits_off() {
    let (topic, dir) = (Topic::filled(1, 10), TempDir::new().unwrap());
    topic.consume_in_group("-n 4").succeeds();
    let consume = |key: &str, flags: &str| {
        let file = save_properties(&dir, &json!({"group.id": topic.group, key: false}));
        numbers_in(&topic.consume(&format!("--until end {flags} -F")).arg(file).succeeds())
    };
    assert_eq!(consume("enable.auto.commit", ""), range(4..10));
    assert_eq!(consume("enable.auto.offset.store", "-p 0"), range(4..10));
    assert_eq!(consume("enable.auto.commit", "--from earliest"), range(0..10));
    for (value, code) in [("0", 0), ("F", 0), ("flase", 2)] {
        let file =
            save_properties(&dir, &json!({"group.id": topic.group, "enable.auto.commit": value}));
        topic.consume("--until end -F").arg(file).exits_with(code);
    }
    assert_eq!(topic.commit(), Some(4));
    consume("enable.auto.commit", "--set commit_offsets=true");
    assert_eq!(topic.commit(), Some(10));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_programs_ack_is_its_request_to_commit() {
    let (topic, dir) = (Topic::filled(1, 3), TempDir::new().unwrap());
    read_all(
        topic
            .member()
            .properties_file(save_properties(&dir, &json!({"enable.auto.commit": false}))),
    )
    .await;
    assert_eq!(topic.commit(), Some(3));
}

#[test]
fn a_writers_limit_is_honoured_and_what_would_change_its_records_is_refused() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let produce = |properties: Value, flags: &str, code| {
        let mut command = topic.produce(&format!("{flags} -F"));
        command
            .arg(save_properties(&dir, &properties))
            .stdin(stdin(format!("1 \n2 {:2000}\n", "")))
            .exits_with(code)
            .1
    };
    assert!(
        produce(json!({"max.request.size": 1000}), "", 1).contains("`request_max_bytes` is 1000")
    );
    let serializer =
        json!({"value.serializer": "io.confluent.kafka.serializers.KafkaAvroSerializer"});
    for refused in [
        json!({"interceptor.classes": "a.Encrypting"}),
        json!({"partitioner.class": "a.ByCustomer"}),
        json!({"retries": 0, "acks": 1}),
        serializer.clone(),
    ] {
        let key = refused.as_object().unwrap().keys().next().unwrap().clone();
        assert!(produce(refused, "", 2).contains(&format!(":1: `{key}`")));
    }
    assert_eq!(numbers(&topic.oracle()), [1]);
    let harmless = json!({"retries": 0, "key.serializer": "org.apache.kafka.common.serialization.StringSerializer"});
    assert_eq!(produce(merged(harmless, serializer), "--value-format bytes", 0), "");
}

#[test]
fn a_password_that_ends_in_a_backslash_or_an_escaped_space_swallows_no_line() {
    let (topic, dir) = (Topic::filled(1, 3), TempDir::new().unwrap());
    for (index, (written, password)) in
        [("abc\\", "abc\\"), ("${file:secrets:password}", "abc ")].into_iter().enumerate()
    {
        let user = unique("user");
        topic.admin("set_scram", json!({"user": user, "password": password, "iterations": 4096}));
        append(dir.path().join("secrets"), "password=abc\\ \nother=1\n");
        let lines = format!(
            "sasl.username={user}\nsasl.password={written}\nsasl.mechanism=SCRAM-SHA-256\nsecurity.protocol=SASL_PLAINTEXT"
        );
        append(dir.path().join(index.to_string()), lines);
        let mut command = kafletch(&format!(
            "consume -b {} -t {} --until end -F {index}",
            listener("SASL"),
            topic.name
        ));
        assert_eq!(numbers_in(&command.current_dir(&dir).succeeds()), [0, 1, 2]);
    }
}
