//! Keeping the plans of connectors up to date.

use std::time::Duration;

use futures_util::future::{BoxFuture, select_all};
use tokio::time::sleep;

use super::registry::AnyConnector;
use super::{Config, Job, Stop};
use crate::error::{Error, Result};

/// The least time between two plans.
const LEAST_INTERVAL: Duration = Duration::from_millis(100);

/// For each task, the config that each connector has planned for it.
pub type Plan = Vec<Vec<Config>>;

type Publish = Box<dyn Fn(Plan) -> BoxFuture<'static, Result<()>> + Send>;

/// Asks connectors for their tasks, again whenever one of them has changed, and publishes each plan.
pub struct Planner {
    /// They share their tasks, so each may plan at most as many as the one before it has.
    connectors: Vec<Box<dyn AnyConnector>>,
    max_tasks: usize,
    publish: Publish,
    has_planned: bool,
}

impl Planner {
    pub fn new(connectors: Vec<Box<dyn AnyConnector>>, max_tasks: usize, publish: Publish) -> Self {
        Self { connectors, max_tasks, publish, has_planned: false }
    }

    async fn keep_planning(&mut self) -> Result<()> {
        loop {
            let plan = self.plan().await?;
            (self.publish)(plan).await?;
            self.has_planned = true;
            if self.connectors.is_empty() {
                return std::future::pending().await;
            }
            sleep(LEAST_INTERVAL).await;
            select_all(self.connectors.iter_mut().map(|it| it.changed())).await.0?;
        }
    }

    async fn plan(&mut self) -> Result<Plan> {
        let mut plan = vec![Vec::new(); self.max_tasks];
        for connector in &mut self.connectors {
            let most = plan.len();
            let configs = if most == 0 { break } else { connector.plan(most).await? };
            if configs.len() > most {
                let count = configs.len();
                let why = format!("it has planned {count} tasks, but `tasks.max` is {most}");
                return Err(Error::permanent(why));
            }
            plan.truncate(configs.len());
            for (task, config) in plan.iter_mut().zip(configs) {
                task.push(config);
            }
        }
        Ok(plan)
    }
}

impl Job for Planner {
    fn run<'a>(&'a mut self, stop: &'a Stop) -> BoxFuture<'a, Result<()>> {
        Box::pin(async {
            tokio::select! {
                biased;
                () = stop.wait() => Ok(()),
                outcome = self.keep_planning() => outcome,
            }
        })
    }

    fn has_progressed(&self) -> bool {
        self.has_planned
    }
}
