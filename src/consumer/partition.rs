//! The state of one partition, from its assignment until it is revoked or lost.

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
    /// The committed offset that was found on assignment, below which nothing is committed. It is
    /// set if some outputs resume from the commit while others may need earlier rows. The former
    /// already have the rows before it, and would get them again if the commit fell below it.
    pub commit_floor: Option<Position>,
    /// The offsets that must be delivered without a gap, if any output refuses gaps.
    pub continuity: Option<Continuity>,
    /// Whether reading waits for the start offset to be committed, so that a crash cannot skip past
    /// it.
    pub awaits_start_commit: bool,
    /// Whether a seek has moved the frontier, and no commit has been sent since.
    pub was_sought: bool,
    /// The first offset that a bounded read leaves out.
    pub end: i64,
    /// The high watermark, or the last stable offset under `read_committed`, as of the last fetch.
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

/// A token that goes out with an offset lookup or a lent chunk. If the partition has a different
/// ticket by the time the result comes back, the result is stale.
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
            commit_floor: None,
            continuity: None,
            has_open_transaction: false,
            awaits_start_commit: false,
            was_sought: false,
            end,
            log_end: None,
            is_paused: false,
            revocation: None,
            ticket: Ticket::default(),
            retry: Retry::default(),
        }
    }

    /// Drops what is buffered or in flight, so that fetching continues from the reader's position.
    pub fn drop_buffer(&mut self) {
        self.ticket = Ticket::default();
        self.cursor.restart(self.ledger.position());
        self.ledger.forget_unread_epochs();
    }

    /// Restarts reading from the offset that `lookup` finds, or from the ledger's position if there
    /// is no lookup.
    pub fn redirect(&mut self, lookup: Option<OffsetLookup>) {
        self.lookup = lookup;
        self.retry.reset();
        self.drop_buffer();
    }

    pub fn is_fetchable(&self) -> bool {
        let is_held = self.lookup.is_some() || self.awaits_start_commit || self.is_paused;
        let needs_more = self.cursor.next() < self.end || self.needs_position_check();
        !is_held && self.revocation.is_none() && !self.cursor.is_stalled() && needs_more
    }

    /// Whether a bounded read has no more rows to give here.
    pub fn is_finished(&self) -> bool {
        let is_placed = self.lookup.is_none() && !self.awaits_start_commit;
        is_placed && self.ledger.position() >= self.end && !self.needs_position_check()
    }

    /// Whether a bounded read needs a fetch to validate its position. A position beyond the end
    /// means either that another member got that far or that records are gone. A position exactly
    /// at the end may date from before a truncation.
    fn needs_position_check(&self) -> bool {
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

/// An input's progress in one partition. Each offset is `None` until it is known.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The partition.
    pub partition: TopicPartition,
    /// The next offset to be delivered.
    pub position: Option<i64>,
    /// The offset below which every delivered row is acked. This is the offset that is committed.
    pub frontier: Option<i64>,
    /// The high watermark, or the last stable offset under `read_committed`, as of the last fetch.
    pub log_end: Option<i64>,
    /// The offset before which a bounded read stops.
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
