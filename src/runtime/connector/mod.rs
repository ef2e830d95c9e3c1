//! What the author of a connector declares, implements and is given.

mod config;
mod declaration;
mod fields;
mod setting;
mod stream_keys;
mod task;

pub use config::Config;
pub(crate) use config::Properties;
pub use declaration::{Connector, Objection, ProcessorPlugin};
pub use fields::Fields;
pub(crate) use fields::Offset;
pub use setting::{Setting, SettingType};
pub(crate) use stream_keys::read_config;
pub use task::{SinkTask, SourceBatch, SourceTask};
