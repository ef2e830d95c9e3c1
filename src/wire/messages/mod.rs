//! Requests and responses, with the field names of Kafka's own definitions.

mod cluster;
mod fetch;
mod group;
mod group_admin;
mod offsets;
mod sasl;
mod subscription;

pub use self::sasl::*;
pub use cluster::*;
pub use fetch::*;
pub use group::*;
pub use group_admin::*;
pub use offsets::*;
pub use subscription::*;
