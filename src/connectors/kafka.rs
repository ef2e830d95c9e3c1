//! `KafkaInput` and `KafkaOutput` as parts of a task.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use crate::consumer::{Position, Provenance};
use crate::error::Result;
use crate::input::{Ack, Event, KafkaInput, Waiting};
use crate::output::KafkaOutput;
use crate::partition::TopicPartition;
use crate::runtime::{AnySink, AnySource, Probe, Scope};

pub struct KafkaSource(pub KafkaInput);

impl AnySource for KafkaSource {
    fn next_event(&mut self) -> BoxFuture<'_, Result<Option<Event>>> {
        self.0.next_event().boxed()
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        self.0.close().boxed()
    }

    fn progress(&self) -> Vec<(Option<TopicPartition>, i64)> {
        self.0
            .partitions()
            .into_iter()
            .filter_map(|it| Some((Some(it.partition), it.frontier?)))
            .collect()
    }

    /// The member stays in its group and follows its rebalances. Their events wait for the task.
    fn stand_by(&mut self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let _guards = (Waiting::begin(self.0.consumer()), Pause::begin(&self.0));
            pending().await
        })
    }

    fn provenance(&self, at: &TopicPartition) -> Option<Provenance> {
        self.0.consumer().with(|consumer| consumer.provenance(at))
    }

    fn start(&self, at: &TopicPartition, stored: Option<Position>) {
        self.0.consumer().with(|consumer| consumer.cue(at, stored));
    }
}

struct Pause<'a>(&'a KafkaInput);

impl<'a> Pause<'a> {
    fn begin(input: &'a KafkaInput) -> Self {
        tracing::debug!("the outputs are blocked, so the input is paused");
        input.consumer().with(|consumer| consumer.set_all_paused(true));
        Self(input)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.consumer().with(|consumer| consumer.set_all_paused(false));
    }
}

pub struct KafkaSink {
    output: KafkaOutput,
    /// If it is paired, how soon after a write the other sinks must be flushed for it to commit.
    patience: Option<Duration>,
    due_at: Option<Instant>,
}

impl KafkaSink {
    pub fn boxed(output: KafkaOutput) -> Box<dyn AnySink> {
        let transaction =
            output.client.settings().transaction.as_ref().filter(|_| output.is_paired());
        Box::new(Self { patience: transaction.map(|it| it.timeout / 4), output, due_at: None })
    }
}

impl AnySink for KafkaSink {
    fn write(&mut self, batch: RecordBatch, ack: Ack) -> BoxFuture<'_, Result<()>> {
        self.due_at = self.due_at.or(self.patience.map(|patience| Instant::now() + patience));
        Box::pin(async move { self.output.forward(&batch, ack).await })
    }

    /// Rows that failed are undone, so the task need not restart to get them again.
    fn flush(&mut self, _: Scope) -> BoxFuture<'_, Result<()>> {
        self.due_at = None;
        Box::pin(async {
            match self.output.commit().await {
                Err(error) if error.is_retriable() => tracing::warn!("{error}"),
                outcome => outcome?,
            }
            Ok(())
        })
    }

    fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    fn commits_offsets(&self) -> bool {
        self.patience.is_some()
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        self.output.close().boxed()
    }
}

pub fn probe(input: Option<&KafkaInput>, outputs: &[KafkaOutput]) -> Probe {
    let consumer = input.map(|input| Arc::clone(input.consumer()));
    let producers: Vec<_> = outputs.iter().map(|output| output.client.producer.clone()).collect();
    Box::new(move |counters, gauges| {
        if let Some((stats, partitions)) =
            consumer.as_ref().map(|it| it.with(|it| (it.stats(), it.statuses())))
        {
            counters.fetched_bytes += stats.fetched_bytes;
            counters.commits += stats.commits;
            counters.rebalances += stats.rebalances;
            counters.retries += stats.retries;
            counters.data_losses += stats.data_losses;
            counters.tombstones_skipped += stats.tombstones_skipped;
            gauges.input_buffer_bytes = stats.buffered_bytes;
            gauges.lags = partitions
                .iter()
                .filter_map(|it| Some((it.partition.clone(), it.lag()?)))
                .collect();
        }
        for stats in producers.iter().map(|producer| producer.with(|it| it.stats())) {
            counters.records_written += stats.records;
            counters.bytes_written += stats.bytes;
            counters.commits += stats.commits;
            counters.aborts += stats.aborts;
            counters.retries += stats.retries;
            gauges.output_buffer_bytes += stats.buffered_bytes;
        }
    })
}
