//! A worker's and a connector's settings: what they do, what is blamed, and what is shown.

use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_sink_goes_on_in_the_group_that_the_workers_file_names() {
    let (topic, dir) = (Topic::filled(1, 10), TempDir::new().unwrap());
    topic.admin("set_committed", json!({"partition": 0, "offset": 6}));
    let worker =
        Worker::start(&dir, &standalone(&dir, json!({"consumer.group.id": topic.group})), &[]);
    worker.put("sink", topic.file_sink(dir.path().join("out")));
    eventually("it has committed", || topic.commit() == Some(10));
    assert_eq!(numbers_in_file(&dir.path().join("out")), range(6..10));
    assert_eq!(worker.get("/connectors/sink/offsets")["offsets"][0]["offset"]["kafka_offset"], 10);
}

#[test]
fn validation_blames_the_key_at_fault() {
    let dir = TempDir::new().unwrap();
    let worker = Worker::start(&dir, &standalone(&dir, json!({})), &[]);
    for (key, value) in [
        ("consumer.override.max.poll.interval.ms", "soon"),
        ("consumer.override.auto.offset.reset", "middle"),
        ("consumer.override.interceptor.classes", "a.B"),
        ("consumer.override.value.deserializer", "a.B"),
        ("http.retry.backoff.ms", "0"),
        ("http.retry.backoff.max.ms", "0"),
        ("http.headers.a b", "c"),
    ] {
        let config = json!({"name": "n", "connector.class": "HttpSink", "topics": "t", "url": "http://127.0.0.1:1", key: value});
        let verdict = worker.ask("PUT /connector-plugins/HttpSink/config/validate", config);
        let blamed = items(&verdict["configs"])
            .map(|it| &it["value"])
            .filter(|it| it["errors"] != json!([]));
        assert_eq!(Vec::from_iter(blamed.map(|it| &it["name"])), [key]);
    }
}

#[test]
fn no_route_shows_a_secret_and_a_config_that_is_sent_back_keeps_it() {
    let (topic, dir, service) = (Topic::new(1), TempDir::new().unwrap(), Service::start(|_| OK));
    let (worker, name) = (Worker::start(&dir, &standalone(&dir, json!({})), &[]), unique("hook"));
    let config = json!({
        "name": name, "connector.class": "HttpSink", "topics": topic.name, "url": service.url,
        "token": "hunter2", "http.headers.x-api-key": "hunter3",
    });
    let mut shown = vec![worker.ask("POST /connectors", json!({"name": name, "config": config}))];
    worker.await_states(&name, &["RUNNING"; 2]);
    shown.push(worker.ask("PUT /connector-plugins/HttpSink/config/validate", config));
    shown.extend(
        ["", "/config", "/tasks"].map(|route| worker.get(&format!("/connectors/{name}{route}"))),
    );
    shown.push(worker.get("/connectors?expand=info"));
    for body in shown.iter().map(Value::to_string) {
        assert!(body.contains("[hidden]") && !body.contains("hunter"), "{body}");
    }

    let changed = merged(
        worker.get(&format!("/connectors/{name}/config")),
        json!({"http.headers.accept": "a/b"}),
    );
    assert_eq!(
        worker
            .call("PUT /connectors/other/config", merged(changed.clone(), json!({"name": "other"})))
            .0,
        400
    );
    worker.put(&name, changed);
    eventually("the change has arrived", || {
        topic.fill(0..1);
        service.calls().last().is_some_and(|call| call.headers["accept"] == "a/b")
    });
    let headers = service.calls().pop().unwrap().headers;
    assert_eq!([&headers["authorization"], &headers["x-api-key"]], ["Bearer hunter2", "hunter3"]);
}

#[test]
fn a_config_provider_works_under_its_alias_and_within_the_allowed_references() {
    let (topic, dir) = (Topic::filled(1, 3), TempDir::new().unwrap());
    let secrets = dir.path().join("secrets");
    std::fs::create_dir(&secrets).unwrap();
    std::fs::write(secrets.join("group"), &topic.group).unwrap();
    std::fs::write(secrets.join("topic"), &topic.name).unwrap();
    let reference = |file: &str| format!("${{mounted:{}:{file}}}", secrets.display());
    let settings = json!({
        "config.providers": "mounted",
        "config.providers.mounted.class": "org.apache.kafka.common.config.provider.DirectoryConfigProvider",
        "consumer.group.id": reference("group"),
        "allowed.references": format!("file:{}/topic", secrets.display()),
    });
    let worker = Worker::start(&dir, &standalone(&dir, settings), &[]);
    let sink = |file| {
        merged(
            topic.file_sink(dir.path().join("out")),
            json!({"name": "sink", "topics": reference(file)}),
        )
    };
    worker.put("sink", sink("topic"));
    eventually("it has committed", || topic.commit() == Some(3));
    let verdict =
        worker.ask("PUT /connector-plugins/FileStreamSink/config/validate", sink("group"));
    assert!(verdict.to_string().contains("`allowed.references`"), "{verdict}");
}
