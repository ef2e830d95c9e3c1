//! rdkafka: the plain producer, polled once a batch.

use std::time::Duration;

use anyhow::Result;
use arrow_array::RecordBatch;
use rdkafka::{
    ClientConfig,
    producer::{BaseProducer, BaseRecord, Producer},
};

use super::{COMMON_SETTINGS, keys_and_values};
use crate::{cluster::send, contender::Task};

const TUNING: [(&str, &str); 3] = [
    ("partitioner", "murmur2_random"),
    // Spares it an event for each batch that is confirmed.
    ("delivery.report.only.error", "true"),
    ("queue.buffering.max.kbytes", "65536"),
];

pub fn produce(task: &Task, batches: impl Iterator<Item = RecordBatch>) -> Result<()> {
    let mut config = ClientConfig::new();
    for (key, value) in COMMON_SETTINGS.into_iter().chain(TUNING) {
        config.set(key, value);
    }
    let producer: BaseProducer = config.set("bootstrap.servers", &task.brokers).create()?;
    for batch in batches {
        let [keys, values] = keys_and_values(&batch);
        for row in 0..batch.num_rows() {
            send(
                &producer,
                BaseRecord::to(&task.topic).key(keys.value(row)).payload(values.value(row)),
            )?;
        }
        producer.poll(Duration::ZERO);
    }
    Ok(producer.flush(Duration::from_secs(60))?)
}
