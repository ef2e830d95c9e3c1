//! A connector on the runtime: a source that gives no batch, and stores its plans.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ok};
use tokio::time::sleep;

use super::WorkerState;
use crate::error::{Error, Result};
use crate::input::Event;
use crate::runtime::{AnySource, Task};
use crate::worker::api::Context;
use crate::worker::plugin::AnyConnector;
use crate::worker::settings::{CheckedConfig, Target};

const LEAST_INTERVAL: Duration = Duration::from_millis(100);

pub struct Planner {
    worker_state: Arc<WorkerState>,
    name: String,
    defined_at: Option<i64>,
    checked_config: Arc<CheckedConfig>,
    connector: Box<dyn AnyConnector>,
    has_planned: bool,
}

impl Planner {
    pub async fn open(
        worker_state: Arc<WorkerState>,
        context: Context,
        defined_at: Option<i64>,
        checked_config: Arc<CheckedConfig>,
    ) -> Result<Task> {
        checked_config
            .inert
            .iter()
            .for_each(|key| tracing::warn!("`{}` has no effect", key.escape_debug()));
        let name = context.connector().into();
        let connector =
            (checked_config.plugin.start)(checked_config.config.clone(), context).await?;
        let planner =
            Self { worker_state, name, defined_at, checked_config, connector, has_planned: false };
        Ok(Task { source: Box::new(planner), sinks: Vec::new(), probe: None })
    }

    async fn plan(&mut self) -> Result<()> {
        let most = self.checked_config.config.parse("tasks.max")?;
        let tasks = Vec::from_iter(
            self.connector.plan(most).await?.iter().map(|it| self.checked_config.conceal(it)),
        );
        if tasks.len() > most {
            return Err(Error::permanent(format_args!(
                "it has planned {} tasks, but `tasks.max` is {most}",
                tasks.len()
            )));
        }
        let mut config_lock = self.worker_state.config_writer.config_lock().await?;
        let changes = {
            let catalog = self.worker_state.catalog.read();
            let current = catalog
                .get(&self.name)
                .filter(|it| it.defined_at == self.defined_at && it.target == Target::Running);
            let is_new = current
                .is_some_and(|it| !it.is_planned() || !it.tasks.iter().map(|it| &**it).eq(&tasks));
            if is_new { catalog.plan(&self.name, &tasks) } else { Vec::new() }
        };
        config_lock.write(&changes).await
    }
}

impl AnySource for Planner {
    fn next_event(&mut self) -> BoxFuture<'_, Result<Option<Event>>> {
        Box::pin(async {
            loop {
                self.plan().await?;
                self.has_planned = true;
                sleep(LEAST_INTERVAL).await;
                self.connector.changed().await?;
            }
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        ok(()).boxed()
    }

    fn has_progressed(&self) -> bool {
        self.has_planned
    }
}
