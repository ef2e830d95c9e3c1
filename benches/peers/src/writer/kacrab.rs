//! kacrab: each record shares the bytes of its Arrow buffer.

use std::{collections::VecDeque, sync::Arc};

use anyhow::Result;
use arrow_array::{BinaryArray, RecordBatch};
use bytes::Bytes;
use kacrab::producer::{Producer, ProducerRecord};

use super::{COMMON_SETTINGS, keys_and_values};
use crate::contender::Task;

const TUNING: [(&str, &str); 3] = [
    // The default pins the socket's buffer at 128 KiB. The other two let the kernel size it.
    ("send.buffer.bytes", "-1"),
    ("buffer.memory", "67108864"),
    ("max.request.size", "4194304"),
];

/// Its `send` never waits, and its own requests for metadata fail while five writes are in flight.
const WINDOW_BYTES: usize = 4 << 20;

pub async fn produce(task: &Task, batches: impl Iterator<Item = RecordBatch>) -> Result<()> {
    let brokers = ("bootstrap.servers", task.brokers.as_str());
    let producer =
        Producer::from_map(COMMON_SETTINGS.into_iter().chain(TUNING).chain([brokers])).await?;
    let topic: Arc<str> = task.topic.as_str().into();
    producer.partitions_for(&topic).await?;

    let mut window = VecDeque::new();
    for batch in batches {
        let [keys, values] = keys_and_values(&batch);
        let mut last = None;
        for (key, value) in cells(keys).zip(cells(values)) {
            last =
                Some(producer.send(ProducerRecord::topic_key_value(topic.clone(), key, value))?);
        }
        window.extend(last);
        if window.len() * values.values().len() > WINDOW_BYTES
            && let Some(oldest) = window.pop_front()
        {
            oldest.await?;
        }
        tokio::task::yield_now().await;
    }
    Ok(producer.close().await?)
}

fn cells(column: &BinaryArray) -> impl Iterator<Item = Bytes> {
    let bytes = Bytes::from(column.values().clone());
    column.offsets().windows(2).map(move |ends| bytes.slice(ends[0] as usize..ends[1] as usize))
}
