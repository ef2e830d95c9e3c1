//! The loop that moves batches from one source through its processors to its sinks.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow_array::RecordBatch;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, sleep, sleep_until};

use super::processor::filter_rows;
use super::{
    AnySink, AnySource, Flush, Frontiers, Job, Metric, Metrics, Processed, Processor, Stop,
};
use crate::consumer::SinkOffsets;
use crate::error::{Error, Result};
use crate::format::Originals;
use crate::input::{Ack, AckGuard, BadRecordHandler, Event};
use crate::partition::TopicPartition;
use crate::sync::maybe;

/// How long the sinks may be blocked before the source stands by.
const BLOCKED: Duration = Duration::from_secs(2);
/// How often the sinks that store offsets hear of the frontiers.
const FRONTIER_INTERVAL: Duration = Duration::from_secs(1);

const PROCESS_TIME: Metric =
    Metric::new("process_duration_seconds", "How long the processors take for a batch.");
const WRITE_TIME: Metric =
    Metric::new("write_duration_seconds", "How long the outputs take to accept a batch.");
const FLUSH_TIME: Metric =
    Metric::new("flush_duration_seconds", "How long an output takes to flush written rows.");

pub struct Task {
    source: Box<dyn AnySource>,
    processors: Vec<Box<dyn Processor>>,
    outputs: Vec<Output>,
    metrics: Metrics,
    /// The JSON text of the batches that filters have made.
    originals: Originals,
    /// Set by the acks of a source that is not Kafka.
    is_any_acked: Arc<AtomicBool>,
    /// `None` unless a sink stores offsets.
    frontiers_due_at: Option<Instant>,
    pub failed_rows: FailedRows,
    /// How many more rows it may give to the sinks.
    pub rows_left: u64,
    /// The failure that ends the task, once the rows before it are written.
    halt: Option<Error>,
}

/// What becomes of the rows that a processor fails on.
pub enum FailedRows {
    /// The first one fails the task.
    Fail,
    /// They are logged and left out. This is for a source that is not Kafka.
    Skip,
    Handle(BadRecordHandler),
}

/// A sink, and what the task knows of it.
struct Output {
    sink: Box<dyn AnySink>,
    /// The time of the first write since the last flush.
    first_write: Option<Instant>,
    stores_offsets: bool,
    writes_dead_letters: bool,
}

impl Task {
    pub fn new(
        source: Box<dyn AnySource>,
        processors: Vec<Box<dyn Processor>>,
        sinks: Vec<Box<dyn AnySink>>,
        metrics: Metrics,
    ) -> Self {
        let output = |sink: Box<dyn AnySink>| Output {
            writes_dead_letters: sink.input_needs().dead_letters,
            sink,
            first_write: None,
            stores_offsets: false,
        };
        let outputs = sinks.into_iter().map(output).collect();
        let (originals, is_any_acked, frontiers_due_at) = Default::default();
        Self {
            source,
            processors,
            outputs,
            metrics,
            originals,
            is_any_acked,
            frontiers_due_at,
            failed_rows: FailedRows::Fail,
            rows_left: u64::MAX,
            halt: None,
        }
    }

    /// Returns with everything flushed, when the source has ended, `stop` has completed, or no more
    /// rows are wanted.
    pub(super) async fn run_until(&mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let (mut stop, mut is_flushed) = (pin!(stop), true);
        loop {
            if self.rows_left == 0 {
                return self.flush(Flush::All).await;
            }
            let due_at = self.do_what_is_due().await?;
            let event = tokio::select! {
                biased;
                Some(error) = async { self.halt.take() } => Err(error),
                () = &mut stop => return self.flush(Flush::All).await,

                event = self.source.next_event() => event,
                () = maybe(due_at.map(sleep_until)) => continue,
            };
            if event.is_err()
                && let Err(error) = self.flush(Flush::Last).await
            {
                tracing::warn!("the rows before the input's failure are not all stored: {error}");
            }
            match event? {
                None if is_flushed => return self.note_frontiers(true).await,
                // A flush can have rows read again, so the source is asked once more.
                None => {
                    self.flush(Flush::All).await?;
                    is_flushed = true;
                }
                Some(Event::Batch(batch, ack)) => {
                    is_flushed = false;
                    if let Some((batch, ack)) = self.process(batch, ack).await? {
                        let (batch, ack) =
                            ack.truncate(batch, self.rows_left.try_into().unwrap_or(usize::MAX));
                        self.rows_left -= batch.num_rows() as u64;
                        self.write(batch, ack).await?;
                    }
                }
                Some(Event::Assigned(partitions)) => self.assign(&partitions).await?,
                Some(Event::Revoking(partitions) | Event::Lost(partitions)) => {
                    self.flush(Flush::Partitions(partitions)).await?;
                }
            }
        }
    }

