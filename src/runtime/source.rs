//! Where a task's batches come from.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::consumer::{Outputs, Position, Provenance};
use crate::error::Result;
use crate::input::Event;
use crate::partition::TopicPartition;

/// Gives a task its batches. [`Ack::from_fn`](crate::Ack::from_fn) makes their acks.
///
/// After a failure the task gets a new source, which should go on after the last row that was acked
/// with all before it.
pub trait Source: Send + 'static {
    /// Waits for the next event. After a `None`, the task flushes its sinks and asks again, and it
    /// ends at a second `None`. The future must be cancel-safe.
    fn next_event(&mut self) -> impl Future<Output = Result<Option<Event>>> + Send;

    /// The task calls this last, also after a failure. Store here how far the rows are acked.
    fn close(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// A source as a task holds it, with what only Kafka's has.
pub trait AnySource: Send {
    fn next_event(&mut self) -> BoxFuture<'_, Result<Option<Event>>>;

    fn close(&mut self) -> BoxFuture<'_, Result<()>>;

    /// Whether any row has become durable since it was opened.
    fn has_progressed(&self) -> bool;

    /// Runs while the sinks are blocked, and never completes.
    fn stand_by(&mut self) -> BoxFuture<'_, ()> {
        pending().boxed()
    }

    fn provenance(&self, _: &TopicPartition) -> Option<Provenance> {
        None
    }

    /// Lets a newly assigned partition start, where the sinks need it to.
    fn start(&self, _: &TopicPartition, _: Outputs) {}

    fn frontiers(&self) -> Vec<(TopicPartition, Position)> {
        Vec::new()
    }
}

pub fn adapt_source(source: impl Source) -> Box<dyn AnySource> {
    Box::new(Adapter { source, is_any_acked: Arc::default() })
}

struct Adapter<S> {
    source: S,
    is_any_acked: Arc<AtomicBool>,
}

impl<S: Source> AnySource for Adapter<S> {
    fn next_event(&mut self) -> BoxFuture<'_, Result<Option<Event>>> {
        Box::pin(async {
            let mut event = self.source.next_event().await?;
            if let Some(Event::Batch(batch, ack)) = &mut event {
                ack.adopt(batch.num_rows(), self.is_any_acked.clone());
            }
            Ok(event)
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        self.source.close().boxed()
    }

    fn has_progressed(&self) -> bool {
        self.is_any_acked.load(Ordering::Relaxed)
    }
}
