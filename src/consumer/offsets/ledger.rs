//! Which offsets of a partition have been delivered, and which of those are acked.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::ranges::Ranges;
use super::segment::{DeliveryEpoch, Segment};

const UNKNOWN: i64 = -1;
pub const NO_EPOCH: i32 = -1;
/// The most leader epochs that are kept. After an undo to an older one, the commit has no epoch.
const MAX_EPOCHS: usize = 64;

/// The acks of one partition. Only unacked offsets are tracked, so the size follows the number of
/// open acks. Dropping the ledger voids them all.
#[derive(Debug)]
pub struct Ledger {
    position: i64,
    /// The offsets that await an ack, with one set for each branch (output) that the rows went to.
    open: Vec<Ranges>,
    /// The lowest offset whose ack was dropped.
    held_at: Option<i64>,
    delivery_epoch: Arc<DeliveryEpoch>,
    earlier_delivery_epochs: Vec<Weak<DeliveryEpoch>>,
    /// The first offset of each leader epoch, and that epoch.
    epochs: Vec<(i64, i32)>,
}

impl Ledger {
    /// `epoch` is the leader epoch of the record before `position`.
    pub fn new(position: i64, epoch: i32) -> Self {
        Self {
            position,
            open: vec![Ranges::default()],
            held_at: None,
            delivery_epoch: Arc::default(),
            earlier_delivery_epochs: Vec::new(),
            epochs: vec![(i64::MIN, epoch)],
        }
    }

    pub fn without_epoch(position: i64) -> Self {
        Self::new(position, NO_EPOCH)
    }

    /// The next offset to deliver.
    pub fn position(&self) -> i64 {
        self.position
    }

    /// The end of the acked prefix. `None` until the start is known.
    pub fn frontier(&self) -> Option<i64> {
        self.frontier_of(&self.open)
    }

    /// The frontier as it would be if `segments` were acked too.
    pub fn frontier_with(&self, segments: &[&Segment]) -> Option<i64> {
        let mut open = self.open.clone();
        segments.iter().for_each(|segment| open[segment.branch].remove(segment.live_offsets()));
        self.frontier_of(&open)
    }

    fn frontier_of(&self, open: &[Ranges]) -> Option<i64> {
        let unacked = open.iter().filter_map(Ranges::first).chain(self.held_at);
        Some(unacked.fold(self.position, i64::min)).filter(|offset| *offset != UNKNOWN)
    }

    pub fn has_open_acks(&self) -> bool {
        self.open.iter().any(|open| open.first().is_some())
    }

    pub fn delivery_epoch(&self) -> &Arc<DeliveryEpoch> {
        &self.delivery_epoch
    }

    /// Notes rows that now await an ack.
    pub fn deliver(&mut self, offsets: Range<i64>) {
        self.pass(offsets.end);
        self.open[0].add(offsets);
    }

    /// Notes that delivered rows await an ack from one more branch.
    pub fn branch(&mut self, segment: &Segment) {
        self.open.resize_with(self.open.len().max(segment.branch + 1), Ranges::default);
        self.open[segment.branch].add(segment.live_offsets());
    }

    /// Advances the position over offsets that produce no row.
    pub fn pass(&mut self, position: i64) {
        self.position = self.position.max(position);
    }

    pub fn ack(&mut self, segment: &Segment) {
        self.open[segment.branch].remove(segment.live_offsets());
    }

    /// Stops waiting for the segment's ack, but keeps the frontier from passing the segment's
    /// start. Gives whether that holds the frontier further back than before.
    pub fn hold(&mut self, segment: &Segment) -> bool {
        let start = segment.offsets.start;
        self.open[segment.branch].remove(segment.live_offsets());
        let is_lowest = self.held_at.is_none_or(|held_at| start < held_at);
        if is_lowest {
            self.held_at = Some(start);
        }
        is_lowest
    }

    /// Moves back so that every row from `offset` on is delivered again, and voids those rows'
    /// acks.
    pub fn rewind(&mut self, offset: i64) {
        self.void_from(offset);
        self.earlier_delivery_epochs
            .push(Arc::downgrade(&std::mem::take(&mut self.delivery_epoch)));
        self.open.iter_mut().for_each(|open| open.remove(offset..i64::MAX));
        self.held_at.take_if(|held_at| *held_at >= offset);
        self.position = self.position.min(offset);
    }

    /// Continues from `offset` after the log was truncated or replaced, or lost the records that
    /// were due next. Acks below `offset` stay valid.
    pub fn jump(&mut self, offset: i64, epoch: i32) {
        self.rewind(offset);
        for delivery_epoch in self.earlier_delivery_epochs.iter().filter_map(Weak::upgrade) {
            delivery_epoch.truncated_at.fetch_min(offset, Ordering::Relaxed);
        }
        self.position = offset;
        // The epochs of the rows before `offset` are kept, since the frontier may lie among them.
        self.epochs.retain(|(from, _)| *from < offset - 1);
        self.note_epoch(offset - 1, epoch);
    }

