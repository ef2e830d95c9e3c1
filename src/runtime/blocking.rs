//! Doing file I/O and other blocking work where it holds up no other task.

use std::fmt;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};

use tokio::task::spawn_blocking;
use tracing::Span;

use crate::error::{Error, Result};
use crate::sync::lock;

/// Holds the part of a source or a sink whose methods block, and calls them with [`run_blocking`].
pub struct Blocking<T>(Arc<Mutex<T>>);

impl<T: Send + 'static> Blocking<T> {
    /// Makes the value with a function that may block.
    pub async fn open(open: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        Ok(Self(Arc::new(run_blocking(open).await?.into())))
    }

    /// Calls a function that may block.
    pub async fn call<R: Send + 'static>(
        &self,
        act: impl FnOnce(&mut T) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let value = self.0.clone();
        run_blocking(move || act(&mut lock(&value))).await
    }

    /// Calls a function that does not block, on this thread. It waits for a running
    /// [`call`](Self::call), so use it only between calls.
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&lock(&self.0))
    }
}

impl<T> fmt::Debug for Blocking<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blocking").finish_non_exhaustive()
    }
}

/// Runs work that may block on a thread of its own, so that it holds up no other task. The work
/// goes on if the future is dropped, and a panic in it reaches the caller.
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
