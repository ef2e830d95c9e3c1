//! The consumer as a whole: one turn of all its parts, and what its user can ask of it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::ending::Ending;
use super::fetch::Fetchers;
use super::group::{self, Membership};
use super::holdings::Holdings;
use super::offsets::{Committer, Locator};
use super::partition::Partition;
use super::plan::Plan;
use super::turn::{Call, Reply, Turn};
use super::{Notice, PartitionStatus, Segment, Settings, Start, Verdict};
use crate::cluster::Machine;
use crate::error::{Error, Result};
use crate::metrics::InputStats;
use crate::partition::TopicPartition;
use crate::wire::ErrorCode;

/// Leaving the group and closing the fetch sessions are courtesies, not worth a longer wait.
const FAREWELL_PATIENCE: Duration = Duration::from_secs(3);

pub struct Consumer {
    pub(super) holdings: Holdings,
    pub(super) membership: Box<dyn Membership>,
    locator: Locator,
    pub(super) committer: Committer,
    pub(super) fetchers: Fetchers,
    #[cfg(feature = "pipelines")]
    pub(super) health: super::health::HealthWatch,
    ending: Ending,
    life: Life,
    /// The last that this member has been in.
    generation: i32,
    /// Readers that wait for an event, and so are not stuck.
    waiting_readers: usize,
    reader_seen_at: Instant,
    /// Whether something has happened that the next turn should not wait with.
    pub(super) is_stirred: bool,
}

enum Life {
    Open,
    /// The partitions are being revoked.
    Draining,
    /// Leaving the group, until this deadline.
    Leaving(Instant),
    Closed(Result<()>),
}

impl Machine for Consumer {
    type Call = Call;
    type Reply = Reply;

    fn poll(&mut self, turn: &mut Turn) {
        self.settle_ownership(turn);
        let holdings = &mut self.holdings;
        let identity = self.membership.identity();
        if let Some(generation) = identity.as_ref().map(|it| it.generation) {
            holdings.inbox.stats.rebalances += u64::from(generation != self.generation);
            self.generation = generation;
        }
        #[cfg(feature = "pipelines")]
        self.health.poll(holdings, identity.is_some(), turn.now);
        self.committer.poll(turn, holdings, identity);
        self.locator.poll(turn, holdings);
        match self.life {
            Life::Open => {
                self.fetchers.poll(turn, holdings);
                self.ending.poll(turn, holdings, &*self.membership);
            }
            Life::Leaving(deadline) => {
                let are_closed = self.fetchers.close_sessions(turn);
                if (are_closed && self.membership.has_left()) || turn.reached(deadline) {
                    self.life = Life::Closed(self.committer.take_forfeit().map_or(Ok(()), Err));
                }
            }
            Life::Draining | Life::Closed(_) => {}
        }
        holdings.topics.poll(turn);
        // The parts above may have put off a partition after its own check.
        holdings.partitions.values().for_each(|partition| _ = partition.retry.is_due(turn));
    }

    fn handle(&mut self, reply: Reply, now: Instant) {
        #[cfg(feature = "pipelines")]
        self.health.note(&reply, now);
        let holdings = &mut self.holdings;
        match reply {
            Reply::Metadata(reply) => holdings.topics.handle(reply, &mut holdings.inbox, now),
            Reply::Group(reply) => self.membership.handle(reply, holdings, now),
            Reply::Committed(reply) => self.locator.handle_committed(reply, holdings, now),
            Reply::ListOffsets(leader, reply) => {
                self.locator.handle_listed(leader, reply, holdings, now)
            }
            Reply::Commit(reply) => self.committer.handle(reply, holdings, now),
            Reply::Fetch(broker, reply) => self.fetchers.handle(broker, reply, holdings, now),
            Reply::CloseSession(broker) => self.fetchers.handle_closed(broker),
            Reply::DescribeGroup(reply) => {
                self.ending.handle_group(reply, holdings, &*self.membership, now)
            }
            Reply::Ends(reply) => self.ending.handle_ends(reply, holdings, now),
        }
    }

    fn take_stir(&mut self) -> bool {
        std::mem::take(&mut self.is_stirred)
    }

    fn is_closed(&self) -> bool {
        matches!(self.life, Life::Closed(_))
    }

    fn abandon(&mut self, now: Instant) {
        self.holdings.partitions.clear();
        self.committer = Committer::new(&self.holdings.settings, now);
        self.life = Life::Closed(self.outcome().unwrap_or(Err(Error::Closed)));
    }
}

impl Consumer {
    pub fn new(settings: Arc<Settings>, plan: Plan, now: Instant) -> Self {
        Self {
            membership: group::membership(&settings, now),
            locator: Locator::default(),
            committer: Committer::new(&settings, now),
            fetchers: Fetchers::default(),
            #[cfg(feature = "pipelines")]
            health: Default::default(),
            ending: Ending::default(),
            life: Life::Open,
            generation: -1,
            waiting_readers: 0,
            reader_seen_at: now,
            is_stirred: false,
            holdings: Holdings::new(settings, plan, now),
        }
    }

    fn settle_ownership(&mut self, turn: &mut Turn) {
        let takes_part = !self.is_reader_gone(turn) && !self.holdings.inbox.has_failed();
        let (holdings, committer) = (&mut self.holdings, &mut self.committer);
        self.membership.review(turn, holdings);
        if self.membership.take_loss() || !takes_part {
            holdings.lose_all(committer);
        }
        let none = BTreeSet::new();
        let is_open = matches!(self.life, Life::Open);
        let target = if is_open && takes_part { self.membership.target() } else { &none };
        holdings.reconcile(target, committer, turn);

        if matches!(self.life, Life::Draining) && holdings.partitions.is_empty() {
            self.life = Life::Leaving(turn.now + FAREWELL_PATIENCE);
        }
        match takes_part && matches!(self.life, Life::Open | Life::Draining) {
            true => self.membership.take_part(turn, holdings),
            false => self.membership.leave(turn),
        }
    }

