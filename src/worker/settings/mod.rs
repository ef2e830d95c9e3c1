//! From property files and REST bodies to what a worker and its tasks run with.

mod access;
mod checked_config;
mod clients;
mod common;
pub mod converter;
mod definition;
mod listener;
mod secrets;
mod transforms;
mod worker;

pub use access::AccessPolicy;
pub use checked_config::{CheckedConfig, Client, all_settings};
pub use clients::{SinkClient, SourceClient, sink_group};
#[cfg(test)]
pub use common::settings as common_settings;
pub use definition::{Creation, Definition, Target, read_connector_file, text_map};
pub use listener::{Credentials, RestSettings};
pub use secrets::{HIDDEN, Secrets};
pub use worker::{Distributed, InternalTopic, Mode, WorkerSettings};

use crate::config::Property;

/// Each key at fault, and the rest of a sentence that starts with it.
pub type Faults = Vec<(String, String)>;

const UNSUPPORTED: &str = "is not implemented by kafletch";

/// Removes the properties whose keys start with `prefix`, and returns them without the prefix.
fn take_under(properties: &mut Vec<Property>, prefix: &str) -> impl Iterator<Item = Property> {
    let own = properties.extract_if(.., move |it| it.key.starts_with(prefix));
    own.map(|it| Property { key: it.key[prefix.len()..].into(), ..it })
}

/// A pattern that ends in `*` is a prefix.
fn is_among(key: &str, patterns: &[impl AsRef<str>]) -> bool {
    patterns
        .iter()
        .map(AsRef::as_ref)
        .any(|it| it.strip_suffix('*').map_or(key == it, |start| key.starts_with(start)))
}