    /// Gives the next deadline.
    async fn do_what_is_due(&mut self) -> Result<Option<Instant>> {
        let now = Instant::now();
        let is_due = |output: &Output| output.deadline().is_some_and(|at| at <= now);
        if self.outputs.iter().any(|it| it.sink.commits_offsets() && is_due(it)) {
            self.flush(Flush::All).await?;
        } else if self.outputs.iter().any(is_due) {
            let due = self.outputs.iter_mut().filter(|it| is_due(it));
            await_sinks(&mut *self.source, due.map(|it| it.flush(Flush::Due, &self.metrics)))
                .await?;
        }
        if self.frontiers_due_at.is_some_and(|at| at <= now) {
            self.note_frontiers(false).await?;
        }
        Ok(self.outputs.iter().filter_map(Output::deadline).chain(self.frontiers_due_at).min())
    }

    /// `None` if the processors leave no row.
    async fn process(
        &mut self,
        mut batch: RecordBatch,
        mut ack: Ack,
    ) -> Result<Option<(RecordBatch, Ack)>> {
        let read = batch.num_rows();
        ack.adopt(read, self.is_any_acked.clone());
        self.metrics.count_rows(read);
        for segment in ack.segments() {
            self.metrics.note_topic(segment.partition().topic());
        }
        if self.processors.is_empty() {
            return Ok(Some((batch, ack)));
        }
        let (mut guard, started) = (AckGuard::new(ack), Instant::now());
        let mut left_out = 0;
        for (index, processor) in self.processors.iter_mut().enumerate() {
            if batch.num_rows() == 0 {
                break;
            }
            let json = ["key", "value"].map(|part| guard.get().original_json(&batch, part));
            let mut processed = processor.process_with_json(batch.clone(), json)?;
            processed.check(batch.num_rows())?;
            if let Some(&(first, _)) = processed.failures().first() {
                let handling = self.failed_rows.handle(index, &processed, guard.get());
                if let Err(error) = await_sinks(&mut *self.source, [handling].into_iter()).await {
                    self.halt = Some(error);
                    processed.truncate(first);
                    let (head, ack) = guard.into_inner().truncate(batch, first);
                    (batch, guard) = (head, AckGuard::new(ack));
                }
            }
            left_out += batch.num_rows() - processed.failures().len();
            batch = processed.apply(&batch, guard.get_mut(), &mut self.originals)?;
            left_out -= batch.num_rows();
        }
        self.metrics.observe(PROCESS_TIME, started.elapsed());
        self.metrics.count(Metric::RECORDS_FILTERED, left_out as u64);
        if batch.num_rows() == 0 {
            guard.ack();
            return Ok(None);
        }
        Ok(Some((batch, guard.into_inner())))
    }

    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        let (acks, mut writes, started) =
            (ack.fork(self.outputs.len()), Vec::new(), Instant::now());
        let may_repeat_rows = self.outputs.iter().any(|it| it.stores_offsets);
        for (output, mut ack) in self.outputs.iter_mut().zip(acks) {
            if !output.writes_dead_letters {
                ack.forget_fetched();
            }
            let mut rows = batch.clone();
            // Rows that are read again for the sake of stored offsets are not for the other sinks.
            if may_repeat_rows
                && !output.stores_offsets
                && let Some(kept) = ack.uncommitted_rows()
            {
                rows = filter_rows(&batch, kept, &mut ack, &mut self.originals)?;
                if rows.num_rows() == 0 {
                    continue;
                }
            }
            output.first_write.get_or_insert(started);
            writes.push(output.sink.write(rows, ack));
        }
        // The batch keeps its fetch response alive, which the input's budget no longer counts.
        drop(batch);
        await_sinks(&mut *self.source, writes.into_iter()).await?;
        self.metrics.observe(WRITE_TIME, started.elapsed());
        Ok(())
    }

    /// A transaction holds rows of every partition, and waits until the other sinks have them all.
    async fn flush(&mut self, reason: Flush) -> Result<()> {
        let has_transaction = self.outputs.iter().any(|it| it.sink.commits_offsets());
        let reason = if has_transaction { Flush::All } else { reason };
        for commits_offsets in [false, true] {
            let outputs =
                self.outputs.iter_mut().filter(|it| it.sink.commits_offsets() == commits_offsets);
            let flushes = outputs.map(|it| it.flush(reason.clone(), &self.metrics));
            await_sinks(&mut *self.source, flushes).await?;
        }
        self.note_frontiers(true).await
    }

    async fn note_frontiers(&mut self, is_after_flush: bool) -> Result<()> {
        let Some(due_at) = &mut self.frontiers_due_at else { return Ok(()) };
        let frontiers = Frontiers { positions: self.source.frontiers(), is_after_flush };
        let stores = self.outputs.iter_mut().filter(|it| it.stores_offsets);
        await_sinks(&mut *self.source, stores.map(|it| it.sink.note_frontiers(&frontiers))).await?;
        *due_at = Instant::now() + FRONTIER_INTERVAL;
        Ok(())
    }

    async fn assign(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let logs = Vec::from_iter(partitions.iter().filter_map(|it| self.source.partition_log(it)));
        if logs.is_empty() {
            return Ok(());
        }
        let calls = self.outputs.iter_mut().map(|it| it.sink.assign(&logs));
        let ends = await_sinks(&mut *self.source, calls).await?;
        for (output, ends) in self.outputs.iter_mut().zip(&ends) {
            output.stores_offsets |= !ends.is_empty();
            if output.stores_offsets && ends.len() != logs.len() {
                let (given, asked) = (ends.len(), logs.len());
                let why =
                    format!("a sink's `assign` has given {given} ends for {asked} partitions");
                return Err(Error::permanent(why));
            }
            if output.stores_offsets {
                self.frontiers_due_at.get_or_insert_with(Instant::now);
            }
        }
        let any_follows_commit = self.outputs.iter().any(|it| !it.stores_offsets);
        for (index, log) in logs.iter().enumerate() {
            let stored = ends.iter().filter_map(|ends| ends.get(index).copied()).collect();
            self.source.start_partition(&log.partition, SinkOffsets { stored, any_follows_commit });
        }
        Ok(())
    }
}

