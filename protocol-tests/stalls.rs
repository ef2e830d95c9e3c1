//! What must not stall, and what must show when it does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::support::*;

#[test]
fn a_slow_service_gets_smaller_calls_also_if_a_gateway_gives_up_first() {
    for (timeout_ms, gateway_ms) in [(1500, u64::MAX), (30_000, 1500)] {
        let (topic, dir) = (Topic::filled(1, 500), TempDir::new().unwrap());
        let service = Service::start(move |call| match 7 * call.places().len() as u64 {
            pause if pause > gateway_ms => Answer::Late(gateway_ms, 504),
            pause => Answer::Late(pause, 200),
        });
        let _running = run_in(
            &dir,
            &service.trigger(&topic, json!({}), json!({"timeout_ms": timeout_ms})),
            "",
        )
        .start();
        eventually("all is committed", || topic.commit() == Some(500));
        assert_eq!(service.calls()[0].places().len(), 500);
    }
}

#[test]
fn a_200_counts_although_its_body_trickles() {
    let (topic, dir, listener) =
        (Topic::filled(1, 5), TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            _ = client.read(&mut [0; 65536]);
            _ = client.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 60000\r\n\r\n");
            while client.write_all(b".").is_ok() {
                std::thread::sleep(millis(100));
            }
        }
    });
    let input = topic.input_block(json!({"auto_commit_interval_ms": 100}));
    let _running = run_in(
        &dir,
        &json!({"input": input, "output": {"type": "http", "url": url, "timeout_ms": 5000}}),
        "",
    )
    .start();
    eventually("all is committed", || topic.commit() == Some(5));
}

#[test]
fn a_partition_that_is_stuck_on_one_record_shows_with_its_age_until_the_record_passes() {
    std::thread::scope(|scope| {
        for (status, setting) in
            [(400, "set `max_attempts` and `on_error`"), (500, "`refusal_statuses`")]
        {
            scope.spawn(move || {
                let (topic, dir) = (Topic::filled(2, 20), TempDir::new().unwrap());
                let service = Service::start(move |call| {
                    if call.places().contains(&(1, 7)) { Answer::Status(status) } else { OK }
                });
                let run = WatchedRun::start(&dir, service.trigger(&topic, json!({}), json!({})));
                eventually("only that record and those after it wait", || {
                    topic.commits() == [(0, 10), (1, 7)].into()
                });
                eventually("it is not ready", || run.status_of("/ready") == 503);
                let stuck = |partition| {
                    run.metric("partition_stuck_seconds", &format!("partition=\"{partition}\""))
                };
                assert!(stuck(1) >= Some(10) && stuck(0) == Some(0));
                assert_eq!(
                    ["running", "stalled"].map(|it| run.metric("task_state", it)),
                    [Some(0), Some(1)]
                );
                assert_eq!(
                    (run.status_of("/health"), run.metric("kafka_outage_seconds", "")),
                    (200, Some(0))
                );
                let record = format!("{}-1 waits at offset 7", topic.name);
                eventually("the log names it", || {
                    run.log().lines().any(|it| it.contains(&record) && it.contains(setting))
                });

                service.rule(|_| OK);
                eventually("it is ready again", || {
                    run.status_of("/ready") == 200 && stuck(1) == Some(0)
                });
            });
        }
    });
}

#[test]
fn an_outage_of_kafka_shows_with_its_age_and_the_lag_stays() {
    let (topic, dir) = (Topic::filled(1, 10), TempDir::new().unwrap());
    let proxy = Proxy::to(&topic.brokers);
    let through = Topic { brokers: proxy.address.clone(), ..topic.clone() };
    let run = WatchedRun::start(&dir, archive(&through, json!({})));
    eventually("the rows wait for their file", || run.metric("partition_lag", "") == Some(10));
    proxy.rule(|_| Action::Cut(0));
    // That is longer than its session, so it has lost the partition.
    eventually("the outage has lasted", || run.metric("kafka_outage_seconds", "") >= Some(11));
    assert_eq!([run.status_of("/ready"), run.status_of("/health")], [503, 200]);
    assert_eq!(
        [run.metric("task_state", "stalled"), run.metric("partition_lag", "")],
        [Some(1), Some(10)]
    );
    proxy.pass_all();
    eventually("it is over", || {
        run.status_of("/ready") == 200 && run.metric("kafka_outage_seconds", "") == Some(0)
    });
}

