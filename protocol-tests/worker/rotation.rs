//! Log rotation under the file sources, by logrotate itself.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// One log for each way to read it, all written and rotated together.
struct Logs {
    dir: TempDir,
    sources: [(Topic, PathBuf, Value); 3],
}

impl Logs {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let sources = [None, Some(r".*[.]log"), Some("")].map(|pattern| {
            let (topic, folder) = (Topic::new(1), dir.path().join(unique("logs")));
            fs::create_dir(&folder).unwrap();
            let config = match pattern {
                None => topic.file_source(folder.join("app.log")),
                Some(pattern) => json!({"connector.class": "FileMonitorSource", "monitor.dir": folder, "monitor.pattern": pattern, "topic": topic.name, "tasks.max": 3}),
            };
            // Other files give the monitor several tasks.
            ["a.log", "b.log", "app.log"].iter().for_each(|name| append(folder.join(name), ""));
            let config = merged(config, json!({"name": topic.name}));
            (topic, folder.join("app.log"), config)
        });
        Self { dir, sources }
    }

    /// Its offsets are stored only when they must be, as in the first minute under the default.
    fn start_worker(&self) -> Worker {
        let settings = standalone(&self.dir, json!({"offset.flush.interval.ms": 3_600_000}));
        Worker::start(&self.dir, &settings, &self.sources.each_ref().map(|it| it.2.clone()))
    }

    fn write(&self, numbers: Range<i64>) {
        let lines = String::from_iter(numbers.map(|n| format!("{n} is a line of the log\n")));
        self.sources.iter().for_each(|(_, path, _)| append(path, &lines));
    }

    fn rotate(&self, directives: &str) {
        let paths =
            Vec::from_iter(self.sources.iter().map(|it| it.1.display().to_string())).join(" ");
        let config = self.dir.path().join("logrotate.conf");
        fs::write(&config, format!("{paths} {{\nrotate 9\n{directives}\n}}\n")).unwrap();
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        Command::new("logrotate")
            .env("PATH", path)
            .args(["--force", "--state", "/dev/null"])
            .arg(config)
            .succeeds();
        // A file's time is no finer than the kernel's tick.
        std::thread::sleep(millis(20));
    }

    /// What each topic has, once it has this line.
    fn sent_up_to(&self, last: i64) -> [Vec<i64>; 3] {
        self.sources.each_ref().map(|(topic, ..)| {
            let sent = || Vec::from_iter(topic.oracle().iter().map(Row::number));
            eventually("the last line has arrived", || sent().contains(&last));
            sent()
        })
    }
}

#[test]
fn no_line_is_lost_or_repeated_by_a_rotation_while_running_paused_or_stopped() {
    for how in ["create", "copytruncate"] {
        let logs = Logs::new();
        let mut worker = logs.start_worker();
        logs.write(0..1000);
        logs.sent_up_to(999);
        for (round, state) in (1..).zip(["running", "paused", "stopped"]) {
            let aim = |worker: &Worker, verb: &str| {
                for (topic, ..) in &logs.sources {
                    worker.ask(&format!("PUT /connectors/{}/{verb}", topic.name), Value::Null);
                    eventually("it has taken effect", || {
                        worker
                            .parts(&topic.name, "state")
                            .iter()
                            .all(|it| (it == "PAUSED") == (verb == "pause"))
                    });
                }
            };
            let rotate_twice = || {
                for start in [0, 300, 600].map(|it| round * 1000 + it) {
                    logs.write(start..start + if start % 1000 == 600 { 400 } else { 300 });
                    if start % 1000 < 600 {
                        logs.rotate(how);
                    }
                }
            };
            match state {
                "running" => rotate_twice(),
                "paused" => {
                    aim(&worker, "pause");
                    rotate_twice();
                    aim(&worker, "resume");
                }
                _ => {
                    worker.stop();
                    rotate_twice();
                    worker = logs.start_worker();
                }
            }
            for (index, sent) in logs.sent_up_to(round * 1000 + 999).into_iter().enumerate() {
                assert!(
                    sent == range(0..round * 1000 + 1000),
                    "{how}, {state}, source {index}: {} lines",
                    sent.len()
                );
            }
        }
        assert!(!worker.log().contains("lost"), "{}", worker.log());
    }
}

#[test]
fn a_kill_loses_no_line_of_a_rotated_file_and_a_compressed_one_is_reported() {
    let logs = Logs::new();
    logs.write(0..100);
    let worker = logs.start_worker();
    logs.sent_up_to(99);
    let stored = || fs::read_to_string(logs.dir.path().join("offsets")).unwrap_or_default();
    eventually("each log has an offset", || stored().matches("\"fingerprint\"").count() == 3);
    drop(worker);
    logs.write(100..200);
    logs.rotate("create");
    logs.write(200..500);
    let worker = logs.start_worker();
    for sent in logs.sent_up_to(499) {
        assert!(BTreeSet::from_iter(sent).into_iter().eq(0..500));
    }

    worker.stop();
    logs.write(500..600);
    logs.rotate("create\ncompress");
    logs.write(600..1000);
    let worker = logs.start_worker();
    for sent in logs.sent_up_to(999) {
        assert!(BTreeSet::from_iter(sent).into_iter().eq((0..500).chain(600..1000)));
    }
    assert_eq!(
        worker.log().matches("compressed or deleted with no copy").count(),
        3,
        "{}",
        worker.log()
    );
    let metrics = worker.get("/metrics");
    let losses = metrics
        .as_str()
        .unwrap()
        .lines()
        .filter(|it| it.starts_with("kafletch_data_losses_total{") && it.ends_with(" 1"));
    assert_eq!(losses.count(), 3);
}
