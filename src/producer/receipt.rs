//! Reporting to the caller of a send whether its rows were written.

use std::fmt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::sync::oneshot;

use crate::error::{Error, FailedRows, Result};
use crate::sync::lock;

/// A future that completes when the broker has confirmed the records, or when they have failed.
///
/// The records are sent whether or not this is awaited. Under `exactly_once`, readers see them only
/// after the commit.
pub struct Delivery<T = ()> {
    outcome: oneshot::Receiver<Outcome>,
    judge: fn(Outcome) -> Result<T>,
    unreported_failures: Arc<UnreportedFailures>,
}

/// Where a record was written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Written {
    /// The partition's number.
    pub partition: i32,
    /// The record's offset. It is `None` if the broker already had the record from an earlier
    /// attempt, and no longer knows its offset.
    pub offset: Option<i64>,
}

/// The outcome of one send call, shared by the batches that hold its rows. The outcome is reported
/// when the last of those batches drops the receipt.
pub struct Receipt {
    outcome: Mutex<Outcome>,
    listener: Mutex<Option<Listener>>,
}

enum Listener {
    Delivery(oneshot::Sender<Outcome>, Arc<UnreportedFailures>),
    Callback(Box<dyn FnOnce(Result<()>) + Send>),
}

#[derive(Default)]
struct Outcome {
    unconfirmed: usize,
    last: Written,
    failures: Vec<FailedRows>,
}

/// The number of failed deliveries that the caller has not awaited, and the first one's error.
#[derive(Default)]
pub struct UnreportedFailures(Mutex<(usize, Option<Error>)>);

impl UnreportedFailures {
    pub fn check(&self) -> Result<()> {
        lock(&self.0).1.clone().map_or(Ok(()), Err)
    }

    fn add(&self, cause: &Error) {
        let (count, first) = &mut *lock(&self.0);
        *count += 1;
        first.get_or_insert_with(|| cause.clone());
    }

    fn remove(&self) {
        let (count, first) = &mut *lock(&self.0);
        *count -= 1;
        first.take_if(|_| *count == 0);
    }
}

impl Delivery<Written> {
    pub(crate) fn of_record(unreported_failures: &Arc<UnreportedFailures>) -> (Self, Arc<Receipt>) {
        Self::new(1, unreported_failures, |mut outcome| match outcome.unconfirmed {
            0 => Ok(outcome.last),
            _ => Err(outcome.failures.pop().map_or(Error::Closed, |failure| failure.cause)),
        })
    }
}

impl Delivery {
    pub(crate) fn of_rows(
        count: usize,
        unreported_failures: &Arc<UnreportedFailures>,
    ) -> (Self, Arc<Receipt>) {
        Self::new(count, unreported_failures, Outcome::of_rows)
    }
}

impl Outcome {
    fn of_rows(self) -> Result<()> {
        let mut failures = self.failures;
        failures.iter_mut().for_each(|failure| failure.rows.sort_unstable());
        failures.sort_by_key(|failure| failure.rows.first().copied());
        let failed = failures.iter().map(|failure| failure.rows.len()).sum();
        match self.unconfirmed {
            0 => Ok(()),
            // Some rows were dropped with no outcome. `RowsNotWritten` would imply that they were
            // written.
            unconfirmed if unconfirmed > failed => Err(Error::Closed),
            _ => Err(Error::RowsNotWritten { failures }),
        }
    }
}

impl<T> Delivery<T> {
    fn new(
        unconfirmed: usize,
        unreported_failures: &Arc<UnreportedFailures>,
        judge: fn(Outcome) -> Result<T>,
    ) -> (Self, Arc<Receipt>) {
        let (sender, outcome) = oneshot::channel();
        let pending = Outcome { unconfirmed, ..Outcome::default() };
        let listener = Some(Listener::Delivery(sender, unreported_failures.clone())).into();
        (
            Self { outcome, judge, unreported_failures: unreported_failures.clone() },
            Arc::new(Receipt { outcome: pending.into(), listener }),
        )
    }
}

impl<T> Future for Delivery<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let outcome = ready!(Pin::new(&mut self.outcome).poll(cx)).map_err(|_| Error::Closed)?;
        if !outcome.failures.is_empty() {
            self.unreported_failures.remove();
        }
        Poll::Ready((self.judge)(outcome))
    }
}

impl<T> fmt::Debug for Delivery<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery").finish_non_exhaustive()
    }
}

impl Receipt {
    /// Reports the outcome to `callback` instead of to the `Delivery`. The callback may run under
    /// the producer's lock.
    pub fn redirect(&self, callback: impl FnOnce(Result<()>) + Send + 'static) {
        *lock(&self.listener) = Some(Listener::Callback(Box::new(callback)));
    }

    pub fn confirm(&self, count: usize, first: Written) {
        let outcome = &mut *lock(&self.outcome);
        outcome.unconfirmed -= count;
        outcome.last = first;
    }

    pub fn fail(&self, rows: &[usize], cause: &Error) {
        let failures = &mut lock(&self.outcome).failures;
        match failures.last_mut().filter(|last| last.cause == *cause) {
            Some(last) => last.rows.extend(rows),
            None => failures.push(FailedRows { rows: rows.into(), cause: cause.clone() }),
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let outcome = std::mem::take(&mut *lock(&self.outcome));
        match lock(&self.listener).take() {
            Some(Listener::Delivery(sender, unreported_failures)) => {
                outcome
                    .failures
                    .iter()
                    .take(1)
                    .for_each(|first| unreported_failures.add(&first.cause));
                _ = sender.send(outcome);
            }
            Some(Listener::Callback(callback)) => callback(outcome.of_rows()),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorCode;

    #[tokio::test]
    async fn a_bad_row_does_not_hide_one_that_was_never_answered() {
        for (confirmed, is_only_fault) in [(2, true), (1, false)] {
            let (delivery, receipt) = Delivery::of_rows(3, &Arc::default());
            receipt.fail(&[0], &Error::refused("write", ErrorCode::INVALID_RECORD));
            receipt.confirm(confirmed, Written::default());
            drop(receipt);
            assert_eq!(delivery.await.unwrap_err().is_bad_record(), is_only_fault);
        }
    }
}