#[test]
fn an_outage_keeps_its_age_through_the_restarts_of_a_source() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let (proxy, input) = (Proxy::to(&topic.brokers), dir.path().join("in"));
    let settings = json!({"bootstrap.servers": proxy.address, "producer.delivery.timeout.ms": 3000, "retry.backoff.ms": 100});
    let worker = Worker::start(&dir, &standalone(&dir, settings), &[]);
    append(&input, "1\n");
    worker.put("s", topic.file_source(&input));
    eventually("it has written", || topic.ends()[&0] == 1);
    proxy.rule(|_| Action::Cut(0));
    append(&input, "2\n");
    let age = || -> Option<u64> {
        let (_, text) = try_http("GET", &format!("{}/metrics", worker.url()), &[], "").unwrap();
        text.lines()
            .find(|it| it.starts_with("kafletch_kafka_outage_seconds{"))?
            .rsplit(' ')
            .next()?
            .parse()
            .ok()
    };
    // That is longer than any one attempt.
    eventually("the outage has lasted", || age() >= Some(18));
    proxy.pass_all();
    eventually("it is over", || age() == Some(0) && topic.ends()[&0] == 2);
}

#[test]
fn a_task_that_has_failed_on_a_record_keeps_its_lag_and_names_the_way_past_it() {
    let (topic, idle, dir) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
    let stream = |topic: &Topic| json!({"input": topic.input_block(json!({"value_format": "json"})), "output": {"type": "file", "path": "/dev/null"}});
    let run = WatchedRun::start(&dir, json!({"streams": [stream(&topic), stream(&idle)]}));
    Producer::java(&topic, json!({"linger.ms": 500})).send_values(&["{}", "not JSON", "{}"]);
    eventually("it has been stuck for a second", || {
        run.metric("partition_stuck_seconds", &topic.name) >= Some(1)
    });
    assert_eq!(run.metric("partition_lag", &topic.name), Some(2));
    assert!(run.log().contains("at offset 1") && run.log().contains("to pass it, set `on_error`"));
}

/// The servers give a request 10 and 30 seconds to arrive, so waiting for that would miss this limit.
fn assert_answers_beside_idle_connections(address: &str, count: usize) {
    let _idle = Vec::from_iter((0..count).map(|_| TcpStream::connect(address).unwrap()));
    let mut probe = TcpStream::connect(address).unwrap();
    probe.set_read_timeout(Some(Duration::from_secs(9))).unwrap();
    probe.write_all(b"GET /health HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(probe).unwrap().contains(" 200 "));
}

#[test]
fn idle_connections_do_not_hold_up_a_probe() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let worker = Worker::start(&dir, &standalone(&dir, json!({})), &[]);
    assert_answers_beside_idle_connections(&worker.address, 300);
    assert_answers_beside_idle_connections(
        WatchedRun::start(&dir, archive(&topic, json!({}))).address(),
        300,
    );
}

#[test]
fn a_worker_that_is_out_of_files_says_so_and_still_answers() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let limited = |limit: &str| {
        let command = wrapped(
            &["bash", "-c", &format!("ulimit {limit}; exec \"$@\""), "-"],
            &kafletch("worker"),
        );
        Worker::launch(command, &dir, &standalone(&dir, json!({})), &[])
    };
    let sink = merged(topic.file_sink(dir.path().join("out")), json!({"tasks.max": 30}));
    let worker = limited("-n 64");
    worker.put("many", sink.clone());
    eventually("it has run out", || worker.log().contains("Too many open files"));
    assert_answers_beside_idle_connections(&worker.address, 20);
    assert!(worker.log().contains("this process may have 64; raise `ulimit -n`"));
    worker.ask("DELETE /connectors/many", Value::Null);
    worker.stop();

    let worker = limited("-S -n 64");
    worker.put("many", sink);
    worker.await_states("many", &["RUNNING"; 31]);
}

#[test]
fn a_command_ends_when_its_reader_has_gone_although_no_record_comes() {
    let (topic, dir) = (Topic::filled(1, 3), TempDir::new().unwrap());
    let stream = json!({"input": topic.input_block(json!({})), "output": {"type": "stdout"}});
    for (mut command, code) in [(topic.consume(""), 0), (run_in(&dir, &stream, ""), 1)] {
        let mut running = command.stdout(Stdio::piped()).start();
        assert_eq!(BufReader::new(running.0.stdout.take().unwrap()).lines().take(3).count(), 3);
        assert_eq!(running.exit_code(), Some(code));
    }
}

#[test]
fn the_secure_broker_names_a_tool_that_is_missing() {
    let dir = TempDir::new().unwrap();
    let hides_it = r#"command() { [[ $2 != kdb5_util ]] && builtin command "$@"; }; export -f command; exec "$@""#;
    let mut start = Command::new("bash");
    start.args(["-c", hides_it, "-", &script("kafka"), "start"]).arg(dir.path()).arg("--secure");
    assert!(start.exits_with(1).1.contains("needs kdb5_util"));
}
