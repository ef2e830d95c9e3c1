//! JSON, and the ways to say what its columns are.

mod block;
mod columns;
mod decode;
mod derive;
mod digits;
mod in_order;
mod label;
mod logical;
mod scan;
mod schema;
mod write;

#[cfg(all(test, feature = "protobuf"))]
mod tests;

pub use block::{block_in, declared};
pub use columns::{ColumnWriter, Prefix};
pub use decode::{SchemaOrigin, decode};
pub use derive::{derive, extend, is_derived};
pub use label::Label;
pub use logical::{read_logical, write_logical};
pub use scan::{check, members_of};
pub use schema::Schema;
pub use write::omit_optional_nulls;
pub use write::{write_integer, write_string};
