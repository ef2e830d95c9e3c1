//! Writing batches out, and acking them once they are safe.

mod destination;
mod encoder;
mod format;
mod sink;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use format::Format;
use kafletch::arrow_array::RecordBatch;
use kafletch::cli_support::Originals;
use kafletch::{Ack, TopicPartition};

use self::destination::Destination;
pub use self::sink::Settings;
use self::sink::Sink;
use crate::failure::Failure;

const SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub struct Output {
    path: Option<PathBuf>,
    settings: Settings,
    /// `None` after a failure, and between one Parquet file and the next.
    sink: Option<Sink>,
    /// The Parquet file that is complete. It stays open, as that keeps other writers from its name.
    finished: Option<Destination>,
    /// For each partition, the first rows that are not yet safe. While their ack is open no later
    /// row can be committed, so the later acks need not be kept.
    held: HashMap<TopicPartition, Ack>,
    next_sync_at: Instant,
}

impl Output {
    /// Fails if another process is writing to the file.
    pub fn check_is_free(path: &Path) -> Result<(), Failure> {
        Destination::check_is_free(path)
            .map_err(|error| Failure::io(format_args!("write to {path:?}"), error))
    }

    pub fn open(path: Option<&Path>, settings: Settings) -> Result<Self, Failure> {
        let (path, held) = (path.map(Path::to_owned), HashMap::new());
        let next_sync_at = Instant::now() + SYNC_INTERVAL;
        let mut output = Self { path, settings, sink: None, finished: None, held, next_sync_at };
        output.with_sink(|_| Ok(()))?;
        Ok(output)
    }

    pub fn write(
        &mut self,
        batch: &RecordBatch,
        originals: &Originals,
        ack: Ack,
    ) -> Result<(), Failure> {
        let written = self.with_sink(|sink| sink.write(batch, originals)).and_then(|fit| {
            fit.map_err(|error| {
                Failure::Incomplete(format!(
                    "{error}, and a stream cannot change its columns; the earlier batches are written. \
                     Write to a file with -o, or state the types with --value-schema or --key-schema"
                ))
            })
        });
        if let Err(failure) = written {
            ack.undo();
            return Err(failure);
        }
        for ack in ack.split_by_partition() {
            let partition = ack.segments()[0].partition();
            match self.held.get(partition) {
                Some(earlier) if !earlier.segments()[0].is_void() => ack.ack(),
                _ => _ = self.held.insert(partition.clone(), ack),
            }
        }
        if !self.settings.commits || (self.is_pipe() && self.settings.format != Format::Parquet) {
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
        !self.held.is_empty() && self.settings.format != Format::Parquet
    }

    pub fn sync_if_due(&mut self) -> Result<(), Failure> {
        if self.awaits_sync() && Instant::now() >= self.next_sync_at {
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
        if self.settings.format != Format::Parquet {
            // A sync may write the whole file anew, which must not take most of the time.
            let started = Instant::now();
            self.with_sink(Sink::sync)?;
            self.next_sync_at = Instant::now() + SYNC_INTERVAL.max(4 * started.elapsed());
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
            self.with_sink(Sink::finish)?;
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
        Sink::open(self.path.as_deref(), self.settings.clone())
    }

    fn release(&mut self, verdict: fn(&Ack)) {
        self.held.drain().for_each(|(_, ack)| verdict(&ack));
    }
}
