//! Keeping one task or one planner running.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ok};
use tokio::time::{Instant, sleep, timeout};

use super::{Metrics, Stop, TaskState};
use crate::cluster::doubled;
use crate::config::Section;
use crate::error::{Error, Result};
use crate::sync::catch_panic;

/// One attempt at the work that a supervisor keeps running.
pub trait Job: Send {
    /// Returns when the work is done, or soon after `stop`.
    fn run<'a>(&'a mut self, stop: &'a Stop) -> BoxFuture<'a, Result<()>>;

    /// Is called after a failure, before `close`.
    fn abandon(&mut self) {}

    /// Whether the attempt has got anything done, which resets the count of retries.
    fn has_progressed(&self) -> bool;

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        ok(()).boxed()
    }
}

/// Connects the job, for each attempt.
type OpenJob = Box<dyn Fn() -> BoxFuture<'static, Result<Box<dyn Job>>> + Send + Sync>;

pub struct Supervisor {
    open: OpenJob,
    policy: Policy,
    metrics: Metrics,
    stop: Stop,
    reword: Box<dyn Fn(Error) -> Error + Send + Sync>,
    /// The tasks that cannot start before this job has made a plan.
    waiting_tasks: Vec<Metrics>,
}

/// When a task is restarted, and when it is given up.
#[derive(Debug, Clone, Copy)]
pub struct Policy {
    pub max_retries: Option<u32>,
    pub backoff: Duration,
    pub max_backoff: Duration,
    pub stop_timeout: Duration,
    /// Whether it is restarted after anything but bad data, as someone may mend the rest meanwhile.
    pub retries_permanent_errors: bool,
    /// How long retriable failures neither count nor show, and the longest pause in that time.
    pub grace: (Duration, Duration),
}

/// What is remembered from one attempt to the next.
#[derive(Default)]
struct History {
    has_run: bool,
    has_progressed: bool,
    failures: u32,
    /// How many failures the policy's grace has covered, and when the first was.
    failures_in_grace: Option<(u32, Instant)>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_retries: None,
            backoff: Duration::from_secs(1),
            max_backoff: Duration::from_secs(60),
            stop_timeout: Duration::from_secs(30),
            retries_permanent_errors: false,
            grace: Default::default(),
        }
    }
}

impl Policy {
    pub fn read(section: &mut Section<'_>) -> Self {
        let Self { backoff, max_backoff, stop_timeout, .. } = Self::default();
        let [backoff, max_backoff, stop_timeout] =
            [backoff, max_backoff, stop_timeout].map(|it| it.as_millis() as i64);
        Self {
            max_retries: section.number("max_retries", -1, -1..=u32::MAX.into()).try_into().ok(),
            backoff: section.millis("retry_backoff_ms", backoff, 1),
            max_backoff: section.millis("retry_backoff_max_ms", max_backoff, 1),
            stop_timeout: section.millis("stop_timeout_ms", stop_timeout, 0),
            ..Self::default()
        }
    }

    /// Names the setting that would pass the record at fault.
    fn advice_on(&self, error: &Error) -> &'static str {
        match (error, self.retries_permanent_errors) {
            (Error::BadRecord { .. }, false) => {
                "; to pass it, set `on_error` to skip or dead_letter"
            }
            (Error::BadRecord { .. }, true) => "; to pass it, set `errors.tolerance=all`",
            (Error::Unreadable { .. }, _) => "; to pass it, move the group's offset beyond it",
            _ => "",
        }
    }

    /// `None` once the retries are used up. `failures` counts from 1.
    fn pause_after(&self, failures: u32) -> Option<Duration> {
        let may_retry = self.max_retries.is_none_or(|most| failures <= most);
        may_retry.then(|| doubled((self.backoff, self.max_backoff), failures))
    }
}

impl Supervisor {
    pub fn new(open: OpenJob, policy: Policy, metrics: Metrics, stop: Stop) -> Self {
        Self {
            open,
            policy,
            metrics,
            stop,
            reword: Box::new(|error| error),
            waiting_tasks: Vec::new(),
        }
    }

    /// Has a planner's failures show on its tasks, until it has made their first plan.
    pub fn planning_for(self, waiting_tasks: Vec<Metrics>) -> Self {
        Self { waiting_tasks, ..self }
    }

    /// Has each failure pass through `reword` before it is logged or shown, to hide secrets in it.
    pub fn rewording(self, reword: impl Fn(Error) -> Error + Send + Sync + 'static) -> Self {
        Self { reword: Box::new(reword), ..self }
    }

