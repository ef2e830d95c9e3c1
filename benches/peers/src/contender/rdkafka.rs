//! rdkafka: a polled `BaseConsumer`, its borrowed bytes copied straight into the builders.

use std::time::Duration;

use anyhow::Result;
use arrow_array::{ArrayRef, RecordBatch};
use kafletch::Format;
use rdkafka::{
    ClientConfig, Message,
    consumer::{BaseConsumer, CommitMode, Consumer},
    message::{BorrowedMessage, Headers},
};

use super::Task;
use crate::{
    columns::{Columns, Row},
    decoders::Decoder,
    meter::Meter,
};

const TUNING: [(&str, &str); 3] = [
    // By default a full queue stops fetching for a whole second.
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "500"),
    // Offsets are stored once a batch instead of once a message.
    ("enable.auto.offset.store", "false"),
];

pub fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let mut config = ClientConfig::new();
    for (name, value) in TUNING.into_iter().chain(task.peer_settings()) {
        config.set(name, value);
    }
    let consumer: BaseConsumer = config.create()?;
    consumer.subscribe(&[&task.topic])?;

    let mut columns = Columns::new(&task.topic);
    let format = task.workload.format;
    let mut decoder = (format != Format::Bytes).then(|| Decoder::new(format)).transpose()?;
    let mut unread = task.records;
    while unread > 0 {
        let Some(message) = consumer.poll(Duration::from_secs(1)) else {
            continue;
        };
        push(&mut columns, decoder.as_mut(), &message?)?;
        unread -= 1;
        if columns.is_full() || unread == 0 {
            let values = decoder.as_mut().map(Decoder::seal).transpose()?;
            meter.accept(&with_values(columns.seal()?, values)?);
            consumer.store_offsets(&consumer.position()?)?;
        }
    }
    Ok(consumer.commit(&consumer.position()?, CommitMode::Sync)?)
}

fn with_values(batch: RecordBatch, values: Option<ArrayRef>) -> Result<RecordBatch> {
    let Some(values) = values else { return Ok(batch) };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let replaced = columns.map(|(field, column)| {
        (field.name(), if field.name() == "value" { &values } else { column }.clone())
    });
    Ok(RecordBatch::try_from_iter(replaced)?)
}

fn push(
    columns: &mut Columns,
    decoder: Option<&mut Decoder>,
    message: &BorrowedMessage<'_>,
) -> Result<()> {
    let value = match decoder {
        Some(decoder) => decoder.push(message.payload().unwrap_or_default()).map(|()| None)?,
        None => message.payload(),
    };
    let row = Row {
        partition: message.partition(),
        offset: message.offset(),
        timestamp: message.timestamp().to_millis(),
        key: message.key(),
        value,
    };
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    columns.push(row, headers.map(|header| (header.key, header.value)));
    Ok(())
}
