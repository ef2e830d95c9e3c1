//! The rules for where a partition is read from: at the start, after a seek, and after a loss.

use tokio::time::Instant;

use super::ledger::NO_EPOCH;
use super::{CommitState, Ledger, tag};
use crate::cluster::{Committed, Landmark};
use crate::consumer::holdings::Holdings;
use crate::consumer::inbox::Inbox;
use crate::consumer::partition::Partition;
use crate::consumer::plan::{Ends, epoch_millis};
use crate::consumer::{OffsetReset, Settings, Start};
use crate::error::{Error, LossCause};
use crate::partition::TopicPartition;

/// Something to look up.
#[derive(Debug, Clone, Copy)]
pub enum Quest {
    Commit,
    Offset(Landmark, Purpose),
}

#[derive(Debug, Clone, Copy)]
pub enum Purpose {
    Start,
    /// A start that is committed before anything is read.
    Anchor,
    /// The end, as a fallback for this timestamp. It is looked up first, so that a record written
    /// between the two look-ups lies after it.
    BeforeTime(i64),
    TimeOr(i64),
    Recover(Loss),
    /// Whether the log still reaches the end of a bounded read.
    CheckEnd,
}

/// What the reader's outputs already hold of a partition.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cue {
    /// Nothing is read or committed until they have said.
    Awaited,
    /// Where their rows end, which stands in for a missing commit.
    Given(Option<Position>),
}

/// An offset, and the leader epoch of the record before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub offset: i64,
    pub epoch: i32,
}

/// The reader was to go on from `expected`, and cannot.
#[derive(Debug, Clone, Copy)]
pub struct Loss {
    pub cause: LossCause,
    pub expected: i64,
}

impl Loss {
    pub fn quest(self, reset: OffsetReset) -> Quest {
        // A re-created topic is a new one, and those are read from their start.
        let skips = reset == OffsetReset::Latest && self.cause == LossCause::OutOfRange;
        let landmark = if skips { Landmark::Latest } else { Landmark::Earliest };
        Quest::Offset(landmark, Purpose::Recover(self))
    }
}

impl Partition {
    pub fn seek(&mut self, start: Start) {
        let (ledger, quest) = match start {
            Start::Offset(offset) => (Ledger::without_epoch(offset), None),
            Start::Earliest => (Ledger::default(), Some((Landmark::Earliest, Purpose::Start))),
            Start::Latest => (Ledger::default(), Some((Landmark::Latest, Purpose::Start))),
            Start::Time(time) => (
                Ledger::default(),
                Some((Landmark::Latest, Purpose::BeforeTime(epoch_millis(time)))),
            ),
        };
        (self.ledger, self.awaits_anchor, self.was_sought) = (ledger, false, true);
        self.redirect(quest.map(|(landmark, purpose)| Quest::Offset(landmark, purpose)));
    }

    /// Whether a seek has voided the frontier, and the new one is still being looked up.
    pub fn is_seeking(&self) -> bool {
        self.was_sought && self.ledger.frontier().is_none()
    }

    /// A bounded read that has caught up with the log before its end may have lost that end to a
    /// truncation. A new leader's watermark can also just lag, so only a look-up can tell.
    pub(super) fn check_end_if_short(&mut self) {
        let position = self.ledger.position();
        let is_short =
            self.log_end.is_some_and(|log_end| log_end <= position) && position < self.end;
        if is_short && self.is_fetchable() && self.cursor.is_drained() {
            self.redirect(Some(Quest::Offset(Landmark::Latest, Purpose::CheckEnd)));
        }
    }

    /// Goes on from `available` with a warning, or stops with an error, as the settings say.
    pub fn recover(
        &mut self,
        at: &TopicPartition,
        Loss { cause, expected }: Loss,
        (available, epoch): (i64, i32),
        (settings, inbox): (&Settings, &mut Inbox),
        now: Instant,
    ) {
        // The ends of a bounded read mean nothing in another topic.
        let is_pointless = cause == LossCause::TopicRecreated && settings.until.is_some();
        if settings.reset == OffsetReset::Error || is_pointless {
            let error = Error::DataLoss { partition: at.clone(), cause, expected, available };
            return inbox.failed(&mut self.retry, error, now);
        }
        tracing::warn!(
            "{cause}: {at} was to be read from offset {expected}; going on from {available}"
        );
        inbox.stats.data_losses += 1;
        self.ledger.jump(available, epoch);
        self.awaits_anchor = settings.group.is_some() && settings.reset == OffsetReset::Latest;
        self.redirect(None);
    }

    fn start_at(&mut self, ledger: Ledger, awaits_anchor: bool) {
        (self.ledger, self.awaits_anchor) = (ledger, awaits_anchor);
        self.redirect(None);
    }
}

