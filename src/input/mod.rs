//! The public face of reading: settings, the input, its events and acks, and a look at the cluster.

mod ack;
mod admin;
mod builder;
mod config;
mod event;
mod kafka_input;
mod layers;
mod properties;
mod rejects;
mod typing;

#[cfg(feature = "pipelines")]
pub(crate) use self::{
    kafka_input::Waiting,
    rejects::{Reject, RejectSettings, Rejects},
};
#[cfg(feature = "worker")]
pub(crate) use self::{
    properties::{is_connection_key, is_tuning_key},
    rejects::Postmark,
};
pub use ack::Ack;
pub(crate) use ack::Held;
pub use admin::{Admin, GroupInfo, GroupOffset, NewTopic, PartitionInfo, TopicInfo};
pub use builder::InputConfigBuilder;
pub use config::InputConfig;
pub use event::Event;
pub use kafka_input::KafkaInput;
pub(crate) use layers::{Layers, Side, layered_builder, setters, text, texts};
#[cfg(any(feature = "internals", feature = "worker"))]
pub(crate) use properties::translate;
pub use rejects::OnError;
