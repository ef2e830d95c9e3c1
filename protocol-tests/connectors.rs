//! Connectors and processors of a user's own, and the built-in ones from either front end.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;

use tempfile::TempDir;

use crate::support::*;

fn example() -> Command {
    let binary = Path::new(env!("CARGO_BIN_EXE_kafletch"));
    Command::new(binary.with_file_name("examples/exactly_once_sink"))
}

/// The count and the sum in each of the example's files.
fn totals(folder: &Path, topic: &Topic) -> BTreeMap<i32, (i64, i64)> {
    let read = |partition| {
        let text =
            fs::read_to_string(folder.join(format!("{}-{partition}.txt", topic.name))).ok()?;
        let mut numbers = text.split(' ').map(|it| it.parse().unwrap());
        Some((partition, (numbers.next()?, numbers.next()?)))
    };
    (0..topic.partitions).filter_map(read).collect()
}

fn totals_of(rows: &[Row]) -> BTreeMap<i32, (i64, i64)> {
    let mut totals = BTreeMap::<_, (i64, i64)>::new();
    for row in rows {
        let (count, sum) = totals.entry(row.partition).or_default();
        (*count, *sum) = (*count + 1, *sum + row.number());
    }
    totals
}

#[test]
fn a_processor_before_three_exactly_once_sinks_loses_and_repeats_nothing_through_kills() {
    let (source, copy, dir) = (Topic::new(4), Topic::new(4), TempDir::new().unwrap());
    let groups = [(); 3].map(|()| Topic { group: unique("group"), ..source.clone() });
    let stream = |index: usize, input: Value, output: Value| {
        let input = merged(input, json!({"group_instance_id": "only"}));
        let processors = json!([{"type": "numbers", "multiple_of": 3}]);
        json!({"input": groups[index].input_block(input), "processors": processors, "output": output})
    };
    let transactions = json!({
        "exactly_once": true, "transactional_id": unique("copy"), "instance": "only",
        "offset_commit_group": groups[2].group, "value_format": "json",
    });
    // The first two commit so seldom that only their stored offsets can be right after a kill.
    let seldom = json!({"auto_commit_interval_ms": 600_000});
    let file = json!({"streams": [
        stream(0, seldom.clone(), json!({"type": "totals", "path": "totals"})),
        stream(1, seldom, json!({"type": "parquet", "path": "lake", "roll_interval_ms": 300})),
        stream(2, json!({"transactional_offsets": true}), copy.output_block(transactions)),
    ]});
    let start = || example().arg(save(&dir, &file)).current_dir(&dir).start();
    let (folder, lake) = (dir.path().join("totals"), dir.path().join("lake").join(&source.name));
    let progress =
        || (totals(&folder, &source), lake.read_dir().map_or(0, Iterator::count), copy.ends());

    let (load, mut rng) = (Load::start(&source, 1000), fastrand::Rng::with_seed(3));
    for _ in 0..5 {
        let (before, _killed_when_dropped) = (progress(), start());
        eventually("all three make progress", || {
            let now = progress();
            now.0 != before.0 && now.1 > before.1 && now.2 != before.2
        });
        sleep(millis(rng.u64(..1000)));
    }
    load.stop();
    // The last records are all filtered out, and must be committed all the same.
    Producer::java(&source, json!({})).send_values(&["1", "2"]);
    let mut kept = source.oracle();
    kept.retain(|row| row.number() % 3 == 0);
    let (mut running, expected) = (start(), sorted(numbers(&kept)));
    eventually("all is added up", || totals(&folder, &source) == totals_of(&kept));
    eventually("the copy is complete", || groups[2].commits() == source.ends());
    sleep(millis(1000));
    running.signal("TERM");
    assert_eq!(running.exit_code(), Some(0));

    assert_eq!(totals(&folder, &source), totals_of(&kept));
    assert!(groups.iter().all(|group| group.commits() == source.ends()));
    let landed = query(&lake, "SELECT number FROM files ORDER BY number");
    assert!(items(&landed).map(|row| number::<i64>(&row[0])).eq(expected.iter().copied()));
    let copied = |row: &Row| number::<i64>(&row.text().parse::<Value>().unwrap()["number"]);
    assert!(sorted(copy.oracle().iter().map(copied)) == expected);
}

