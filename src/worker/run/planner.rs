//! A connector on the runtime: a source that gives no batch, and stores its plans.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ok};
use tokio::time::sleep;

use super::Hub;
use crate::error::{Error, Result};
use crate::input::Event;
use crate::runtime::{AnySource, Task};
use crate::worker::api::Context;
use crate::worker::plugin::AnyConnector;
use crate::worker::settings::{Recipe, Target};

const LEAST_INTERVAL: Duration = Duration::from_millis(100);

pub struct Planner {
    hub: Arc<Hub>,
    name: String,
    defined_at: Option<i64>,
    recipe: Arc<Recipe>,
    connector: Box<dyn AnyConnector>,
    has_planned: bool,
}

impl Planner {
    pub async fn open(
        hub: Arc<Hub>,
        context: Context,
        defined_at: Option<i64>,
        recipe: Arc<Recipe>,
    ) -> Result<Task> {
        recipe
            .inert
            .iter()
            .for_each(|key| tracing::warn!("`{}` has no effect", key.escape_debug()));
        let name = context.connector().into();
        let connector = (recipe.plugin.start)(recipe.config.clone(), context).await?;
        let planner = Self { hub, name, defined_at, recipe, connector, has_planned: false };
        Ok(Task { source: Box::new(planner), sinks: Vec::new(), probe: None })
    }

    async fn plan(&mut self) -> Result<()> {
        let most = self.recipe.config.parse("tasks.max")?;
        let tasks = Vec::from_iter(
            self.connector.plan(most).await?.iter().map(|it| self.recipe.conceal(it)),
        );
        if tasks.len() > most {
            return Err(Error::permanent(format_args!(
                "it has planned {} tasks, but `tasks.max` is {most}",
                tasks.len()
            )));
        }
        let mut pen = self.hub.scribe.pen().await?;
        let changes = {
            let catalog = self.hub.catalog.read();
            let current = catalog
                .get(&self.name)
                .filter(|it| it.defined_at == self.defined_at && it.target == Target::Running);
            let is_new = current
                .is_some_and(|it| !it.is_planned() || !it.tasks.iter().map(|it| &**it).eq(&tasks));
            if is_new { catalog.plan(&self.name, &tasks) } else { Vec::new() }
        };
        pen.write(&changes).await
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
