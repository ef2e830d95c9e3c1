//! Where a task's batches go.

use std::time::Duration;

use arrow_array::RecordBatch;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ok};
use tokio::time::Instant;

use super::Probe;
use crate::consumer::{Position, Provenance, StoredEnd};
use crate::error::Result;
use crate::input::Ack;
use crate::partition::TopicPartition;

/// Takes a task's batches, and acks each once it is durable.
///
/// After an error or a panic the sink is dropped. The task gets a new one, and with it every row
/// that was not acked. [`Error::transient`](crate::Error::transient) and
/// [`Error::permanent`](crate::Error::permanent) say whether that is worth trying.
///
/// ```no_run
/// use kafletch::arrow_array::RecordBatch;
///
/// struct Printer;
///
/// impl kafletch::pipeline::Sink for Printer {
///     async fn write(&mut self, batch: RecordBatch, ack: kafletch::Ack) -> kafletch::Result<()> {
///         println!("{} rows", batch.num_rows());
///         ack.ack();
///         Ok(())
///     }
/// }
/// ```
pub trait Sink: Send + 'static {
    /// Takes a batch. Ack it now if it is durable, or else keep the ack until `flush`.
    /// [Compact](crate::compact) a batch that you keep.
    fn write(&mut self, batch: RecordBatch, ack: Ack) -> impl Future<Output = Result<()>> + Send;

    /// Makes all that was written durable, and acks it. Called when partitions are revoked or lost,
    /// before the task ends, and [`flush_interval`](Self::flush_interval) after a write.
    fn flush(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// How long a written batch may wait for a flush.
    fn flush_interval(&self) -> Duration {
        Duration::from_secs(1)
    }
}

/// A sink as a task holds it, with what only the built-in ones have.
pub trait AnySink: Send {
    fn write(&mut self, batch: RecordBatch, ack: Ack) -> BoxFuture<'_, Result<()>>;

    fn flush(&mut self, scope: Scope) -> BoxFuture<'_, Result<()>>;

    /// The time at which the sink wants a flush of [`Scope::Due`].
    fn due_at(&self) -> Option<Instant>;

    /// The memory that its waiting rows take, unless a probe counts that.
    fn buffered_bytes(&self) -> usize {
        0
    }

    fn probe(&self) -> Option<Probe> {
        None
    }

    /// How long it may keep a row without acking it, if all is well.
    fn longest_hold(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether it stores offsets with its data, and goes by those and not by the group's commit.
    fn stores_offsets(&self) -> bool {
        false
    }

    /// Gives where each partition's data ends. Called only if it stores offsets.
    fn assign(&mut self, _: Vec<Provenance>) -> BoxFuture<'_, Result<Vec<StoredEnd>>> {
        ok(Vec::new()).boxed()
    }

    /// Says how far all rows are acked. Called only if it stores offsets: each second, and after a flush.
    fn note_frontiers(&mut self, _: Frontiers) -> BoxFuture<'_, Result<()>> {
        ok(()).boxed()
    }

    /// Whether it commits the source's offsets, and so is flushed after all other sinks.
    fn commits_offsets(&self) -> bool {
        false
    }

    /// Called after the source is closed.
    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        ok(()).boxed()
    }
}

/// The end of each partition's acked rows. It lies beyond a sink's data if the last offsets made no row.
#[derive(Clone)]
pub struct Frontiers {
    pub positions: Vec<(TopicPartition, Position)>,
    /// Whether the task may end now, so that storing them must not be put off.
    pub is_after_flush: bool,
}

/// What a flush must cover at least.
#[derive(Clone)]
pub enum Scope {
    All,
    /// The source has failed, so the flush covers what the sink can store without waiting out an
    /// outage.
    Last,
    Due,
    Partitions(Vec<TopicPartition>),
}

pub fn adapt_sink(sink: impl Sink) -> Box<dyn AnySink> {
    Box::new(Adapter { sink, due_at: None })
}

struct Adapter<S> {
    sink: S,
    due_at: Option<Instant>,
}

impl<S: Sink> AnySink for Adapter<S> {
    fn write(&mut self, batch: RecordBatch, ack: Ack) -> BoxFuture<'_, Result<()>> {
        self.due_at =
            self.due_at.or_else(|| Instant::now().checked_add(self.sink.flush_interval()));
        self.sink.write(batch, ack).boxed()
    }

    fn flush(&mut self, _: Scope) -> BoxFuture<'_, Result<()>> {
        self.due_at = None;
        self.sink.flush().boxed()
    }

    fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    fn longest_hold(&self) -> Duration {
        self.sink.flush_interval()
    }
}
