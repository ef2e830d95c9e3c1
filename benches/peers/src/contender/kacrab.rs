//! kacrab, whose records are slices of the response.

use std::{str, time::Duration};

use anyhow::Result;
use kacrab::consumer::{Consumer, ConsumerRecord};

use super::Task;
use crate::{
    columns::{Columns, Row, Value},
    meter::Meter,
};

pub async fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let mut consumer = Consumer::from_map(task.java_settings()).await?;
    consumer.subscribe([&task.topic])?;

    let mut columns = Columns::new(task);
    while !meter.is_done() {
        for record in &consumer.poll(Duration::from_secs(1)).await? {
            push(&mut columns, record);
            if columns.is_due() {
                meter.accept(&columns.seal()?);
            }
        }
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
        value: record.value.as_ref().map(Value::Shared),
    };
    let headers = record.headers.iter().map(|header| {
        let key = str::from_utf8(&header.key).expect("the workloads' header keys are UTF-8");
        (key, header.value.as_deref())
    });
    columns.push(row, headers);
}
