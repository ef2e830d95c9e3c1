//! The loop that moves batches from one source to its sinks.

use std::time::Duration;

use arrow_array::RecordBatch;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::monitor::Watch;
use super::supervisor::Stop;
use super::{AnySink, AnySource, Probe, Scope};
use crate::error::Result;
use crate::input::{Ack, Event};
use crate::partition::TopicPartition;
use crate::sync::maybe;

/// How long the sinks may be blocked before the source stands by.
const BLOCKED: Duration = Duration::from_secs(2);

pub struct Task {
    pub source: Box<dyn AnySource>,
    pub sinks: Vec<Box<dyn AnySink>>,
    pub probe: Option<Probe>,
}

impl Task {
    /// Returns with everything flushed, when the source has ended or on `stop`.
    pub(super) async fn run(&mut self, stop: &Stop, watch: &Watch) -> Result<()> {
        let mut is_flushed = true;
        loop {
            let due_at = self.sinks.iter().filter_map(|sink| sink.due_at()).min();
            if due_at.is_some_and(|at| at <= Instant::now()) {
                self.flush_due().await?;
            }
            watch.set_sink_bytes(self.sinks.iter().map(|sink| sink.buffered_bytes()).sum());
            let event = tokio::select! {
                biased;
                () = stop.wait() => return self.flush(Scope::All).await,
                event = self.source.next_event() => event,
                () = maybe(due_at.map(sleep_until)) => continue,
            };
            if event.is_err()
                && let Err(error) = self.flush(Scope::Last).await
            {
                tracing::warn!("the rows before the input's failure are not all stored: {error}");
            }
            match event? {
                None if is_flushed => return Ok(()),
                // A flush can have rows read again, so the source is asked once more.
                None => is_flushed = self.flush(Scope::All).await.map(|()| true)?,
                Some(Event::Batch(batch, ack)) => {
                    watch.count_rows(batch.num_rows());
                    ack.segments().iter().for_each(|it| watch.note_topic(it.partition.topic()));
                    is_flushed = false;
                    self.write(batch, ack).await?;
                }
                Some(Event::Assigned(partitions)) => self.assign(&partitions).await?,
                Some(Event::Revoking(partitions) | Event::Lost(partitions)) => {
                    self.flush(Scope::Partitions(partitions)).await?;
                }
            }
        }
    }

    /// The source goes first, as its last commit may be a sink's to make.
    pub(super) async fn close(&mut self) -> Result<()> {
        let closed = self.source.close().await;
        let outcomes = join_all(self.sinks.iter_mut().map(|sink| sink.close())).await;
        outcomes.into_iter().chain([closed]).collect()
    }

    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        let acks = ack.fork(self.sinks.len());
        let writes =
            self.sinks.iter_mut().zip(acks).map(|(sink, ack)| sink.write(batch.clone(), ack));
        patiently(&mut *self.source, writes).await.map(drop)
    }

    async fn flush_due(&mut self) -> Result<()> {
        let now = Instant::now();
        let is_due = |sink: &dyn AnySink| sink.due_at().is_some_and(|at| at <= now);
        if self.sinks.iter().any(|sink| sink.commits_offsets() && is_due(&**sink)) {
            return self.flush(Scope::All).await;
        }
        let due = self.sinks.iter_mut().filter(|sink| is_due(&***sink));
        patiently(&mut *self.source, due.map(|sink| sink.flush(Scope::Due))).await.map(drop)
    }

    /// A transaction holds rows of every partition, and waits until the others have them all.
    async fn flush(&mut self, scope: Scope) -> Result<()> {
        let scope =
            if self.sinks.iter().any(|sink| sink.commits_offsets()) { Scope::All } else { scope };
        for commits_offsets in [false, true] {
            let sinks =
                self.sinks.iter_mut().filter(|sink| sink.commits_offsets() == commits_offsets);
            patiently(&mut *self.source, sinks.map(|sink| sink.flush(scope.clone()))).await?;
        }
        Ok(())
    }

    async fn assign(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let owned: Vec<_> = partitions.iter().filter_map(|at| self.source.provenance(at)).collect();
        let assignments = self.sinks.iter_mut().map(|sink| sink.assign(owned.clone()));
        let stored = patiently(&mut *self.source, assignments).await?;
        for (index, provenance) in owned.iter().enumerate() {
            let ends: Vec<_> = stored.iter().map(|ends| ends[index]).collect();
            self.source.start(&provenance.partition, &ends);
        }
        Ok(())
    }
}

/// Sees every call through, also if one fails, and keeps the source alive meanwhile.
async fn patiently<T, F>(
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
