//! Failures of forwarded rows, which nobody is waiting to hear of.

use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::sync::lock;

/// Why forwarded rows were undone, until the caller has been told or has gone on.
#[derive(Clone, Default)]
pub struct ForwardFailure(Arc<Mutex<Option<Error>>>);

impl ForwardFailure {
    /// The rows must be undone by now: a caller that goes on counts on reading them again.
    pub fn note(&self, error: Error) {
        let error = if error.is_fatal() { error } else { Error::Undone { cause: error.into() } };
        let noted = &mut *lock(&self.0);
        if error.is_retriable() && noted.is_none() {
            tracing::warn!("{error}");
        }
        *noted = noted.take().into_iter().chain([error]).min_by_key(Error::is_retriable);
    }

    pub fn take(&self) -> Result<()> {
        lock(&self.0).take().map_or(Ok(()), Err)
    }
}
