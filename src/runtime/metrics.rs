//! Naming metrics, and adding up what the parts of a task report.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::consumer::{FAILURE_GRACE, Health};
use crate::partition::TopicPartition;

/// The name and the help text of a metric. It is served with the prefix `kafletch_` and the labels
/// `stream` and `task`. One whose name ends in `_total` is a counter.
///
/// ```
/// use kafletch::pipeline::Metric;
///
/// const FILES: Metric = Metric::new("files_published_total", "Files that were published.");
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Metric {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
}

/// What the parts of one task report at one moment. Values of the same metric add up.
#[derive(Debug, Clone, Default)]
pub struct Readings {
    pub(super) values: BTreeMap<&'static str, (Metric, u64)>,
    pub(super) health: Health,
}

/// Declares the metrics that every task has, each with its help text as its documentation.
macro_rules! common_metrics {
    ($($constant:ident = $name:literal, $help:literal;)*) => {
        impl Metric {
            $(#[doc = $help] pub const $constant: Self = Self::new($name, $help);)*

            pub(super) const COMMON: &[Self] = &[$(Self::$constant),*];
        }
    };
}

common_metrics! {
    RECORDS_READ = "records_read_total",
        "Rows read, counting those read again.";
    FETCHED_BYTES = "fetched_bytes_total",
        "Bytes fetched from Kafka, before decompression.";
    RECORDS_FILTERED = "records_filtered_total",
        "Rows that a processor has left out.";
    RECORDS_WRITTEN = "records_written_total",
        "Records that Kafka has confirmed.";
    WRITTEN_BYTES = "written_bytes_total",
        "Bytes that Kafka has confirmed, before compression.";
    TOMBSTONES_SKIPPED = "tombstones_skipped_total",
        "Tombstones that made no row.";
    RECORDS_SKIPPED = "records_skipped_total",
        "Bad records that were left out.";
    RECORDS_DEAD_LETTERED = "records_dead_lettered_total",
        "Records that went to the dead-letter topic.";
    COMMITS = "commits_total",
        "Commits of offsets and of transactions.";
    ABORTS = "aborts_total",
        "Transactions aborted.";
    REBALANCES = "rebalances_total",
        "Generations of the group that the task has been in.";
    REQUEST_ERRORS = "request_errors_total",
        "Requests to Kafka that failed and were tried again.";
    DATA_LOSSES = "data_losses_total",
        "Times that records were gone before they were read.";
    TASK_ERRORS = "task_errors_total",
        "Times that the task has failed.";
    KAFKA_OUTAGE = "kafka_outage_seconds",
        "For how long requests to Kafka have been failing, or 0.";
    INPUT_BUFFER_BYTES = "input_buffer_bytes",
        "Bytes fetched and not yet read.";
    OUTPUT_BUFFER_BYTES = "output_buffer_bytes",
        "Bytes that the outputs hold in memory.";
}

impl Metric {
    /// Names a metric.
    ///
    /// # Panics
    ///
    /// If the name has anything but lower-case letters, digits and underscores, or the help text
    /// has a line break or a backslash. In a `const`, that is an error at compile time.
    pub const fn new(name: &'static str, help: &'static str) -> Self {
        let (mut letters, mut text) = (name.as_bytes(), help.as_bytes());
        while let [b'a'..=b'z' | b'0'..=b'9' | b'_', rest @ ..] = letters {
            letters = rest;
        }
        while let [b' '..=b'[' | b']'.., rest @ ..] = text {
            text = rest;
        }
        assert!(letters.is_empty() && !name.is_empty(), "a metric's name must be in snake case");
        assert!(text.is_empty(), "a metric's help must be one line without a backslash");
        Self { name, help }
    }

    pub(super) fn is_counter(self) -> bool {
        self.name.ends_with("_total")
    }
}

impl Readings {
    /// Adds to a counter or a gauge.
    pub fn add(&mut self, metric: Metric, value: u64) {
        let (_, sum) = self.values.entry(metric.name).or_insert((metric, 0));
        *sum = sum.saturating_add(value);
    }

    /// Reports how many offsets of a partition are not yet acked.
    pub fn lag(&mut self, partition: TopicPartition, lag: u64) {
        self.health.lags.insert(partition, lag);
    }

    /// Reports that a partition has made no progress since this time. The task then shows as
    /// stalled.
    pub fn stuck(&mut self, partition: TopicPartition, since: Instant) {
        let earliest = self.health.stuck.entry(partition).or_insert(since);
        *earliest = since.min(*earliest);
    }

    /// Reports that requests to Kafka have been failing since this time. The task shows as stalled
    /// once that has lasted 10 seconds.
    pub fn outage(&mut self, since: Instant) {
        let earliest = self.health.outage_since.get_or_insert(since);
        *earliest = since.min(*earliest);
    }

    pub(super) fn is_stalled(&self) -> bool {
        let Health { outage_since, stuck, .. } = &self.health;
        !stuck.is_empty() || outage_since.is_some_and(|since| since.elapsed() >= FAILURE_GRACE)
    }
}
