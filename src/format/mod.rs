//! Rows as lines of text or JSON, and back. No I/O.

#![allow(missing_docs, reason = "only the binary sees any of it")]

mod cell;
mod jsonl;
mod lines;
mod terminal;
mod text;

pub use cell::Cell;
pub use jsonl::write_jsonl;
pub use lines::{LineDecoder, LineFormat};
pub use terminal::escape;
pub use text::write_text;
