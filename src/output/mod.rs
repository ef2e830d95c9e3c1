//! The public face of writing: settings, the output, and its transactions.

mod builder;
mod config;
mod held;
mod kafka_output;
mod pairing;
mod record;
mod transactor;

#[cfg(all(test, feature = "testing"))]
mod tests;

pub use builder::OutputConfigBuilder;
pub use config::OutputConfig;
pub use kafka_output::KafkaOutput;
pub use record::Record;
