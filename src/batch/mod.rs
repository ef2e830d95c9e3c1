//! Records to Arrow. No I/O.

mod batcher;
mod compact;
mod constants;
mod ext;
mod layout;
mod rows;
mod views;

#[cfg(test)]
mod tests;

pub use batcher::{BatchSettings, Batcher, Run};
pub use compact::compact;
pub use layout::Layout;
