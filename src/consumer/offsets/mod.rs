//! Where reading starts, what is acked, and what is committed.

mod committer;
mod ledger;
mod locator;
mod ranges;
mod segment;
mod start;
mod stored;
mod tag;

pub use committer::{CommitState, Committer};
pub use ledger::Ledger;
pub use locator::Locator;
pub use segment::{Segment, Verdict};
pub use start::{Loss, OffsetLookup, OutputOffsets};
pub use stored::{Continuity, Gaps, SinkOffsets, StoredEnd};

pub use crate::partition::Position;
