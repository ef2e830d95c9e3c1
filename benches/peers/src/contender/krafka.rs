//! krafka, whose records are slices of the response. It always checks CRCs.

use std::time::Duration;

use anyhow::Result;
use krafka::{
    ConsumerRecord, Kafka,
    auth::{AuthConfig, TlsConfig},
    consumer::{AutoOffsetReset, IsolationLevel},
};

use super::{PASSWORD, Task, USER};
use crate::{
    columns::{BATCH_ROWS, Columns, Row, Value},
    meter::Meter,
};

/// More than any response holds. What does not fit the read-ahead, it drops and fetches again.
const READ_AHEAD_RECORDS: i32 = 1_000_000;

pub async fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let mut kafka = Kafka::builder(&task.brokers);
    if let Some(ca) = &task.ca {
        let tls = TlsConfig::new().with_ca_cert(ca);
        kafka = kafka.security(AuthConfig::sasl_plain(USER, PASSWORD).with_tls(tls));
    }
    let kafka = kafka.connect().await?;
    let consumer = kafka
        .consumer(&task.group)
        .auto_offset_reset(AutoOffsetReset::Earliest)
        .isolation_level(IsolationLevel::ReadCommitted)
        .fetch_max_bytes(50 << 20)
        .max_partition_fetch_bytes(1 << 20)
        .max_poll_records(BATCH_ROWS as i32)
        .max_buffered_records(READ_AHEAD_RECORDS)
        .metrics_push(false)
        .build()
        .await?;
    consumer.subscribe([&task.topic]).await?;

    let mut columns = Columns::new(task);
    while !meter.is_done() {
        for record in &consumer.poll(Duration::from_secs(1)).await? {
            push(&mut columns, record);
            if columns.is_due() {
                meter.accept(&columns.seal()?);
            }
        }
    }
    consumer.commit().await?;
    Ok(consumer.close().await?)
}

fn push(columns: &mut Columns, record: &ConsumerRecord) {
    let row = Row {
        partition: record.partition,
        offset: record.offset,
        timestamp: (record.timestamp != -1).then_some(record.timestamp),
        key: record.key.as_deref(),
        value: record.value.as_ref().map(Value::Shared),
    };
    columns.push(row, record.headers.iter().map(|(key, value)| (key.as_str(), value.as_deref())));
}
