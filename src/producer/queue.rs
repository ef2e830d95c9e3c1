//! One partition's batches.
//!
//! Only the first is ever in flight. That keeps the order through any retry, also without
//! idempotence, and lets a refused batch be taken apart. The others grow meanwhile.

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
    /// The request that carries the first batch.
    pub flight: Option<u64>,
    pub retry: Retry,
    /// Why the first batch is still here.
    pub last_error: Option<Error>,
    pub open: Option<Batch<Draft>>,
    closed: VecDeque<Batch<Body>>,
    /// The size of the last batch, as a guess at the next.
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

    /// The first batch, which takes no more records from now on.
    pub fn first(&mut self) -> Option<&Batch<Body>> {
        if self.closed.is_empty() {
            self.close_open();
        }
        self.closed.front()
    }

    /// Gives the number of records and their size.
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
        // It may have been written, so nobody knows which sequence the broker expects next.
        self.sequence.abandon();
        batch.fail(cause);
        count
    }

    /// Takes apart a first batch that the broker has refused, and so has not counted.
    pub fn repack(&mut self, limit: usize, refusal: impl FnMut(usize) -> Option<Error>) {
        let parts = self.take_first().map(|batch| batch.repack(limit, refusal));
        parts.into_iter().flatten().rev().for_each(|part| self.closed.push_front(part));
    }

    fn take_first(&mut self) -> Option<Batch<Body>> {
        (self.flight, self.last_error) = (None, None);
        self.retry.reset();
        self.first();
        self.closed.pop_front()
    }
}
