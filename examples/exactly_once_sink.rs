//! A processor and an exactly-once sink of your own, which a stream file or a worker can name.
//!
//! The processor reads each value as a number and keeps the multiples of one. The sink adds them up
//! for each partition. It stores the total and Kafka's position in one file that it replaces
//! atomically, so after any crash it resumes with each number counted once.
//!
//! Arguments: exactly_once_sink.yaml, or worker.properties [connector.properties ...]

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use kafletch::arrow_array::cast::AsArray;
use kafletch::arrow_array::types::Int64Type;
use kafletch::arrow_array::{BooleanArray, Int64Array, RecordBatch};
use kafletch::pipeline::*;
use kafletch::worker::Worker;
use kafletch::{Ack, AckGuard, Error, PartitionLog, Position, Result, TopicPartition};

fn main() -> ExitCode {
    let registry = Registry::new().with_processor::<Numbers>().with_sink::<TotalsConnector>();
    let file = std::env::args().nth(1).unwrap_or_default();
    if !file.ends_with(".yaml") {
        return Worker::with_registry(registry).main();
    }
    let Err(error) = run(&file, &registry) else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

#[tokio::main]
async fn run(file: &str, registry: &Registry) -> Result<()> {
    let pipeline = Pipeline::from_yaml_file_with(file, registry)?;
    let stop = kafletch::process::listen_for_signals().map_err(Error::permanent)?;
    pipeline.run_until(async { _ = stop.await }).await
}

/// Gives a table with the one column `number`.
struct Numbers {
    divisor: i64,
}

impl ProcessorPlugin for Numbers {
    const CLASS: &'static str = "example.Numbers";

    fn settings() -> Vec<Setting> {
        let divisor = Setting::new("multiple.of", SettingType::Long, "Which numbers are kept.");
        vec![divisor.with_default(1).with_range(1..=i64::MAX)]
    }

    fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self { divisor: config.parse("multiple.of")? })
    }
}

impl Processor for Numbers {
    fn process(&mut self, rows: RecordBatch) -> Result<Processed> {
        let values = rows["value"].as_binary_view_opt();
        let values = values.ok_or(Error::permanent("the values must be left as bytes"))?;
        let number = |value: Option<&[u8]>| {
            let first_word = str::from_utf8(value?).ok()?.split(' ').next()?;
            first_word.parse::<i64>().ok().filter(|number| number % self.divisor == 0)
        };
        let numbers = Vec::from_iter(values.iter().map(number));
        let kept = BooleanArray::from_iter(numbers.iter().map(Option::is_some));
        let column = Int64Array::from_iter_values(numbers.into_iter().flatten());
        let rows = RecordBatch::try_from_iter([("number", Arc::new(column) as _)])?;
        Ok(Processed::filtered_rows(rows, kept))
    }
}

struct TotalsConnector(Config);

impl Connector for TotalsConnector {
    type Task = Totals;

    const CLASS: &'static str = "example.TotalsSinkConnector";

    fn settings() -> Vec<Setting> {
        vec![Setting::new("path", SettingType::Path, "The folder for the totals.").required()]
    }

    async fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self(config))
    }

    async fn plan(&mut self, max_tasks: usize) -> Result<Vec<Config>> {
        Ok(vec![self.0.clone(); max_tasks])
    }
}

const FILES: Metric = Metric::new("totals_written_total", "Files of totals that were written.");

struct Totals {
    folder: PathBuf,
    metrics: Metrics,
    partitions: HashMap<TopicPartition, Total>,
    /// They are acked once the totals with their rows are stored.
    acks: Vec<AckGuard>,
}

/// What a partition's numbers add up to, before `position`.
#[derive(Clone, Copy, Default)]
struct Total {
    count: i64,
    sum: i64,
    position: Option<Position>,
    is_stored: bool,
}

impl SinkTask for Totals {
    async fn start(config: Config, context: Context) -> Result<Self> {
        let (folder, metrics) = (config.parse("path")?, context.metrics().clone());
        fs::create_dir_all(&folder).map_err(|error| Error::io("create the folder", error))?;
        Ok(Self { folder, metrics, partitions: HashMap::new(), acks: Vec::new() })
    }
}

