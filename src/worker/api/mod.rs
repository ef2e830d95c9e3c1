//! What the author of a connector implements, and is given.

mod config;
mod connector;
mod context;
mod fields;
mod setting;
mod task;

pub use config::Config;
pub(crate) use config::Properties;
pub use connector::{Connector, Objection};
pub use context::Context;
pub(crate) use context::Host;
pub use fields::Fields;
pub(crate) use fields::Offset;
pub use setting::{Setting, SettingType};
pub use task::{SinkTask, SourceBatch, SourceTask};
