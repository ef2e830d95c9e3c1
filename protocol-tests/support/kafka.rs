//! The broker that all tests share, and clusters that a test has to itself.

use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use tempfile::TempDir;

use super::*;

/// A line of the `env` file that `protocol-tests/kafka start` wrote for the shared broker.
pub fn shared(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; use protocol-tests/run"))
}

pub fn brokers() -> String {
    shared("KAFKA_PLAINTEXT")
}

/// Whether the brokers are at least of this version.
pub fn broker_is_from(major: u32, minor: u32) -> bool {
    let version: Vec<u32> =
        shared("KAFKA_VERSION").split('.').map(|it| it.parse().unwrap()).collect();
    (version[0], version[1]) >= (major, minor)
}

/// A cluster to break. There is one at a time, since each node is a JVM.
pub struct OwnCluster {
    pub brokers: String,
    dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl OwnCluster {
    pub fn start(options: &[&str]) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut cluster = Self { brokers: String::new(), dir: TempDir::new().unwrap(), _turn };
        cluster.run("start", options);
        let env = std::fs::read_to_string(cluster.dir.path().join("env")).unwrap();
        cluster.brokers =
            env.lines().find_map(|line| line.strip_prefix("KAFKA_PLAINTEXT=")).unwrap().into();
        cluster
    }

    /// `kill`, `term`, `freeze`, `thaw` or `restart`.
    pub fn node(&self, command: &str, node: i32) {
        self.run(command, &[&node.to_string()]);
    }

    fn run(&self, command: &str, arguments: &[&str]) {
        let status = Command::new(script("kafka"))
            .arg(command)
            .arg(self.dir.path())
            .args(arguments)
            .status();
        assert!(status.unwrap().success() || std::thread::panicking(), "kafka {command} failed");
    }
}

impl Drop for OwnCluster {
    fn drop(&mut self) {
        self.run("stop", &[]);
    }
}
