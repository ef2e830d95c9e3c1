//! What earlier releases stored still opens. `stored/N` has files that the release of format N wrote.

use std::fs;
use std::path::Path;

use kafka_protocol::messages::MetadataResponse;
use tempfile::TempDir;

use crate::support::*;

fn stored(name: &str) -> String {
    script(&format!("stored/1/{name}"))
}

/// Each file has the offsets 0 to 4 of a topic with another id. So a proxy hides the topics' ids, and
/// gives the cluster the id that the files have.
#[test]
fn parquet_files_of_version_1_are_continued_under_their_own_settings_only() {
    let topic = Topic::new(1);
    let values = Vec::from_iter((0..8).map(|n| format!(r#"{{"n":{n}}}"#)));
    Producer::java(&topic, json!({}))
        .send(&Vec::from_iter(values.iter().map(|it| Row::keyed("k", it))));
    let proxy = Proxy::to(&topic.brokers);
    proxy.rule(|frame| {
        frame.limit_version(ApiKey::Metadata, 9);
        frame.limit_version(ApiKey::OffsetCommit, 8);
        frame.limit_version(ApiKey::OffsetFetch, 8);
        if frame.is(ApiKey::Metadata, false) {
            frame.edit(|it: &mut MetadataResponse| {
                it.cluster_id = Some("a2FmbGV0Y2gtdGVzdGluZw".into())
            });
        }
        Action::Pass
    });
    let land = |name: &str, layout: &str, format: &str, commit: i64| {
        let (dir, topic) =
            (TempDir::new().unwrap(), Topic { group: unique("group"), ..topic.clone() });
        let folder = dir.path().join("lake").join(&topic.name);
        fs::create_dir_all(&folder).unwrap();
        fs::copy(stored(&format!("{name}.parquet")), folder.join("0-00000000000000000000.parquet"))
            .unwrap();
        topic.admin("set_committed", json!({"partition": 0, "offset": commit}));
        let input = topic.input_block(
            json!({"brokers": proxy.address, "layout": layout, "value_format": format}),
        );
        let ended = run_in(
            &dir,
            &merged(archive(&topic, json!({})), json!({"input": input})),
            "--until end",
        )
        .output()
        .unwrap();
        let column = if name == "meta" { "__meta_offset" } else { "\"offset\"" };
        let rows = || {
            query(
                &folder,
                &format!("SELECT count(*) AS n, count(DISTINCT {column}) AS d FROM files"),
            )
        };
        ended.status.success().then(rows).ok_or(String::from_utf8(ended.stderr).unwrap())
    };
    let has =
        |rows: Result<Value, String>, count: i64| assert_eq!(rows, Ok(json!([[count, count]])));
    has(land("meta", "meta", "bytes", 7), 8);
    has(land("records", "records", "bytes", 7), 8);
    has(land("json", "records", "json", 7), 8);
    assert!(land("meta", "records", "bytes", 5).unwrap_err().contains("`layout: meta`"));
    assert!(land("records", "records", "json", 5).unwrap_err().contains("another `value_format`"));
    assert!(land("json", "records", "string", 5).unwrap_err().contains("another `value_format`"));
    assert!(land("json", "records", "bytes", 5).unwrap_err().contains("another `value_format`"));

    // That release did not note the offsets without rows, so its commit must vouch for them.
    topic.admin("delete_records", json!({"partition": 0, "before": 6}));
    has(land("records", "records", "bytes", 6), 7);
    assert!(land("records", "records", "bytes", 5).unwrap_err().contains("would have a gap"));
}

/// The stored offsets are those after the first two lines of each file.
fn assert_goes_on(dir: &Path, topic: &Topic, settings: &Value, connectors: &[Value]) {
    fs::create_dir(dir.join("logs")).unwrap();
    append(dir.join("in.txt"), "0 \n1 \n4 \n");
    append(dir.join("logs/a.log"), "2 \n3 \n5 \n");
    let mut command = kafletch("worker");
    command.current_dir(dir);
    let worker = Worker::launch(command, dir, settings, connectors);
    eventually("the new lines have arrived", || topic.ends()[&0] >= 2);
    worker.stop();
    assert_eq!(numbers(&topic.oracle()), [4, 5]);
}

#[test]
fn an_offset_file_of_version_1_is_continued() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    fs::copy(stored("offsets.json"), dir.path().join("offsets")).unwrap();
    let connectors = [
        merged(topic.file_source("in.txt"), json!({"name": "stream"})),
        json!({"name": "monitor", "connector.class": "FileMonitorSource", "monitor.dir": "logs", "topic": topic.name}),
    ];
    assert_goes_on(dir.path(), &topic, &standalone(&dir, json!({})), &connectors);
}

#[test]
fn a_workers_topics_of_version_1_bring_back_its_connectors_and_their_offsets() {
    let (topic, dir) = (Topic::new(1), TempDir::new().unwrap());
    let mut settings = distributed(&dir, json!({}));
    for store in ["config", "offset", "status"] {
        let restored = Topic::with(1, json!({"cleanup.policy": "compact"}));
        let records = fs::read_to_string(stored(&format!("{store}-topic.jsonl"))).unwrap();
        restored
            .produce("--format jsonl")
            .stdin(stdin(records.replace("TOPIC", &topic.name)))
            .succeeds();
        settings[format!("{store}.storage.topic")] = restored.name.into();
    }
    assert_goes_on(dir.path(), &topic, &settings, &[]);
}
