//! Noticing that the cluster is out of reach, or that a partition is stuck.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Consumer;
use super::calls::{GroupReply, Reply};
use super::partition::Partition;
use super::state::ConsumerState;
use crate::cluster::WarningLimiter;
use crate::partition::TopicPartition;

/// Failures that last less than this are put down to a leader change or a rebalance.
pub const FAILURE_GRACE: Duration = Duration::from_secs(10);
/// How much longer than the outputs' `longest_hold` a row may wait for its ack before its partition
/// counts as stuck.
const ACK_GRACE: Duration = Duration::from_secs(60);
/// A broker's default `transaction.max.timeout.ms`, plus a minute to abort the transaction.
const LONGEST_TRANSACTION: Duration = Duration::from_secs(16 * 60);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct HealthWatch {
    checked_at: Option<Instant>,
    metadata_failing_since: Option<Instant>,
    group_failing_since: Option<Instant>,
    /// The partitions whose frontier should advance, each with its frontier and the time since
    /// which it has stood there.
    waiting: BTreeMap<TopicPartition, (i64, Instant)>,
    /// The last known lag of each partition. It is kept when an outage makes the member lose the
    /// partition.
    lags: BTreeMap<TopicPartition, u64>,
    warning_limiter: WarningLimiter,
}

#[derive(Debug, Clone, Default)]
pub struct Health {
    /// Since when requests to the cluster have been failing.
    pub outage_since: Option<Instant>,
    /// The partitions that are stuck, and since when.
    pub stuck: BTreeMap<TopicPartition, Instant>,
    pub lags: BTreeMap<TopicPartition, u64>,
}

impl HealthWatch {
    pub fn note(&mut self, reply: &Reply, now: Instant) {
        use GroupReply::*;
        let (since, has_failed) = match reply {
            Reply::Metadata(reply) => (&mut self.metadata_failing_since, reply.is_err()),
            Reply::Group(
                Join(Err(_)) | Sync(Err(_)) | Heartbeat(Err(_)) | ConsumerHeartbeat(Err(_)),
            ) => (&mut self.group_failing_since, true),
            Reply::Group(_) => (&mut self.group_failing_since, false),
            _ => return,
        };
        *since = has_failed.then(|| since.unwrap_or(now));
    }

    /// Updates the lags, and warns about stuck partitions. It schedules no poll of its own, since
    /// fetches and commits cause enough polls.
    pub fn poll(&mut self, state: &ConsumerState, is_member: bool, now: Instant) {
        let is_early = self.checked_at.is_some_and(|at| now < at + CHECK_INTERVAL);
        if is_early || state.settings.longest_hold.is_none() {
            return;
        }
        self.checked_at = Some(now);
        self.lags = self.lags(state, is_member);
        let before = std::mem::take(&mut self.waiting);
        for (at, partition) in &state.partitions {
            let Some((frontier, allowance)) = awaited(partition, state) else { continue };
            let since = before.get(at).filter(|it| it.0 == frontier).map_or(now, |it| it.1);
            self.waiting.insert(at.clone(), (frontier, since));
            if now - since >= allowance {
                let cause = if frontier < partition.ledger.position() {
                    "an output has not acked the record there"
                } else {
                    "a producer has left a transaction open; see `kafka-transactions.sh find-hanging`"
                };
                let age = now - since;
                self.warning_limiter.mention(
                    format_args!("{at} has stood at offset {frontier} for {age:.0?}: {cause}"),
                    now,
                );
            }
        }
    }

    /// The lag of each partition. A partition that is no longer owned keeps its last lag, unless
    /// the member is in its group and so knows that another member has the partition.
    fn lags(&self, state: &ConsumerState, is_member: bool) -> BTreeMap<TopicPartition, u64> {
        let is_sure = is_member && self.group_failing_since.is_none();
        let mut lags = self.lags.clone();
        lags.retain(|at, _| !is_sure || state.partitions.contains_key(at));
        let owned = state.partitions.iter();
        lags.extend(owned.filter_map(|(at, it)| Some((at.clone(), it.status(at).lag()?))));
        lags
    }
}

/// If the partition's frontier should advance, gives that frontier and how long it may stand still.
fn awaited(partition: &Partition, state: &ConsumerState) -> Option<(i64, Duration)> {
    let frontier = partition.ledger.frontier()?;
    if frontier < partition.ledger.position() {
        return Some((frontier, state.settings.longest_hold?.saturating_add(ACK_GRACE)));
    }
    let is_blocked = partition.has_open_transaction && partition.log_end == Some(frontier);
    is_blocked.then_some((frontier, LONGEST_TRANSACTION))
}

impl Consumer {
    pub fn health(&self, now: Instant) -> Health {
        let (watch, state) = (&self.health, &self.state);
        let failing = [
            watch.metadata_failing_since,
            watch.group_failing_since,
            self.committer.failing_since(),
        ];
        let mut health = Health {
            outage_since: failing.into_iter().flatten().min(),
            stuck: BTreeMap::new(),
            lags: watch.lags(state, self.membership.identity().is_some()),
        };
        for (at, partition) in &state.partitions {
            let leader = state.topics.metadata.placement(at).and_then(|it| it.leader);
            let of_leader = leader.filter(|_| partition.is_fetchable());
            let of_leader =
                of_leader.and_then(|it| self.fetchers.failing_since(it, &state.settings, now));
            health.outage_since = health.outage_since.into_iter().chain(of_leader).min();

            let own = partition
                .retry
                .failing_since()
                .filter(|_| !partition.is_paused && !partition.is_finished());
            let failing =
                own.into_iter().chain(of_leader).filter(|since| now - *since >= FAILURE_GRACE);
            let waiting = awaited(partition, state).and_then(|(frontier, allowance)| {
                let (then, since) = *watch.waiting.get(at)?;
                (then == frontier && now - since >= allowance).then_some(since)
            });
            health.stuck.extend(failing.chain(waiting).min().map(|since| (at.clone(), since)));
        }
        health
    }
}
