//! Neighbouring records of one partition, as JSON, with the ack that settles them.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use crate::batch::Raw;
use crate::input::{AckGuard, Reject};
use crate::partition::TopicPartition;

pub struct Run {
    pub partition: TopicPartition,
    /// Each item's entry, followed by a comma.
    pub json: Bytes,
    /// Never empty.
    pub items: VecDeque<Item>,
    /// `None` once it is acked. It also covers the tombstones that are left out.
    pub ack: Option<AckGuard>,
    /// If they may have to go to the dead-letter topic, its records, and the row of the first of them.
    pub raw: Option<(Arc<Raw>, usize)>,
}

pub struct Item {
    /// In its batch.
    pub row: usize,
    pub offset: i64,
    /// Of its entry in the JSON.
    pub size: usize,
    /// The memory that is kept for its sake.
    pub weight: usize,
    pub is_success: bool,
    /// Why it is not to be sent.
    pub fault: Option<Box<Fault>>,
}

#[derive(Clone)]
pub struct Fault {
    pub cause: String,
    pub kind: FaultKind,
    /// `key` or `value`, if that cannot be decoded.
    pub part: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FaultKind {
    /// It is refused, or too large.
    Undeliverable,
    Undecodable,
    /// We cannot decode it, though it may be sound. It must not be passed over.
    Unsupported,
}

impl Run {
    /// Takes off the first `count` items, which must not be all.
    pub fn split_off_front(&mut self, count: usize) -> Self {
        let items: VecDeque<_> = self.items.drain(..count).collect();
        let ack;
        (ack, self.ack) = self.ack.take().map(|it| it.split_at(self.items[0].row)).unzip();
        let json = self.json.split_to(items.iter().map(|item| item.size).sum());
        Self { partition: self.partition.clone(), json, items, ack, raw: self.raw.clone() }
    }

    /// Copies its records, as the batch would keep whole fetch responses alive.
    pub fn keep(&mut self, batch: &Raw) {
        let rows = self.items[0].row..self.items[self.items.len() - 1].row + 1;
        self.raw = Some((batch.copy(rows.clone()).into(), rows.start));
        self.items.iter_mut().for_each(|item| item.weight += batch.size(item.row));
    }

    pub fn weight(&self) -> usize {
        self.items.iter().map(|item| item.weight).sum()
    }

    pub fn ack(&mut self) {
        if let Some(guard) = self.ack.take() {
            guard.ack();
        }
    }

    /// Whether its records will be read again, here or elsewhere.
    pub fn is_stale(&self) -> bool {
        self.ack.as_ref().is_some_and(|guard| guard.get().is_stale())
    }

    /// That of its first item.
    pub fn fault(&self) -> Option<&Fault> {
        self.items[0].fault.as_deref()
    }

    pub fn rejects(&self) -> Vec<Reject> {
        let reject = |item: &Item| {
            let (partition, Fault { cause, part, .. }) =
                (self.partition.clone(), *item.fault.clone()?);
            Some(Reject {
                partition,
                offset: item.offset,
                row: item.row - self.raw.as_ref().map_or(0, |(_, first)| *first),
                cause,
                part,
                halts: false,
                refusal: None,
            })
        };
        self.items.iter().filter_map(reject).collect()
    }
}
