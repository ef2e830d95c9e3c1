//! Keeping running what the catalog and the group ask of this worker.

mod herder;
mod host;
mod hub;
mod ledger;
mod opening;
mod planner;
mod reporter;
mod scribe;
mod source;

pub use herder::Herder;
pub use hub::Hub;
pub use scribe::Pen;
