//! The `parquet` output: each offset exactly once, with no state but the folder.
//!
//! A partition's files form a chain. Each is named for the offset at which the one before ends, and
//! a name can be taken only once. So of two writers that go on from the same file, one fails.

mod chains;
mod encoder;
mod folder;
mod footer;
mod part;
mod progress;
mod schema;
mod settings;
mod shape;
mod sink;

#[cfg(feature = "internals")]
pub use self::{footer::Footer, progress::Progress, schema::parse as parse_schema_file};
pub use encoder::{DEFAULT_COMPRESSION, ParquetEncoder};
pub use sink::ParquetSinkConnector;
