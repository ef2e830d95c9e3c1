//! Where a partition is read from if some outputs store its offsets with their data.
//!
//! For such an output the data is the truth, and the group's commit only follows it. For every
//! other output the commit is the truth. Reading starts at the lowest offset that any of them
//! needs.

use super::Position;
use crate::consumer::OffsetReset;

/// What a task's sinks have stored of one partition. It decides where reading starts.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SinkOffsets {
    /// The end of the stored data, for each output that stores offsets.
    pub stored: Vec<StoredEnd>,
    /// Whether any output resumes from the group's committed offset.
    pub any_follows_commit: bool,
}

/// Where a sink's data of one partition ends.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct StoredEnd {
    /// The position after the sink's last stored row, or `None` if the sink has no data for the
    /// partition.
    pub position: Option<Position>,
    /// Whether reading may continue if Kafka no longer has the records from `position` on.
    pub gaps: Gaps,
}

impl StoredEnd {
    /// Makes an end after which the sink must get every record.
    pub fn new(position: Option<Position>) -> Self {
        Self { position, gaps: Gaps::Refused }
    }

    /// Sets whether reading may go on after a gap.
    #[must_use]
    pub fn with_gaps(self, gaps: Gaps) -> Self {
        Self { gaps, ..self }
    }
}

/// Whether an output may go on after offsets that it has never seen.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Gaps {
    /// The task fails if Kafka no longer has the offset at which the stored data ends.
    Refused,
    /// Offsets that are missing before the group's commit are accepted, and later ones are not.
    /// This is for data whose writer did not store how far it had read beyond its last row.
    RefusedAfterCommit,
    /// Reading goes on with a warning, and follows a commit that lies beyond the stored data.
    Allowed,
}

/// What a partition must deliver for the outputs that refuse gaps.
#[derive(Debug, Clone, Copy)]
pub struct Continuity {
    /// The first offset that those outputs may lack, or `None` if they have no data yet.
    needed_from: Option<i64>,
}

impl Default for SinkOffsets {
    fn default() -> Self {
        Self { stored: Vec::new(), any_follows_commit: true }
    }
}

impl SinkOffsets {
    /// Returns the position to resume from. `None` leaves the choice to `auto_offset_reset`.
    pub(crate) fn resume(&self, commit: Option<Position>, reset: OffsetReset) -> Option<Position> {
        let need = |end: &StoredEnd| match (end.position, end.gaps) {
            (position, Gaps::Allowed) => position.max(commit),
            (Some(position), _) => Some(position),
            // Another consumer may have made the commit. Use it only if it skips no record that a
            // reset would deliver.
            (None, _) => commit.filter(|it| reset == OffsetReset::Latest || it.offset == 0),
        };
        let needs = self.stored.iter().map(need).chain(self.any_follows_commit.then_some(commit));
        match reset {
            // An output without a position must not make the other outputs skip the rows after
            // their positions.
            OffsetReset::Latest => needs.flatten().min(),
            _ => needs.min().flatten(),
        }
    }

    /// Returns what the outputs that refuse gaps need, or `None` if there are no such outputs.
    pub(crate) fn continuity(&self, commit: Option<Position>) -> Option<Continuity> {
        let needed_from = |end: &StoredEnd| match end.gaps {
            Gaps::RefusedAfterCommit => end.position.max(commit).map(|it| it.offset),
            _ => end.position.map(|it| it.offset),
        };
        let mut strict = self.stored.iter().filter(|end| end.gaps != Gaps::Allowed).peekable();
        strict.peek()?;
        Some(Continuity { needed_from: strict.filter_map(needed_from).min() })
    }

    /// Whether an output that refuses gaps has nothing of the partition.
    pub(crate) fn any_is_empty(&self) -> bool {
        self.stored.iter().any(|end| end.position.is_none() && end.gaps != Gaps::Allowed)
    }
}

impl Continuity {
    /// Whether continuing from `available`, because the log lacks `expected`, would leave a gap.
    /// Until the first fetch, outputs without data accept wherever the log starts.
    pub fn is_broken_by(self, expected: i64, available: i64, has_fetched: bool) -> bool {
        let needed = expected.max(self.needed_from.unwrap_or(expected));
        (has_fetched || self.needed_from.is_some()) && !(expected..=needed).contains(&available)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::consumer::OffsetReset::{Earliest, Error, Latest};

    fn at(offset: Option<i64>) -> Option<Position> {
        offset.map(|offset| Position { offset, epoch: 0 })
    }

    fn outputs(end: Option<i64>, gaps: Gaps, any_follows_commit: bool) -> SinkOffsets {
        SinkOffsets { stored: vec![StoredEnd { position: at(end), gaps }], any_follows_commit }
    }

    #[test]
    fn reading_starts_at_the_lowest_offset_that_an_output_needs() {
        for (end, gaps, has_other, commit, reset, expected) in [
            (Some(5), Gaps::Refused, false, Some(9), Earliest, Some(5)),
            (Some(5), Gaps::Refused, false, Some(2), Earliest, Some(5)),
            (Some(5), Gaps::Refused, true, Some(2), Earliest, Some(2)),
            (Some(5), Gaps::Refused, true, None, Earliest, None),
            (Some(5), Gaps::Refused, true, None, Latest, Some(5)),
            (Some(5), Gaps::Allowed, false, Some(9), Earliest, Some(9)),
            (None, Gaps::Refused, true, Some(9), Earliest, None),
            (None, Gaps::Refused, false, Some(9), Error, None),
            (None, Gaps::Refused, false, Some(9), Latest, Some(9)),
            (None, Gaps::Allowed, false, Some(9), Earliest, Some(9)),
        ] {
            let outputs = outputs(end, gaps, has_other);
            assert_eq!(outputs.resume(at(commit), reset), at(expected), "{outputs:?} {commit:?}");
        }
    }

    #[test]
    fn only_offsets_after_the_stored_end_make_a_gap() {
        let is_gap = |end, gaps, expected, available| {
            let continuity = outputs(end, gaps, true).continuity(at(Some(7)));
            continuity.is_some_and(|it| it.is_broken_by(expected, available, false))
        };
        assert!(is_gap(Some(5), Gaps::Refused, 5, 6) && is_gap(Some(5), Gaps::Refused, 5, 0));
        assert!(!is_gap(Some(5), Gaps::Refused, 2, 5) && !is_gap(None, Gaps::Refused, 2, 5));
        assert!(!is_gap(Some(5), Gaps::Allowed, 5, 9));
        assert!(!is_gap(Some(5), Gaps::RefusedAfterCommit, 5, 7));
        assert!(is_gap(Some(5), Gaps::RefusedAfterCommit, 5, 8));
    }
}
