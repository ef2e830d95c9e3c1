//! What a connector or a task may ask of its worker.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::Fields;
use crate::error::{Error, Result};
use crate::worker::settings::{Reach, Secrets};
use crate::worker::store::{OffsetStore, Unit};

/// What a connector or a task may ask of its worker.
#[derive(Clone)]
pub struct Context {
    pub(crate) unit: Unit,
    pub(crate) offsets: Arc<OffsetStore>,
    pub(crate) reach: Reach,
    pub(crate) secrets: Secrets,
    /// Whether a source's values are written as they are.
    pub(crate) keeps_bytes: bool,
}

impl Context {
    /// The connector's name.
    pub fn connector(&self) -> &str {
        &self.unit.connector
    }

    /// The task's number, from 0. `None` for the connector itself.
    pub fn task(&self) -> Option<usize> {
        self.unit.task
    }

    /// The stored offset of a part of a source.
    pub fn offset(&self, partition: &Fields) -> Option<Fields> {
        self.offsets.get(self.connector(), partition)
    }

    /// Fails if the config came by REST and the path leads outside `allowed.paths`. Settings of the
    /// type [`Path`](super::SettingType::Path) are checked already, but not what lies in a folder.
    pub fn check_path(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.reach.check_path(path).map_err(|why| Error::transient(format_args!("{path:?} {why}")))
    }

    /// Logs without what references stand for.
    pub(crate) fn warn(&self, message: fmt::Arguments<'_>) {
        tracing::warn!("{}", self.secrets.mask(&message.to_string()));
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.unit, f)
    }
}
