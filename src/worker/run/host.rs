//! Answering what a connector or a task asks of its worker.

use std::path::Path;
use std::sync::Arc;

use super::Hub;
use crate::format::Format;
use crate::worker::api::{Context, Fields, Host};
use crate::worker::settings::{Reach, Recipe, Role, Secrets};
use crate::worker::store::{OffsetStore, Unit};

pub fn context_for(hub: &Hub, unit: &Unit, recipe: &Recipe) -> Context {
    let keeps_bytes = match &recipe.role {
        Role::Source(_, client) => client.output.value_format() == Format::Bytes,
        Role::Sink(..) => false,
    };
    let host = Arc::new(UnitHost {
        offsets: hub.offsets.clone(),
        reach: recipe.reach.clone(),
        secrets: recipe.secrets.clone(),
    });
    Context { connector: unit.connector.clone(), task: unit.task, host, keeps_bytes }
}

struct UnitHost {
    offsets: Arc<OffsetStore>,
    reach: Reach,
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
        self.reach.check_path(path)
    }

    fn mask(&self, text: &str) -> String {
        self.secrets.mask(text)
    }
}
