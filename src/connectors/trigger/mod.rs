//! Calling a service, or a function, with a topic's records.
//!
//! The `packer` turns a batch into `run`s of JSON. The `dispatcher` decides, without I/O, which of them
//! go out together, when they go again, and when they are acked. The `sink` drives both.

mod charset;
mod dispatcher;
mod envelope;
mod packer;
mod run;
mod service;
mod settings;
mod sink;
mod sizing;

pub use envelope::{Entry, Envelope, Failure};
pub use service::Callee;
pub use settings::{TriggerConfig, TriggerConfigBuilder};
pub use sink::TriggerSink;
