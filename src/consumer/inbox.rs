//! The notices and errors that wait for the reader. Retriable errors are only logged.

use std::collections::{BTreeSet, VecDeque};

use tokio::time::Instant;

use crate::cluster::{LONGEST_PAUSE, Retry, WarningLimiter};
use crate::error::Error;
use crate::metrics::InputStats;
use crate::partition::TopicPartition;

/// Errors beyond this many are dropped. None is missed, since an error recurs while its cause
/// lasts.
const MAX_QUEUED_ERRORS: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub enum Notice {
    Assigned(Vec<TopicPartition>),
    Revoking(Vec<TopicPartition>),
    Lost(Vec<TopicPartition>),
    Error(Error),
}

#[derive(Default)]
pub struct Inbox {
    pub stats: InputStats,
    pub warning_limiter: WarningLimiter,
    lost: BTreeSet<TopicPartition>,
    revoking: BTreeSet<TopicPartition>,
    assigned: BTreeSet<TopicPartition>,
    errors: VecDeque<Error>,
    fatal: Option<Error>,
}

impl Inbox {
    /// Takes the next notice. Revoked and lost partitions are reported before assigned ones.
    pub fn take(&mut self) -> Option<Notice> {
        let drain =
            |set: &mut BTreeSet<_>| (!set.is_empty()).then(|| Vec::from_iter(std::mem::take(set)));
        (drain(&mut self.revoking).map(Notice::Revoking))
            .or_else(|| drain(&mut self.lost).map(Notice::Lost))
            .or_else(|| drain(&mut self.assigned).map(Notice::Assigned))
            .or_else(|| self.fatal.clone().or_else(|| self.errors.pop_front()).map(Notice::Error))
    }

    pub fn assigned(&mut self, at: TopicPartition) {
        self.assigned.insert(at);
    }

    /// Whether the reader knows that it owns the partition, and so may be given its rows.
    pub fn has_announced(&self, at: &TopicPartition) -> bool {
        !self.assigned.contains(at)
    }

    /// Queues a revocation notice. If the reader has not yet been told of the assignment, it is
    /// told of neither.
    pub fn revoking(&mut self, at: &TopicPartition) {
        if !self.assigned.remove(at) {
            self.revoking.insert(at.clone());
        }
    }

    pub fn lost(&mut self, at: &TopicPartition) {
        self.stats.partitions_lost += 1;
        if !self.assigned.remove(at) {
            self.revoking.remove(at);
            self.lost.insert(at.clone());
        }
    }

    /// Schedules the next attempt. The error is passed to the reader unless it is retriable.
    pub fn failed(&mut self, retry: &mut Retry, error: Error, now: Instant) {
        if !error.is_retriable() {
            retry.wait(now, LONGEST_PAUSE);
            return self.report(error);
        }
        self.stats.retries += 1;
        self.warning_limiter.retrying(retry, &error, now);
    }

    pub fn report(&mut self, error: Error) {
        if self.errors.len() < MAX_QUEUED_ERRORS && !self.errors.contains(&error) {
            self.errors.push_back(error);
        }
    }

    pub fn forget_errors_of(&mut self, at: &TopicPartition) {
        self.errors.retain(|error| error.partition() != Some(at));
    }

    /// Ends the input: every later read gives this error.
    pub fn fail_for_good(&mut self, error: Error) {
        self.fatal.get_or_insert(error);
    }

    pub fn has_failed(&self) -> bool {
        self.fatal.is_some()
    }
}
