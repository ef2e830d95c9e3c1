//! What a request holds.

use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::support::*;

fn deliver(topic: &Topic, input: Value, output: Value) -> Service {
    let (service, dir) = (Service::start(|_| OK), TempDir::new().unwrap());
    let topic = Topic { group: unique("group"), ..topic.clone() };
    run_in(&dir, &service.trigger(&topic, input, output), "--until end").succeeds();
    assert_eq!(topic.commits(), topic.ends());
    service
}

fn column(service: &Service, name: &str) -> Value {
    service.entries().iter().map(|entry| entry[name].clone()).collect()
}

#[test]
fn awkward_text_arrives_intact_in_the_body_and_nowhere_else() {
    let (topic, text) = (Topic::new(1), "\"q\" \\ \r\nx-evil: 1\r\n\r\n\0\x1b\u{7f}\u{2028}é🦀");
    let headers = [
        (text, blob(text)),
        ("a", blob("1")),
        ("a_2", None),
        ("a", blob(b"\xe9")),
        ("authorization", blob("x")),
    ];
    let headers = headers.map(|(name, value)| (name.to_owned(), value)).into();
    let tombstone = Row { key: blob("gone"), ..Row::default() };
    Producer::java(&topic, json!({})).send(&[
        Row { headers, ..Row::keyed(text, text) },
        Row::valued(""),
        tombstone,
    ]);

    let calls =
        deliver(&topic, json!({}), json!({"headers": {"x-team": "a"}, "token": "t"})).calls();
    let entry = |offset, data| json!({"data": data, "topic": topic.name, "offset": offset, "partition": 0, "success": true});
    assert_eq!(
        calls[0].body,
        json!({"data": [merged(entry(0, text), json!({"key": text})), entry(1, "")], "success": true})
    );
    assert_eq!(
        (&calls[0].headers["authorization"], &calls[0].headers["content-type"]),
        (&"Bearer t".parse().unwrap(), &"application/json".parse().unwrap())
    );

    let service = deliver(
        &topic,
        json!({}),
        json!({"include_headers": true, "include_tombstones": true, "headers_charset": "latin1"}),
    );
    let as_latin1 = String::from_iter(text.bytes().map(char::from));
    let headers = json!({text: as_latin1, "a": "1", "a_2": null, "a_3": "é", "authorization": "x"});
    assert_eq!(
        (column(&service, "headers"), column(&service, "data")),
        (json!([headers, {}, {}]), json!([text, "", null]))
    );
    assert_eq!(
        sorted(service.calls()[0].headers.keys().map(|it| it.to_string())),
        ["accept", "content-length", "content-type", "host"]
    );
    assert_eq!(
        deliver(&topic, json!({}), json!({"include_headers": true})).entries()[0]["headers"][text],
        text
    );
    assert_eq!(
        deliver(&topic, json!({}), json!({"include_headers": true, "binary_headers": true}))
            .entries()[0]["headers"]["a_3"],
        "6Q=="
    );
}

#[test]
fn what_cannot_be_decoded_is_sent_in_base64_unless_the_input_says_otherwise() {
    let (topic, letters, dir) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
    let first = r#"{"b": 1.50, "a": null}"#;
    Producer::java(&topic, json!({})).send(&[
        Row::valued(first),
        Row { key: blob("k"), ..Row::valued(b"\xff{") },
        Row::valued(r#"{"c":[]}"#),
    ]);
    for format in ["bytes", "json"] {
        let service = deliver(&topic, json!({"value_format": format}), json!({}));
        assert_eq!(column(&service, "data"), json!([first, "/3s=", r#"{"c":[]}"#]));
        assert_eq!(
            (column(&service, "success"), column(&service, "key")),
            (json!([true, false, true]), json!([null, "aw==", null]))
        );
        assert!(
            service.entries()[1]["error"].as_str().unwrap().starts_with("the value cannot be read")
        );
        assert_eq!(service.calls()[0].body["success"], false);
    }
    let service = deliver(
        &topic,
        json!({"on_error": "dead_letter", "dead_letter_topic": letters.name, "layout": "meta"}),
        json!({}),
    );
    assert_eq!(
        (column(&service, "offset"), &letters.oracle()[0].value),
        (json!([0, 2]), &blob(b"\xff{"))
    );

    let service = Service::start(|_| OK);
    let file = service.trigger(&topic, json!({"on_error": "fail"}), json!({"auto_commit": true}));
    assert!(run_in(&dir, &file, "").exits_with(1).1.contains("at offset 1"));
    assert_eq!((topic.commit(), service.accepted()), (Some(1), vec![(0, 0)]));

    // Beside another output, the input decodes too, and leaves the bad one out for both.
    let service = Service::start(|_| OK);
    let mut file = service.trigger(
        &topic,
        json!({"value_format": "json", "on_error": "skip", "consumer_group": unique("group")}),
        json!({}),
    );
    file["outputs"] = json!([file["output"].take(), {"type": "stdout"}]);
    file.as_object_mut().unwrap().remove("output");
    assert_eq!(run_in(&dir, &file, "--until end").succeeds().lines().count(), 2);
    assert_eq!(column(&service, "data"), json!([first, r#"{"c":[]}"#]));
}

#[test]
fn unions_have_no_wrappers_even_in_a_recursive_type() {
    let record = |name: &str, of: Value| json!({"type": "record", "name": name, "fields": [{"name": name.to_lowercase(), "type": of}]});
    let schema = record("R", json!(["null", record("A", json!("int")), "R"]));
    let topic = Topic::new(1);
    Producer::java(&topic, json!({})).send(&[
        Row::valued([2, 14]),
        Row::valued([4, 4, 2, 14]),
        Row::valued([0]),
    ]);
    let service = deliver(
        &topic,
        json!({"value_format": "avro", "value_schema": schema.to_string()}),
        json!({}),
    );
    assert_eq!(
        column(&service, "data"),
        json!([r#"{"r":{"a":7}}"#, r#"{"r":{"r":{"r":{"a":7}}}}"#, r#"{"r":null}"#])
    );
}

#[test]
fn the_service_is_reached_over_tls_with_a_password_and_a_huge_answer_is_cut_off() {
    let (topic, dir, seen) =
        (Topic::filled(1, 2), TempDir::new().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let log = seen.clone();
    let url = serve_http(true, move |request| {
        log.lock().unwrap().push(request.header("authorization").to_owned());
        Some((200, "x".repeat(8 << 20).into()))
    });
    let output = json!({"type": "http", "url": url, "username": "app", "password": "a-secret", "send_batch": false, "tls": {"ca": secret("root.pem")}});
    let (_, log) = run_in(
        &dir,
        &json!({"input": topic.input_block(json!({})), "output": output}),
        "-vv --until end",
    )
    .exits_with(0);
    assert_no_secret(&log);
    assert_eq!(
        (seen.lock().unwrap().clone(), topic.commit()),
        (vec!["Basic YXBwOmEtc2VjcmV0".into(); 2], Some(2))
    );
}
