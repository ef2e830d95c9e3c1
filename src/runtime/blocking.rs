//! Running a sink that does file I/O where it holds up no other task.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use tokio::task::spawn_blocking;
use tokio::time::Instant;
use tracing::Span;

use super::{AnySink, Frontiers, Scope};
use crate::consumer::{Provenance, StoredEnd};
use crate::error::{Error, Result};
use crate::input::Ack;
use crate::sync::lock;
use std::time::Duration;

/// [`AnySink`], with methods that may block.
pub trait BlockingSink: Send + 'static {
    const STORES_OFFSETS: bool = false;

    fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()>;

    fn flush(&mut self, scope: Scope) -> Result<()>;

    fn due_at(&self) -> Option<Instant>;

    fn buffered_bytes(&self) -> usize {
        0
    }

    fn longest_hold(&self) -> Duration {
        Duration::ZERO
    }

    fn assign(&mut self, _: Vec<Provenance>) -> Result<Vec<StoredEnd>> {
        Ok(Vec::new())
    }

    fn note_frontiers(&mut self, _: Frontiers) -> Result<()> {
        Ok(())
    }
}

pub struct Blocking<S> {
    sink: Arc<Mutex<S>>,
    due_at: Option<Instant>,
    buffered_bytes: usize,
    longest_hold: Duration,
}

impl<S: BlockingSink> Blocking<S> {
    pub async fn open(
        open: impl FnOnce() -> Result<S> + Send + 'static,
    ) -> Result<Box<dyn AnySink>> {
        let sink = run_blocking(open).await?;
        let (due_at, longest_hold) = (sink.due_at(), sink.longest_hold());
        Ok(Box::new(Self { sink: Arc::new(sink.into()), due_at, buffered_bytes: 0, longest_hold }))
    }

    fn call<T: Send + 'static>(
        &mut self,
        act: impl FnOnce(&mut S) -> Result<T> + Send + 'static,
    ) -> BoxFuture<'_, Result<T>> {
        let sink = self.sink.clone();
        let call = move || {
            let mut sink = lock(&sink);
            Ok((act(&mut sink)?, sink.due_at(), sink.buffered_bytes()))
        };
        Box::pin(async move {
            let value;
            (value, self.due_at, self.buffered_bytes) = run_blocking(call).await?;
            Ok(value)
        })
    }
}

impl<S: BlockingSink> AnySink for Blocking<S> {
    fn write(&mut self, batch: RecordBatch, ack: Ack) -> BoxFuture<'_, Result<()>> {
        self.call(|sink| sink.write(batch, ack))
    }

    fn flush(&mut self, scope: Scope) -> BoxFuture<'_, Result<()>> {
        self.call(|sink| sink.flush(scope))
    }

    fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    fn buffered_bytes(&self) -> usize {
        self.buffered_bytes
    }

    fn longest_hold(&self) -> Duration {
        self.longest_hold
    }

    fn stores_offsets(&self) -> bool {
        S::STORES_OFFSETS
    }

    fn assign(&mut self, partitions: Vec<Provenance>) -> BoxFuture<'_, Result<Vec<StoredEnd>>> {
        self.call(|sink| sink.assign(partitions))
    }

    fn note_frontiers(&mut self, frontiers: Frontiers) -> BoxFuture<'_, Result<()>> {
        self.call(|sink| sink.note_frontiers(frontiers))
    }
}

/// Runs what may block on a thread for such work.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let span = Span::current();
    spawn_blocking(move || span.in_scope(work)).await.unwrap_or_else(|error| {
        match error.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(_) => Err(Error::Closed),
        }
    })
}
