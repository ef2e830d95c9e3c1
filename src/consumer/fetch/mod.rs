//! Fetching: one fetcher per broker, all within one memory budget.

mod aborted;
mod answer;
mod chunk;
mod cursor;
mod fetchers;
mod session;

pub use chunk::{Chunk, Decoder, Progress};
pub use cursor::Cursor;
pub use fetchers::Fetchers;
