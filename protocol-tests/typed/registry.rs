//! Reaching the registry, and doing without it.

use arrow_array::RecordBatch;
use tempfile::TempDir;
use tokio::time::timeout;

use crate::support::*;

/// Adds a record in a schema that no reader has seen.
fn send_new_version(topic: &Topic, field: &str) {
    let prefix = register_record(json!([{"name": field, "type": "int"}]));
    Producer::java(topic, json!({})).send(&[Row::valued([&prefix[..], &[2]].concat())]);
}

fn reader(topic: &Topic, url: &str) -> InputConfigBuilder {
    topic
        .member()
        .layout(Layout::Meta)
        .value_format(Format::Avro)
        .schema_registry(url)
        .on_error(OnError::Skip)
}

async fn next_batch(input: &KafkaInput) -> RecordBatch {
    let (batch, ack) = soon(input.read()).await.unwrap().unwrap();
    ack.ack();
    batch
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_holds_the_frontier_and_is_never_taken_for_bad_data() {
    let (topic, relay) = (Topic::new(1), RegistryRelay::start(false, ""));
    let input = connect(reader(&topic, &relay.url)).await;
    send_new_version(&topic, "a");
    next_batch(&input).await;

    *relay.faults.lock().unwrap() = vec![0, 500, 503, 429];
    send_new_version(&topic, "b");
    while relay.requests.lock().unwrap().len() < 7 {
        assert!(timeout(millis(30), input.read()).await.is_err());
    }
    input.commit().await.unwrap();
    assert_eq!(topic.commit(), Some(1));

    // The waiting batch does not hold up a rebalance.
    let rival = connect(topic.member()).await;
    assert!(matches!(next_event(&input).await, Event::Revoking(_)));
    rival.close().await.unwrap();

    // Nor is a proxy's 404 the registry's word that there is no such schema.
    *relay.faults.lock().unwrap() = vec![404];
    assert!(next_error(&input).await.to_string().contains("check `schema_registry.url`"));
    relay.faults.lock().unwrap().clear();
    assert_eq!(next_batch(&input).await["b"].len(), 1);

    // What is cached needs no registry.
    relay.faults.lock().unwrap().push(0);
    input.seek(&topic.partition(0), Start::Earliest).unwrap();
    assert_eq!((next_batch(&input).await.num_rows(), input.stats().records_skipped), (2, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_id_that_the_registry_does_not_know_is_a_bad_record_but_a_schema_that_we_cannot_use_is_not_skipped()
 {
    let topic = Topic::new(1);
    let entry = json!({"schema": "syntax = \"proto3\"; message M { Undefined u = 1; }", "schemaType": "PROTOBUF"});
    let uncompilable = serve_http(false, move |_| Some((200, entry.clone())));
    Producer::java(&topic, json!({})).send(&[Row::valued([1; 20]), Row::valued(b"\0\x7f\0\0\0\0")]);
    let input = connect(reader(&topic, &REGISTRY).on_error(OnError::Fail)).await;
    for id in ["01010101-0101-0101-0101-010101010101", "2130706432"] {
        let error = next_error(&input).await.to_string();
        assert!(
            error.ends_with(&format!("it names schema {id}, which is not in the registry")),
            "{error}"
        );
        input.seek(&topic.partition(0), Start::Offset(1)).unwrap();
    }
    input.close().await.unwrap();

    let input = connect(reader(&topic, &uncompilable).value_format(Format::Protobuf)).await;
    assert!(
        next_error(&input).await.to_string().contains("which does not compile")
            && input.stats().records_skipped == 0
    );
}

#[test]
fn it_has_its_own_tls_and_credentials_and_shows_no_secret() {
    let (topic, trust) =
        (Topic::new(1), format!("--set schema_registry.tls.ca={}", secret("root.pem")));
    send_new_version(&topic, "a");
    let consume = |relay: &RegistryRelay, more: &str| {
        format!(
            "consume -b {} -t {} --until end --value-format avro --registry {}/ {more}",
            topic.brokers, topic.name, relay.url
        )
    };
    let (basic, bearer) = (
        RegistryRelay::start(true, "Basic YXBwOmEtc2VjcmV0"),
        RegistryRelay::start(true, "Bearer a-secret"),
    );
    let login = |password| {
        format!(
            "{trust} --set schema_registry.username=app --set schema_registry.password={password}"
        )
    };
    let token = format!(
        "{trust} --set schema_registry.token=a-secret --set schema_registry.headers.target-sr-cluster=lsrc-1"
    );
    for command in [consume(&basic, &login("a-secret")), consume(&bearer, &token)] {
        let (rows, log) = kafletch(&format!("-vv {command}")).exits_with(0);
        assert_eq!(rows, "{\"a\":1}\n");
        assert_no_secret(&log);
    }
    assert_eq!(bearer.requests.lock().unwrap()[1].header("target-sr-cluster"), "lsrc-1");

    let down = RegistryRelay::start(false, "");
    down.faults.lock().unwrap().push(503);
    assert_startup_errors(&[
        (consume(&basic, &login("wrong-secret")), "cannot log in to the schema registry"),
        (consume(&basic, ""), "no TLS with the schema registry"),
        (consume(&down, ""), "503"),
    ]);
}

#[test]
fn a_writer_can_be_kept_from_registering() {
    let (topic, file) = (Topic::new(1), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "7\n").unwrap();
    let produce = |more: &str| {
        topic.produce(&format!(
            "--value-format avro --registry {} -i {} {more}",
            *REGISTRY,
            file.path().display()
        ))
    };
    let look_up = "--value-schema long --set schema_registry.auto_register=false";
    assert!(produce(look_up).exits_with(1).1.contains("it is not registered there"));
    assert!(produce("").exits_with(1).1.contains("it has no schema"));
    for more in ["--value-schema long", look_up, "", "--value-schema latest"] {
        produce(more).succeeds();
    }
    let (_, entry) = call_http(
        "GET",
        &format!("{}/subjects/{}-value/versions/latest", *REGISTRY, topic.name),
        "",
    );
    let expected = blob([&[0][..], &number::<i32>(&entry["id"]).to_be_bytes(), &[14]].concat());
    assert_eq!(Vec::from_iter(topic.oracle().into_iter().map(|it| it.value)), vec![expected; 4]);
}

#[test]
fn a_property_file_gives_the_registry_and_its_login_in_each_form_of_javas_client() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    send_new_version(&topic, "a");
    let (basic, bearer) = (
        RegistryRelay::start(true, "Basic YXBwOmEtc2VjcmV0"),
        RegistryRelay::start(true, "Bearer a-secret"),
    );
    let consume = |properties: Value, flags: &str, code| {
        let common = json!({"schema.registry.url": basic.url, "schema.registry.ssl.truststore.location": secret("root.pem")});
        let file = save_properties(&dir, &merged(common, properties));
        topic
            .consume(&format!("--until end {flags} -F"))
            .arg(file)
            .env("LOGIN", "app:a-secret")
            .env("SOURCE", "USER_INFO")
            .exits_with(code)
    };
    let tokens = serve_http(true, |request| {
        let is_known = request.header("authorization") == "Basic aWQ6d29yZA=="
            && request.body.ends_with("scope=sr");
        Some(if is_known { (200, json!({"access_token": "a-secret"})) } else { (401, json!({})) })
    });
    for properties in [
        json!({
            "schema.registry.url": bearer.url, "bearer.auth.credentials.source": "OAUTHBEARER",
            "bearer.auth.issuer.endpoint.url": tokens, "bearer.auth.client.id": "id",
            "bearer.auth.client.secret": "word", "bearer.auth.scope": "sr",
        }),
        json!({
            "config.providers": "vars", "basic.auth.user.info": "${vars:LOGIN}",
            "config.providers.vars.class": "org.apache.kafka.common.config.provider.EnvVarConfigProvider",
        }),
        json!({"basic.auth.credentials.source": "USER_INFO", "basic.auth.user.info": "app:a-secret"}),
        json!({"schema.registry.basic.auth.user.info": "${env:LOGIN}"}),
        json!({"basic.auth.credentials.source": "${env:SOURCE}", "basic.auth.user.info": "app:a-secret"}),
        json!({
            "schema.registry.url": basic.url.replace("//", "//app:a-secret@"), "basic.auth.credentials.source": "URL",
            "basic.auth.user.info": "left:over", "bearer.auth.client.id": "left-over",
            "schema.registry.ssl.endpoint.identification.algorithm": "https",
        }),
        json!({"schema.registry.url": format!("{},https://localhost:1", basic.url.replace("//", "//app:a%2Dsecret@"))}),
        json!({"schema.registry.url": bearer.url, "bearer.auth.credentials.source": "STATIC_TOKEN", "bearer.auth.token": "a-secret"}),
    ] {
        assert_eq!(
            consume(properties, "--value-format avro", 0),
            ("{\"a\":1}\n".into(), String::new())
        );
    }
    let custom = json!({"bearer.auth.credentials.source": "CUSTOM"});
    assert!(
        consume(custom.clone(), "--value-format avro", 2)
            .1
            .contains("`bearer.auth.credentials.source`")
    );
    // Bytes need no registry.
    assert_eq!(consume(custom, "--format jsonl", 0).1, "");
}

/// The registry here has neither contexts nor rules, so a mock gives the answers of Confluent's.
fn mock_registry(answer: impl Fn(&HttpRequest) -> Value + Send + 'static) -> String {
    serve_http(false, move |request| Some((200, answer(&request))))
}

fn one_field(name: &str) -> String {
    json!({"type": "record", "name": "R", "fields": [{"name": name, "type": "int"}]}).to_string()
}

#[test]
fn an_id_is_that_of_its_subjects_context_and_two_contexts_are_never_mixed_up() {
    let topics = [(); 3].map(|()| Topic::new(1));
    for topic in &topics {
        Producer::java(topic, json!({})).send(&[Row::valued([0, 0, 0, 0, 1, 14])]);
    }
    let in_context = format!("?subject={}-value", topics[0].name);
    let url = mock_registry(
        move |it| json!({"schema": one_field(if it.path.ends_with(&in_context) { "cents" } else { "age" })}),
    );
    let consume = |topic: &Topic, more: &str| {
        topic.consume(&format!("--until end --value-format avro --registry {url} {more}"))
    };
    let also = format!("-t {}", topics[2].name);
    assert_eq!(consume(&topics[0], "").succeeds(), "{\"cents\":7}\n");
    assert_eq!(consume(&topics[1], &also).succeeds(), "{\"age\":7}\n".repeat(2));
    assert!(
        consume(&topics[0], &also).exits_with(1).1.contains("has another schema under that id")
    );
}

#[test]
fn a_schema_with_a_rule_is_never_written_and_is_read_only_on_request() {
    let topic = Topic::new(1);
    let rule = json!({"name": "hide", "kind": "TRANSFORM", "type": "ENCRYPT", "mode": "WRITEREAD", "tags": ["PII"]});
    let url = mock_registry(move |request| match request.path.ends_with("/versions") {
        true => json!({"id": 1}),
        false => json!({"id": 1, "schema": "\"int\"", "ruleSet": {"domainRules": [rule]}}),
    });
    let flags = format!("--value-format avro --registry {url}");
    let raw = "--set schema_registry.raw_fields=true";
    for more in [
        "",
        raw,
        "--value-schema int",
        "--value-schema int --set schema_registry.auto_register=false",
    ] {
        let (_, error) =
            topic.produce(&format!("{flags} {more}")).stdin(stdin("7\n")).exits_with(1);
        assert!(error.contains(r#"the rule "hide" of type "ENCRYPT""#), "{error}");
    }
    assert_eq!(topic.ends()[&0], 0);

    Producer::java(&topic, json!({})).send(&[Row::valued([0, 0, 0, 0, 1, 14])]);
    let consume =
        |more: &str| topic.consume(&format!("--until end --set on_error=skip {flags} {more}"));
    assert!(consume("").exits_with(1).1.contains("`schema_registry.raw_fields: true`"));
    assert_eq!(consume(raw).succeeds(), "7\n");
}
