//! Neighbouring records of one partition, as JSON, with the ack that settles them.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::{AckGuard, BadRecord, TopicPartition};

pub struct Run {
    pub partition: TopicPartition,
    /// Each item's entry, followed by a comma.
    pub json: Bytes,
    /// Never empty.
    pub items: VecDeque<Item>,
    /// `None` once it is acked. It also covers the tombstones that are left out.
    pub ack: Option<AckGuard>,
}

pub struct Item {
    /// The number of its row in the batch.
    pub row: usize,
    pub offset: i64,
    /// The size of its entry in the JSON.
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
    /// The ack copies the records that it keeps for dead letters, as it would otherwise keep whole
    /// fetch responses alive.
    pub fn new(
        partition: TopicPartition,
        json: Bytes,
        mut items: VecDeque<Item>,
        mut ack: AckGuard,
    ) -> Self {
        let share = ack.get_mut().compact() / items.len();
        items.iter_mut().for_each(|item| item.weight += share);
        Self { partition, json, items, ack: Some(ack) }
    }

    /// The items that have a fault. A run with such an item still has its ack.
    pub fn bad_records(&self) -> Vec<BadRecord> {
        let bad_record = |item: &Item| {
            let Fault { cause, part, .. } = item.fault.as_deref()?;
            let record = self.ack.as_ref()?.get().bad_record(item.row, cause)?;
            Some(part.iter().fold(record, |record, part| record.in_part(part)))
        };
        self.items.iter().filter_map(bad_record).collect()
    }

    /// Takes off the first `count` items, which must not be all.
    pub fn split_off_front(&mut self, count: usize) -> Self {
        let items: VecDeque<_> = self.items.drain(..count).collect();
        let ack;
        (ack, self.ack) = self.ack.take().map(|it| it.split_at(self.items[0].row)).unzip();
        let json = self.json.split_to(items.iter().map(|item| item.size).sum());
        Self { partition: self.partition.clone(), json, items, ack }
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

    /// The fault of its first item.
    pub fn fault(&self) -> Option<&Fault> {
        self.items[0].fault.as_deref()
    }
}
