//! `KafkaInput` and `KafkaOutput` as parts of a task.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::consumer::{Outputs, Position, Provenance};
use crate::error::{Error, Result};
use crate::input::{Ack, Event, KafkaInput, Waiting};
use crate::output::KafkaOutput;
use crate::partition::TopicPartition;
use crate::runtime::{AnySink, AnySource, Probe, Scope};

pub struct KafkaSource {
    input: KafkaInput,
    /// The offset of each partition's first row.
    starts: HashMap<TopicPartition, i64>,
}

impl KafkaSource {
    pub fn boxed(input: KafkaInput) -> Box<dyn AnySource> {
        Box::new(Self { input, starts: HashMap::new() })
    }
}

impl AnySource for KafkaSource {
    fn next_event(&mut self) -> BoxFuture<'_, Result<Option<Event>>> {
        Box::pin(async {
            let event = self.input.next_event().await?;
            if let Some(Event::Batch(_, ack)) = &event {
                for segment in ack.segments() {
                    self.starts.entry(segment.partition.clone()).or_insert(segment.offsets.start);
                }
            }
            Ok(event)
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        self.input.close().boxed()
    }

    fn has_progressed(&self) -> bool {
        self.input.partitions().iter().any(|it| {
            self.starts.get(&it.partition).is_some_and(|start| it.frontier > Some(*start))
        })
    }

    /// The member stays in its group and follows its rebalances. Their events wait for the task.
    /// Fetching stops when the buffer is full. A pause would drop that after each slow write.
    fn stand_by(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let _waiting = Waiting::begin(self.input.consumer());
            pending().await
        })
    }

    fn provenance(&self, at: &TopicPartition) -> Option<Provenance> {
        self.input.consumer().with(|consumer| consumer.provenance(at))
    }

    fn start(&self, at: &TopicPartition, outputs: Outputs) {
        self.input.consumer().with(|consumer| consumer.set_output_offsets(at, outputs));
    }

    fn frontiers(&self) -> Vec<(TopicPartition, Position)> {
        self.input.consumer().with(|consumer| consumer.frontiers())
    }
}

pub struct KafkaSink {
    output: KafkaOutput,
    /// If it is paired, how soon after a write the other sinks must be flushed for it to commit.
    time_limit: Option<Duration>,
    due_at: Option<Instant>,
}

impl KafkaSink {
    pub fn boxed(output: KafkaOutput) -> Box<dyn AnySink> {
        let transaction =
            output.client.settings().transaction.as_ref().filter(|_| output.is_paired());
        Box::new(Self { time_limit: transaction.map(|it| it.timeout / 4), output, due_at: None })
    }
}

impl AnySink for KafkaSink {
    fn write(&mut self, batch: RecordBatch, ack: Ack) -> BoxFuture<'_, Result<()>> {
        self.due_at = self.due_at.or(self.time_limit.map(|time_limit| Instant::now() + time_limit));
        Box::pin(async move {
            if let Err(error) = self.output.forward_failure.take().or_else(tolerate) {
                ack.undo();
                return Err(error);
            }
            self.output.forward(&batch, ack).await
        })
    }

    fn flush(&mut self, _: Scope) -> BoxFuture<'_, Result<()>> {
        self.due_at = None;
        Box::pin(async { self.output.commit().await.or_else(tolerate) })
    }

    fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    fn commits_offsets(&self) -> bool {
        self.time_limit.is_some()
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        self.output.close().boxed()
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

pub fn probe(input: Option<&KafkaInput>, outputs: &[KafkaOutput]) -> Probe {
    let consumer = input.map(|input| Arc::clone(input.consumer()));
    let producers: Vec<_> = outputs.iter().map(|output| output.client.producer.clone()).collect();
    Box::new(move |counters, gauges| {
        if let Some((stats, health)) =
            consumer.as_ref().map(|it| it.with(|it| (it.stats(), it.health(Instant::now()))))
        {
            counters.fetched_bytes += stats.fetched_bytes;
            counters.commits += stats.commits;
            counters.rebalances += stats.rebalances;
            counters.retries += stats.retries;
            counters.data_losses += stats.data_losses;
            counters.tombstones_skipped += stats.tombstones_skipped;
            counters.records_skipped += stats.records_skipped;
            counters.records_dead_lettered += stats.records_dead_lettered;
            gauges.input_buffer_bytes = stats.buffered_bytes;
            gauges.add_health(health);
        }
        producers.iter().for_each(|it| it.with(|it| counters.add_output(it, gauges)));
    })
}
