//! The part of a connector that plans its tasks.

use super::{Config, Context, Setting};
use crate::error::Result;

/// Declares its settings and divides its work. One instance runs for each connector of this class,
/// on the leading worker, and moves no data itself.
///
/// After an error or a panic it is dropped and started again, as a task is.
pub trait Connector: Sized + Send + 'static {
    /// A [`SourceTask`](super::SourceTask) or a [`SinkTask`](super::SinkTask).
    type Task;

    /// The name by which `connector.class` selects this connector. The last dotted part of the name
    /// selects it too, with or without `Connector` at its end.
    const CLASS: &'static str;

    /// What the REST API shows as its version.
    const VERSION: &'static str = "undefined";

    /// Its own settings, beside those that every connector has.
    fn settings() -> Vec<Setting>;

    /// Checks the rules that span several settings. It is called once each setting is valid by
    /// itself.
    fn validate(_config: &Config) -> Vec<Objection> {
        Vec::new()
    }

    /// Called when the connector is created, changed, resumed or restarted, and on a new leader.
    fn start(config: Config, context: Context) -> impl Future<Output = Result<Self>> + Send;

    /// Gives the config of each task, and at most `max_tasks`. If they are not what they were, all its
    /// tasks restart.
    fn plan(&mut self, max_tasks: usize) -> impl Future<Output = Result<Vec<Config>>> + Send;

    /// Completes when the connector wants its tasks planned again. By default it never completes.
    fn changed(&mut self) -> impl Future<Output = Result<()>> + Send {
        std::future::pending()
    }
}

/// What is wrong with one setting.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Objection {
    pub(crate) key: String,
    pub(crate) message: String,
}

impl Objection {
    /// `message` continues a sentence that starts with the key.
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into() }
    }
}
