//! Telling the sender of some rows what became of them.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use tokio::sync::oneshot;

use crate::error::{Error, Result};
use crate::sync::lock;

/// Completes when the broker has confirmed what was sent, or when that has failed.
///
/// The records are on their way whether or not this is awaited. Under `exactly_once`, readers see
/// them only after the commit.
pub struct Delivery<T = ()> {
    outcome: oneshot::Receiver<Outcome>,
    judge: fn(Outcome) -> Result<T>,
}

/// Where a record was written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The partition's number.
    pub partition: i32,
    /// `None` if the broker had it from an earlier attempt, and no longer knows where.
    pub offset: Option<i64>,
}

/// Shared by the batches that hold the rows of one call. The last to let go delivers it.
pub struct Receipt {
    outcome: Mutex<Outcome>,
    listener: Mutex<Option<Listener>>,
}

enum Listener {
    Delivery(oneshot::Sender<Outcome>),
    Callback(Box<dyn FnOnce(Result<()>) + Send>),
}

#[derive(Default)]
struct Outcome {
    unconfirmed: usize,
    last: Written,
    failed_rows: Vec<usize>,
    /// The lowest row that failed, and why.
    cause: Option<(usize, Error)>,
}

impl Delivery<Written> {
    pub(crate) fn of_record() -> (Self, Arc<Receipt>) {
        Self::new(1, |outcome| match outcome {
            Outcome { unconfirmed: 0, last, .. } => Ok(last),
            Outcome { cause, .. } => Err(cause.map_or(Error::Closed, |(_, cause)| cause)),
        })
    }
}

impl Delivery {
    pub(crate) fn of_rows(count: usize) -> (Self, Arc<Receipt>) {
        Self::new(count, Outcome::of_rows)
    }
}

impl Outcome {
    fn of_rows(self) -> Result<()> {
        match self {
            Self { unconfirmed: 0, .. } => Ok(()),
            Self { failed_rows: mut rows, cause: Some((_, cause)), .. } => {
                rows.sort_unstable();
                Err(Error::RowsNotWritten { rows, cause: cause.into() })
            }
            Self { cause: None, .. } => Err(Error::Closed),
        }
    }
}

impl<T> Delivery<T> {
    fn new(unconfirmed: usize, judge: fn(Outcome) -> Result<T>) -> (Self, Arc<Receipt>) {
        let (sender, outcome) = oneshot::channel();
        let pending = Outcome { unconfirmed, ..Outcome::default() };
        let listener = Some(Listener::Delivery(sender)).into();
        (Self { outcome, judge }, Arc::new(Receipt { outcome: pending.into(), listener }))
    }
}

impl<T> Future for Delivery<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.outcome).poll(cx).map(|it| it.map_or(Err(Error::Closed), self.judge))
    }
}

impl<T> fmt::Debug for Delivery<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}

impl Receipt {
    /// Tells `callback` in place of the delivery. It may be called under the producer's lock.
    pub fn redirect(&self, callback: impl FnOnce(Result<()>) + Send + 'static) {
        *lock(&self.listener) = Some(Listener::Callback(Box::new(callback)));
    }

    pub fn confirm(&self, count: usize, first: Written) {
        let outcome = &mut *lock(&self.outcome);
        outcome.unconfirmed -= count;
        outcome.last = first;
    }

    /// `rows` must be in order.
    pub fn fail(&self, rows: &[usize], cause: &Error) {
        let outcome = &mut *lock(&self.outcome);
        outcome.failed_rows.extend(rows);
        if let Some(&row) = rows.first()
            && outcome.cause.as_ref().is_none_or(|(lowest, _)| row < *lowest)
        {
            outcome.cause = Some((row, cause.clone()));
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let outcome = std::mem::take(&mut *lock(&self.outcome));
        match lock(&self.listener).take() {
            Some(Listener::Delivery(sender)) => _ = sender.send(outcome),
            Some(Listener::Callback(callback)) => callback(outcome.of_rows()),
            None => {}
        }
    }
}