impl Sink for Totals {
    /// Reading resumes where the files say, whatever the group has committed.
    async fn assign(&mut self, partitions: &[PartitionLog]) -> Result<Vec<StoredEnd>> {
        let mut ends = Vec::new();
        for PartitionLog { partition, .. } in partitions {
            let path = self.path(partition);
            let total = run_blocking(move || Total::load(&path)).await?;
            ends.push(StoredEnd::new(total.position));
            self.partitions.insert(partition.clone(), total);
        }
        Ok(ends)
    }

    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        let numbers =
            batch.column_by_name("number").and_then(|it| it.as_primitive_opt::<Int64Type>());
        let numbers = numbers.ok_or(Error::permanent("the rows have no column `number`"))?;
        for segment in ack.segments() {
            let total = self.partitions.entry(segment.partition().clone()).or_default();
            // Without a position, the segment is about to be delivered again.
            let Some(end) = ack.position_after(segment.rows().end - 1) else { continue };
            // Rows come again after an undo, or for another output's sake.
            let next = total.position.map_or(0, |it| it.offset);
            for row in segment.rows().filter(|row| ack.offsets()[*row] >= next) {
                total.count += 1;
                total.sum += numbers.value(row);
            }
            total.advance_to(end);
        }
        self.acks.push(AckGuard::new(ack));
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        self.store().await?;
        self.acks.drain(..).for_each(AckGuard::ack);
        Ok(())
    }

    /// Filtered rows never arrive, but they too must not be asked for again.
    async fn note_frontiers(&mut self, frontiers: &Frontiers) -> Result<()> {
        for (partition, frontier) in &frontiers.positions {
            if let Some(total) = self.partitions.get_mut(partition) {
                total.advance_to(*frontier);
            }
        }
        self.store().await
    }
}

impl Totals {
    fn path(&self, partition: &TopicPartition) -> PathBuf {
        self.folder.join(format!("{}-{}.txt", partition.topic(), partition.partition()))
    }

    async fn store(&mut self) -> Result<()> {
        let changed = self.partitions.iter().filter(|(_, total)| !total.is_stored);
        let files =
            Vec::from_iter(changed.map(|(partition, total)| (self.path(partition), *total)));
        self.metrics.count(FILES, files.len() as u64);
        let save = move || files.iter().try_for_each(|(path, total)| total.save(path));
        run_blocking(move || save().map_err(|error| Error::io("store a total", error))).await?;
        self.partitions.values_mut().for_each(|total| total.is_stored = true);
        Ok(())
    }
}

impl Total {
    fn advance_to(&mut self, position: Position) {
        if self.position.is_none_or(|known| known.offset < position.offset) {
            (self.position, self.is_stored) = (Some(position), false);
        }
    }

    fn load(path: &Path) -> Result<Self> {
        let text = match fs::read_to_string(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            text => text.map_err(|error| Error::io(format_args!("read {path:?}"), error))?,
        };
        let numbers = Vec::from_iter(text.split_whitespace().map_while(|it| it.parse().ok()));
        let [count, sum, offset, epoch] = numbers[..] else {
            return Err(Error::permanent(format_args!("{path:?} is damaged")));
        };
        let position = Some(Position { offset, epoch: epoch as i32 });
        Ok(Self { count, sum, position, is_stored: true })
    }

    /// A former owner may still replace the file. Its total is older, but is right for its position.
    fn save(&self, path: &Path) -> io::Result<()> {
        let Some(Position { offset, epoch }) = self.position else { return Ok(()) };
        let (process, thread) = (std::process::id(), std::thread::current().id());
        let draft = path.with_extension(format!("{process}-{thread:?}.tmp"));
        let mut file = File::create(&draft)?;
        writeln!(file, "{} {} {offset} {epoch}", self.count, self.sum)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(path.with_file_name("."))?.sync_all()
    }
}
