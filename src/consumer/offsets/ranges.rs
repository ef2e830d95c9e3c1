//! A set of offsets.

use std::collections::BTreeMap;
use std::ops::Range;

/// A map from each range's start to its end. Adjacent ranges that are added in order are merged.
#[derive(Debug, Clone, Default)]
pub struct Ranges(BTreeMap<i64, i64>);

impl Ranges {
    pub fn first(&self) -> Option<i64> {
        self.0.keys().next().copied()
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Adds a range, which must not overlap any offsets that are already in the set.
    pub fn add(&mut self, offsets: Range<i64>) {
        match self.0.last_entry() {
            _ if offsets.is_empty() => {}
            Some(mut last) if *last.get() == offsets.start => *last.get_mut() = offsets.end,
            _ => _ = self.0.insert(offsets.start, offsets.end),
        }
    }

    pub fn remove(&mut self, offsets: Range<i64>) {
        while let Some((&start, &end)) = self.0.range(..offsets.end).next_back()
            && end > offsets.start
            && !offsets.is_empty()
        {
            self.0.remove(&start);
            if start < offsets.start {
                self.0.insert(start, offsets.start);
            }
            if end > offsets.end {
                self.0.insert(offsets.end, end);
            }
        }
    }
}