    /// Notes the leader epoch of a fetched batch, which follows on from `offset`.
    ///
    /// A compaction gap before the batch counts as part of the batch's epoch. If it counted towards
    /// the previous epoch, an offset in the gap could lie past that epoch's end and look like a
    /// truncation.
    pub fn note_epoch(&mut self, offset: i64, epoch: i32) {
        if self.epochs.last().is_none_or(|(_, last)| *last != epoch) {
            self.epochs.push((offset, epoch));
            self.epochs.drain(..self.epochs.len().saturating_sub(MAX_EPOCHS));
        }
    }

    pub fn forget_unread_epochs(&mut self) {
        self.epochs.retain(|(from, _)| *from < self.position);
    }

    /// The leader epoch of the record before `offset`, as fetches and commits state it (KIP-320).
    pub fn epoch_before(&self, offset: i64) -> i32 {
        self.epochs.iter().rfind(|(from, _)| *from < offset).map_or(NO_EPOCH, |(_, epoch)| *epoch)
    }

    fn void_from(&mut self, offset: i64) {
        self.delivery_epoch.void_from(offset);
        self.earlier_delivery_epochs.retain(|delivery_epoch| {
            let Some(delivery_epoch) = delivery_epoch.upgrade() else { return false };
            delivery_epoch.void_from(offset);
            true
        });
    }
}

impl Default for Ledger {
    fn default() -> Self {
        Self::without_epoch(UNKNOWN)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.void_from(i64::MIN);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::partition::TopicPartition;

    fn deliver(ledger: &mut Ledger, offsets: Range<i64>) -> Segment {
        ledger.deliver(offsets.clone());
        let (partition, delivery_epoch) =
            (TopicPartition::new("t", 0), ledger.delivery_epoch.clone());
        Segment {
            partition,
            topic_id: Default::default(),
            offsets,
            rows: 0..0,
            delivery_epoch,
            branch: 0,
        }
    }

    #[test]
    fn the_frontier_is_the_end_of_the_acked_prefix_in_any_order_of_acks() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut ledger = Ledger::without_epoch(0);
            let mut open = Vec::new();
            for _ in 0..60 {
                let start = ledger.position() + rng.i64(0..2);
                match rng.u8(..4) {
                    0 => open.push(deliver(&mut ledger, start..start + rng.i64(1..5))),
                    1 => ledger.pass(start),
                    _ if open.is_empty() => {}
                    _ => ledger.ack(&open.swap_remove(rng.usize(..open.len()))),
                }
                let first_unacked = open.iter().map(|segment| segment.offsets.start).min();
                assert_eq!(
                    ledger.frontier(),
                    first_unacked.or(Some(ledger.position())),
                    "seed {seed}"
                );
                assert!(ledger.open[0].len() <= open.len(), "seed {seed}");
            }
        }
    }

    #[test]
    fn a_rewind_voids_later_acks_of_every_delivery_epoch_and_keeps_earlier_ones() {
        let mut ledger = Ledger::without_epoch(0);
        let [first, second, third] = [0..10, 10..20, 20..30].map(|it| deliver(&mut ledger, it));
        ledger.rewind(20);
        let again = deliver(&mut ledger, 20..30);
        assert_eq!(
            [&first, &second, &third, &again].map(Segment::is_void),
            [false, false, true, false]
        );

        ledger.ack(&second);
        ledger.rewind(10);
        assert_eq!([&first, &second, &again].map(Segment::is_void), [false, true, true]);
        deliver(&mut ledger, 10..30);
        [&first, &second, &third, &again].into_iter().for_each(|segment| ledger.ack(segment));
        assert_eq!(ledger.frontier(), Some(10));
        drop(ledger);
        assert!(first.is_void());
    }

    #[test]
    fn an_ack_from_before_a_truncation_does_not_cover_the_new_records() {
        let mut ledger = Ledger::without_epoch(0);
        let old = deliver(&mut ledger, 0..10);
        ledger.jump(6, 3);
        deliver(&mut ledger, 6..12);
        ledger.ack(&old);
        assert_eq!((ledger.frontier(), ledger.epoch_before(6)), (Some(6), 3));
    }

    #[test]
    fn a_dropped_ack_holds_the_frontier_until_its_rows_come_again() {
        let mut ledger = Ledger::without_epoch(0);
        let [first, dropped, last] = [0..5, 5..9, 9..12].map(|it| deliver(&mut ledger, it));
        assert!(ledger.hold(&dropped));
        [&first, &last].into_iter().for_each(|segment| ledger.ack(segment));
        assert_eq!((ledger.frontier(), ledger.has_open_acks()), (Some(5), false));
        ledger.rewind(0);
        let all = deliver(&mut ledger, 0..12);
        ledger.ack(&all);
        assert_eq!(ledger.frontier(), Some(12));
    }

    #[test]
    fn an_offset_goes_with_the_epoch_of_the_record_before_it() {
        let mut ledger = Ledger::new(5, 1);
        ledger.note_epoch(5, 1);
        ledger.note_epoch(10, 4);
        assert_eq!([5, 10, 11].map(|offset| ledger.epoch_before(offset)), [1, 1, 4]);
        ledger.forget_unread_epochs();
        assert_eq!(ledger.epoch_before(11), 1);
    }
}
