//! Looking at a cluster's topics and groups, and creating topics.

mod client;
mod config;
mod info;
mod new_topic;

pub use client::Admin;
pub use config::{AdminConfig, AdminConfigBuilder};
pub use info::{GroupInfo, GroupOffset, PartitionInfo, TopicInfo};
pub use new_topic::NewTopic;
