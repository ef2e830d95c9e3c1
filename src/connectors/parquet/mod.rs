//! The `parquet` output: each offset exactly once, with no state but the files.
//!
//! A partition's files form a chain. Each is named for the offset at which the one before ends, and
//! a name can be taken only once. So of two writers that go on from the same file, one fails.

mod folder;
mod footer;
mod part;
mod settings;
mod sink;

#[cfg(feature = "internals")]
pub use footer::Footer;
pub use settings::ParquetSettings;
pub use sink::ParquetSink;
