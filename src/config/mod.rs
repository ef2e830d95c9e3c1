//! Settings as a tree, wherever they come from, and errors that point at their line.

mod error;
mod file;
mod node;
mod reference;
mod section;
mod yaml;

pub use error::{ConfigError, Problem};
pub(crate) use file::read_text;
pub(crate) use node::{Node, Origin, Value};
pub(crate) use section::{FromNode, Section, named_values};
pub(crate) use yaml::yaml_block;
