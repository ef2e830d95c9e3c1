//! Who is called: an HTTP service, or a function in its place.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::header::RETRY_AFTER;
use hyper::{Method, StatusCode};
use tokio::time::timeout;

use super::{Envelope, Failure};
use crate::format::escape;
use crate::http::{Answer, Client, Service};
use crate::sync::catch_panic;

const MAX_ANSWER_BYTES: usize = 64 << 10;
/// How much of an answer's body is shown with a failure.
const EXCERPT_BYTES: usize = 200;

type Function = dyn Fn(Envelope) -> BoxFuture<'static, Result<(), Failure>> + Send + Sync;

#[derive(Clone)]
pub struct Callee {
    function: Arc<Function>,
    /// An HTTP client has a timeout of its own, which ends when the status has come.
    is_timed: bool,
}

impl Callee {
    pub fn function<F>(function: impl Fn(Envelope) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        Self { function: Arc::new(move |envelope| function(envelope).boxed()), is_timed: false }
    }

    pub(super) fn service(service: Service, refusal_statuses: Vec<u16>) -> Self {
        let client =
            Client::new(service, "the service at", MAX_ANSWER_BYTES).needing_only_the_status();
        let shared = Arc::new((client, refusal_statuses));
        let callee = Self::function(move |envelope| {
            let shared = shared.clone();
            async move {
                let (client, refusal_statuses) = &*shared;
                let answer = client.send(Method::POST, "", "application/json", envelope.body).await;
                check_answer(&answer.map_err(Failure::outage)?, client.name(), refusal_statuses)
            }
        });
        Self { is_timed: true, ..callee }
    }

    pub(super) async fn call(
        &self,
        envelope: Envelope,
        time_limit: Duration,
    ) -> Result<(), Failure> {
        let limit = if self.is_timed { Duration::MAX } else { time_limit };
        match timeout(limit, catch_panic(async { (self.function)(envelope).await })).await {
            Ok(outcome) => outcome.map_err(Failure::outage)?,
            Err(_) => {
                Err(Failure::outage(format_args!("a call had no answer within {time_limit:?}")))
            }
        }
    }
}

fn check_answer(answer: &Answer, service: &str, refusal_statuses: &[u16]) -> Result<(), Failure> {
    let Answer { status, headers, body } = answer;
    if status.is_success() {
        return Ok(());
    }
    let excerpt = escape(body[..body.len().min(EXCERPT_BYTES)].trim_ascii());
    let cause = format!(
        "{service} answers {status}{}{excerpt}",
        if excerpt.is_empty() { "" } else { ": " }
    );
    let is_refusal = refusal_statuses.contains(&status.as_u16());
    let mut failure = if is_refusal { Failure::refusal(cause) } else { Failure::outage(cause) };
    failure.may_be_one_record = *status == StatusCode::INTERNAL_SERVER_ERROR;
    let pause =
        headers.get(RETRY_AFTER).and_then(|it| pause_in(it.to_str().ok()?, SystemTime::now()));
    Err(failure.with_retry_after(pause.unwrap_or_default()))
}

/// `Retry-After` has seconds or a date.
fn pause_in(text: &str, now: SystemTime) -> Option<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_has_seconds_or_a_date_and_nonsense_is_ignored() {
        let pause = |text| pause_in(text, SystemTime::UNIX_EPOCH).map(|it| it.as_millis());
        assert_eq!(
            ["2", "0.5", "Thu, 01 Jan 1970 00:01:00 GMT"].map(pause),
            [2000, 500, 60_000].map(Some)
        );
        assert_eq!(["-1", "NaN", "inf", "soon", ""].map(pause), [None; 5]);
    }
}