#[test]
fn a_worker_names_the_same_sink_and_processor_and_checks_their_settings() {
    let (topic, dir) = (Topic::filled(2, 100), TempDir::new().unwrap());
    let settings = standalone(&dir, json!({"value.converter": "ByteArrayConverter"}));
    let worker = Worker::launch(example(), &dir, &settings, &[]);
    let config = json!({
        "name": "totals", "connector.class": "TotalsSink", "topics": topic.name, "path": dir.path(),
        "transforms": "fifth", "transforms.fifth.type": "example.Numbers", "transforms.fifth.multiple.of": 5,
    });
    for (change, expected) in [
        (
            json!({"transforms.fifth.multiple.of": 0}),
            "`transforms.fifth.multiple.of` must be from 1",
        ),
        (
            json!({"transforms.fifth.predicate": "p"}),
            "`transforms.fifth.predicate` is not implemented",
        ),
        (json!({"transforms.fifth.type": "a.B"}), "whose class \"a.B\" is not implemented"),
    ] {
        let (status, answer) =
            worker.call("PUT /connectors/totals/config", merged(config.clone(), change));
        assert!(
            status == 400 && answer["message"].as_str().unwrap().contains(expected),
            "{answer}"
        );
    }
    worker.put("totals", config);
    let mut kept = topic.oracle();
    kept.retain(|row| row.number() % 5 == 0);
    eventually("all is added up", || totals(dir.path(), &topic) == totals_of(&kept));
    let metrics = try_http("GET", &format!("{}/metrics", worker.url()), &[], "").unwrap().1;
    for sample in [
        "kafletch_records_filtered_total{stream=\"totals\",task=\"0\"} 80",
        "kafletch_totals_written_total{",
        "kafletch_process_duration_seconds_bucket{",
    ] {
        assert!(metrics.contains(sample), "{sample} is not in {metrics}");
    }
}

#[test]
fn a_stream_file_follows_files_and_goes_on_where_it_ended() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let logs = dir.path().join("logs");
    fs::create_dir(&logs).unwrap();
    let input =
        json!({"type": "file_monitor", "monitor_dir": "logs", "offset_file": "offsets.json"});
    let file = json!({"tasks": 2, "input": input, "output": topic.output_block(json!({}))});
    let run = || run_in(&dir, &file, "--until end").exits_with(0).1;

    append(logs.join("a.log"), "0\n1\n");
    append(logs.join("b.log"), "2\r\n3");
    assert!(run().contains("has no line break"));
    assert_eq!(sorted(numbers(&topic.oracle())), range(0..3));

    append(logs.join("b.log"), "\n4\n");
    fs::rename(logs.join("a.log"), logs.join("a.log.1")).unwrap();
    append(logs.join("a.log"), "5\n");
    run();
    assert_eq!(sorted(numbers(&topic.oracle())), range(0..6));

    let input =
        json!({"type": "file_monitor", "monitor_dir": "./logs/", "offset_file": "offsets.json"});
    let respelled = json!({"input": input, "output": file["output"]});
    run_in(&dir, &respelled, "--until end").exits_with(0);
    assert_eq!(topic.ends()[&0], 6);

    // New files make the connector plan more tasks, which take over from the stored offsets.
    let mut running =
        run_in(&dir, &file, "").stderr(File::create(dir.path().join("log")).unwrap()).start();
    for number in 6..30 {
        append(logs.join(format!("{number}.log")), format!("{number}\n"));
        sleep(millis(150));
    }
    eventually("all has come", || topic.ends()[&0] >= 30);
    running.signal("TERM");
    assert_eq!((running.exit_code(), sorted(numbers(&topic.oracle()))), (Some(0), range(0..30)));
}

#[test]
fn a_line_that_kafka_refuses_fails_the_stream_with_that_cause_and_is_not_passed_over() {
    let (topic, dir) =
        (Topic::with(1, json!({"max.message.bytes": 1000})), TempDir::new().unwrap());
    append(dir.path().join("in"), "x".repeat(5000) + "\n");
    let input =
        json!({"type": "file_stream", "file": "in", "topic": topic.name, "offset_file": "offsets"});
    let routed = json!({"type": "kafka", "brokers": topic.brokers, "topic_field": "topic"});
    for output in [topic.output_block(json!({})), routed] {
        for arguments in ["", "--until end"] {
            let file = json!({"input": input, "output": output});
            let (_, log) = run_in(&dir, &file, arguments).exits_with(1);
            assert!(log.lines().last().unwrap().contains("too large"), "{log}");
        }
    }
}

