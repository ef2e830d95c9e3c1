//! Beside Apache's own worker and converter.

use std::fs::{self, File};
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

fn run_python(name: &str, worker: &Worker, dir: &TempDir) -> String {
    let mut command = Command::new(script("peers/python"));
    command
        .args([script(&format!("peers/{name}")), worker.url()])
        .arg(dir.path())
        .arg(unique("script"))
        .succeeds()
}

#[test]
fn one_script_of_requests_gets_the_same_answers_but_for_those_in_the_manual() {
    let dir = TempDir::new().unwrap();
    let answers =
        |worker: Worker| run_python("connect_requests.py", &worker, &dir).parse::<Value>().unwrap();
    let theirs = answers(Worker::apache(&dir, &distributed(&dir, json!({}))));
    // The second worker, so that each change is forwarded.
    let settings = distributed(&dir, json!({}));
    let _leader = Worker::start(&dir, &settings, &[]);
    let ours = answers(Worker::start(&dir, &settings, &[]));

    assert!(theirs.as_object().unwrap().len() > 200);
    for (step, theirs) in theirs.as_object().unwrap() {
        let mut expected = theirs.clone();
        match step.as_str() {
            "unknown member: create" => assert_eq!(ours[step]["status"], 201),
            "plugins: all" => {
                expected["shape"]
                    .as_array_mut()
                    .unwrap()
                    .retain(|it| it["type"] != "header_converter");
                assert_eq!(ours[step], expected);
            }
            "source offsets: running" | "source offsets: stopped" => {
                expected["shape"]["offsets"][0]["offset"] = json!({
                    "position": "number", "fingerprint": "string", "inode": "number", "rotated_after": "number",
                });
                assert_eq!(ours[step], expected);
            }
            // Each of these is a mistake of the client's.
            _ if theirs["status"] == 500 => {
                (expected["status"], expected["shape"]["error_code"]) = (400.into(), 400.into());
                assert_eq!(ours[step], expected, "{step}");
            }
            _ => assert_eq!(ours[step], expected, "{step}"),
        }
    }
}

#[test]
fn kafka_connect_py_manages_a_connectors_whole_life() {
    let dir = TempDir::new().unwrap();
    for settings in [standalone(&dir, json!({})), distributed(&dir, json!({}))] {
        run_python("connect_client.py", &Worker::start(&dir, &settings, &[]), &dir);
    }
}

#[test]
fn a_source_goes_from_apaches_worker_to_ours_and_back_and_each_reads_the_others_json() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let settings = distributed(
        &dir,
        json!({"value.converter": "org.apache.kafka.connect.json.JsonConverter"}),
    );
    let (input, name) = (dir.path().join("in é🦀.txt"), unique("source"));
    let await_offset = |worker: &Worker| {
        let size = fs::metadata(&input).unwrap().len();
        eventually("the offset is stored", || {
            worker.get(&format!("/connectors/{name}/offsets"))["offsets"][0]["offset"]["position"]
                == size
        });
    };
    let read_all = |worker: &Worker| {
        let sink = unique("sink");
        worker.put(&sink, topic.file_sink(dir.path().join(&sink)));
        await_text(dir.path().join(&sink), &fs::read_to_string(&input).unwrap());
        worker.ask(&format!("DELETE /connectors/{sink}"), Value::Null);
    };

    append(&input, "one\n\"two\"\n");
    let theirs = Worker::apache(&dir, &settings);
    theirs.put(&name, topic.file_source(&input));
    await_offset(&theirs);
    assert!(
        worker_command(&dir, &settings, &[]).exits_with(2).1.contains("in use by Java workers")
    );
    theirs.stop();

    append(&input, "{\"three\": \"é\"}\n");
    let ours = Worker::start(&dir, &settings, &[]);
    await_offset(&ours);
    read_all(&ours);
    ours.stop();

    append(&input, "four\n");
    let theirs = Worker::apache(&dir, &settings);
    await_offset(&theirs);
    read_all(&theirs);
    assert_eq!(
        topic.oracle()[2].text(),
        r#"{"schema":{"type":"string","optional":false},"payload":"{\"three\": \"é\"}"}"#
    );
    let offsets =
        Topic { name: settings["offset.storage.topic"].as_str().unwrap().into(), ..topic.clone() }
            .oracle();
    assert!(
        offsets.len() >= 3
            && offsets
                .iter()
                .all(|it| (it.partition, &it.key) == (offsets[0].partition, &offsets[0].key))
    );
}

#[test]
fn every_type_of_apaches_json_converter_comes_through_columns_and_back() {
    let (topic, copy, dir) = (Topic::new(1), Topic::new(1), TempDir::new().unwrap());
    let converter = |verb: &str, records: &str| {
        fs::write(dir.path().join("records"), records).unwrap();
        Command::new(script("connect"))
            .args(["json", verb])
            .stdin(File::open(dir.path().join("records")).unwrap())
            .succeeds()
    };
    let written = converter("write", "");
    Producer::java(&topic, json!({})).send_values(&Vec::from_iter(written.lines()));
    let format = json!({"value_format": "connect_json"});
    run_in(
        &dir,
        &json!({"input": topic.input_block(format.clone()), "output": copy.output_block(format)}),
        "--until end",
    )
    .succeeds();
    let widened = |text: String| {
        text.replace(r#":"int8""#, r#":"int32""#).replace(r#":"int16""#, r#":"int32""#)
    };
    assert_eq!(
        converter("read", &texts(&copy.oracle()).join("\n")),
        widened(converter("read", &written))
    );

    let config = merged(
        topic.file_sink(dir.path().join("out")),
        json!({"name": unique("sink"), "value.converter": "JsonConverter"}),
    );
    let _worker = Worker::start(&dir, &standalone(&dir, json!({})), &[config]);
    let lines = || fs::read_to_string(dir.path().join("out")).unwrap_or_default();
    eventually("the sink has them", || lines().lines().count() == written.lines().count());
    let first: Value = lines().lines().next().unwrap().parse().unwrap();
    let expected = json!({"price": 1.28, "day": "2026-01-31", "at": "2026-01-31T12:00:00.123Z", "names": {"2": "two", "-1": "minus one"}});
    assert_eq!(merged(first.clone(), expected), first);
}
