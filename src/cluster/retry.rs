//! Jittered, exponential backoff.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::PollContext;
use crate::error::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long start-up keeps retrying. It is longer than one attempt to connect, so that the
/// attempt's own error is the one reported.
pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(12);
/// A failure that lasts this long counts as persistent. A leader change or a rebalance takes less
/// time in a healthy cluster.
const PERSISTENT: Duration = Duration::from_secs(3);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The growing pauses between the attempts at one operation.
#[derive(Debug, Clone, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.failures = self.failures.saturating_add(1);
        doubled((FIRST_PAUSE, LONGEST_PAUSE), self.failures)
    }
}

/// The pause after `failures` failures in a row, which must be at least 1. It has jitter, so that
/// clients that failed together do not retry together.
pub fn doubled((first, longest): (Duration, Duration), failures: u32) -> Duration {
    let pause = first.saturating_mul(1 << (failures - 1).min(31)).min(longest);
    pause.mul_f64(1.0 - 0.2 * fastrand::f64())
}

/// When something that failed may be tried again.
#[derive(Debug, Default)]
pub struct Retry {
    backoff: Backoff,
    failing_since: Option<Instant>,
    not_before: Option<Instant>,
}

impl Retry {
    pub fn is_due<Call>(&self, context: &mut PollContext<Call>) -> bool {
        self.not_before.is_none_or(|deadline| context.reached(deadline))
    }

    pub fn back_off(&mut self, now: Instant) {
        let pause = self.backoff.next_pause();
        self.wait(now, pause);
    }

    pub fn wait(&mut self, now: Instant, pause: Duration) {
        self.failing_since.get_or_insert(now);
        self.not_before = Some(now + pause);
    }

    pub fn failing_since(&self) -> Option<Instant> {
        self.failing_since
    }

    pub fn failing_for(&self, now: Instant) -> Duration {
        self.failing_since.map_or(Duration::ZERO, |since| now - since)
    }

    pub fn is_persistent(&self, now: Instant) -> bool {
        self.failing_for(now) >= PERSISTENT
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}

/// Logs warnings about lasting failures, at most one per `WARNING_INTERVAL`.
#[derive(Debug, Default)]
pub struct WarningLimiter {
    quiet_until: Option<Instant>,
}

impl WarningLimiter {
    /// Schedules the next attempt, and logs the error: as a warning only if the failure persists.
    pub fn retrying(&mut self, retry: &mut Retry, error: &Error, now: Instant) {
        retry.back_off(now);
        match retry.is_persistent(now) {
            true => self.warn(error, now),
            false => tracing::debug!("{error}; trying again"),
        }
    }

    pub fn warn(&mut self, error: &Error, now: Instant) {
        self.mention(format_args!("{error}; still trying"), now);
    }

    pub fn mention(&mut self, trouble: std::fmt::Arguments<'_>, now: Instant) {
        if self.quiet_until.is_none_or(|until| now >= until) {
            tracing::warn!("{trouble}");
            self.quiet_until = Some(now + WARNING_INTERVAL);
        }
    }
}

/// Repeats `attempt` while it fails in a retriable way, for as long as a person would wait for a
/// command to start. Then it gives the last error.
pub async fn at_startup<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + STARTUP_TIMEOUT;
    let mut backoff = Backoff::default();
    let mut last_error = Error::connection("the cluster", "there was no answer in time");
    loop {
        match timeout_at(deadline, attempt()).await {
            Ok(Err(error)) if error.is_retriable() => last_error = error,
            Ok(outcome) => return outcome,
            Err(_) => return Err(last_error),
        }
        let pause = backoff.next_pause();
        if Instant::now() + pause >= deadline {
            return Err(last_error);
        }
        sleep(pause).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_limit_and_differ() {
        fastrand::seed(1);
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..40).map(|_| backoff.next_pause().as_millis()).collect();
        assert!((40..=50).contains(&pauses[0]) && (160..=200).contains(&pauses[2]));
        assert!(pauses[5..].iter().all(|pause| (800..=1000).contains(pause)));
        assert_ne!(pauses[10], pauses[11]);
    }
}
