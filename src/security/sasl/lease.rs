//! Keeping a token or a ticket, and replacing it before it runs out.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::error::Result;

/// How long a renewal may take. This is well within a login's timeout, so that the login can still
/// fall back on the old value.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Lease<T> {
    value: T,
    since: Instant,
    lifetime: Duration,
}

impl<T: Clone> Lease<T> {
    pub fn new(value: T, lifetime: Duration) -> Self {
        Self { value, since: Instant::now(), lifetime }
    }

    /// Gives the value during the first three quarters of its lifetime, and `None` after that.
    pub fn fresh(&self) -> Option<T> {
        (self.since.elapsed() < self.lifetime / 4 * 3).then(|| self.value.clone())
    }

    /// Runs `renewal`. If it times out or fails retriably, gives the old value unless that has
    /// expired. So the last quarter of a lease's lifetime can bridge an outage of its issuer.
    pub async fn renew(old: Option<Self>, renewal: impl Future<Output = Result<T>>) -> Result<T> {
        let Some(old) = old.filter(|it| it.since.elapsed() < it.lifetime) else {
            return renewal.await;
        };
        match timeout(RENEWAL_TIMEOUT, renewal).await {
            Ok(Err(error)) if error.is_retriable() => Ok(old.value),
            outcome => outcome.unwrap_or(Ok(old.value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;
    use crate::error::Error;

    #[tokio::test(start_paused = true)]
    async fn an_aging_lease_outlasts_a_source_that_fails_or_hangs() {
        let lease = Lease::new("old", Duration::from_secs(100));
        let renew = |outcome| Lease::renew(Some(lease.clone()), ready(outcome));
        let (outage, refusal) = (Error::connection("a", "b"), Error::login("a", "b"));
        assert_eq!(lease.fresh(), Some("old"));
        tokio::time::advance(Duration::from_secs(80)).await;
        assert_eq!((lease.fresh(), renew(Ok("new")).await), (None, Ok("new")));
        assert_eq!(renew(Err(outage.clone())).await, Ok("old"));
        assert_eq!(renew(Err(refusal.clone())).await, Err(refusal));
        assert_eq!(Lease::renew(Some(lease.clone()), pending()).await, Ok("old"));
        tokio::time::advance(Duration::from_secs(20)).await;
        assert_eq!(renew(Err(outage.clone())).await, Err(outage));
    }
}
