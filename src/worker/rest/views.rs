//! The bodies that show connectors and their tasks.

use std::sync::Arc;

use hyper::StatusCode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde_json::{Map, Value, json};

use super::masking::Masking;
use super::message::{Body, Outcome, Reply};
use crate::runtime::render_metrics;
use crate::worker::run::WorkerState;
use crate::worker::settings::Target;
use crate::worker::store::{ConnectorEntry, State, Status, Unit};

pub fn entry(worker_state: &WorkerState, name: &str) -> Outcome<ConnectorEntry> {
    worker_state
        .catalog
        .read()
        .get(name)
        .cloned()
        .ok_or_else(|| Reply::missing(Unit::planner(name)))
}

pub fn root(worker_state: &WorkerState) -> Value {
    json!({"version": env!("CARGO_PKG_VERSION"), "commit": "kafletch", "kafka_cluster_id": worker_state.admin.cluster.id()})
}

pub fn connectors(worker_state: &WorkerState, expansions: &[String]) -> Value {
    let names = Vec::from_iter(worker_state.catalog.read().iter().map(|(name, _)| name.clone()));
    let expand = |name: String| {
        let parts = expansions.iter().filter_map(|part| match part.as_str() {
            "status" => Some((part.clone(), status(worker_state, &name, &[]).ok()?)),
            "info" => Some((part.clone(), info(worker_state, &name).ok()?)),
            _ => None,
        });
        (name.clone(), Value::from(Map::from_iter(parts)))
    };
    if expansions.is_empty() {
        names.into()
    } else {
        Map::from_iter(names.into_iter().map(expand)).into()
    }
}

pub fn info(worker_state: &WorkerState, name: &str) -> Outcome<Value> {
    let entry = entry(worker_state, name)?;
    let config = &entry.definition.properties;
    let config = Masking::of(worker_state, config).mask(config);
    let tasks = Value::from_iter(
        (0..entry.tasks.len()).map(|task| json!({"connector": name, "task": task})),
    );
    Ok(
        json!({"name": name, "config": config, "tasks": tasks, "type": plugin_of(worker_state, &entry).0}),
    )
}

pub fn tasks(worker_state: &WorkerState, name: &str) -> Outcome<Value> {
    let entry = entry(worker_state, name)?;
    let connector = &entry.definition.properties;
    let masking = Masking::of(worker_state, connector);
    let configs = entry.tasks.iter().map(|task| masking.mask_task(task, connector));
    let task = |(task, config)| json!({"id": {"connector": name, "task": task}, "config": config});
    Ok(configs.enumerate().map(task).collect())
}

/// Returns a connector's status. `restarting` lists the units that are about to restart.
pub fn status(worker_state: &WorkerState, name: &str, restarting: &[Unit]) -> Outcome<Value> {
    let entry = entry(worker_state, name)?;
    let (kind, version) = plugin_of(worker_state, &entry);
    let describe = |unit: Unit| {
        let Status { state, trace, worker, .. } = worker_state.status(&unit);
        let state = if restarting.contains(&unit) { State::Restarting } else { state };
        let parts = [
            ("id", unit.task.into()),
            ("state", state.name().into()),
            ("worker_id", worker.into()),
            ("version", version.into()),
            ("trace", trace.into()),
        ];
        Value::from_iter(parts.into_iter().filter(|(_, value): &(_, Value)| !value.is_null()))
    };
    let tasks =
        Value::from_iter((0..entry.tasks.len()).map(|task| describe(Unit::task(name, task))));
    Ok(
        json!({"name": name, "connector": describe(Unit::planner(name)), "tasks": tasks, "type": kind}),
    )
}

pub fn task_status(worker_state: &WorkerState, name: &str, task: usize) -> Outcome<Value> {
    status(worker_state, name, &[])?["tasks"]
        .get(task)
        .cloned()
        .ok_or_else(|| Reply::missing(Unit::task(name, task)))
}

pub async fn topics(worker_state: &Arc<WorkerState>, name: &str) -> Outcome<Value> {
    if !worker_state.settings.tracks_topics {
        return Err(Reply::refusal(StatusCode::FORBIDDEN, "`topic.tracking.enable` is false"));
    }
    let references = worker_state.references(name).await?;
    Ok(
        json!({name: {"topics": Value::from_iter(worker_state.statuses.read().topics_of(name).map(|it| references.mask(it)))}}),
    )
}

/// Returns the metrics. The connector gauges cover the whole group, and the task counters cover
/// only this worker.
pub fn metrics(worker_state: &WorkerState) -> Reply {
    let shapes = Vec::from_iter(
        worker_state
            .catalog
            .read()
            .iter()
            .map(|(name, it)| (name.clone(), it.tasks.len(), it.target)),
    );
    let mut registry = Registry::default();
    let gauges = [
        ("state", "1 if the connector is RUNNING"),
        ("task_count", "Its tasks that are RUNNING"),
        ("task_config_count", "The tasks that it has planned"),
        ("paused", "1 if its user has paused or stopped it"),
    ];
    let gauges = gauges.map(|(name, help)| {
        let family = Family::<[(&str, String); 1], Gauge>::default();
        registry.register(format!("kafka_connect_connector_{name}"), help, family.clone());
        family
    });
    let is_running = |unit: Unit| i64::from(worker_state.status(&unit).state == State::Running);
    for (name, count, target) in shapes {
        let running = (0..count).map(|task| is_running(Unit::task(&name, task))).sum();
        let values = [
            is_running(Unit::planner(&name)),
            running,
            count as i64,
            (target != Target::Running).into(),
        ];
        for (family, value) in gauges.iter().zip(values) {
            family.get_or_create(&[("connector", name.clone())]).set(value);
        }
    }
    let text = render_metrics(&worker_state.counters(), registry);
    Reply { status: StatusCode::OK, body: Body::Metrics(text) }
}

/// Returns the kind and the version of the connector's plugin.
fn plugin_of(
    worker_state: &WorkerState,
    entry: &ConnectorEntry,
) -> (&'static str, Option<&'static str>) {
    worker_state
        .registry
        .find_connector(entry.definition.get("connector.class"))
        .map_or(("unknown", None), |it| (it.kind(), Some(it.version)))
}
