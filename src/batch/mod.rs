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

#[cfg(feature = "pipelines")]
pub use self::{
    compact::contiguous_batch,
    ext::{HEADER_PREFIX, TOPIC},
};
pub use batcher::{BatchSettings, Batcher, Run};
pub use columns::ColumnChoice;
pub use compact::compact;
pub use layout::Layout;
