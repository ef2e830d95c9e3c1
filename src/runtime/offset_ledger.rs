//! Which of a source's offsets may be stored: those up to which every row is acked. No I/O.

use std::collections::{BTreeMap, VecDeque};

use super::connector::Offset;

/// Offsets, keyed by the identity of their partition.
type Offsets = BTreeMap<String, Offset>;

#[derive(Default)]
pub struct OffsetLedger {
    /// The batches from the oldest unconfirmed one on, each with whether it is confirmed.
    open: VecDeque<(bool, Offsets)>,
    /// The number of the first batch in `open`.
    first: usize,
    unstored: Offsets,
    /// One more than the number of the last batch with urgent offsets. It is cleared once those
    /// offsets can be stored.
    urgent_before: Option<usize>,
}

impl OffsetLedger {
    /// Adds a batch with these offsets, and returns the batch's number.
    pub fn send(&mut self, offsets: Vec<Offset>) -> usize {
        self.open.push_back((false, Offsets::new()));
        self.append(offsets);
        self.first + self.open.len() - 1
    }

    /// Adds offsets that have no records of their own. They can be stored once all earlier batches
    /// are confirmed.
    pub fn append(&mut self, offsets: Vec<Offset>) {
        let last = self.open.back_mut().map_or(&mut self.unstored, |(_, it)| it);
        last.extend(offsets.into_iter().map(|it| (it.0.identity(), it)));
    }

    pub fn confirm(&mut self, number: usize) {
        self.open[number - self.first].0 = true;
        while let Some((_, offsets)) = self.open.pop_front_if(|(is_confirmed, _)| *is_confirmed) {
            self.first += 1;
            self.unstored.extend(offsets);
        }
    }

    /// Notes that the offsets given so far should be stored as soon as they may be.
    pub fn request_flush(&mut self) {
        self.urgent_before = Some(self.first + self.open.len());
    }

    /// Whether any offsets from before `request_flush` still wait for their records to be
    /// confirmed.
    pub fn awaits_urgent(&mut self) -> bool {
        self.urgent_before.take_if(|before| *before <= self.first);
        self.urgent_before.is_some()
    }

    pub fn unstored(&self) -> Vec<Offset> {
        self.unstored.values().cloned().collect()
    }

    pub fn stored(&mut self, offsets: &[Offset]) {
        for offset in offsets {
            let identity = offset.0.identity();
            if self.unstored.get(&identity) == Some(offset) {
                self.unstored.remove(&identity);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Fields;

    #[test]
    fn an_offset_waits_for_its_own_records_and_all_before_them() {
        let at = |file: &str, position| {
            vec![(
                Fields::new().with_text("f", file),
                Some(Fields::new().with_integer("p", position)),
            )]
        };
        let mut ledger = OffsetLedger::default();
        let [first, second, third] = [at("a", 1), at("b", 2), at("a", 3)].map(|it| ledger.send(it));
        ledger.append(at("c", 4));
        ledger.confirm(second);
        assert_eq!((ledger.unstored(), ledger.first), (vec![], 0));
        ledger.confirm(first);
        let being_stored = ledger.unstored();
        assert_eq!(being_stored, [at("a", 1), at("b", 2)].concat());
        ledger.confirm(third);
        ledger.stored(&being_stored);
        assert_eq!(ledger.unstored(), [at("a", 3), at("c", 4)].concat());
    }
}
