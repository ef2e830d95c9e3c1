//! Several workers: spreading tasks, and losing workers.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::support::*;

const SESSION: Duration = Duration::from_secs(6);

/// Waits until every task runs on one of the workers, evenly, and gives each task's worker.
fn await_placement(workers: &[Worker], connectors: &[(&str, usize)]) -> Vec<String> {
    let mut owners = Vec::new();
    eventually("the tasks run, and are spread evenly", || {
        owners = connectors
            .iter()
            .flat_map(|(name, _)| workers[0].parts(name, "worker_id").split_off(1))
            .collect();
        let counts = sorted(
            workers.iter().map(|worker| owners.iter().filter(|it| **it == worker.address).count()),
        );
        connectors
            .iter()
            .all(|(name, tasks)| workers[0].parts(name, "state") == vec!["RUNNING"; 1 + tasks])
            && counts.iter().sum::<usize>() == connectors.iter().map(|it| it.1).sum::<usize>()
            && counts[counts.len() - 1] - counts[0] <= 1
    });
    owners
}

#[test]
fn two_hundred_growing_files_reach_parquet_while_workers_are_killed() {
    let (topic, dir, sink) = (Topic::new(6), TempDir::new().unwrap(), unique("lake"));
    let [folder, lake] = ["logs", "lake"].map(|it| dir.path().join(it));
    fs::create_dir(&folder).unwrap();
    let settings = distributed(&dir, json!({}));
    let mut workers = Vec::from_iter((0..3).map(|_| Worker::start(&dir, &settings, &[])));
    let write_round = |round: usize| {
        (0..200).for_each(|file| {
            append(folder.join(format!("{file}.log")), format!("{} é\r\n", round * 200 + file))
        })
    };
    write_round(0);
    workers[1].put("files", json!({"connector.class": "FileMonitorSource", "monitor.dir": folder, "topic": topic.name, "tasks.max": 6}));
    workers[2].put(&sink, json!({"connector.class": "ParquetSink", "path": lake, "topics": topic.name, "tasks.max": 3, "roll.interval.ms": 3000}));
    let (connectors, is_done) = ([("files", 6), (&*sink, 3)], AtomicBool::new(false));

    let rounds = std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut rounds = 1;
            while !is_done.load(Ordering::Relaxed) && rounds < 1000 {
                write_round(rounds);
                rounds += 1;
                std::thread::sleep(millis(200));
            }
            rounds
        });
        for kills_leader in [true, false, true] {
            let before = await_placement(&workers, &connectors);
            let leader = workers[0].parts("files", "worker_id").remove(0);
            let victim = workers
                .remove(
                    workers.iter().position(|it| (it.address == leader) == kills_leader).unwrap(),
                )
                .address
                .clone();
            let killed_at = Instant::now();
            let after = await_placement(&workers, &connectors);
            assert!(
                killed_at.elapsed() < SESSION + Duration::from_secs(10),
                "{:?}",
                killed_at.elapsed()
            );
            assert!(
                before.iter().zip(&after).all(|(old, new)| old == new || *old == victim),
                "{before:?} {after:?}"
            );

            workers.push(Worker::start(&dir, &settings, &[]));
            let widened = await_placement(&workers, &connectors);
            assert!(
                after
                    .iter()
                    .zip(&widened)
                    .all(|(old, new)| old == new || *new == workers[2].address)
            );
        }
        is_done.store(true, Ordering::Relaxed);
        writer.join().unwrap()
    });

    let offsets = |worker: &Worker, name: &str| {
        worker.get(&format!("/connectors/{name}/offsets"))["offsets"].clone()
    };
    eventually("every file is read", || {
        let is_at_end = |it: &&Value| {
            it["offset"]["position"]
                == fs::metadata(it["partition"]["file"].as_str().unwrap()).unwrap().len()
        };
        items(&offsets(&workers[0], "files")).filter(is_at_end).count() == 200
    });
    eventually("the sink has it all", || {
        Topic { group: format!("connect-{sink}"), ..topic.clone() }.commits() == topic.ends()
    });
    assert_eq!(
        query(
            lake.join(&topic.name),
            "SELECT count(DISTINCT value), count(*) FROM files WHERE value LIKE '% é'"
        ),
        json!([[rounds * 200, topic.places().len()]])
    );

    workers[1].ask("PUT /connectors/files/pause", Value::Null);
    workers[2].await_states("files", &["PAUSED"; 7]);
    let snapshot = |worker: &Worker| {
        [worker.get("/connectors?expand=info"), offsets(worker, "files"), offsets(worker, &sink)]
    };
    let (before, ends) = (snapshot(&workers[0]), topic.ends());
    workers.drain(..).for_each(Worker::stop);
    write_round(rounds);
    let worker = Worker::start(&dir, &settings, &[]);
    worker.await_states("files", &["PAUSED"; 7]);
    worker.await_states(&sink, &["RUNNING"; 4]);
    assert_eq!((snapshot(&worker), topic.ends()), (before, ends.clone()));
    worker.ask("PUT /connectors/files/resume", Value::Null);
    eventually("just the new lines are sent", || {
        topic.ends().values().sum::<i64>() == ends.values().sum::<i64>() + 200
    });
}

