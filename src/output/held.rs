//! The acks of forwarded batches, and the failures that nobody is waiting to hear of.

use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::input::Ack;
use crate::sync::lock;

/// An ack whose rows come again unless it is acked, however it is let go.
pub struct Held(Option<Ack>);

impl Held {
    pub fn new(ack: Ack) -> Self {
        Self(Some(ack))
    }

    pub fn get(&self) -> &Ack {
        self.0.as_ref().expect("only `ack` takes it")
    }

    pub fn ack(mut self) {
        self.0.take().iter().for_each(Ack::ack);
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.iter().for_each(Ack::undo);
    }
}

/// Why forwarded rows were undone, until the caller has been told or has gone on.
#[derive(Clone, Default)]
pub struct Setback(Arc<Mutex<Option<Error>>>);

impl Setback {
    /// The rows must be undone by now: a caller that goes on counts on reading them again.
    pub fn note(&self, error: Error) {
        let noted = &mut *lock(&self.0);
        if error.is_retriable() && noted.is_none() {
            tracing::warn!("{error}; the rows will be read again");
        }
        *noted = noted.take().into_iter().chain([error]).min_by_key(Error::is_retriable);
    }

    pub fn take(&self) -> Result<()> {
        lock(&self.0).take().map_or(Ok(()), Err)
    }
}
