//! Receives a contender's batches, and measures the process that made them.

use std::{
    fs,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use serde::{Deserialize, Serialize};

use crate::digest::{Depth, Digest};

#[derive(Serialize, Deserialize)]
pub struct Measurement {
    pub digest: Digest,
    /// User and system time of all threads, from the start of the process to the closed client.
    pub cpu: Duration,
    /// From the first batch to the last, which leaves out joining and leaving the group.
    pub reading: Duration,
    /// The rows that arrived during `reading`: all but those of the first batch.
    pub rows_while_reading: i64,
    pub peak_rss_kib: u64,
}

impl Measurement {
    /// Of writing, from connecting to the last confirmation. The digest is left for a reader to make.
    pub fn of(rows: i64, work: impl FnOnce() -> Result<()>) -> Result<Self> {
        let (cpu_before, started) = (cpu_time()?, Instant::now());
        work()?;
        let (cpu, reading) = (cpu_time()? - cpu_before, started.elapsed());
        Ok(Self {
            digest: Digest::default(),
            cpu,
            reading,
            rows_while_reading: rows,
            peak_rss_kib: peak_rss_kib()?,
        })
    }
}

pub struct Meter {
    depth: Depth,
    digest: Digest,
    first: Option<Mark>,
    last: Option<Mark>,
}

/// How many rows had arrived by when.
#[derive(Clone, Copy)]
struct Mark {
    at: Instant,
    rows: i64,
}

impl Meter {
    pub fn new(depth: Depth) -> Self {
        Self { depth, digest: Digest::default(), first: None, last: None }
    }

    pub fn accept(&mut self, batch: &RecordBatch) {
        self.digest.add(batch, self.depth);
        self.last = Some(Mark { at: Instant::now(), rows: self.digest.rows });
        self.first = self.first.or(self.last);
    }

    pub fn finish(self) -> Result<Measurement> {
        let (first, last) = self.first.zip(self.last).context("no batch arrived")?;
        Ok(Measurement {
            digest: self.digest,
            cpu: cpu_time()?,
            reading: last.at - first.at,
            rows_while_reading: last.rows - first.rows,
            peak_rss_kib: peak_rss_kib()?,
        })
    }
}

fn cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    let micros = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(Duration::from_micros(micros.try_into()?))
}

/// Not `ru_maxrss`: that survives `exec`, so it would count the parent that filled the topics.
fn peak_rss_kib() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status").context("peak RSS needs Linux")?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok())
        .context("/proc/self/status has no VmHWM")
}
