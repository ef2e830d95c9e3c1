//! How many records a call may have, so that a slow service gets through them in time. No I/O.
//!
//! The service's own speed is not the only limit: a gateway in front of it may time out sooner,
//! with any status or none. So every slow failure halves the call size, and quick answers double
//! it. A service may also be slow whatever the size, so a larger call is tried from time to time.

use std::time::Duration;

/// A failure that comes sooner than this, and before the timeout, is not blamed on the call's size.
const SLOW_FAILURE: Duration = Duration::from_secs(1);
/// After this many full calls in a row, a larger call is tried. Each failed try makes the next one
/// wait ten times as long, since the service gets the records of a failed try twice.
const CALLS_BEFORE_TRYING: u32 = 20;

pub struct CallSize {
    records: usize,
    most: usize,
    timeout: Duration,
    /// How long the last slow failure took.
    failed_after: Duration,
    successes: u32,
    calls_before_trying: u32,
    /// How long the last call took before the size grew, until a call of the new size has ended.
    took_before_growing: Option<Duration>,
}

impl CallSize {
    pub fn new(most: usize, timeout: Duration) -> Self {
        Self {
            records: most,
            most,
            timeout,
            failed_after: timeout,
            successes: 0,
            calls_before_trying: CALLS_BEFORE_TRYING,
            took_before_growing: None,
        }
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
            if self.took_before_growing.take().is_some() {
                self.calls_before_trying = self.calls_before_trying.saturating_mul(10);
            }
        }
        is_too_large
    }

    pub fn note_success(&mut self, records: usize, took: Duration) {
        if records < self.records {
            return;
        }
        self.successes = self.successes.saturating_add(1);
        let before = self.took_before_growing.take();
        if before.is_some() {
            self.calls_before_trying = CALLS_BEFORE_TRYING;
        }
        // Twice the records should still take no more than half of the time.
        let is_quick = took <= self.failed_after / 4;
        let is_flat = before.is_some_and(|before| took <= before * 5 / 4);
        if self.records < self.most
            && (is_quick || is_flat || self.successes >= self.calls_before_trying)
        {
            (self.records, self.successes) = (self.most.min(2 * self.records), 0);
            self.took_before_growing = Some(took);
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
        assert_eq!((timeouts(&mut size, 70), size.records()), (2, 250));
        assert_eq!((timeouts(&mut size, 20_000), size.records()), (7, 1));
        assert_eq!((timeouts(&mut size, 1), size.records()), (0, 500));
    }

    #[test]
    fn calls_grow_again_after_an_outage_of_a_service_that_is_slow_at_any_size() {
        let mut size = CallSize::new(500, Duration::from_secs(30));
        while size.note_failure(size.records(), Duration::from_millis(1100)) {}
        (0..30).for_each(|_| size.note_success(size.records(), Duration::from_secs(8)));
        assert_eq!(size.records(), 500);
    }
}
