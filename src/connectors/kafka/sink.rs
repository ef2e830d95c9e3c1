//! A `KafkaOutput` to one topic as a task's sink.

use std::time::Duration;

use arrow_array::RecordBatch;
use tokio::time::Instant;

use super::readings::read_producer;
use crate::pipeline::{Metrics, Sink};
use crate::{Ack, Error, KafkaOutput, Result};

pub struct KafkaSink {
    output: KafkaOutput,
    /// If it commits the input's offsets, how soon after a write the other sinks must be flushed.
    time_limit: Option<Duration>,
}

impl KafkaSink {
    pub fn new(output: KafkaOutput, metrics: &Metrics) -> Self {
        let producer = output.client.producer.clone();
        metrics.probe(move |readings| producer.with(|it| read_producer(it, readings)));
        let transaction =
            output.client.settings().transaction.as_ref().filter(|_| output.is_paired());
        Self { time_limit: transaction.map(|it| it.timeout / 4), output }
    }
}

impl Sink for KafkaSink {
    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        if let Err(error) = self.output.forward_failure.take().or_else(tolerate) {
            ack.undo();
            return Err(error);
        }
        self.output.forward(&batch, ack).await
    }

    async fn flush(&mut self) -> Result<()> {
        self.output.commit().await.or_else(tolerate)
    }

    fn flush_interval(&self) -> Duration {
        self.output.client.settings().linger
    }

    /// The output acks by itself, so only a transaction that waits for other sinks needs a flush.
    fn next_deadline(&self, first_write: Option<Instant>) -> Option<Instant> {
        Some(first_write? + self.time_limit?)
    }

    fn commits_offsets(&self) -> bool {
        self.time_limit.is_some()
    }

    async fn close(&mut self) -> Result<()> {
        self.output.close().await
    }
}

/// Rows that failed are undone, so the task need not restart to get them again. It does after an
/// outage, so that this shows in its state and counts towards `max_retries`.
fn tolerate(error: Error) -> Result<()> {
    fn is_outage(error: &Error) -> bool {
        match error {
            Error::Undone { cause } | Error::TransactionAborted { cause } => is_outage(cause),
            Error::RowsNotWritten { failures } => failures.iter().any(|it| is_outage(&it.cause)),
            _ => matches!(error, Error::DeliveryTimeout { .. }),
        }
    }
    if !error.is_retriable() || is_outage(&error) {
        return Err(error);
    }
    tracing::debug!("{error}");
    Ok(())
}
