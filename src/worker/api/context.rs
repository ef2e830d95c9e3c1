//! What a connector or a task may ask of its worker.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::Fields;
use crate::error::{Error, Result};

/// What a connector or a task may ask of its worker.
#[derive(Clone)]
pub struct Context {
    pub(crate) connector: String,
    pub(crate) task: Option<usize>,
    pub(crate) host: Arc<dyn Host>,
    /// Whether a source's values are written as they are.
    pub(crate) keeps_bytes: bool,
}

/// The worker's side of a [`Context`].
pub(crate) trait Host: Send + Sync {
    fn offset(&self, connector: &str, partition: &Fields) -> Option<Fields>;

    fn offsets(&self, connector: &str) -> Vec<(Fields, Fields)>;

    /// An error continues a sentence that starts with the path.
    fn check_path(&self, path: &Path) -> Result<(), String>;

    /// Hides passwords, and what references stand for.
    fn mask(&self, text: &str) -> String;
}

impl Context {
    /// The connector's name.
    pub fn connector(&self) -> &str {
        &self.connector
    }

    /// The task's number, from 0. `None` for the connector itself.
    pub fn task(&self) -> Option<usize> {
        self.task
    }

    /// The stored offset of a part of a source.
    pub fn offset(&self, partition: &Fields) -> Option<Fields> {
        self.host.offset(self.connector(), partition)
    }

    /// Each part of the source that has a stored offset, with that offset.
    pub fn offsets(&self) -> Vec<(Fields, Fields)> {
        self.host.offsets(self.connector())
    }

    /// Fails if the config came by REST and the path leads outside `allowed.paths`. Settings of the
    /// type [`Path`](super::SettingType::Path) are checked already, but not what lies in a folder.
    pub fn check_path(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.host.check_path(path).map_err(|why| Error::transient(format_args!("{path:?} {why}")))
    }

    /// Logs a warning, in which the values of `${...}` references are hidden.
    pub(crate) fn warn(&self, message: fmt::Arguments<'_>) {
        tracing::warn!("{}", self.host.mask(&message.to_string()));
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("connector", &self.connector)
            .field("task", &self.task)
            .finish_non_exhaustive()
    }
}
