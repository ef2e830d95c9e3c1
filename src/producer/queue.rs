//! One partition's batches.
//!
//! Only the first batch is ever in flight. That keeps the order through any retry, even without
//! idempotence, and lets a refused batch be split. The later batches keep filling meanwhile.

use std::collections::VecDeque;

use tokio::time::Instant;

use super::Written;
use super::batch::Batch;
use super::sequence::Sequence;
use crate::cluster::{BrokerId, Retry};
use crate::error::Error;
use crate::partition::TopicPartition;
use crate::wire::records::{Body, Draft};

pub struct Queue {
    pub at: TopicPartition,
    pub leader: Option<BrokerId>,
    pub leader_epoch: i32,
    pub sequence: Sequence,
    /// The number of the in-flight request that carries the first batch.
    pub flight: Option<u64>,
    pub retry: Retry,
    /// The latest error that has kept the first batch from being written.
    pub last_error: Option<Error>,
    pub open: Option<Batch<Draft>>,
    closed: VecDeque<Batch<Body>>,
    /// The size of the last closed batch, which is the estimate for the next one's capacity.
    pub last_size: usize,
}

impl Queue {
    pub fn new(at: TopicPartition) -> Self {
        Self {
            at,
            leader: None,
            leader_epoch: -1,
            sequence: Sequence::default(),
            flight: None,
            retry: Retry::default(),
            last_error: None,
            open: None,
            closed: VecDeque::new(),
            last_size: 0,
        }
    }

    /// The serial and the opening time of the first batch.
    pub fn oldest(&self) -> Option<(u64, Instant)> {
        let closed = self.closed.front().map(|it| (it.serial, it.opened_at));
        closed.or(self.open.as_ref().map(|it| (it.serial, it.opened_at)))
    }

    /// The size of the first batch's records.
    pub fn first_size(&self) -> usize {
        let closed = self.closed.front().map(|it| it.records.size());
        closed.or(self.open.as_ref().map(|it| it.records.size())).unwrap_or(0)
    }

    pub fn has_closed(&self) -> bool {
        !self.closed.is_empty()
    }

    pub fn weight(&self) -> usize {
        let closed: usize = self.closed.iter().map(|it| it.records.size() + it.overhead()).sum();
        closed + self.open.as_ref().map_or(0, |it| it.records.size() + it.overhead())
    }

    pub fn close_open(&mut self) {
        if let Some(batch) = self.open.take() {
            self.last_size = batch.records.size();
            self.closed.push_back(batch.close());
        }
    }

    /// Gives the first batch, and closes it if it is still open.
    pub fn first(&mut self) -> Option<&Batch<Body>> {
        if self.closed.is_empty() {
            self.close_open();
        }
        self.closed.front()
    }

    /// Completes the first batch as written. Gives the number of its records and their size.
    pub fn confirm(&mut self, offset: Option<i64>) -> (usize, usize) {
        let Some(batch) = self.take_first() else { return (0, 0) };
        let (count, size) = (batch.count(), batch.records.size());
        self.sequence.advance(count);
        batch.confirm(Written { partition: self.at.partition, offset });
        (count, size)
    }

    /// Gives up on the first batch, and gives the number of its records.
    pub fn fail(&mut self, cause: &Error) -> usize {
        let Some(batch) = self.take_first() else { return 0 };
        let count = batch.count();
        // The batch may have been written, so the next sequence that the broker expects is unknown.
        self.sequence.abandon();
        batch.fail(cause);
        count
    }

    /// Splits the first batch after the broker has refused it. A refused batch uses up no sequence
    /// numbers.
    pub fn repack(&mut self, limit: usize, refusal: impl FnMut(usize) -> Option<Error>) {
        let Some(batch) = self.take_first() else { return };
        for part in batch.repack(limit, refusal).into_iter().rev() {
            self.closed.push_front(part);
        }
    }

    fn take_first(&mut self) -> Option<Batch<Body>> {
        (self.flight, self.last_error) = (None, None);
        self.retry.reset();
        self.first();
        self.closed.pop_front()
    }
}
