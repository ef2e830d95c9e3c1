//! Starting and stopping this worker's units, so that they are what the catalog and the group say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::opening::supervise;
use super::spec::Spec;
use super::worker_state::Local;
use super::{WorkerState, reporter};
use crate::cluster::Machine;
use crate::error::Result;
use crate::runtime::{Metrics, Stop};
use crate::sync::{catch_panic, lock, maybe};
use crate::worker::store::Unit;

/// The time allowed for writing the final statuses, as the cluster may be unreachable.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Herder {
    worker_state: Arc<WorkerState>,
    runners: BTreeMap<Unit, Runner>,
    running: JoinSet<Unit>,
}

struct Runner {
    spec: Spec,
    /// Dropping this sender asks the unit to stop. It is `None` from then on.
    running: Option<watch::Sender<()>>,
    has_ended: bool,
}

impl Herder {
    pub fn new(worker_state: Arc<WorkerState>) -> Self {
        Self { worker_state, runners: BTreeMap::new(), running: JoinSet::new() }
    }

    /// When `end` completes, stops every unit and leaves the group.
    pub async fn run_until(
        mut self,
        mut end: impl Future<Output = Result<()>> + Unpin,
    ) -> Result<()> {
        let (worker_state, mut background, mut outcome) =
            (self.worker_state.clone(), JoinSet::new(), None);
        background.spawn(reporter::keep_reporting(worker_state.clone()));
        background.spawn(reporter::keep_fencing(worker_state.clone()));
        let mut catalog = worker_state.catalog.subscribe();
        loop {
            let next_poll = worker_state.member.as_ref().map(|it| it.next_poll());
            self.reconcile(if outcome.is_none() { self.wanted() } else { BTreeMap::new() });
            if outcome.is_some() && self.runners.is_empty() {
                break;
            }
            tokio::select! {
                ended = &mut end, if outcome.is_none() => outcome = Some(ended),
                Some(Ok(unit)) = self.running.join_next() => {
                    if let Some(runner) = self.runners.get_mut(&unit) {
                        runner.has_ended = true;
                    }
                }
                _ = catalog.changed() => {}
                () = maybe(next_poll) => {}
            }
        }
        background.shutdown().await;
        _ = timeout(CLOSE_TIMEOUT, reporter::report(&worker_state)).await;
        if let Some(member) = &worker_state.member {
            member.with(|it| it.leave(Instant::now()));
            member.wait_for(|it| it.is_closed().then_some(())).await;
        }
        outcome.unwrap_or(Ok(()))
    }

    fn wanted(&self) -> BTreeMap<Unit, Spec> {
        let group_view = self.worker_state.group_view();
        let catalog = self.worker_state.catalog.read();
        let planners = catalog
            .iter()
            .filter(|_| group_view.term.is_some())
            .map(|(name, _)| Unit::planner(name));
        let spec = |unit: Unit| {
            Spec::new(catalog.get(&unit.connector)?, unit.task).map(|spec| (unit, spec))
        };
        planners.chain(group_view.tasks).filter_map(spec).collect()
    }

    fn reconcile(&mut self, wanted: BTreeMap<Unit, Spec>) {
        // Update everything under one lock, so that a restarting unit never seems to be gone.
        let worker_state = self.worker_state.clone();
        let mut local = lock(&worker_state.local);
        self.runners.retain(|unit, runner| {
            if wanted.get(unit) != Some(&runner.spec) && runner.running.take().is_some() {
                local.entry(unit.clone()).and_modify(|it| it.fixed = Some(it.status("").state));
            }
            runner.running.is_some() || !runner.has_ended
        });
        local.retain(|unit, _| self.runners.contains_key(unit));
        for (unit, spec) in wanted {
            if !self.runners.contains_key(&unit) {
                local.insert(unit.clone(), self.start(unit, spec));
            }
        }
        drop(local);
        if let Some(member) = &worker_state.member {
            let (holding, all) = (
                self.runners.keys().filter(|it| it.task.is_some()).cloned(),
                worker_state.catalog.read().tasks(),
            );
            member.with(|it| it.update(holding.collect(), all));
        }
    }

    fn start(&mut self, unit: Unit, spec: Spec) -> Local {
        let metrics = Metrics::new(&unit.connector, unit.task.unwrap_or(0));
        let (running, stopped) = Stop::new();
        if spec.idle_state.is_none() {
            // The span has the error level, so that every log line names its connector and task.
            let span = tracing::error_span!("connector", name = unit.connector, task = unit.task);
            let work = supervise(
                self.worker_state.clone(),
                unit.clone(),
                spec.clone(),
                metrics.clone(),
                stopped,
            );
            let unit = unit.clone();
            self.running.spawn(async move { (catch_panic(work).await, unit).1 }.instrument(span));
        }
        let local =
            Local { metrics, plan: spec.task.as_ref().map(|it| it.1), fixed: spec.idle_state };
        self.runners.insert(
            unit,
            Runner { has_ended: spec.idle_state.is_some(), spec, running: Some(running) },
        );
        local
    }
}

impl Drop for Herder {
    fn drop(&mut self) {
        if let Some(member) = &self.worker_state.member {
            member.with(|it| it.leave(Instant::now()));
        }
    }
}
