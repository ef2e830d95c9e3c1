//! What the REST API refuses.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use crate::support::*;

#[test]
fn an_open_listener_refuses_foreign_hosts_and_origins_and_bodies_that_are_large_or_not_json() {
    let dir = TempDir::new().unwrap();
    let worker = Worker::start(&dir, &standalone(&dir, json!({})), &[]);
    let own_origin = format!("Origin: {}", worker.url());
    for (header, status) in [
        ("Host: localhost:1", 200),
        ("Host: [::1]:1", 200),
        (&own_origin, 200),
        ("Host: example.test", 403),
        ("Host: 127.0.0.1.example.test", 403),
        ("Origin: http://example.test", 403),
        ("Origin: http://localhost:1", 403),
        ("Origin: null", 403),
        ("x-kafletch-forwarded: 1 true AAAA", 403),
    ] {
        assert_eq!(
            worker.call_with("GET /connectors", &[header], &Value::Null).0,
            status,
            "{header}"
        );
    }
    assert_eq!(
        worker.call_with("POST /connectors", &["Content-Type: text/plain"], &json!({})).0,
        415
    );
    assert_eq!(worker.call("POST /connectors", "x".repeat(1_000_000).into()).0, 413);
}

#[test]
fn credentials_are_needed_for_all_but_the_health_check() {
    let dir = TempDir::new().unwrap();
    let auth = json!({"rest.auth.username": "app", "rest.auth.password": "a-secret", "rest.auth.token": "t-secret"});
    let worker = Worker::start(&dir, &standalone(&dir, auth), &[]);
    for (proof, status) in [
        ("Basic YXBwOmEtc2VjcmV0", 200),
        ("bearer t-secret", 200),
        ("Bearer a-secret", 401),
        ("Basic YXBwOg==", 401),
        ("", 401),
    ] {
        for path in ["/connectors", "/metrics"] {
            assert_eq!(
                worker
                    .call_with(
                        &format!("GET {path}"),
                        &[&format!("Authorization: {proof}")],
                        &Value::Null
                    )
                    .0,
                status,
                "{proof}"
            );
        }
    }
    assert_eq!(worker.call("GET /", Value::Null).0, 401);
}

#[test]
fn a_config_from_rest_reaches_only_the_allowed_folders() {
    let (topic, dir, outside) = (Topic::new(1), TempDir::new().unwrap(), TempDir::new().unwrap());
    let private = outside.path().join("private");
    fs::write(&private, "private\n").unwrap();
    let folder = dir.path().join("logs");
    fs::create_dir(&folder).unwrap();
    symlink(&private, folder.join("link")).unwrap();
    let trusted =
        merged(topic.file_source(outside.path().join("absent")), json!({"name": "trusted"}));
    let worker = Worker::start(&dir, &standalone(&dir, json!({})), &[trusted]);
    let avro = json!({"value.converter": "Avro", "value.converter.schema.registry.url": worker.url(), "value.converter.schema.registry.ssl.truststore.location": private});
    for config in [
        topic.file_source(&private),
        topic.file_source(folder.join("link")),
        topic.file_sink(dir.path().join("../escaped")),
        json!({"connector.class": "ParquetSink", "topics": topic.name, "path": outside.path()}),
        json!({"connector.class": "HttpSink", "topics": topic.name, "url": worker.url(), "tls.ca": private}),
        merged(topic.file_source(folder.join("a")), avro),
    ] {
        let (status, answer) = worker.call("PUT /connectors/c/config", config);
        assert!(status == 400 && answer.to_string().contains("`allowed.paths`"), "{answer}");
    }
    assert_eq!(worker.call("PATCH /connectors/trusted/config", json!({"batch.size": 1})).0, 400);
    let elsewhere = json!({"producer.override.bootstrap.servers": worker.address});
    assert_eq!(
        worker
            .call(
                "PUT /connectors/c/config",
                merged(topic.file_source(folder.join("a")), elsewhere)
            )
            .0,
        400
    );

    append(folder.join("public"), "public\n");
    worker.put(
        "m",
        json!({"connector.class": "FileMonitorSource", "monitor.dir": folder, "topic": topic.name}),
    );
    eventually("the link is left out", || {
        worker.log().contains("left out") && topic.ends()[&0] > 0
    });
    assert_eq!(texts(&topic.oracle()), ["public"]);
}

