//! The public face of reading: settings, the input, its events and acks, and a look at the cluster.

mod ack;
mod admin;
mod admin_config;
mod batch_decoder;
mod builder;
mod config;
mod event;
mod kafka_input;
mod rejects;

pub(crate) use self::rejects::DeadLetterStamp;
pub(crate) use self::{
    kafka_input::Waiting,
    rejects::{Reject, RejectSettings, Rejects},
};
pub use ack::Ack;
pub(crate) use ack::AckGuard;
pub use admin::{Admin, GroupInfo, GroupOffset, NewTopic, PartitionInfo, TopicInfo};
pub use admin_config::{AdminConfig, AdminConfigBuilder};
pub use builder::InputConfigBuilder;
pub use config::InputConfig;
pub use event::Event;
pub use kafka_input::KafkaInput;
pub use rejects::OnError;
