//! The JSON of Kafka Connect's `JsonConverter`, where each record is
//! `{"schema": ..., "payload": ...}`.

mod read;
mod schema;
mod write;

pub use read::split;
pub use schema::{Defaults, Schema};
