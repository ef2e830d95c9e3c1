//! Rows as lines of text or JSON, and back.

mod jsonl;
mod read;
mod text;
mod typed;

pub use jsonl::write_jsonl;
pub use read::{LineDecoder, LineFormat};
pub use text::write_values;
