//! The Parquet output as a connector and a sink.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use arrow_array::RecordBatch;
use tokio::time::Instant;

use super::chains::Chains;
use super::settings::ParquetSettings;
use super::shape::RowShape;
use crate::pipeline::{
    Blocking, Config, Connector, Context, Flush, Frontiers, InputNeeds, Metric, Objection, Setting,
    Sink, SinkTask, StoredEnd,
};
use crate::{Ack, InputConfig, PartitionLog, Result};

/// Lands each record in a folder of Parquet files, exactly once. In a stream file it is
/// `type: parquet`.
#[derive(Debug)]
pub struct ParquetSinkConnector(Config);

pub struct ParquetSink {
    chains: Blocking<Chains>,
    roll_interval: Duration,
    /// A copy of the buffered size for the metrics, which must not wait for a write.
    buffered_bytes: Arc<AtomicUsize>,
}

impl Connector for ParquetSinkConnector {
    type Task = ParquetSink;

    const CLASS: &'static str = "kafletch.ParquetSinkConnector";
    const VERSION: &'static str = crate::connectors::VERSION;

    fn settings() -> Vec<Setting> {
        ParquetSettings::declare()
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
        let settings = ParquetSettings::new(&config, context.tasks())?;
        let (roll_interval, buffered_bytes) =
            (settings.roll_interval, Arc::<AtomicUsize>::default());
        let shared = buffered_bytes.clone();
        context.metrics().probe(move |readings| {
            readings.add(Metric::OUTPUT_BUFFER_BYTES, shared.load(Ordering::Relaxed) as u64);
        });
        let chains = Blocking::open(move || {
            check_links(&settings.path, &context)?;
            let shape = context.input().map(RowShape::of).unwrap_or_default();
            Chains::open(settings, shape, context.has_processors())
        });
        Ok(Self { chains: chains.await?, roll_interval, buffered_bytes })
    }

    fn check_input(_: &Config, input: Option<&InputConfig>) -> Vec<Objection> {
        let why = "is `parquet`, which needs a Kafka input, as its files are named for offsets";
        Vec::from_iter(input.is_none().then(|| Objection::new("type", why)))
    }
}

impl ParquetSink {
    async fn change(
        &mut self,
        act: impl FnOnce(&mut Chains) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.chains.call(act).await?;
        self.buffered_bytes.store(self.chains.read(Chains::buffered_bytes), Ordering::Relaxed);
        Ok(())
    }
}

impl Sink for ParquetSink {
    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        self.change(|chains| chains.write(batch, ack)).await
    }

    async fn flush_for(&mut self, reason: Flush) -> Result<()> {
        self.change(|chains| chains.flush(reason)).await
    }

    fn flush_interval(&self) -> Duration {
        self.roll_interval
    }

    fn next_deadline(&self, _: Option<Instant>) -> Option<Instant> {
        self.chains.read(Chains::due_at)
    }

    async fn assign(&mut self, partitions: &[PartitionLog]) -> Result<Vec<StoredEnd>> {
        let partitions = partitions.to_vec();
        self.chains.call(|chains| chains.assign(partitions)).await
    }

    async fn note_frontiers(&mut self, frontiers: &Frontiers) -> Result<()> {
        let frontiers = frontiers.clone();
        self.chains.call(|chains| chains.note_frontiers(frontiers)).await
    }

    fn input_needs(&self) -> InputNeeds {
        InputNeeds { fixed_schema: true, ..InputNeeds::default() }
    }
}

/// Checks the folder's entries, as any of them may be a link that leads out of the allowed paths.
fn check_links(root: &Path, context: &Context) -> Result<()> {
    let folders = [root.join(".offsets"), root.into()].into_iter().flat_map(std::fs::read_dir);
    folders.flatten().flatten().try_for_each(|entry| context.check_path(entry.path()))
}
