//! Workers, ours and Apache's, and their REST API.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;

pub struct Worker {
    pub address: String,
    pub running: Running,
    log: PathBuf,
    /// A header line that every call carries.
    pub authorization: Option<&'static str>,
}

/// Saves a JSON object as a property file. Nulls are left out.
pub fn save_properties(dir: impl AsRef<Path>, settings: &Value) -> PathBuf {
    let line = |(key, value): (&String, &Value)| {
        format!("{key}={}\n", value.as_str().map_or(value.to_string(), String::from))
    };
    let path = dir.as_ref().join(unique("settings") + ".properties");
    fs::write(
        &path,
        String::from_iter(
            settings.as_object().unwrap().iter().filter(|it| !it.1.is_null()).map(line),
        ),
    )
    .unwrap();
    path
}

pub fn append(path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
    File::options().create(true).append(true).open(path).unwrap().write_all(text.as_ref()).unwrap();
}

fn common(dir: impl AsRef<Path>) -> Value {
    let text = "org.apache.kafka.connect.storage.StringConverter";
    json!({
        "bootstrap.servers": brokers(), "key.converter": text, "value.converter": text, "plugin.discovery": "service_load",
        "offset.flush.interval.ms": 200, "allowed.paths": dir.as_ref(),
    })
}

pub fn standalone(dir: impl AsRef<Path>, more: Value) -> Value {
    merged(
        merged(common(&dir), json!({"offset.storage.file.filename": dir.as_ref().join("offsets")})),
        more,
    )
}

/// Those of a new group.
pub fn distributed(dir: impl AsRef<Path>, more: Value) -> Value {
    let group = unique("workers");
    let mut settings = merged(
        common(dir),
        json!({"group.id": group, "session.timeout.ms": 6000, "offset.storage.partitions": 3, "status.storage.partitions": 2}),
    );
    for store in ["config", "offset", "status"] {
        settings[format!("{store}.storage.topic")] = format!("{group}-{store}").into();
        settings[format!("{store}.storage.replication.factor")] = 1.into();
    }
    merged(settings, more)
}

/// `kafletch worker`, with these connectors.
pub fn worker_command(dir: impl AsRef<Path>, settings: &Value, connectors: &[Value]) -> Command {
    let mut command = kafletch("worker");
    command.arg(save_properties(
        &dir,
        &merged(json!({"listeners": "http://127.0.0.1:0"}), settings.clone()),
    ));
    command.args(connectors.iter().map(|it| save_properties(&dir, it)));
    command
}

impl Worker {
    pub fn start(dir: impl AsRef<Path>, settings: &Value, connectors: &[Value]) -> Self {
        Self::launch(kafletch("worker"), dir, settings, connectors)
    }

    pub fn apache(dir: impl AsRef<Path>, settings: &Value) -> Self {
        let mut command = Command::new(script("connect"));
        command.arg("distributed");
        Self::launch(command, dir, settings, &[])
    }

    /// `ADDRESS` in the settings stands for its own. Returns once it is healthy.
    pub fn launch(
        mut command: Command,
        dir: impl AsRef<Path>,
        settings: &Value,
        connectors: &[Value],
    ) -> Self {
        let (address, log) = (free_address(), dir.as_ref().join(unique("log")));
        let settings = merged(json!({"listeners": "http://ADDRESS"}), settings.clone())
            .to_string()
            .replace("ADDRESS", &address);
        command.args(
            [&settings.parse().unwrap()]
                .into_iter()
                .chain(connectors)
                .map(|it| save_properties(&dir, it)),
        );
        let mut worker = Self {
            running: command.stderr(File::create(&log).unwrap()).start(),
            address,
            log,
            authorization: None,
        };
        eventually("the worker is healthy", || {
            assert!(worker.running.0.try_wait().unwrap().is_none(), "it has ended");
            worker.health() == 200
        });
        worker
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// 0 if it does not answer.
    pub fn health(&self) -> u16 {
        try_http("GET", &format!("{}/health", self.url()), &[], "").map_or(0, |(status, _)| status)
    }

    /// `request` is a method and a path. A body that is not JSON is given as a string.
    pub fn call_with(&self, request: &str, headers: &[&str], body: &Value) -> (u16, Value) {
        let ((method, path), body) = (
            request.split_once(' ').unwrap(),
            if body.is_null() { String::new() } else { body.to_string() },
        );
        let (status, text) =
            try_http(method, &format!("{}{path}", self.url()), headers, &body).unwrap();
        (status, text.parse().unwrap_or(text.into()))
    }

    pub fn call(&self, request: &str, body: Value) -> (u16, Value) {
        self.call_with(request, self.authorization.as_slice(), &body)
    }

    /// Waits out a rebalance.
    #[track_caller]
    pub fn ask(&self, request: &str, body: Value) -> Value {
        let mut answer = (0, Value::Null);
        eventually("no rebalance is in the way", || {
            answer = self.call(request, body.clone());
            answer.0 != 409
        });
        assert!(answer.0 < 300, "{request}: {answer:?}");
        answer.1
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask(&format!("GET {path}"), Value::Null)
    }

    #[track_caller]
    pub fn put(&self, name: &str, config: Value) {
        self.ask(&format!("PUT /connectors/{name}/config"), config);
    }

    /// Of the connector, and then of each task.
    pub fn parts(&self, name: &str, member: &str) -> Vec<String> {
        let (_, status) = self.call(&format!("GET /connectors/{name}/status"), Value::Null);
        let parts = [&status["connector"]]
            .into_iter()
            .chain(status["tasks"].as_array().into_iter().flatten());
        parts.map(|it| it[member].as_str().unwrap_or_default().into()).collect()
    }

    #[track_caller]
    pub fn await_states(&self, name: &str, states: &[&str]) {
        eventually(&format!("{name} is {states:?}"), || self.parts(name, "state") == states);
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn stop(mut self) {
        self.running.signal("TERM");
        assert!(matches!(self.running.exit_code(), Some(0 | 143)));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            eprintln!(
                "the log of {} ends:\n{}",
                self.address,
                &log[log.floor_char_boundary(log.len().saturating_sub(3000))..]
            );
        }
    }
}

impl Topic {
    pub fn file_source(&self, file: impl AsRef<Path>) -> Value {
        json!({"connector.class": "org.apache.kafka.connect.file.FileStreamSourceConnector", "file": file.as_ref(), "topic": self.name})
    }

    pub fn file_sink(&self, file: impl AsRef<Path>) -> Value {
        json!({"connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector", "file": file.as_ref(), "topics": self.name})
    }
}

#[track_caller]
pub fn await_text(path: impl AsRef<Path>, expected: &str) {
    let read = || fs::read_to_string(&path).unwrap_or_default();
    eventually("the file is written", || read().lines().count() >= expected.lines().count());
    assert_eq!(read(), expected);
}
