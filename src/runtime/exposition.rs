//! Giving the tasks' metrics to prometheus-client, which writes them as text.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::{Metric, TaskState, TaskStatus};
use crate::partition::TopicPartition;

pub const METRICS_MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

const STATE: Metric = Metric::new("task_state", "1 for the state that the task is in.");
const LAG: Metric =
    Metric::new("partition_lag", "Offsets between what is acked and the end of the log.");
const STUCK: Metric =
    Metric::new("partition_stuck_seconds", "For how long the partition has been stuck, or 0.");

type Labels = Vec<(&'static str, String)>;
type Samples = Vec<(Labels, Sample)>;

/// The samples of each metric, by its name.
#[derive(Debug, Default)]
struct Families(BTreeMap<&'static str, (Metric, Samples)>);

#[derive(Debug)]
enum Sample {
    Counter(ConstCounter),
    Gauge(ConstGauge<u64>),
    Histogram(prometheus_client::metrics::histogram::Histogram),
}

/// Writes the tasks' metrics, and those that `registry` has already, in Prometheus's text format.
pub fn render_metrics(tasks: &[TaskStatus], mut registry: Registry) -> String {
    let mut families = Families::default();
    for task in tasks {
        families.add_task(task);
    }
    registry.sub_registry_with_prefix("kafletch").register_collector(Box::new(families));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry).expect("writing to memory does not fail");
    text
}

impl Families {
    fn add_task(&mut self, task: &TaskStatus) {
        let labels = |more: &[(&'static str, String)]| {
            [&[("stream", task.stream.clone()), ("task", task.task.to_string())], more].concat()
        };
        let of_partition = |it: &TopicPartition| {
            labels(&[("topic", it.topic().into()), ("partition", it.partition.to_string())])
        };
        let gauge = |value| Sample::Gauge(ConstGauge::new(value));

        let mut readings = task.readings.clone();
        Metric::COMMON.iter().for_each(|metric| readings.add(*metric, 0));
        for (metric, value) in readings.values.into_values() {
            let counter = Sample::Counter(ConstCounter::new(value));
            self.add(metric, labels(&[]), if metric.is_counter() { counter } else { gauge(value) });
        }
        for (metric, histogram) in task.histograms.values() {
            self.add(*metric, labels(&[]), Sample::Histogram(histogram.clone()));
        }
        for state in TaskState::NAMES {
            let is_current = state == task.state.name();
            self.add(STATE, labels(&[("state", state.into())]), gauge(is_current.into()));
        }
        let health = readings.health;
        for (partition, lag) in &health.lags {
            self.add(LAG, of_partition(partition), gauge(*lag));
        }
        for partition in BTreeSet::from_iter(health.lags.keys().chain(health.stuck.keys())) {
            let age = health.stuck.get(partition).map_or(0, |since| since.elapsed().as_secs());
            self.add(STUCK, of_partition(partition), gauge(age));
        }
    }

    fn add(&mut self, metric: Metric, labels: Labels, sample: Sample) {
        self.0.entry(metric.name).or_insert((metric, Vec::new())).1.push((labels, sample));
    }
}

impl Sample {
    fn metric(&self) -> &dyn EncodeMetric {
        match self {
            Self::Counter(counter) => counter,
            Self::Gauge(gauge) => gauge,
            Self::Histogram(histogram) => histogram,
        }
    }
}

impl Collector for Families {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (Metric { name, help }, samples) in self.0.values() {
            // The encoder adds the suffix of counters itself.
            let name = name.strip_suffix("_total").unwrap_or(name);
            let kind = samples[0].1.metric().metric_type();
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, sample) in samples {
                sample.metric().encode(family.encode_family(labels)?)?;
            }
        }
        Ok(())
    }
}
