//! What all parts of a running worker share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::config_writer::ConfigWriter;
use crate::admin::Admin;
use crate::cluster::{Shared, at_startup};
use crate::error::{Error, Result};
use crate::runtime::{Metrics, Registry, TaskState, TaskStatus, run_blocking};
use crate::sync::{lock, maybe};
use crate::worker::group::{self, GroupView, Member};

use crate::worker::settings::{CheckedConfig, Definition, Faults, Mode, Secrets, WorkerSettings};
use crate::worker::store::{Catalog, OffsetStore, State, Status, Statuses, Store, Unit};

/// An error trace is cut to this length, so that it fits in a status record.
const MAX_TRACE_CHARS: usize = 4000;

pub struct WorkerState {
    pub settings: WorkerSettings,
    pub registry: Registry,
    pub admin: Arc<Admin>,
    pub catalog: Arc<Store<Catalog>>,
    pub config_writer: ConfigWriter,
    pub statuses: Store<Statuses>,
    pub offsets: Arc<OffsetStore>,
    /// Where other workers reach this one.
    pub url: String,
    /// This worker's group membership, or `None` when standalone.
    pub(super) member: Option<Arc<Shared<Member>>>,
    pub(super) local: Mutex<BTreeMap<Unit, Local>>,
}

/// A unit that is this worker's, or that it is stopping.
#[derive(Clone)]
pub(super) struct Local {
    pub metrics: Metrics,
    pub plan: Option<i64>,
    /// A state that overrides the one from the unit's supervisor, as when the unit is paused.
    pub fixed: Option<State>,
}

impl WorkerState {
    pub async fn connect(
        settings: WorkerSettings,
        registry: Registry,
        url: String,
    ) -> Result<Arc<Self>> {
        let admin = Arc::new(Admin::new(crate::AdminConfig(settings.cluster.clone())));
        let (catalog, statuses, offsets, group) = match &settings.mode {
            Mode::Standalone(file) => {
                let offsets = OffsetStore::in_file(file).await?;
                at_startup(|| admin.cluster.metadata(Some(&[]))).await?;
                (Arc::new(Store::in_memory()), Store::in_memory(), offsets, None)
            }
            Mode::Distributed(distributed) => {
                group::check_group(&admin.cluster, &distributed.group).await?;
                let [configs, offsets, statuses] = &distributed.topics;
                let (catalog, offsets, statuses) = tokio::try_join!(
                    Box::pin(Store::open(configs, false, &settings, &admin)),
                    Box::pin(Store::open(offsets, true, &settings, &admin)),
                    Box::pin(Store::open(statuses, true, &settings, &admin)),
                )?;
                let writer = settings.output(
                    &configs.name,
                    Some(&format!("connect-cluster-{}", distributed.group)),
                )?;
                let catalog = Arc::new(catalog);
                let member = group::join(
                    settings.cluster.clone(),
                    (**distributed).clone(),
                    url.clone(),
                    catalog.clone(),
                );
                (catalog, statuses, OffsetStore::in_topic(offsets), Some((member, writer)))
            }
        };
        let (member, config_writer) =
            (group.as_ref().map(|it| it.0.clone()), ConfigWriter::new(catalog.clone(), group));
        Ok(Arc::new(Self {
            settings,
            registry,
            admin,
            catalog,
            config_writer,
            statuses,
            offsets: offsets.into(),
            url,
            member,
            local: Mutex::default(),
        }))
    }

    /// Returns the worker's id, which is `HOST:PORT`.
    pub fn id(&self) -> &str {
        id_in(&self.url)
    }

    pub fn group_view(&self) -> GroupView {
        match &self.member {
            Some(member) => member.with(|it| it.group_view(Instant::now()).clone()),
            None => GroupView {
                tasks: self.catalog.read().tasks(),
                leader_url: Some(self.url.clone()),
                term: Some(0),
                members: vec![self.url.clone()],
                ..GroupView::default()
            },
        }
    }

    /// Completes if the worker cannot go on.
    pub async fn failure(&self) -> Error {
        let refused = self
            .member
            .as_ref()
            .map(|it| it.wait_for(|it| it.group_view(Instant::now()).failure.clone()));
        tokio::select! {
            error = maybe(refused) => error,
            error = self.catalog.failure() => error,
            error = self.statuses.failure() => error,
            error = self.offsets.store.failure() => error,
        }
    }

    pub async fn checked_config(
        self: &Arc<Self>,
        definition: Arc<Definition>,
    ) -> Result<Result<CheckedConfig, Faults>> {
        let worker_state = self.clone();
        run_blocking(move || {
            Ok(CheckedConfig::new(&definition, &worker_state.settings, &worker_state.registry))
        })
        .await
    }

    /// What a connector's references stand for.
    pub async fn references(self: &Arc<Self>, connector: &str) -> Result<Secrets> {
        let definition =
            self.catalog.read().get(connector).map(|it| it.definition.clone()).unwrap_or_default();
        let (access, mut references) = (self.settings.access_of(&definition), Secrets::default());
        run_blocking(move || {
            references.expand(&definition.properties, &access, &mut Faults::new());
            Ok(references)
        })
        .await
    }

    /// Returns a unit's status. For this worker's own units, local state takes precedence over the
    /// status store.
    pub fn status(&self, unit: &Unit) -> Status {
        if let Some(local) = lock(&self.local).get(unit) {
            return local.status(self.id());
        }
        let stored = self.statuses.read().units.get(unit).cloned().unwrap_or_default();
        if stored.worker == self.id() {
            Status { worker: stored.worker, ..Status::default() }
        } else {
            stored
        }
    }

    /// Waits until no worker runs a task of the connector with a plan older than `plan`, which
    /// means that those tasks' offsets are stored. Returns false on a timeout.
    pub async fn await_tasks_stopped(
        &self,
        connector: &str,
        plan: i64,
        time_limit: Duration,
    ) -> bool {
        let (deadline, tasks) = (
            Instant::now() + time_limit,
            Unit::task(connector, 0)..=Unit::task(connector, usize::MAX),
        );
        _ = self.statuses.catch_up().await;
        loop {
            let mut units =
                Vec::from_iter(lock(&self.local).range(tasks.clone()).map(|it| it.0.clone()));
            units.extend(self.statuses.read().units.range(tasks.clone()).map(|it| it.0.clone()));
            let is_quiet = units
                .iter()
                .map(|unit| self.status(unit))
                .all(|it| !it.state.is_active() || it.plan >= Some(plan));
            if is_quiet || Instant::now() >= deadline {
                return is_quiet;
            }
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// The metrics of this worker's own tasks.
    pub fn counters(&self) -> Vec<TaskStatus> {
        let local = lock(&self.local);
        local
            .iter()
            .filter(|(unit, _)| unit.task.is_some())
            .map(|(_, it)| it.metrics.status())
            .collect()
    }
}

pub(super) fn id_in(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, id)| id)
}

impl Local {
    pub fn status(&self, worker: &str) -> Status {
        let (state, error) = match (self.fixed, self.metrics.state()) {
            (Some(state), _) => (state, None),
            (_, TaskState::Running | TaskState::Stalled) => (State::Running, None),
            (_, TaskState::Restarting(error)) => (State::Restarting, Some(error)),
            (_, TaskState::Failed(error)) => (State::Failed, Some(error)),
            (_, TaskState::Starting | TaskState::Finished) => (State::Unassigned, None),
        };
        let trace = error.map(|it| it.to_string().chars().take(MAX_TRACE_CHARS).collect());
        Status { state, trace, worker: worker.into(), plan: self.plan }
    }
}
