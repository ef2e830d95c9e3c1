//! rdkafka: a polled `BaseConsumer`, its borrowed bytes copied straight into the builders.

use std::time::{Duration, Instant};

use anyhow::Result;
use arrow_array::{ArrayRef, RecordBatch};
use kafletch::Format;
use rdkafka::{
    ClientConfig, Message,
    consumer::{BaseConsumer, CommitMode, Consumer},
    message::{BorrowedMessage, Headers},
};

use super::{PASSWORD, Task, USER};
use crate::{
    columns::{Columns, Row, Value},
    decoders::Decoder,
    meter::Meter,
};

const TUNING: [(&str, &str); 4] = [
    // By default a full queue stops fetching for a whole second.
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "500"),
    ("socket.nagle.disable", "true"),
    // Offsets are stored now and then, instead of once a message.
    ("enable.auto.offset.store", "false"),
];

/// Storing goes over every partition, which is too dear for each batch when there are a thousand.
const STORE_INTERVAL: Duration = Duration::from_secs(1);

pub fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let consumer = subscribe(task)?;
    let mut columns = Columns::copying(task);
    let format = task.workload.format();
    let mut decoder = (format != Format::Bytes).then(|| Decoder::new(format)).transpose()?;
    let mut stored_at = Instant::now();
    while !meter.is_done() {
        let Some(message) = consumer.poll(Duration::from_secs(1)) else {
            continue;
        };
        push(&mut columns, decoder.as_mut(), &message?)?;
        if columns.is_due() {
            let values = decoder.as_mut().map(Decoder::seal).transpose()?;
            meter.accept(&with_values(columns.seal()?, values)?);
            if meter.is_done() || stored_at.elapsed() >= STORE_INTERVAL {
                consumer.store_offsets(&consumer.position()?)?;
                stored_at = Instant::now();
            }
        }
    }
    Ok(consumer.commit(&consumer.position()?, CommitMode::Sync)?)
}

pub fn subscribe(task: &Task) -> Result<BaseConsumer> {
    let mut config = ClientConfig::new();
    for (name, value) in TUNING.into_iter().chain(task.peer_settings()) {
        config.set(name, value);
    }
    if let Some(ca) = &task.ca {
        config
            .set("security.protocol", "sasl_ssl")
            .set("ssl.ca.location", ca)
            .set("sasl.mechanism", "PLAIN")
            .set("sasl.username", USER)
            .set("sasl.password", PASSWORD);
    }
    let consumer: BaseConsumer = config.create()?;
    consumer.subscribe(&[&task.topic])?;
    Ok(consumer)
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
        None => message.payload().map(Value::Borrowed),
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