impl Job for Task {
    fn run<'a>(&'a mut self, stop: &'a Stop) -> BoxFuture<'a, Result<()>> {
        self.run_until(stop.wait()).boxed()
    }

    /// The sinks' open acks end with them, so that closing the source does not wait.
    fn abandon(&mut self) {
        self.outputs.clear();
    }

    fn has_progressed(&self) -> bool {
        self.is_any_acked.load(Ordering::Relaxed) || self.source.has_progressed()
    }

    /// The source goes first, as its last commit may be a sink's to make.
    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            let closed = self.source.close().await;
            let outcomes = join_all(self.outputs.iter_mut().map(|it| it.sink.close())).await;
            outcomes.into_iter().chain([closed]).collect()
        })
    }
}

impl Output {
    fn deadline(&self) -> Option<Instant> {
        self.sink.next_deadline(self.first_write)
    }

    async fn flush(&mut self, reason: Flush, metrics: &Metrics) -> Result<()> {
        let (has_written, started) = (self.first_write.is_some(), Instant::now());
        // After a flush of some partitions, the rows of the others keep their deadline.
        if !matches!(reason, Flush::Partitions(_)) {
            self.first_write = None;
        }
        self.sink.flush_for(reason).await?;
        if has_written {
            metrics.observe(FLUSH_TIME, started.elapsed());
        }
        Ok(())
    }
}

impl FailedRows {
    /// If it succeeds, the rows may be committed. `processor` is the index of the one that has failed.
    fn handle<'a>(
        &'a self,
        processor: usize,
        processed: &Processed,
        ack: &Ack,
    ) -> impl Future<Output = Result<()>> + use<'a> {
        let records =
            Result::<Vec<_>>::from_iter(processed.failures().iter().map(|(row, cause)| {
                let of_no_record =
                    || Error::permanent(format_args!("a processor has failed on a row: {cause}"));
                ack.bad_record(*row, cause)
                    .map(|it| it.of_processor(processor))
                    .ok_or_else(of_no_record)
            }));
        let count = processed.failures().len();
        async move {
            match (self, records) {
                (Self::Skip, Err(first)) => {
                    tracing::warn!("{first}; it is skipped");
                    if count > 1 {
                        tracing::warn!("{} more rows are skipped", count - 1);
                    }
                    Ok(())
                }
                (Self::Handle(handler), records) => handler.handle(records?).await,
                (_, records) => {
                    records?.into_iter().next().map_or(Ok(()), |it| Err(it.into_error()))
                }
            }
        }
    }
}

/// Sees every call through, also if one fails, and keeps the source alive meanwhile.
async fn await_sinks<T, F>(
    source: &mut dyn AnySource,
    calls: impl Iterator<Item = F>,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<T>>,
{
    let stand_by = async {
        sleep(BLOCKED).await;
        source.stand_by().await;
        std::future::pending().await
    };
    tokio::select! {
        biased;
        outcomes = join_all(calls) => outcomes.into_iter().collect(),
        never = stand_by => never,
    }
}
