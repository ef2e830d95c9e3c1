//! What Kafka's clients count, as a task's metrics.

use tokio::time::Instant;

use crate::consumer::Consumer;
use crate::pipeline::{Metric, Readings};
use crate::producer::Producer;

pub fn read_consumer(consumer: &mut Consumer, readings: &mut Readings) {
    let (stats, health) = (consumer.stats(), consumer.health(Instant::now()));
    readings.add(Metric::FETCHED_BYTES, stats.fetched_bytes);
    readings.add(Metric::COMMITS, stats.commits);
    readings.add(Metric::REBALANCES, stats.rebalances);
    readings.add(Metric::REQUEST_ERRORS, stats.retries);
    readings.add(Metric::DATA_LOSSES, stats.data_losses);
    readings.add(Metric::TOMBSTONES_SKIPPED, stats.tombstones_skipped);
    readings.add(Metric::RECORDS_SKIPPED, stats.records_skipped);
    readings.add(Metric::RECORDS_DEAD_LETTERED, stats.records_dead_lettered);
    readings.add(Metric::INPUT_BUFFER_BYTES, stats.buffered_bytes);
    if let Some(since) = health.outage_since {
        readings.outage(since);
    }
    for (partition, since) in health.stuck {
        readings.stuck(partition, since);
    }
    for (partition, lag) in health.lags {
        readings.lag(partition, lag);
    }
}

pub fn read_producer(producer: &mut Producer, readings: &mut Readings) {
    let stats = producer.stats();
    readings.add(Metric::RECORDS_WRITTEN, stats.records);
    readings.add(Metric::WRITTEN_BYTES, stats.bytes);
    readings.add(Metric::COMMITS, stats.commits);
    readings.add(Metric::ABORTS, stats.aborts);
    readings.add(Metric::REQUEST_ERRORS, stats.retries);
    readings.add(Metric::OUTPUT_BUFFER_BYTES, stats.buffered_bytes);
    if let Some(since) = producer.failing_since() {
        readings.outage(since);
    }
}