#[test]
fn lines_from_stdin_are_sent_again_after_an_output_has_failed() {
    let dir = TempDir::new().unwrap();
    let input = json!({"type": "file_stream", "offset_file": "offsets"});
    let output = json!({"type": "file", "path": "/dev/full"});
    let file = json!({"max_retries": 2, "retry_backoff_ms": 1, "input": input, "output": output});
    let (_, log) = run_in(&dir, &file, "--until end").stdin(stdin("0\n1\n")).exits_with(1);
    assert_eq!(log.matches("the task will restart").count(), 2, "{log}");
}

#[test]
fn mistakes_in_a_file_stream_end_the_run_with_their_cause() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    fs::create_dir(dir.path().join("logs")).unwrap();
    append(dir.path().join("latin"), b"caf\xe9\n");
    let file =
        |name| json!({"type": "file_stream", "file": name, "topic": "t", "offset_file": "o"});
    let folder = |name, offsets| json!({"type": "file_monitor", "monitor_dir": name, "offset_file": offsets});
    let stream = |input: Value, output: Value| json!({"input": input, "output": output});
    let stdout = || json!({"type": "stdout"});
    let nowhere =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let cases = [
        (stream(file("typo"), stdout()), "\"typo\", which does not exist"),
        (stream(folder("typo", "o"), stdout()), "\"typo\", which is not a folder"),
        (stream(folder("logs", "./logs/o"), stdout()), "logs/o\" while this pipeline writes it"),
        (
            stream(folder("logs/", "o"), json!({"type": "file", "path": "logs/all"})),
            "logs/all\" while",
        ),
        (stream(file("latin"), json!({"type": "file", "path": "./latin"})), "latin\" while"),
        (
            json!({"streams": [stream(file("a"), stdout()), stream(file("b"), stdout())]}),
            "is that of an earlier stream",
        ),
        (
            stream(file("latin"), topic.output_block(json!({"value_format": "string"}))),
            "`value_format: bytes`",
        ),
        (
            stream(
                file("latin"),
                json!({"type": "kafka", "brokers": nowhere, "topic_field": "topic"}),
            ),
            &nowhere,
        ),
    ];
    for (file, cause) in cases {
        let is_config_error = cause.contains("while") || cause.contains("earlier stream");
        let (_, log) =
            run_in(&dir, &file, "--until end").exits_with(1 + i32::from(is_config_error));
        assert!(log.contains(cause), "{cause} is not in {log}");
    }

    // A folder that may yet be made is waited for, but the run does not count as a success.
    let log = dir.path().join("log");
    let mut waiting = run_in(&dir, &stream(folder("later", "o"), stdout()), "")
        .stderr(File::create(&log).unwrap())
        .start();
    eventually("it has failed", || fs::read_to_string(&log).unwrap().contains("will restart"));
    waiting.signal("TERM");
    assert_eq!(waiting.exit_code(), Some(1));
}

#[test]
fn a_registry_is_reached_through_the_proxy_of_the_environment() {
    use std::io::{BufRead, BufReader, Write, copy};
    use std::net::{TcpListener, TcpStream};

    let relay = RegistryRelay::start(true, "Bearer t");
    let target = relay.url.trim_start_matches("https://").trim_end_matches('/').to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://user:pass@{}", listener.local_addr().unwrap());
    let (heads, seen) = std::sync::mpsc::channel();
    // It leads every tunnel to the relay, whatever name is asked for.
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head =
                BufReader::new(&client).lines().map(Result::unwrap).take_while(|it| !it.is_empty());
            _ = heads.send(Vec::from_iter(head).join("\n"));
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&target).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || copy(&mut from, &mut to));
            }
        }
    });

    let topic = Topic::new(1);
    let label = register_record(json!([{"name": "a", "type": "int"}]));
    Producer::java(&topic, json!({})).send(&[Row::valued([&label[..], b"\x02"].concat())]);
    let settings = [
        "url=https://registry.invalid".into(),
        "token=t".into(),
        format!("tls.ca={}", secret("root.pem")),
        "tls.insecure_skip_host_name=true".into(),
    ];
    let settings = settings.map(|it: String| format!("--set schema_registry.{it}")).join(" ");
    let mut command = topic.consume(&format!("--until end --value-format avro {settings}"));
    assert_eq!(command.env("HTTPS_PROXY", proxy).env_remove("NO_PROXY").succeeds(), "{\"a\":1}\n");
    let head = seen.try_recv().unwrap();
    assert!(
        head.starts_with("CONNECT registry.invalid:443 ") && head.contains("dXNlcjpwYXNz"),
        "{head}"
    );
}
