//! Connections, metadata, routing and retries.

mod address;
mod buffers;
mod channel;
mod config;
mod connection;
mod frames;
mod groups;
mod login;
mod machine;
mod messenger;
mod metadata;
mod offsets;
mod retry;
mod routing;
mod socket;
mod topics;

pub use address::Address;
pub use config::{ClusterConfig, Name, TopicName};
#[cfg(feature = "internals")]
pub use frames::harness;
pub use groups::{Committed, GroupState, MemberInfo, committed_request, read_committed};
pub use machine::{DriverGuard, Machine, PollContext, Shared};
#[cfg(test)]
pub use metadata::PartitionMetadata;
pub use metadata::{BrokerId, Metadata, Topic};
pub use offsets::{IsolationLevel, OffsetSpec, list_offsets_request, read_listed};
pub use retry::doubled;
pub use retry::{Backoff, LONGEST_PAUSE, Retry, STARTUP_TIMEOUT, WarningLimiter, at_startup};
pub use routing::{Cluster, CoordinatorType, Lane};
pub use topics::find_topics;
