//! Where reading starts, what is acked, and what is committed.

mod committer;
mod ledger;
mod locator;
mod ranges;
mod segment;
mod start;
mod tag;

pub use committer::{CommitState, Committer};
pub use ledger::Ledger;
pub use locator::Locator;
pub use segment::{Segment, Verdict};
#[cfg(feature = "pipelines")]
pub use start::Position;
pub use start::{Cue, Loss, Quest};
