//! The public face of writing: settings, the output, and its transactions.

mod builder;
mod config;
mod encoding;
mod forward_failure;
mod kafka_output;
mod pairing;
mod placement;
mod record;
mod transactor;

#[cfg(all(test, feature = "testing"))]
mod tests;

pub use builder::OutputConfigBuilder;
pub use config::OutputConfig;
pub use kafka_output::KafkaOutput;
pub use pairing::{Mismatch, check_pairing};
pub use record::Record;
