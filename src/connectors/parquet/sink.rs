//! The Parquet output as a connector and a sink.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow_array::RecordBatch;
use tokio::time::Instant;

use super::chain::Rows;
use super::chains::Chains;
use super::lake::Lake;
use super::names::{COMMITS, PROGRESS, STAGED};
use super::owner::Owner;
use super::partitioning::{Partitioner, Placement};
use super::queue::WriteQueue;
use super::settings::ParquetSettings;
use super::shape::RowShape;
use crate::batch::contiguous_batch;
use crate::pipeline::{
    Blocking, Config, Connector, Context, Flush, Frontiers, InputNeeds, Metric, Objection, Setting,
    Sink, SinkTask, StoredEnd,
};
use crate::processors::shapes_of;
use crate::storage::{Location, Storage};
use crate::{Ack, AckGuard, BadRecordHandler, InputConfig, PartitionLog, Result};

/// Lands each record in Parquet files, exactly once, in a folder or a bucket. In a stream file it is
/// `type: parquet`.
#[derive(Debug)]
pub struct ParquetSinkConnector(Config);

pub struct ParquetSink {
    queue: WriteQueue,
    folders: Option<Folders>,
    roll_interval: Duration,
    /// A copy of the buffered size for the metrics, which must not wait for a write.
    buffered_bytes: Arc<AtomicUsize>,
}

/// What `partition_by` needs.
struct Folders {
    partitioner: Partitioner,
    /// For the rows that have no folder.
    bad_records: BadRecordHandler,
    /// Whether a field that no row has had is still to be reported.
    may_warn: bool,
}

impl Connector for ParquetSinkConnector {
    type Task = ParquetSink;

    const CLASS: &'static str = "kafletch.ParquetSinkConnector";
    const VERSION: &'static str = crate::connectors::VERSION;

    fn settings() -> Vec<Setting> {
        ParquetSettings::declare()
    }

    fn validate(config: &Config) -> Vec<Objection> {
        Vec::from_iter(ParquetSettings::storage(config).err())
    }

    async fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self(config))
    }

    async fn plan(&mut self, max_tasks: usize) -> Result<Vec<Config>> {
        Ok(vec![self.0.clone(); max_tasks])
    }
}

impl SinkTask for ParquetSink {
    async fn start(config: Config, context: Context) -> Result<Self> {
        Self::open(ParquetSettings::new(&config, context.tasks())?, context).await
    }

    fn check_input(_: &Config, input: Option<&InputConfig>) -> Vec<Objection> {
        let why = "is `parquet`, which needs a Kafka input, as its files are named for offsets";
        Vec::from_iter(input.is_none().then(|| Objection::new("type", why)))
    }
}

impl ParquetSink {
    pub async fn open(settings: ParquetSettings, context: Context) -> Result<Self> {
        let (roll_interval, buffered_bytes) =
            (settings.roll_interval, Arc::<AtomicUsize>::default());
        let shared = buffered_bytes.clone();
        context.metrics().probe(move |readings| {
            readings.add(Metric::OUTPUT_BUFFER_BYTES, shared.load(Ordering::Relaxed) as u64);
        });
        let mut folders = None;
        if let Some((mut partitioner, input)) = settings.partitioner()?.zip(context.input()) {
            partitioner.set_shapes(shapes_of(input));
            let bad_records = BadRecordHandler::connect(input).await?;
            folders = Some(Folders { partitioner, bad_records, may_warn: true });
        }
        let chains = Blocking::open(move || {
            check_access(&settings.storage, &context)?;
            let shape = context.input().map(RowShape::of).unwrap_or_default();
            let owner = Owner::of(&context);
            Ok(Chains::new(Lake::open(settings, shape, owner.is_processed)?, owner))
        });
        Ok(Self { queue: WriteQueue::new(chains.await?), folders, roll_interval, buffered_bytes })
    }

    fn report_size(&self) {
        self.buffered_bytes.store(self.queue.buffered_bytes(), Ordering::Relaxed);
    }
}

impl Sink for ParquetSink {
    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        let guard = AckGuard::new(ack);
        let (batch, placement) = match &mut self.folders {
            Some(folders) => {
                let placement = folders.place(&batch, guard.get()).await?;
                (folders.partitioner.without_levels(batch)?, Some(placement))
            }
            None => (batch, None),
        };
        let rows = Rows { batch: contiguous_batch(&batch)?, placement, arrived_at: Instant::now() };
        // The queue may be full for long, and the batch keeps its fetch response alive.
        drop(batch);
        self.queue.push(rows, guard).await?;
        self.report_size();
        Ok(())
    }

    async fn flush_for(&mut self, reason: Flush) -> Result<()> {
        if let Some(folders) = &mut self.folders {
            folders.warn_of_missing_fields();
        }
        self.queue.call(|chains| chains.flush(reason)).await.map(|()| self.report_size())
    }

    fn flush_interval(&self) -> Duration {
        self.roll_interval
    }

    fn next_deadline(&self, _: Option<Instant>) -> Option<Instant> {
        self.queue.oldest_arrival().map(|at| at + self.roll_interval)
    }

    async fn assign(&mut self, partitions: &[PartitionLog]) -> Result<Vec<StoredEnd>> {
        let partitions = partitions.to_vec();
        self.queue.call(|chains| chains.assign(partitions)).await
    }

    async fn note_frontiers(&mut self, frontiers: &Frontiers) -> Result<()> {
        let frontiers = frontiers.clone();
        self.queue
            .call(|chains| chains.note_frontiers(frontiers))
            .await
            .map(|()| self.report_size())
    }

    fn input_needs(&self) -> InputNeeds {
        let dead_letters =
            self.folders.as_ref().is_some_and(|it| it.bad_records.writes_dead_letters());
        InputNeeds {
            large_batches: true,
            fixed_schema: true,
            dead_letters,
            ..InputNeeds::default()
        }
    }
}

impl Folders {
    async fn place(&mut self, batch: &RecordBatch, ack: &Ack) -> Result<Placement> {
        let placement = self.partitioner.place(batch)?;
        let bad =
            placement.failures().filter_map(|(row, cause)| ack.bad_record(row, cause)).collect();
        self.bad_records.handle(bad).await?;
        Ok(placement)
    }

    fn warn_of_missing_fields(&mut self) {
        if self.may_warn {
            for name in self.partitioner.missing_fields() {
                tracing::warn!(
                    "no row so far has had the field {name:?} of `partition_by`, so the rows go to the \
                     folder for null; if a processor comes first, it must select that field"
                );
                self.may_warn = false;
            }
        }
    }
}

/// Checks what the settings lead to beyond their own paths. Any entry of a folder may be a link that
/// leads out of the allowed paths.
fn check_access(storage: &Storage, context: &Context) -> Result<()> {
    let Location::Folder(root) = &storage.location else {
        return storage.chosen_account_url().map_or(Ok(()), |url| context.check_path(url));
    };
    let folders =
        [PROGRESS, COMMITS, STAGED, ""].into_iter().flat_map(|it| std::fs::read_dir(root.join(it)));
    folders.flatten().flatten().try_for_each(|entry| context.check_path(entry.path()))
}
