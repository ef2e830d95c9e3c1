//! JSON, and the ways to say what its columns are.

mod decode;
mod infer;
mod scan;
mod schema;
mod write;

pub use decode::{Rigour, decode};
pub use infer::infer;
pub use scan::members_of;
pub use schema::{declared, derive, shape_of};
pub use write::omit_optional_nulls;
#[cfg(feature = "pipelines")]
pub use write::write_string;
