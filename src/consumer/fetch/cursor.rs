//! A partition's records that have been fetched but not yet read.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::{Chunk, Progress};
use crate::cluster::BrokerId;
use crate::consumer::partition::Partition;

#[derive(Default)]
pub struct Cursor {
    /// The offset to fetch from, which runs ahead of the reader's position.
    next: i64,
    chunks: VecDeque<Chunk>,
    has_lent: bool,
    /// Whether the next fetch would report an error or a truncation. That is only handled once the
    /// buffered rows have been read.
    has_deferred_error: bool,
    is_queued: bool,
    /// The follower to fetch from (KIP-392), and when to ask the leader again.
    pub(super) replica: Option<(BrokerId, Instant)>,
    /// The leader epoch in which the position was last validated against the leader's log.
    pub(super) validated_in: Option<i32>,
    /// The serial number of the last Arrow batch that got rows from this partition.
    pub last_batch: u64,
}

impl Cursor {
    pub fn next(&self) -> i64 {
        self.next
    }

    pub fn restart(&mut self, offset: i64) {
        self.chunks.clear();
        self.validated_in = None;
        (self.next, self.has_lent, self.has_deferred_error) = (offset, false, false);
    }

    pub fn is_drained(&self) -> bool {
        self.chunks.is_empty() && !self.has_lent
    }

    pub fn is_stalled(&self) -> bool {
        self.has_deferred_error && !self.is_drained()
    }

    /// Gives whether a fetch error or a truncation must wait for the buffered rows to be read. If
    /// so, the fetch is repeated once the buffer is drained.
    pub(super) fn defer_error(&mut self) -> bool {
        self.has_deferred_error = !self.is_drained();
        self.has_deferred_error
    }

    pub(super) fn push(&mut self, chunk: Chunk, next: i64) {
        self.chunks.push_back(chunk);
        (self.next, self.has_deferred_error) = (next, false);
    }

    /// Marks the partition as queued. Gives whether the caller must add it to the `ready` queue.
    pub fn enqueue(&mut self) -> bool {
        !self.chunks.is_empty() && !std::mem::replace(&mut self.is_queued, true)
    }

    /// Lends the first chunk to the reader. Call this when taking the partition off the `ready`
    /// queue.
    pub fn lend(&mut self) -> Option<Chunk> {
        let chunk = self.chunks.pop_front();
        (self.is_queued, self.has_lent) = (false, chunk.is_some());
        chunk
    }

    pub fn put_back(&mut self, chunk: Chunk) {
        self.has_lent = false;
        self.chunks.push_front(chunk);
    }
}

impl Partition {
    /// Drops a lent chunk that was read to its end. Gives whether a poll is needed, because memory
    /// was freed or a deferred error can now be handled.
    pub fn finish_chunk(&mut self, chunk: Chunk, check_crcs: bool) -> bool {
        self.cursor.has_lent = false;
        let frees_memory = chunk.is_last_of_response() | self.pass_rowless(check_crcs);
        frees_memory || (self.cursor.has_deferred_error && self.cursor.is_drained())
    }

    /// Advances over the buffered offsets that produce no row, without waiting for a read. A
    /// transaction marker at the end of the log would otherwise leave a lag of 1. Gives whether a
    /// chunk was used up.
    pub(super) fn pass_rowless(&mut self, check_crcs: bool) -> bool {
        let before = self.cursor.chunks.len();
        let mut progress = Progress { position: self.ledger.position(), end: self.end };
        while let Some(chunk) = self.cursor.chunks.front_mut().filter(|_| !self.cursor.has_lent) {
            // An error is ignored here, because the reader will hit it again and report it.
            _ = chunk.pass_rowless(&mut progress, check_crcs);
            if !chunk.is_finished(&progress) {
                break;
            }
            self.cursor.chunks.pop_front();
        }
        self.ledger.pass(progress.position);
        self.cursor.chunks.len() < before
    }
}
