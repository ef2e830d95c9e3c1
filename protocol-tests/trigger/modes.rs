//! What is sent and committed in each mode, and by whom.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use kafletch::pipeline::trigger::{Failure, TriggerConfig};
use kafletch::pipeline::{Pipeline, Stream};
use tempfile::TempDir;

use crate::support::*;

fn commits_by_kafkas_tool(topic: &Topic) -> Vec<String> {
    sorted(topic.describe_with_kafkas_tool().into_iter().map(|row| row["CURRENT-OFFSET"].clone()))
}

/// The service fails each call that has offset 6 of partition 0, until the first run has stopped.
fn check_mode(auto_commit: bool, send_batch: bool, first_commit: &str) {
    let (topic, dir) = (Topic::filled(2, 20), TempDir::new().unwrap());
    let service =
        Service::start(
            |call| if call.places().contains(&(0, 6)) { Answer::Status(500) } else { OK },
        );
    let output =
        json!({"auto_commit": auto_commit, "send_batch": send_batch, "max_poll_records": 5});
    let file = service.trigger(&topic, json!({"batch_max_rows": 1}), output);
    let failed =
        || Vec::from_iter(service.calls().iter().filter(|it| it.answer != OK).map(Call::places));
    if auto_commit {
        let (_, log) = run_in(&dir, &file, "--until end").exits_with(0);
        assert!(
            log.contains("500") && log.contains("not sent again") && !log.contains('\x1b'),
            "{log}"
        );
        assert_eq!(sorted(service.calls().iter().flat_map(Call::places)), topic.places());
    } else {
        let mut running = run_in(&dir, &file, "").start();
        eventually("it has tried again", || {
            failed().len() > 2 && service.accepted().contains(&(1, 9))
        });
        running.signal("TERM");
        assert_eq!(running.exit_code(), Some(0));
        assert_eq!(BTreeSet::from_iter(failed()).len(), 1);
    }
    assert_eq!(commits_by_kafkas_tool(&topic), ["10", first_commit]);
    let sizes = BTreeSet::from_iter(service.calls().iter().map(|call| call.places().len()));
    assert_eq!(sizes, [if send_batch { 5 } else { 1 }].into());

    service.rule(|_| Answer::Status(204));
    run_in(&dir, &file, "--until end").succeeds();
    let lost = if auto_commit { failed().concat() } else { Vec::new() };
    assert_eq!(
        (sorted([service.accepted(), lost].concat()), topic.commits()),
        (topic.places(), topic.ends())
    );
    let mut by_partition = service.accepted();
    by_partition.sort_by_key(|(partition, _)| *partition);
    assert!(auto_commit || by_partition.is_sorted());
}

#[test]
fn a_batch_is_committed_only_after_its_2xx() {
    check_mode(false, true, "5");
}

#[test]
fn a_single_record_is_committed_only_after_its_2xx() {
    check_mode(false, false, "6");
}

#[test]
fn under_auto_commit_a_batch_is_sent_once_and_committed_anyway() {
    check_mode(true, true, "10");
}

#[test]
fn under_auto_commit_a_single_record_is_sent_once_and_committed_anyway() {
    check_mode(true, false, "10");
}

#[test]
fn auto_commit_does_not_wait_for_answers_but_bounds_the_calls_in_flight() {
    let (topic, dir) = (Topic::filled(1, 100), TempDir::new().unwrap());
    let service = Service::start(|_| Answer::Late(600_000, 200));
    let output = json!({"auto_commit": true, "send_batch": false, "max_in_flight": 7, "max_poll_records": 20, "timeout_ms": 600_000});
    let _running = run_in(&dir, &service.trigger(&topic, json!({}), output), "").start();
    eventually("one poll is committed", || {
        topic.commit() == Some(20) && service.calls().len() >= 7
    });
    std::thread::sleep(millis(500));
    assert_eq!((topic.commit(), service.calls().len()), (Some(20), 7));
}

#[test]
fn partitions_are_served_side_by_side_with_one_call_each() {
    let (topic, dir) = (Topic::filled(12, 24_000), TempDir::new().unwrap());
    let service = Service::start(|_| Answer::Late(600_000, 200));
    let file =
        service.trigger(&topic, json!({}), json!({"send_batch": false, "timeout_ms": 600_000}));
    let _running = run_in(&dir, &file, "").start();
    eventually("each partition has a call", || service.calls().len() >= 12);
    assert_eq!(
        sorted(service.calls().iter().flat_map(Call::places)),
        Vec::from_iter((0..12).map(|it| (it, 0)))
    );
}

