//! How many records a call may have, so that a slow service gets through them in time. No I/O.
//!
//! The service's own time is not the only limit: a gateway before it may give up sooner, with any
//! status or none. So every failure that took long halves the calls, and quick answers double them.

use std::time::Duration;

/// A failure that comes sooner than this, and before the timeout, is no matter of size.
const SLOW_FAILURE: Duration = Duration::from_secs(1);
/// After this many full calls in a row, a larger one is tried even if the last failure speaks against it.
const CALLS_BEFORE_RETRYING: u32 = 20;

pub struct CallSize {
    records: usize,
    most: usize,
    timeout: Duration,
    /// How long the last slow failure took.
    failed_after: Duration,
    successes: u32,
}

impl CallSize {
    pub fn new(most: usize, timeout: Duration) -> Self {
        Self { records: most, most, timeout, failed_after: timeout, successes: 0 }
    }

    pub fn records(&self) -> usize {
        self.records
    }

    /// Gives whether the records should go again in smaller calls.
    pub fn note_failure(&mut self, records: usize, took: Duration) -> bool {
        let is_too_large = records > 1 && took >= SLOW_FAILURE.min(self.timeout);
        if is_too_large {
            (self.records, self.failed_after, self.successes) =
                (self.records.min(records / 2), took, 0);
        }
        is_too_large
    }

    pub fn note_success(&mut self, records: usize, took: Duration) {
        if records < self.records {
            return;
        }
        self.successes = self.successes.saturating_add(1);
        let limit =
            if self.successes >= CALLS_BEFORE_RETRYING { self.timeout } else { self.failed_after };
        // Twice the records should still take no more than half of the time.
        if took <= limit / 4 {
            (self.records, self.successes) = (self.most.min(2 * self.records), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes calls to a service that takes this long for each record, and counts the timeouts.
    fn timeouts(size: &mut CallSize, millis_a_record: u32) -> usize {
        let mut call = || {
            let (records, timeout) = (size.records(), size.timeout);
            let took = Duration::from_millis(millis_a_record.into()) * records as u32;
            if took < timeout {
                size.note_success(records, took);
            }
            took >= timeout && size.note_failure(records, timeout)
        };
        (0..100).filter(|_| call()).count()
    }

    #[test]
    fn calls_shrink_until_they_fit_and_grow_when_the_service_is_fast_again() {
        let mut size = CallSize::new(500, Duration::from_secs(30));
        assert!(!size.note_failure(500, Duration::from_millis(5)));
        assert_eq!((timeouts(&mut size, 70), size.records()), (1, 250));
        assert_eq!((timeouts(&mut size, 20_000), size.records()), (7, 1));
        assert_eq!((timeouts(&mut size, 1), size.records()), (0, 500));
    }
}