    /// A member whose reader is stuck must not sit on partitions that others could read.
    fn is_reader_gone(&mut self, turn: &mut Turn) -> bool {
        if self.waiting_readers > 0 {
            self.reader_seen_at = turn.now;
        }
        let settings = &self.holdings.settings;
        let is_gone = settings.joined_group().is_some()
            && turn.reached(self.reader_seen_at + settings.membership.max_poll_interval);
        if is_gone && !self.holdings.partitions.is_empty() {
            tracing::warn!(
                "nothing was read for `max_poll_interval_ms`; leaving the group until the next read"
            );
        }
        is_gone
    }

    /// What the reader must hear before any more rows.
    pub fn take_notice(&mut self, now: Instant) -> Option<Notice> {
        if !matches!(self.life, Life::Open) {
            return Some(Notice::Error(Error::Closed));
        }
        self.see_reader(now);
        let notice = self.holdings.inbox.take();
        if let Some(Notice::Assigned(_)) = notice {
            // The reader has heard of the loss and starts afresh.
            self.committer.take_forfeit();
        }
        notice
    }

    pub fn reader_waits(&mut self) {
        self.waiting_readers += 1;
    }

    pub fn reader_stops_waiting(&mut self, now: Instant) {
        self.waiting_readers -= 1;
        self.see_reader(now);
    }

    fn see_reader(&mut self, now: Instant) {
        let patience = self.holdings.settings.membership.max_poll_interval;
        self.is_stirred |= now >= self.reader_seen_at + patience;
        self.reader_seen_at = now;
    }

    /// Whether a bounded read has delivered all its rows.
    pub fn is_at_end(&self) -> bool {
        self.ending.is_over(&self.holdings, &*self.membership)
    }

    pub fn settle(&mut self, segment: &Segment, verdict: Verdict) {
        let partition = self.holdings.partitions.get_mut(&segment.partition);
        let Some(partition) = partition.filter(|_| !segment.is_void()) else { return };
        match verdict {
            Verdict::Dropped => {
                if partition.ledger.hold(segment) {
                    let (at, offset) = (&segment.partition, segment.offsets.start);
                    tracing::warn!(
                        "an ack was dropped unsettled, so the frontier of {at} stays at offset {offset}"
                    );
                }
            }
            Verdict::Acked => partition.ledger.ack(segment),
            Verdict::Undone => {
                partition.ledger.rewind(segment.offsets.start);
                partition.redirect(None);
            }
        }
        self.is_stirred |= verdict == Verdict::Undone || partition.revocation.is_some();
    }

    pub fn set_paused(&mut self, partitions: &[TopicPartition], is_paused: bool) -> Result<()> {
        partitions.iter().try_for_each(|at| self.owned(at).map(drop))?;
        for at in partitions {
            let partition = self.owned(at)?;
            partition.is_paused = is_paused;
            if is_paused {
                partition.drop_buffer();
            }
        }
        Ok(())
    }

    pub fn seek(&mut self, at: &TopicPartition, start: Start) -> Result<()> {
        if let Start::Offset(offset @ ..0) = start {
            let action = format_args!("seek {at} to offset {offset}");
            return Err(Error::refused(action, ErrorCode::OFFSET_OUT_OF_RANGE));
        }
        let partition = self.owned(at)?;
        if partition.revocation.is_some() {
            return Err(Error::NotAssigned { partition: at.clone() });
        }
        partition.seek(start);
        self.holdings.plan.spend_start(at);
        self.holdings.inbox.forget_errors_of(at);
        Ok(())
    }

    fn owned(&mut self, at: &TopicPartition) -> Result<&mut Partition> {
        self.is_stirred = true;
        self.holdings
            .partitions
            .get_mut(at)
            .ok_or_else(|| Error::NotAssigned { partition: at.clone() })
    }

    pub fn commit(&mut self, now: Instant) -> Result<oneshot::Receiver<Result<()>>> {
        if let Life::Closed(_) = self.life {
            return Err(Error::Closed);
        }
        if self.holdings.settings.has_transactional_offsets {
            return Err(Error::setting(
                "transactional_offsets",
                "is set, so only the output commits",
            ));
        }
        self.is_stirred = true;
        Ok(self.committer.request(now + self.holdings.settings.request_timeout))
    }

    /// Starts to revoke every partition and then to leave the group. Gives the [`Self::outcome`].
    pub fn close(&mut self) -> Option<Result<()>> {
        if let Life::Open = self.life {
            (self.life, self.is_stirred) = (Life::Draining, true);
        }
        self.outcome()
    }

    /// Once closed, whether everything acked was committed.
    pub fn outcome(&self) -> Option<Result<()>> {
        match &self.life {
            Life::Closed(outcome) => Some(outcome.clone()),
            _ => None,
        }
    }

    pub fn statuses(&self) -> Vec<PartitionStatus> {
        self.holdings.partitions.iter().map(|(at, partition)| partition.status(at)).collect()
    }

    pub fn stats(&self) -> InputStats {
        InputStats {
            buffered_bytes: self.fetchers.buffered_bytes() as u64,
            ..self.holdings.inbox.stats
        }
    }
}
