//! Settings as a tree, wherever they come from, and errors that point at their line.

#[cfg(test)]
pub(crate) mod asked;
mod error;
mod file;
mod format;
mod from_node;
mod node;
mod properties;
mod providers;
mod reference;
mod secret;
mod section;
mod yaml;

pub use error::{ConfigError, ConfigProblem};
pub(crate) use file::{decode_text, read_bytes, read_text};
pub use format::Format;
pub(crate) use from_node::{FromNode, is_a, named_values};
pub(crate) use node::{Node, Origin, Value};
pub(crate) use properties::{Property, parse_properties, parse_properties_with};
pub(crate) use providers::ProviderAliases;
pub(crate) use reference::{Reference, expand, expand_references};
pub(crate) use secret::Secret;
pub(crate) use section::Section;
pub(crate) use yaml::{parse_yaml, yaml_block, yaml_document};