#[test]
fn a_worker_that_is_cut_off_stops_its_tasks_and_comes_back() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let (proxy, input) = (Proxy::to(&topic.brokers), dir.path().join("in"));
    // Only its membership is cut, so a task that went on would still be heard.
    let settings = distributed(&dir, json!({}));
    let first = Worker::start(
        &dir,
        &merged(settings.clone(), json!({"bootstrap.servers": proxy.address})),
        &[],
    );
    first.put("s", topic.file_source(&input));
    first.await_states("s", &["RUNNING"; 2]);
    let second = Worker::start(&dir, &settings, &[]);
    proxy.rule(|frame| {
        if frame.is(ApiKey::Heartbeat, true) || frame.is(ApiKey::JoinGroup, true) {
            Action::Cut(0)
        } else {
            Action::Pass
        }
    });
    eventually("the other has taken over", || {
        second.parts("s", "worker_id") == [&*second.address; 2] && first.health() == 500
    });
    second.await_states("s", &["RUNNING"; 2]);
    append(&input, "once\n");
    eventually("it has arrived", || topic.ends()[&0] > 0);
    std::thread::sleep(millis(1500));
    assert_eq!(texts(&topic.oracle()), ["once"]);
    proxy.pass_all();
    eventually("it is back", || first.health() == 200);
    assert_eq!(first.parts("s", "worker_id"), [&*second.address; 2]);
}

#[test]
fn a_deposed_leaders_write_is_fenced() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let (proxy, settings) = (Proxy::to(&topic.brokers), distributed(&dir, json!({})));
    let old = Worker::start(
        &dir,
        &merged(settings.clone(), json!({"bootstrap.servers": proxy.address})),
        &[],
    );
    let new = Worker::start(&dir, &settings, &[]);
    new.put("first", topic.file_source(dir.path().join("a")));
    new.await_states("first", &["RUNNING"; 2]);
    let (ended, hinders) = (
        proxy.frames(ApiKey::EndTxn, true).len(),
        [ApiKey::Heartbeat, ApiKey::JoinGroup, ApiKey::EndTxn],
    );
    proxy.rule(move |frame| {
        if hinders.iter().any(|key| frame.is(*key, true)) { Action::Cut(0) } else { Action::Pass }
    });
    std::thread::scope(|scope| {
        let late = scope.spawn(|| {
            old.call("PUT /connectors/late/config", topic.file_source(dir.path().join("b")))
        });
        eventually("its transaction is open", || proxy.frames(ApiKey::EndTxn, true).len() > ended);
        new.put("second", topic.file_source(dir.path().join("c")));
        assert_eq!(late.join().unwrap().0, 409);
    });
    let answered = proxy.frames(ApiKey::EndTxn, false).len();
    proxy.pass_all();
    eventually("its commit has reached the broker", || {
        proxy.frames(ApiKey::EndTxn, false).len() > answered
    });
    eventually("it is back", || old.health() == 200);
    assert_eq!(
        [old.get("/connectors"), new.get("/connectors")],
        [json!(["first", "second"]), json!(["first", "second"])]
    );
}

#[test]
fn a_deposed_leaders_change_of_offsets_is_fenced() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let (proxy, settings) = (Proxy::to(&topic.brokers), distributed(&dir, json!({})));
    let old = Worker::start(
        &dir,
        &merged(settings.clone(), json!({"bootstrap.servers": proxy.address})),
        &[],
    );
    let new = Worker::start(&dir, &settings, &[]);
    let file = dir.path().join("a");
    new.ask(
        "POST /connectors",
        json!({"name": "s", "config": topic.file_source(&file), "initial_state": "STOPPED"}),
    );
    let offsets = |position: i64| json!({"offsets": [{"partition": {"filename": file}, "offset": {"position": position}}]});
    proxy.forget();
    proxy.rule(|frame| {
        let hinders = [ApiKey::Heartbeat, ApiKey::JoinGroup, ApiKey::Produce];
        if hinders.iter().any(|key| frame.is(*key, true)) { Action::Cut(0) } else { Action::Pass }
    });
    std::thread::scope(|scope| {
        let late = scope.spawn(|| old.call("PATCH /connectors/s/offsets", offsets(1)));
        eventually("its write is under way", || !proxy.frames(ApiKey::Produce, true).is_empty());
        eventually("the other leads", || {
            new.call("PUT /connectors/other/config", topic.file_sink(dir.path().join("b"))).0 < 300
        });
        new.ask("PATCH /connectors/s/offsets", offsets(2));
        proxy.pass_all();
        assert_eq!(late.join().unwrap().0, 409);
    });
    eventually("it is back", || old.health() == 200);
    assert_eq!(
        [old.get("/connectors/s/offsets"), new.get("/connectors/s/offsets")],
        [offsets(2), offsets(2)]
    );
}

