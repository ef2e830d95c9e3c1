//! Answering what a connector or a task asks of its worker.

use std::path::Path;
use std::sync::Arc;

use super::WorkerState;
use crate::format::Format;
use crate::worker::api::{Context, Fields, Host};
use crate::worker::settings::{AccessPolicy, CheckedConfig, Role, Secrets};
use crate::worker::store::{OffsetStore, Unit};

pub fn context_for(
    worker_state: &WorkerState,
    unit: &Unit,
    checked_config: &CheckedConfig,
) -> Context {
    let keeps_bytes = match &checked_config.role {
        Role::Source(_, client) => client.output.value_format() == Format::Bytes,
        Role::Sink(..) => false,
    };
    let host = Arc::new(UnitHost {
        offsets: worker_state.offsets.clone(),
        access: checked_config.access.clone(),
        secrets: checked_config.secrets.clone(),
    });
    Context { connector: unit.connector.clone(), task: unit.task, host, keeps_bytes }
}

struct UnitHost {
    offsets: Arc<OffsetStore>,
    access: AccessPolicy,
    secrets: Secrets,
}

impl Host for UnitHost {
    fn offset(&self, connector: &str, partition: &Fields) -> Option<Fields> {
        self.offsets.get(connector, partition)
    }

    fn offsets(&self, connector: &str) -> Vec<(Fields, Fields)> {
        self.offsets.all_of(connector)
    }

    fn check_path(&self, path: &Path) -> Result<(), String> {
        self.access.check_path(path)
    }

    fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }
}
