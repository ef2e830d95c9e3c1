//! Confluent's Rust client, with the deserializer that copies nothing.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use confluent_kafka::{
    common::{
        header::{Header, Headers},
        serialization::BytesDeserializer,
    },
    consumer::{Consumer, ConsumerConfig, ConsumerRecord, KafkaConsumer},
};

use super::Task;
use crate::{
    columns::{Columns, Row, Value},
    meter::Meter,
};

pub async fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    // It has no other.
    let protocol = ("group.protocol".to_owned(), "consumer".to_owned());
    let config =
        ConsumerConfig::new(&task.java_settings().into_iter().chain([protocol]).collect())?;
    let mut consumer =
        KafkaConsumer::new(config, BytesDeserializer::new(), BytesDeserializer::new())?;
    consumer.subscribe_with_topics(vec![task.topic.clone()]).await?;

    let mut columns = Columns::new(task);
    while !meter.is_done() {
        for record in &consumer.poll(Duration::from_secs(1)).await? {
            push(&mut columns, record);
            if columns.is_due() {
                meter.accept(&columns.seal()?);
            }
        }
    }
    consumer.commit_sync().await?;
    Ok(consumer.close().await?)
}

fn push(columns: &mut Columns, record: &ConsumerRecord<Bytes, Bytes>) {
    let row = Row {
        partition: record.partition(),
        offset: record.offset(),
        timestamp: (record.timestamp() != -1).then_some(record.timestamp()),
        key: record.key().map(Bytes::as_ref),
        value: record.value().map(Value::Shared),
    };
    columns.push(row, record.headers().iter().map(|header| (header.key(), header.value())));
}
