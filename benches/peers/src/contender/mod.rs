//! The clients under comparison, one to a file, and the task they all get.

mod kacrab;
mod kafletch;
mod rdkafka;

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use clap::{Args, ValueEnum};
use tokio::runtime;

use crate::{meter::Meter, workload::Workload};

/// kafletch's defaults, under the names that both peers know them by.
const COMMON_SETTINGS: [(&str, &str); 8] = [
    ("auto.offset.reset", "earliest"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("fetch.min.bytes", "1"),
    ("fetch.max.bytes", "52428800"),
    ("max.partition.fetch.bytes", "1048576"),
    ("enable.auto.commit", "true"),
    ("auto.commit.interval.ms", "5000"),
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Contender {
    Kafletch,
    Rdkafka,
    Kacrab,
}

/// Join the group, turn the whole topic into batches, commit, and leave.
#[derive(Args, Clone)]
pub struct Task {
    pub brokers: String,
    pub topic: String,
    pub group: String,
    /// How many records the topic holds, which tells the peers when to stop.
    pub records: i64,
    pub workload: Workload,
}

impl Contender {
    pub fn consume(self, task: &Task, meter: &mut Meter) -> Result<()> {
        match self {
            Self::Kafletch => on_this_thread(kafletch::consume(task, meter)),
            Self::Rdkafka => rdkafka::consume(task, meter),
            Self::Kacrab => on_this_thread(kacrab::consume(task, meter)),
        }
    }
}

impl Display for Contender {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Kafletch => "kafletch",
            Self::Rdkafka => "rdkafka",
            Self::Kacrab => "kacrab",
        })
    }
}

impl Task {
    fn peer_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        [("bootstrap.servers", self.brokers.as_str()), ("group.id", self.group.as_str())]
            .into_iter()
            .chain(COMMON_SETTINGS)
    }
}

pub fn on_this_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
