//! kacrab: each poll becomes one batch.

use std::{str, time::Duration};

use anyhow::Result;
use kacrab::consumer::{Consumer, ConsumerRecord};

use super::Task;
use crate::{
    columns::{BATCH_ROWS, Columns, Row},
    meter::Meter,
};

const TUNING: [(&str, &str); 2] = [
    // The default pins the socket's buffer at 64 KiB. The other two let the kernel size it.
    ("receive.buffer.bytes", "-1"),
    ("fetch.max.wait.ms", "500"),
];

pub async fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let batch_rows = BATCH_ROWS.to_string();
    let poll_size = ("max.poll.records", batch_rows.as_str());
    let settings = TUNING.into_iter().chain([poll_size]).chain(task.peer_settings());
    let mut consumer = Consumer::from_map(settings).await?;
    consumer.subscribe([&task.topic])?;

    let mut columns = Columns::new(&task.topic);
    let mut unread = task.records;
    while unread > 0 {
        let records = consumer.poll(Duration::from_secs(1)).await?;
        if records.is_empty() {
            continue;
        }
        for record in &records {
            push(&mut columns, record);
        }
        unread -= records.count() as i64;
        meter.accept(&columns.seal()?);
        // Lets its fetch task run while there is still something to decode, which saves it CPU.
        tokio::task::yield_now().await;
    }
    consumer.commit_sync().await?;
    consumer.close().await;
    Ok(())
}

fn push(columns: &mut Columns, record: &ConsumerRecord) {
    let row = Row {
        partition: record.partition,
        offset: record.offset,
        // Kafka writes -1 for no timestamp.
        timestamp: (record.timestamp != -1).then_some(record.timestamp),
        key: record.key.as_deref(),
        value: record.value.as_deref(),
    };
    let headers = record.headers.iter().map(|header| {
        let key = str::from_utf8(&header.key).expect("the workloads' header keys are UTF-8");
        (key, header.value.as_deref())
    });
    columns.push(row, headers);
}
