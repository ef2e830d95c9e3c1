//! From property files and REST bodies to what a worker and its tasks run with.

mod clients;
mod common;
pub mod converter;
mod definition;
mod listener;
mod reach;
mod recipe;
mod secrets;
mod worker;

pub use clients::{SinkClient, SourceClient, sink_group};
pub use definition::{Creation, Definition, Target, read_connector_file, text_map};
pub use listener::{Credentials, RestSettings};
pub use reach::Reach;
pub use recipe::{Recipe, all_settings};
pub use secrets::Secrets;
pub use worker::{Distributed, InternalTopic, Mode, WorkerSettings};

/// Each key at fault, and the rest of a sentence that starts with it.
pub type Faults = Vec<(String, String)>;

const UNSUPPORTED: &str = "is not implemented by kafletch";

/// A pattern that ends in `*` is a prefix.
fn is_among(key: &str, patterns: &[impl AsRef<str>]) -> bool {
    patterns
        .iter()
        .map(AsRef::as_ref)
        .any(|it| it.strip_suffix('*').map_or(key == it, |start| key.starts_with(start)))
}