#[test]
fn triggers_of_one_group_share_the_records_and_each_group_gets_them_all() {
    let (topic, dir) = (Topic::new(4), TempDir::new().unwrap());
    let other = Topic { group: unique("group"), ..topic.clone() };
    let services = [(); 3].map(|()| Service::start(|_| OK));
    let start = |(service, topic): (&Service, _)| {
        run_in(&dir, &service.trigger(topic, json!({}), json!({})), "").start()
    };
    let _running = Vec::from_iter(services.iter().zip([&topic, &topic, &other]).map(start));
    eventually("both have partitions", || {
        topic.member_count() == 2
            && items(&topic.admin("describe_group", json!({}))["members"])
                .all(|it| items(&it["partitions"]).count() == 2)
    });
    topic.fill(0..400);
    eventually("all is committed", || {
        topic.commits() == topic.ends() && other.commits() == topic.ends()
    });
    let [first, second, alone] = services.each_ref().map(Service::accepted);
    assert_eq!(
        (first.len(), sorted([first, second].concat()), sorted(alone)),
        (200, topic.places(), topic.places())
    );
}

#[test]
fn tasks_divide_the_chosen_partitions_and_log_in_with_kerberos_or_a_certificate() {
    let (topic, dir) = (Topic::filled(4, 40), TempDir::new().unwrap());
    let kerberos =
        json!({"principal": "bob", "password": "bob-secret", "krb5_conf": secret("krb5.conf")});
    let tls = json!({"ca": secret("root.pem"), "cert": secret("client-ec.chain"), "key": secret("client-ec.key")});
    for (name, security) in [
        ("SASL", json!({"sasl": {"mechanism": "gssapi", "kerberos": kerberos}})),
        ("MTLS", json!({"tls": tls})),
    ] {
        let service = Service::start(|_| OK);
        let input = json!({"brokers": listener(name), "security": security, "partitions": [1, 3], "consumer_group": unique("group")});
        run_in(
            &dir,
            &merged(service.trigger(&topic, input, json!({})), json!({"tasks": 2})),
            "--until end",
        )
        .succeeds();
        assert_eq!(
            sorted(service.accepted()),
            Vec::from_iter(topic.places().into_iter().filter(|it| it.0 % 2 == 1))
        );
    }
}

#[test]
fn a_stream_that_is_built_in_rust_calls_a_service_and_listens_for_metrics() {
    let (topic, service) = (Topic::filled(1, 4), Service::start(|_| OK));
    let pipeline = || {
        let trigger = TriggerConfig::builder().url(&service.url).build().unwrap();
        let stream = Stream::from_kafka("s", topic.member().build().unwrap());
        Pipeline::new().with_stream(stream.with_http_trigger(trigger)).until_end()
    };
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = listener.local_addr().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let run = |pipeline: Pipeline| runtime.block_on(async { soon(pipeline.run()).await });
    let error = run(pipeline().with_metrics(taken)).unwrap_err();
    assert!(error.to_string().contains(&format!("listen on {taken}")), "{error}");
    run(pipeline()).unwrap();
    assert_eq!((service.accepted(), topic.commit()), (topic.places(), Some(4)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_function_takes_the_services_place_and_its_panic_or_timeout_is_an_outage() {
    let (topic, seen) = (Topic::filled(1, 4), Arc::new(Mutex::new(Vec::new())));
    let config = TriggerConfig::builder()
        .send_batch(false)
        .timeout_ms(200)
        .max_attempts(2)
        .on_error(OnError::Skip);
    let log = seen.clone();
    let stream = Stream::from_kafka("s", topic.member().build().unwrap()).with_fn_trigger(
        config.build().unwrap(),
        move |envelope| {
            let entry = envelope.entries().remove(0);
            assert_eq!((entry.key, envelope.is_success()), (Some(entry.offset.to_string()), true));
            let is_new = !log.lock().unwrap().contains(&entry.offset);
            log.lock().unwrap().push(entry.offset);
            async move {
                match (entry.offset, is_new) {
                    (0, true) => panic!("a bug"),
                    (1, true) => std::future::pending().await,
                    (2, _) => Err(Failure::refusal("never")),
                    _ => Ok(()),
                }
            }
        },
    );
    soon(Pipeline::new().with_stream(stream).until_end().run()).await.unwrap();
    assert_eq!(
        (seen.lock().unwrap().clone(), topic.commit()),
        (vec![0, 0, 1, 1, 2, 2, 3], Some(4))
    );
}
