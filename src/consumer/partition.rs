//! One ownership of one partition.

use std::sync::Arc;

use tokio::time::Instant;

use super::fetch::Cursor;
use super::offsets::{CommitState, Continuity, Ledger, OffsetLookup, OutputOffsets, Position};
use crate::cluster::Retry;
use crate::partition::{TopicId, TopicPartition};

pub struct Partition {
    pub topic_id: TopicId,
    /// What must be looked up before reading can go on.
    pub lookup: Option<OffsetLookup>,
    pub output_offsets: OutputOffsets,
    pub ledger: Ledger,
    pub cursor: Cursor,
    pub commit: CommitState,
    /// The commit that was found, if some outputs go by it while others may need earlier rows. The
    /// former have the rows before it already, and would get them again if the commit fell below it.
    pub least_commit: Option<Position>,
    /// Present if an output refuses gaps.
    pub continuity: Option<Continuity>,
    /// Reading waits until the start is committed, so that a crash cannot skip past it.
    pub awaits_anchor: bool,
    /// A seek has moved the frontier, and no commit has been sent since.
    pub was_sought: bool,
    /// The first offset that a bounded read leaves out.
    pub end: i64,
    /// The end of what can be read, as the last fetch reported it.
    pub log_end: Option<i64>,
    pub is_paused: bool,
    pub revocation: Option<Revocation>,
    /// Whether an open transaction keeps `log_end` below the high watermark.
    pub has_open_transaction: bool,
    pub ticket: Ticket,
    pub retry: Retry,
}

#[derive(Debug, Clone, Copy)]
pub enum Revocation {
    /// The revocation waits for open acks until this time.
    Flushing(Instant),
    /// The revocation waits for its last commit until this time.
    Committing(Instant),
}

/// Goes out with a look-up or a lent chunk. If the partition holds another by the time it is
/// back, what it brings is stale.
#[derive(Debug, Clone, Default)]
pub struct Ticket(Arc<()>);

impl PartialEq for Ticket {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Partition {
    pub fn new(topic_id: TopicId, end: i64, output_offsets: OutputOffsets) -> Self {
        Self {
            topic_id,
            lookup: Some(OffsetLookup::Commit),
            output_offsets,
            ledger: Ledger::default(),
            cursor: Cursor::default(),
            commit: CommitState::Unknown,
            least_commit: None,
            continuity: None,
            has_open_transaction: false,
            awaits_anchor: false,
            was_sought: false,
            end,
            log_end: None,
            is_paused: false,
            revocation: None,
            ticket: Ticket::default(),
            retry: Retry::default(),
        }
    }

    /// Drops what is buffered or under way, so that fetching goes on from the reader's position.
    pub fn drop_buffer(&mut self) {
        self.ticket = Ticket::default();
        self.cursor.restart(self.ledger.position());
        self.ledger.forget_unread_epochs();
    }

    /// Has reading go on from where `lookup` leads, or without one from the ledger's position.
    pub fn redirect(&mut self, lookup: Option<OffsetLookup>) {
        self.lookup = lookup;
        self.retry.reset();
        self.drop_buffer();
    }

    pub fn is_fetchable(&self) -> bool {
        let is_held = self.lookup.is_some() || self.awaits_anchor || self.is_paused;
        let needs_more = self.cursor.next() < self.end || self.is_unproven();
        !is_held && self.revocation.is_none() && !self.cursor.is_stalled() && needs_more
    }

    /// Whether a bounded read has no more rows to give here.
    pub fn is_finished(&self) -> bool {
        let is_placed = self.lookup.is_none() && !self.awaits_anchor;
        is_placed && self.ledger.position() >= self.end && !self.is_unproven()
    }

    /// A start beyond the end is either another member's progress or a sign that records are
    /// gone, and one right at it may be from before a truncation. Only a fetch can tell.
    fn is_unproven(&self) -> bool {
        let position = self.ledger.position();
        let has_epoch = || self.ledger.epoch_before(position) >= 0;
        self.log_end.is_none() && (position > self.end || (position == self.end && has_epoch()))
    }

    pub fn status(&self, at: &TopicPartition) -> PartitionStatus {
        let frontier = self.ledger.frontier();
        PartitionStatus {
            partition: at.clone(),
            position: frontier.map(|_| self.ledger.position()),
            frontier,
            log_end: self.log_end,
            until: (self.end != i64::MAX).then_some(self.end),
            is_paused: self.is_paused,
        }
    }
}

/// How far an input has come in one partition. An offset is `None` until it is known.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The partition.
    pub partition: TopicPartition,
    /// The next offset to be delivered.
    pub position: Option<i64>,
    /// The end of the acked prefix, which is what a commit stores.
    pub frontier: Option<i64>,
    /// The end of what can be read, as of the last fetch.
    pub log_end: Option<i64>,
    /// Where a bounded read stops.
    pub until: Option<i64>,
    /// Whether the partition is paused.
    pub is_paused: bool,
}

impl PartitionStatus {
    /// How many offsets lie between the frontier and the end of the log.
    pub fn lag(&self) -> Option<u64> {
        Some(self.log_end?.saturating_sub(self.frontier?).try_into().unwrap_or(0))
    }
}
