//! Rows as lines of text or JSON, and back.

#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "only it reads lines"))]

mod jsonl;
mod read;
mod text;
mod typed;

pub use jsonl::write_jsonl;
pub use read::{LineDecoder, LineFormat};
pub use text::write_values;
