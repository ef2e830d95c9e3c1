//! Writing batches out, and acking them once they are safe.

mod destination;
mod encoder;
mod format;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use format::Format;
use kafletch::arrow_array::RecordBatch;
use kafletch::arrow_schema::SchemaRef;
use kafletch::{Ack, TopicPartition};

use self::destination::Destination;
use self::encoder::Encoder;
use crate::failure::Failure;

const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub struct Output {
    path: Option<PathBuf>,
    format: Format,
    schema: SchemaRef,
    commits: bool,
    /// `None` after a failure, and between one Parquet file and the next.
    sink: Option<Sink>,
    /// The Parquet file that is complete. It stays open, as that keeps other writers from its name.
    finished: Option<Destination>,
    /// For each partition, the first rows that are not yet safe. While their ack is open no later
    /// row can be committed, so the later acks need not be kept.
    held: HashMap<TopicPartition, Ack>,
    synced_at: Instant,
}

struct Sink {
    encoder: Encoder,
    destination: Destination,
}

impl Output {
    /// Fails if another process is writing to the file.
    pub fn check_is_free(path: &Path) -> Result<(), Failure> {
        Destination::check_is_free(path)
            .map_err(|error| Failure::io(format_args!("write to {path:?}"), error))
    }

    /// `commits` says whether what is written will never be read from Kafka again.
    pub fn open(
        path: Option<&Path>,
        format: Format,
        schema: SchemaRef,
        commits: bool,
    ) -> Result<Self, Failure> {
        let (path, held) = (path.map(Path::to_owned), HashMap::new());
        let mut output = Self {
            path,
            format,
            schema,
            commits,
            sink: None,
            finished: None,
            held,
            synced_at: Instant::now(),
        };
        output.with_sink(|_| Ok(()))?;
        Ok(output)
    }

    pub fn write(&mut self, batch: &RecordBatch, ack: Ack) -> Result<(), Failure> {
        if let Some(Err(why)) = self.sink.as_ref().map(|sink| sink.encoder.check(batch)) {
            ack.undo();
            return Err(Failure::Incomplete(why));
        }
        for ack in ack.split_by_partition() {
            let partition = ack.segments()[0].partition();
            match self.held.get(partition) {
                Some(earlier) if !earlier.segments()[0].is_void() => ack.ack(),
                _ => _ = self.held.insert(partition.clone(), ack),
            }
        }
        let can_sync = self.with_sink(|Sink { encoder, destination }| {
            destination.write(encoder.encode(batch)?)?;
            Ok(destination.can_sync())
        })?;
        if !self.commits || (!can_sync && self.format != Format::Parquet) {
            self.release(Ack::ack);
        }
        Ok(())
    }

    pub fn is_pipe(&self) -> bool {
        self.sink.as_ref().is_some_and(|sink| !sink.destination.can_sync())
    }

    /// Fails as a write would if nobody reads the pipe any more.
    pub fn check_reader(&mut self) -> Result<(), Failure> {
        if self.is_pipe() {
            self.with_sink(|sink| sink.destination.check_reader())?;
        }
        Ok(())
    }

    pub fn awaits_sync(&self) -> bool {
        !self.held.is_empty() && self.format != Format::Parquet
    }

    pub fn sync_if_due(&mut self) -> Result<(), Failure> {
        if self.awaits_sync() && self.synced_at.elapsed() >= SYNC_INTERVAL {
            self.settle()
        } else {
            Ok(())
        }
    }

    /// Makes what is written safe now, and acks it.
    pub fn settle(&mut self) -> Result<(), Failure> {
        if self.held.is_empty() {
            return Ok(());
        }
        if self.format != Format::Parquet {
            self.with_sink(|sink| sink.destination.sync())?;
            self.synced_at = Instant::now();
            self.release(Ack::ack);
        } else if self.path.as_ref().is_some_and(|path| path.is_file()) {
            // Parquet is unreadable without its footer. Any further rows start a new file.
            self.finish()?;
        } else {
            tracing::warn!(
                "Parquet in a stream cannot be committed before its end, so rows may come twice"
            );
            self.release(Ack::undo);
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<(), Failure> {
        if self.sink.is_some() {
            let commits = self.commits;
            self.with_sink(|Sink { encoder, destination }| {
                destination.write(encoder.finish()?)?;
                if commits { destination.sync() } else { Ok(()) }
            })?;
            self.finished = self.sink.take().map(|sink| sink.destination);
            self.release(Ack::ack);
        }
        Ok(())
    }

    /// After a failure nothing that is held can be trusted to be in the file.
    fn with_sink<T>(&mut self, act: impl FnOnce(&mut Sink) -> io::Result<T>) -> Result<T, Failure> {
        let outcome = self.sink.take().map_or_else(|| self.new_sink(), Ok).and_then(|mut sink| {
            let value = act(&mut sink)?;
            self.sink = Some(sink);
            Ok(value)
        });
        outcome.map_err(|error| {
            self.release(Ack::undo);
            let name = self.path.as_ref().map_or("stdout".into(), |path| format!("{path:?}"));
            Failure::io(format_args!("write to {name}"), error)
        })
    }

    fn new_sink(&mut self) -> io::Result<Sink> {
        self.finished = None;
        let destination = match &self.path {
            Some(path) => Destination::create(path, self.commits)?,
            None => Destination::stdout()?,
        };
        Ok(Sink {
            encoder: Encoder::new(self.format, self.schema.clone(), destination.is_terminal()),
            destination,
        })
    }

    fn release(&mut self, verdict: fn(&Ack)) {
        self.held.drain().for_each(|(_, ack)| verdict(&ack));
    }
}
