//! Failures of forwarded rows, whose results no caller is waiting for.

use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::sync::lock;

/// The error for which forwarded rows were undone. It is kept until the caller is told of it, or
/// carries on regardless.
#[derive(Clone, Default)]
pub struct ForwardFailure(Arc<Mutex<Option<Error>>>);

impl ForwardFailure {
    /// Records a failure. The rows must already be undone, because a caller that carries on relies
    /// on reading them again.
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
