//! Records to Arrow, and back. No I/O.

mod batcher;
mod columns;
mod compact;
mod constants;
mod ext;
mod layout;
mod rows;
mod views;

#[cfg(test)]
mod tests;

pub use batcher::{BatchSettings, Batcher, Run};
pub use columns::ColumnChoice;
pub use compact::compact;
#[cfg(feature = "pipelines")]
pub use ext::{HEADER_PREFIX, TOPIC};
pub use layout::Layout;
