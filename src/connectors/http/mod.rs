//! The trigger, which calls an HTTP service or a function with a topic's records.
//!
//! The `packer` turns a batch into `run`s of JSON. The `dispatcher` decides, without I/O, which of them
//! go out together, when they go again, and when they are acked. The `sink` drives both.

mod builder;
mod dispatcher;
mod envelope;
mod headers;
mod packer;
mod run;
mod service;
mod settings;
mod sink;
mod sizing;
mod text;

pub use builder::{TriggerConfig, TriggerConfigBuilder};
pub use envelope::{Entry, Envelope, Failure};
pub use service::Callee;
pub use sink::{HttpSinkConnector, TriggerSink};