impl Holdings {
    /// Chooses the start of a newly owned partition, now that its commit is known.
    pub(super) fn begin(
        &mut self,
        at: &TopicPartition,
        committed: Option<Committed>,
        now: Instant,
    ) {
        let Some(partition) = self.partitions.get_mut(at) else { return };
        let has_group = self.settings.group.is_some();
        if self
            .plan
            .commits
            .remove(at)
            .is_some_and(|then| then != committed.as_ref().map(|now| now.offset))
        {
            self.plan.spend_start(at);
        }
        let is_original = self.plan.knows(at, partition.topic_id);
        let [start, floor] = [self.plan.start_of(at), self.plan.floors.get(at).copied()]
            .map(|it| it.filter(|_| is_original));

        let mut outlived = None;
        let cluster_id = self.topics.metadata.cluster_id.as_deref();
        let mut resume = match committed {
            Some(old) if tag::is_outdated(&old.metadata, cluster_id, partition.topic_id) => {
                outlived = Some(old.offset);
                None
            }
            committed => committed.map(|it| (it.offset, it.leader_epoch)),
        };
        partition.commit = resume.map_or(CommitState::Unknown, |it| CommitState::Stored(it.0));
        if let Cue::Given(Some(stored)) = partition.cue {
            resume.get_or_insert((stored.offset, stored.epoch));
        }
        match self.former.get(at) {
            Some(&(id, frontier)) if id.is_replaced_by(partition.topic_id) => {
                outlived = Some(frontier)
            }
            Some(&(_, frontier)) if !has_group => resume = Some((frontier, NO_EPOCH)),
            _ => {}
        }

        if let Some(start) = start.filter(|_| has_group || resume.is_none()) {
            return partition.start_at(Ledger::without_epoch(start), has_group);
        }
        if let Some(floor) = floor.filter(|it| resume.is_none_or(|at| at.0 < *it)) {
            if let Some((offset, _)) = resume {
                let count = floor - offset;
                tracing::warn!(
                    "starting {at} at its end, {floor}, skips up to {count} unread records"
                );
            }
            return partition.start_at(Ledger::without_epoch(floor), has_group);
        }
        let quest = match (resume, outlived, self.settings.reset) {
            (Some((offset, epoch)), ..) => {
                return partition.start_at(Ledger::new(offset, epoch), false);
            }
            (_, Some(expected), reset) => {
                Loss { cause: LossCause::TopicRecreated, expected }.quest(reset)
            }
            (.., OffsetReset::Latest) if is_original => {
                Quest::Offset(Landmark::Latest, Purpose::Anchor)
            }
            (.., OffsetReset::Error) if is_original => {
                let error = Error::NoOffset { partition: at.clone() };
                return self.inbox.failed(&mut partition.retry, error, now);
            }
            // A partition born since connecting holds nothing but new records. Its start is
            // committed, since after a restart it would look like an old one.
            _ if !is_original => Quest::Offset(Landmark::Earliest, Purpose::Anchor),
            _ => Quest::Offset(Landmark::Earliest, Purpose::Start),
        };
        partition.redirect(Some(quest));
    }

    /// Acts on the offset that a quest found. `None` means that no record is that late.
    pub(super) fn arrive(
        &mut self,
        at: &TopicPartition,
        purpose: Purpose,
        found: Option<i64>,
        now: Instant,
    ) {
        let Some(partition) = self.partitions.get_mut(at) else { return };
        match (purpose, found) {
            (Purpose::BeforeTime(time), Some(end)) => {
                partition.redirect(Some(Quest::Offset(Landmark::Time(time), Purpose::TimeOr(end))));
            }
            (Purpose::Recover(loss), Some(offset)) => {
                partition.recover(
                    at,
                    loss,
                    (offset, NO_EPOCH),
                    (&self.settings, &mut self.inbox),
                    now,
                );
            }
            (Purpose::CheckEnd, Some(latest)) => {
                if let (Ends::Known(ends), true) = (&mut self.plan.ends, latest < partition.end) {
                    let cause = LossCause::Truncated;
                    tracing::warn!(
                        "{cause}: {at} was to be read up to offset {}, but ends at {latest}",
                        partition.end
                    );
                    self.inbox.stats.data_losses += 1;
                    ends.insert(at.clone(), latest);
                    partition.end = latest;
                }
                partition.log_end = Some(latest);
                partition.redirect(None);
            }
            (Purpose::Anchor, Some(offset)) => {
                partition.start_at(Ledger::without_epoch(offset), self.settings.group.is_some());
            }
            (_, Some(offset)) | (Purpose::TimeOr(offset), None) => {
                partition.start_at(Ledger::without_epoch(offset), false);
            }
            (_, None) => partition.retry.back_off(now),
        }
    }
}