#[test]
fn only_allowed_references_are_replaced_and_none_is_shown() {
    let (topic, dir, name) = (Topic::filled(1, 1), TempDir::new().unwrap(), unique("sink"));
    let service = Service::start(|_| OK);
    let secrets = dir.path().join("secrets");
    fs::write(&secrets, "user=u-secret\n").unwrap();
    let mut command = kafletch("-v worker");
    command.env("APP_PASSWORD", "p-secret").env("OTHER", "o-secret");
    let allowed = json!({"retry.backoff.ms": 50, "allowed.references": format!("env:APP_*, file:{}", secrets.display())});
    let worker = Worker::launch(command, &dir, &standalone(&dir, allowed), &[]);
    let user = format!("${{file:{}:user}}", secrets.display());
    let config = json!({"connector.class": "HttpSink", "name": name, "topics": topic.name, "url": service.url, "username": user, "password": "${env:APP_PASSWORD}"});
    worker.put(&name, config.clone());
    eventually("the record has arrived", || !service.calls().is_empty());
    assert_eq!(service.calls()[0].headers["authorization"], "Basic dS1zZWNyZXQ6cC1zZWNyZXQ=");

    let mut shown = Vec::from_iter(
        ["", "/config", "/tasks", "/status"]
            .map(|it| worker.get(&format!("/connectors/{name}{it}"))),
    );
    assert_eq!((&shown[1], &shown[2][0]["config"]), (&config, &config));
    for (key, value, why) in [
        ("password", "${env:OTHER}", "allowed.references"),
        ("password", &format!("${{file:{}/offsets}}", dir.path().display()), "allowed.references"),
        ("timeout.ms", "${env:APP_PASSWORD}", "whole number"),
    ] {
        let bad = merged(config.clone(), json!({key: value}));
        for route in [
            "/connector-plugins/HttpSink/config/validate".into(),
            format!("/connectors/{name}/config"),
        ] {
            shown.push(worker.call(&format!("PUT {route}"), bad.clone()).1);
            assert!(shown.last().unwrap().to_string().contains(why), "{shown:?}");
        }
    }
    fs::create_dir(dir.path().join("p-secret")).unwrap();
    worker.put(
        "failing",
        merged(topic.file_sink(dir.path().join("${env:APP_PASSWORD}")), json!({"max.retries": 0})),
    );
    worker.await_states("failing", &["RUNNING", "FAILED"]);
    assert!(worker.parts("failing", "trace")[1].contains("/${env:APP_PASSWORD}"));
    append(dir.path().join("p-secret/in"), "a\n");
    worker.put("source", topic.file_source(dir.path().join("${env:APP_PASSWORD}/in")));
    eventually("it has an offset", || {
        worker.get("/connectors/source/offsets") != json!({"offsets": []})
    });
    worker.ask("PUT /connectors/source/stop", Value::Null);
    let mut offsets = worker.get("/connectors/source/offsets");
    offsets["offsets"][0]["offset"]["position"] = 0.into();
    worker.ask("PATCH /connectors/source/offsets", offsets.clone());
    assert_eq!(worker.get("/connectors/source/offsets"), offsets);
    shown.push(offsets);

    // A secret that is missing for a while is no reason to stay failed.

    fs::remove_file(&secrets).unwrap();
    worker.ask(&format!("POST /connectors/{name}/tasks/0/restart"), Value::Null);
    worker.await_states(&name, &["RUNNING", "RESTARTING"]);
    fs::write(&secrets, "user=u-secret\n").unwrap();
    worker.await_states(&name, &["RUNNING"; 2]);
    assert_no_secret(&format!("{shown:?} {}", worker.log()));
}