    pub async fn run(self) -> Result<()> {
        let mut history = History::default();
        loop {
            let outcome = self.attempt(&mut history).await;
            self.metrics.end_attempt();
            let Err(error) = outcome else {
                self.metrics.set_state(TaskState::Finished);
                return Ok(());
            };
            let (is_retriable, may_help) = (error.is_retriable(), self.may_help(&error, &history));
            let advice = self.policy.advice_on(&error);
            let error = (self.reword)(error);
            if let Some(pause) =
                self.graceful_pause(&mut history).filter(|_| is_retriable && may_help)
            {
                tracing::warn!("{error}; trying again in {pause:.1?}");
                _ = timeout(pause, self.stop.wait()).await;
                continue;
            }
            history.failures = history.failures.saturating_add(1);
            let Some(pause) = self.policy.pause_after(history.failures).filter(|_| may_help) else {
                tracing::error!("the task has failed: {error}{advice}");
                self.metrics.set_state(TaskState::Failed(error.clone()));
                return Err(error);
            };
            tracing::warn!("the task will restart in {pause:.1?}: {error}{advice}");
            let waiting_tasks = self.waiting_tasks.iter().filter(|_| !history.has_progressed);
            for metrics in waiting_tasks.chain([&self.metrics]) {
                metrics.set_state(TaskState::Restarting(error.clone()));
            }
            tokio::select! {
                () = sleep(pause) => {}
                () = self.stop.wait() => {
                    self.metrics.set_state(TaskState::Failed(error.clone()));
                    return Err(error);
                }
            }
        }
    }

    fn may_help(&self, error: &Error, history: &History) -> bool {
        !self.stop.is_asked()
            && if self.policy.retries_permanent_errors {
                !is_bad_data(error)
            } else {
                is_worth_a_restart(error, history.has_run)
            }
    }

    async fn attempt(&self, history: &mut History) -> Result<()> {
        let mut job = tokio::select! {
            biased;
            () = self.stop.wait() => return Ok(()),
            job = guarded(async { (self.open)().await }) => job?,
        };
        history.has_run = true;
        self.metrics.set_state(TaskState::Running);
        let outcome = tokio::select! {
            outcome = guarded(job.run(&self.stop)) => outcome,
            () = self.stop.wait().then(|()| sleep(self.policy.stop_timeout)) => {
                Err(Error::transient("an output is still busy after `stop_timeout_ms`, and its rows will come again"))
            }
        };
        if let Err(error) = &outcome {
            self.metrics.note_failure(error);
            _ = catch_panic(async { job.abandon() }).await;
            if job.has_progressed() {
                history.has_progressed = true;

                (history.failures, history.failures_in_grace) = (0, None);
            }
        }
        outcome.and(guarded(job.close()).await)
    }

    fn graceful_pause(&self, history: &mut History) -> Option<Duration> {
        let ((grace, longest), (count, since)) =
            (self.policy.grace, history.failures_in_grace.get_or_insert((0, Instant::now())));
        *count = count.saturating_add(1);
        (since.elapsed() < grace).then(|| doubled((Duration::from_millis(300), longest), *count))
    }
}

fn is_worth_a_restart(error: &Error, has_run: bool) -> bool {
    match error {
        // At start-up it is more likely a wrong address than an outage.
        Error::Connection { .. } | Error::Protocol { .. } => has_run,
        Error::Fenced { timed_out, .. } => *timed_out,
        Error::TransactionStuck { cause, .. } => cause.is_retriable(),
        _ => error.is_retriable(),
    }
}

fn is_bad_data(error: &Error) -> bool {
    match error {
        Error::RowsNotWritten { failures } => failures.iter().any(|it| is_bad_data(&it.cause)),
        Error::Custom { is_retriable, .. } => !is_retriable,
        Error::Unwritable { .. } => true,
        _ => error.is_bad_record(),
    }
}

async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    catch_panic(work).await?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_cap_until_the_retries_are_used_up() {
        let policy = Policy { max_retries: Some(100), ..Policy::default() };
        for (failures, seconds) in [(1, 1.0), (2, 2.0), (3, 4.0), (7, 60.0), (100, 60.0)] {
            assert!(
                (0.8 * seconds..=seconds)
                    .contains(&policy.pause_after(failures).unwrap().as_secs_f64())
            );
        }
        assert_eq!(policy.pause_after(101), None);
    }
}
