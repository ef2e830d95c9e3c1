//! Prometheus's text format.

use std::collections::BTreeSet;
use std::fmt::Write;

use tokio::time::Instant;

use crate::consumer::Health;
use crate::partition::TopicPartition;
use crate::runtime::{TaskState, TaskStatus};

/// A metric's name after `kafletch_`, its help text, and its value. Counters end in `_total`.
type Metric = (&'static str, &'static str, fn(&TaskStatus) -> u64);

const METRICS: &[Metric] = &[
    ("records_read_total", "Rows read, counting those read again.", |it| it.rows),
    ("fetched_bytes_total", "Bytes fetched from Kafka, before decompression.", |it| {
        it.counters.fetched_bytes
    }),
    ("records_written_total", "Records that Kafka has confirmed.", |it| {
        it.counters.records_written
    }),
    ("written_bytes_total", "Bytes that Kafka has confirmed, before compression.", |it| {
        it.counters.bytes_written
    }),
    ("tombstones_skipped_total", "Tombstones that made no row.", |it| {
        it.counters.tombstones_skipped
    }),
    ("records_skipped_total", "Bad records that were left out.", |it| it.counters.records_skipped),
    ("records_dead_lettered_total", "Records that went to the dead-letter topic.", |it| {
        it.counters.records_dead_lettered
    }),
    ("trigger_calls_total", "Calls of the trigger, counting retries.", |it| it.counters.calls),
    ("trigger_failures_total", "Calls of the trigger that have failed.", |it| {
        it.counters.calls_failed
    }),
    ("trigger_records_total", "Records in the calls that have succeeded.", |it| {
        it.counters.records_delivered
    }),
    ("commits_total", "Commits of offsets and of transactions.", |it| it.counters.commits),
    ("aborts_total", "Transactions aborted.", |it| it.counters.aborts),
    ("rebalances_total", "Generations of the group that the task has been in.", |it| {
        it.counters.rebalances
    }),
    ("request_errors_total", "Requests to Kafka that failed and were tried again.", |it| {
        it.counters.retries
    }),
    ("data_losses_total", "Times that records were gone before they were read.", |it| {
        it.counters.data_losses
    }),
    ("task_errors_total", "Times that the task has failed.", |it| it.failures),
    ("kafka_outage_seconds", "For how long requests to Kafka have been failing, or 0.", |it| {
        age(it.gauges.health.outage_since)
    }),
    ("input_buffer_bytes", "Bytes fetched and not yet read.", |it| it.gauges.input_buffer_bytes),
    ("output_buffer_bytes", "Bytes that the outputs hold in memory.", |it| {
        it.gauges.output_buffer_bytes
    }),
];

const STATES: [&str; 6] = ["starting", "running", "restarting", "failed", "finished", "stalled"];

pub fn state_name(state: &TaskState) -> &'static str {
    STATES[match state {
        TaskState::Starting => 0,
        TaskState::Running => 1,
        TaskState::Restarting(_) => 2,
        TaskState::Failed(_) => 3,
        TaskState::Finished => 4,
        TaskState::Stalled => 5,
    }]
}

pub fn render(tasks: &[TaskStatus]) -> String {
    let mut text = String::new();
    let mut family =
        |name: &str, help: &str, samples: &dyn Fn(&TaskStatus) -> Vec<(String, u64)>| {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            _ = writeln!(text, "# HELP kafletch_{name} {help}\n# TYPE kafletch_{name} {kind}");
            for task in tasks {
                let (stream, number) = (escape(&task.stream), task.task);
                for (labels, value) in samples(task) {
                    _ = writeln!(
                        text,
                        r#"kafletch_{name}{{stream="{stream}",task="{number}"{labels}}} {value}"#
                    );
                }
            }
        };
    for (name, help, value) in METRICS {
        family(name, help, &|task| vec![(String::new(), value(task))]);
    }
    family("task_state", "1 for the state that the task is in.", &|task| {
        STATES
            .map(|state| {
                (format!(r#",state="{state}""#), (state == state_name(&task.state)).into())
            })
            .into()
    });
    family("partition_lag", "Offsets between what is acked and the end of the log.", &|task| {
        task.gauges.health.lags.iter().map(|(at, lag)| (labels_of(at), *lag)).collect()
    });
    family(
        "partition_stuck_seconds",
        "For how long the partition has been stuck, or 0.",
        &|task| {
            let Health { lags, stuck, .. } = &task.gauges.health;
            let partitions = BTreeSet::from_iter(lags.keys().chain(stuck.keys()));
            partitions.into_iter().map(|at| (labels_of(at), age(stuck.get(at).copied()))).collect()
        },
    );
    text
}

fn labels_of(at: &TopicPartition) -> String {
    format!(r#",topic="{}",partition="{}""#, escape(at.topic()), at.partition)
}

fn age(since: Option<Instant>) -> u64 {
    since.map_or(0, |since| since.elapsed().as_secs())
}

pub fn escape(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}
