//! The loop that moves batches from one source to its sinks.

use std::time::Duration;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::monitor::Watch;
use super::supervisor::Stop;
use super::{AnySink, AnySource, Frontiers, Probe, Scope};
use crate::consumer::Outputs;
use crate::error::Result;
use crate::format::Originals;
use crate::input::{Ack, Event};
use crate::partition::TopicPartition;
use crate::sync::maybe;

/// How long the sinks may be blocked before the source stands by.
const BLOCKED: Duration = Duration::from_secs(2);
/// How often the sinks that store offsets hear of the frontiers.
const FRONTIER_INTERVAL: Duration = Duration::from_secs(1);

pub struct Task {
    pub source: Box<dyn AnySource>,
    pub sinks: Vec<Box<dyn AnySink>>,
    pub probe: Option<Probe>,
}

impl Task {
    /// Returns with everything flushed, when the source has ended or on `stop`.
    pub(super) async fn run(&mut self, stop: &Stop, watch: &Watch) -> Result<()> {
        let (mut is_flushed, mut originals) = (true, Originals::default());
        let mut frontiers_due_at =
            self.sinks.iter().any(|sink| sink.stores_offsets()).then(Instant::now);
        loop {
            let due_at = self.sinks.iter().filter_map(|sink| sink.due_at()).min();
            if due_at.is_some_and(|at| at <= Instant::now()) {
                self.flush_due().await?;
            }
            if let Some(at) = frontiers_due_at.as_mut().filter(|at| **at <= Instant::now()) {
                self.note_frontiers(false).await?;
                *at = Instant::now() + FRONTIER_INTERVAL;
            }
            let due_at = due_at.into_iter().chain(frontiers_due_at).min();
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
                None if is_flushed => return self.note_frontiers(true).await,
                // A flush can have rows read again, so the source is asked once more.
                None => is_flushed = self.flush(Scope::All).await.map(|()| true)?,
                Some(Event::Batch(batch, ack)) => {
                    watch.count_rows(batch.num_rows());
                    ack.segments().iter().for_each(|it| watch.note_topic(it.partition.topic()));
                    is_flushed = false;
                    self.write(batch, ack, &mut originals).await?;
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

    /// `originals` keeps the JSON text of the batches that are made here.
    async fn write(
        &mut self,
        batch: RecordBatch,
        ack: Ack,
        originals: &mut Originals,
    ) -> Result<()> {
        let (acks, mut writes) = (ack.fork(self.sinks.len()), Vec::new());
        let may_repeat_rows = self.sinks.iter().any(|sink| sink.stores_offsets());
        for (sink, mut ack) in self.sinks.iter_mut().zip(acks) {
            let mut rows = batch.clone();
            // Rows that are read again for the sake of stored offsets are not for the other sinks.
            if may_repeat_rows
                && !sink.stores_offsets()
                && let Some(kept) = ack.leave_out_committed()
            {
                let kept = BooleanArray::new(kept, None);
                rows = filter_record_batch(&batch, &kept)?;
                ack.originals = ["key", "value"].map(|part| {
                    let original = ack.original_json(&batch, part);
                    original.map(|it| originals.keep_some(&rows, &it, &kept)).unwrap_or_default()
                });
                if rows.num_rows() == 0 {
                    continue;
                }
            }
            writes.push(sink.write(rows, ack));
        }
        await_sinks(&mut *self.source, writes.into_iter()).await.map(drop)
    }

    async fn flush_due(&mut self) -> Result<()> {
        let now = Instant::now();
        let is_due = |sink: &dyn AnySink| sink.due_at().is_some_and(|at| at <= now);
        if self.sinks.iter().any(|sink| sink.commits_offsets() && is_due(&**sink)) {
            return self.flush(Scope::All).await;
        }
        let due = self.sinks.iter_mut().filter(|sink| is_due(&***sink));
        await_sinks(&mut *self.source, due.map(|sink| sink.flush(Scope::Due))).await.map(drop)
    }

    /// A transaction holds rows of every partition, and waits until the others have them all.
    async fn flush(&mut self, scope: Scope) -> Result<()> {
        let scope =
            if self.sinks.iter().any(|sink| sink.commits_offsets()) { Scope::All } else { scope };
        for commits_offsets in [false, true] {
            let sinks =
                self.sinks.iter_mut().filter(|sink| sink.commits_offsets() == commits_offsets);
            await_sinks(&mut *self.source, sinks.map(|sink| sink.flush(scope.clone()))).await?;
        }
        self.note_frontiers(true).await
    }

    async fn note_frontiers(&mut self, is_after_flush: bool) -> Result<()> {
        if !self.sinks.iter().any(|sink| sink.stores_offsets()) {
            return Ok(());
        }
        let frontiers = Frontiers { positions: self.source.frontiers(), is_after_flush };
        let stores = self.sinks.iter_mut().filter(|sink| sink.stores_offsets());
        await_sinks(&mut *self.source, stores.map(|sink| sink.note_frontiers(frontiers.clone())))
            .await
            .map(drop)
    }

    async fn assign(&mut self, partitions: &[TopicPartition]) -> Result<()> {
        let owned: Vec<_> = partitions.iter().filter_map(|at| self.source.provenance(at)).collect();
        let any_follows_commit = self.sinks.iter().any(|sink| !sink.stores_offsets());
        let stores = self.sinks.iter_mut().filter(|sink| sink.stores_offsets());
        let ends =
            await_sinks(&mut *self.source, stores.map(|sink| sink.assign(owned.clone()))).await?;
        for (index, provenance) in owned.iter().enumerate() {
            let stored = ends.iter().map(|ends| ends[index]).collect();
            self.source.start(&provenance.partition, Outputs { stored, any_follows_commit });
        }
        Ok(())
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
