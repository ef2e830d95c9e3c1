//! The public face of reading: settings, the input, its events and acks, and a look at the cluster.

mod ack;
mod builder;
mod config;
mod event;
mod inspector;
mod kafka_input;
mod properties;

pub use ack::Ack;
pub use builder::InputConfigBuilder;
pub use config::InputConfig;
pub use event::Event;
pub use inspector::{GroupInfo, GroupOffset, Inspector, PartitionInfo, TopicInfo};
pub use kafka_input::KafkaInput;
#[cfg(feature = "internals")]
pub(crate) use properties::translate;