#[test]
fn a_change_is_forwarded_over_tls_to_a_leader_with_other_credentials() {
    let (topic, dir, outside) = (Topic::new(1), TempDir::new().unwrap(), TempDir::new().unwrap());
    let settings = distributed(
        &dir,
        json!({
            "listeners": "http://ADDRESS, https://127.0.0.1:0", "rest.advertised.host.name": "localhost",
            "listeners.https.ssl.keystore.location": dir.path().join("identity.pem"), "listeners.https.ssl.truststore.location": secret("root.pem"),
            "bootstrap.servers": listener("SSL"), "security.protocol": "SSL", "ssl.truststore.location": secret("root.pem"),
        }),
    );
    fs::write(
        dir.path().join("identity.pem"),
        secret_text("broker.key") + &secret_text("broker.pem"),
    )
    .unwrap();
    let start = |token: &str, connectors: &[Value]| {
        Worker::start(
            &dir,
            &merged(settings.clone(), json!({"rest.auth.token": token})),
            connectors,
        )
    };
    let leader = start("one", &[]);
    append(outside.path().join("in"), "trusted\n");
    let mut follower = start(
        "two",
        &[merged(topic.file_source(outside.path().join("in")), json!({"name": "file"}))],
    );
    follower.authorization = Some("Authorization: Bearer two");
    assert_eq!(
        follower
            .call("PUT /connectors/rest/config", topic.file_source(outside.path().join("in")))
            .0,
        400
    );
    follower.put("rest", topic.file_source(dir.path().join("in")));
    assert_eq!(
        (follower.get("/connectors"), leader.call("GET /connectors", Value::Null).0),
        (json!(["file", "rest"]), 401)
    );
    eventually("the trusted one reads", || topic.ends()[&0] == 1);
    assert!(leader.log().contains("leads") && !follower.log().contains("leads"));
}

#[test]
fn a_deleted_connector_leaves_nothing_in_the_topics_and_a_newer_format_stops_the_worker() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let settings = distributed(&dir, json!({}));
    let internal = |store: &str| Topic {
        name: settings[format!("{store}.storage.topic")].as_str().unwrap().into(),
        ..topic.clone()
    };
    let live_keys = |store| {
        let mut keys = BTreeSet::new();
        for row in internal(store).oracle() {
            let key = String::from_utf8(row.key.unwrap().0).unwrap();
            _ = if row.value.is_some() { keys.insert(key) } else { keys.remove(&key) };
        }
        Vec::from_iter(keys)
    };
    let mut worker = Worker::start(&dir, &settings, &[]);
    append(dir.path().join("in"), "a\n");
    worker.put("s", topic.file_source(dir.path().join("in")));
    eventually("its statuses are stored", || live_keys("status").len() == 3);
    worker.ask("POST /connectors/s/restart?includeTasks=true", Value::Null);
    worker.ask("DELETE /connectors/s", Value::Null);
    eventually("its statuses are gone", || live_keys("status").is_empty());
    assert_eq!(live_keys("config"), ["session-key"]);

    let newer = Row {
        headers: vec![("kafletch.format_version".into(), blob("2"))],
        ..Row::keyed("k", "{}")
    };
    Producer::java(&internal("config"), json!({}))
        .send(&[Row::keyed("connector-x", "not JSON"), newer]);
    assert_eq!(worker.running.exit_code(), Some(1));
    assert!(worker.log().contains("makes no sense") && worker.log().contains("newer kafletch"));
}

#[test]
fn a_refused_join_or_another_workers_address_ends_the_worker() {
    let dir = TempDir::new().unwrap();
    let refused =
        worker_command(&dir, &distributed(&dir, json!({"session.timeout.ms": 2_000_000})), &[])
            .exits_with(1)
            .1;
    assert!(refused.contains("INVALID_SESSION_TIMEOUT"), "{refused}");
    let settings = distributed(&dir, json!({}));
    let first = Worker::start(&dir, &settings, &[]);
    let twin = merged(settings, json!({"rest.advertised.port": first.address.split(':').nth(1)}));
    assert!(
        worker_command(&dir, &twin, &[]).exits_with(2).1.contains("`rest.advertised.host.name`")
    );
}

#[test]
fn a_worker_that_wakes_up_does_not_undo_a_reset_of_its_offsets() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let settings = distributed(&dir, json!({"offset.flush.interval.ms": 3_600_000}));
    let frozen = Worker::start(&dir, &settings, &[]);
    append(dir.path().join("in"), "a\n");
    frozen.put("s", topic.file_source(dir.path().join("in")));
    eventually("it has arrived", || topic.ends()[&0] == 1);
    let other = Worker::start(&dir, &settings, &[]);
    frozen.running.signal("STOP");
    eventually("the other has taken over", || {
        other.parts("s", "worker_id") == [&*other.address; 2]
    });
    other.ask("PUT /connectors/s/stop", Value::Null);
    other.ask("DELETE /connectors/s/offsets", Value::Null);
    frozen.running.signal("CONT");
    eventually("it has noticed", || frozen.log().contains("has run out"));
    frozen.stop();
    assert_eq!(other.get("/connectors/s/offsets"), json!({"offsets": []}));
}
