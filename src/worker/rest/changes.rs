//! Creating, changing, pausing, restarting and deleting connectors.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use serde_json::Value;

use super::masking::Masking;
use super::message::{Outcome, Reply, Request};
use super::views;

use crate::runtime::Properties;
use crate::worker::run::ConfigLock;
use crate::worker::run::WorkerState;
use crate::worker::settings::{Creation, Definition, Target, text_map};
use crate::worker::store::{Catalog, State, Statuses, Unit};

/// How long an answer waits for a connector's tasks to end.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn create(
    worker_state: &Arc<WorkerState>,
    config_lock: ConfigLock<'_>,
    request: &Request,
) -> Outcome {
    let Creation { properties, target } =
        Creation::from_json(&request.json()?).map_err(Reply::bad)?;
    let name = properties["name"].clone();
    if !request.is_trusted && worker_state.catalog.read().get(&name).is_some() {
        return Err(Reply::refusal(
            StatusCode::CONFLICT,
            format_args!("{} already exists", Unit::planner(&name)),
        ));
    }
    define(
        worker_state,
        config_lock,
        &name,
        Definition { properties, is_trusted: request.is_trusted },
        target,
    )
    .await
}

pub async fn put(
    worker_state: &Arc<WorkerState>,
    config_lock: ConfigLock<'_>,
    name: &str,
    request: &Request,
) -> Outcome {
    define(worker_state, config_lock, name, untrusted(flat(&request.json()?)?), Target::Running)
        .await
}

pub async fn patch(
    worker_state: &Arc<WorkerState>,
    config_lock: ConfigLock<'_>,
    name: &str,
    patch: &Value,
) -> Outcome {
    let mut properties = views::entry(worker_state, name)?.definition.properties.clone();
    properties.retain(|key, _| patch.get(key).is_none());
    properties.extend(flat(patch)?);
    define(worker_state, config_lock, name, untrusted(properties), Target::Running).await
}

/// Creates or replaces a connector. `target` applies only to a new connector.
async fn define(
    worker_state: &Arc<WorkerState>,
    mut config_lock: ConfigLock<'_>,
    name: &str,
    mut definition: Definition,
    target: Target,
) -> Outcome {
    if definition.properties.entry("name".into()).or_insert(name.into()) != name
        || name != name.trim()
    {
        return Err(Reply::bad("`name` is not that in the URL, or has spaces around it"));
    }
    unmask(worker_state, &mut definition.properties)?;
    let definition = Arc::new(definition);
    if let Err(faults) = worker_state.checked_config(definition.clone()).await? {
        let faults = Vec::from_iter(faults.iter().map(|(key, why)| format!("`{key}` {why}")));
        return Err(Reply::bad(format_args!(
            "the connector's config is invalid:\n{}",
            faults.join("\n")
        )));
    }
    let (status, changes) = match worker_state.catalog.read().get(name) {
        None => (
            StatusCode::CREATED,
            vec![Catalog::set_target_state(name, target), Catalog::define(name, &definition)],
        ),
        Some(entry) if entry.definition == definition => {
            (StatusCode::OK, vec![Catalog::restart(&Unit::planner(name))])
        }
        Some(_) => (StatusCode::OK, vec![Catalog::define(name, &definition)]),
    };
    config_lock.write(&changes).await?;
    Ok(Reply::json(status, views::info(worker_state, name)?))
}

pub async fn delete(
    worker_state: &WorkerState,
    mut config_lock: ConfigLock<'_>,
    name: &str,
) -> Outcome {
    views::entry(worker_state, name)?;
    let changes = worker_state.catalog.read().remove(name);
    config_lock.write(&changes).await?;
    after_its_tasks(worker_state, config_lock, name).await
}

pub async fn set_target_state(
    worker_state: &WorkerState,
    mut config_lock: ConfigLock<'_>,
    name: &str,
    target: Target,
) -> Outcome {
    if views::entry(worker_state, name)?.target != target {
        let no_tasks =
            (target == Target::Stopped).then(|| worker_state.catalog.read().plan(name, &[]));
        config_lock
            .write(
                &[vec![Catalog::set_target_state(name, target)], no_tasks.unwrap_or_default()]
                    .concat(),
            )
            .await?;
    }
    if target == Target::Stopped {
        after_its_tasks(worker_state, config_lock, name).await
    } else {
        Ok(Reply::empty(StatusCode::ACCEPTED))
    }
}

async fn after_its_tasks(
    worker_state: &WorkerState,
    config_lock: ConfigLock<'_>,
    name: &str,
) -> Outcome {
    drop(config_lock);
    worker_state.await_tasks_stopped(name, i64::MAX, STOP_TIMEOUT).await;
    Ok(Reply::empty(StatusCode::NO_CONTENT))
}

pub async fn restart(
    worker_state: &WorkerState,
    mut config_lock: ConfigLock<'_>,
    name: &str,
    request: &Request,
) -> Outcome {
    let [includes_tasks, only_failed] =
        ["includeTasks", "onlyFailed"].map(|key| request.flag(key).unwrap_or(false));
    let tasks = (0..views::entry(worker_state, name)?.tasks.len())
        .filter(|_| includes_tasks)
        .map(|task| Unit::task(name, task));
    worker_state.statuses.catch_up().await?;
    // A unit that is waiting to restart counts as failed too.
    let is_chosen = |unit: &Unit| {
        !only_failed || matches!(worker_state.status(unit).state, State::Failed | State::Restarting)
    };
    let units = Vec::from_iter([Unit::planner(name)].into_iter().chain(tasks).filter(is_chosen));
    let status = views::status(worker_state, name, &units)?;
    config_lock.write(&Vec::from_iter(units.iter().map(Catalog::restart))).await?;
    Ok(if includes_tasks || only_failed {
        Reply::json(StatusCode::ACCEPTED, status)
    } else {
        Reply::empty(StatusCode::NO_CONTENT)
    })
}

pub async fn restart_task(
    worker_state: &WorkerState,
    mut config_lock: ConfigLock<'_>,
    name: &str,
    task: usize,
) -> Outcome {
    views::task_status(worker_state, name, task)?;
    config_lock.write(&[Catalog::restart(&Unit::task(name, task))]).await?;
    Ok(Reply::empty(StatusCode::NO_CONTENT))
}

pub async fn reset_topics(worker_state: &WorkerState, name: &str) -> Outcome {
    if !worker_state.settings.tracks_topics || !worker_state.settings.allows_topic_reset {
        return Err(Reply::refusal(
            StatusCode::FORBIDDEN,
            "`topic.tracking.enable` or `topic.tracking.allow.reset` is false",
        ));
    }
    worker_state.statuses.catch_up().await?;
    let changes = Vec::from_iter(
        worker_state
            .statuses
            .read()
            .topics_of(name)
            .map(|topic| Statuses::note_topic(name, topic, None)),
    );
    worker_state.statuses.write(&changes).await?;
    Ok(Reply::empty(StatusCode::ACCEPTED))
}

/// Replaces each masked value with the value that the connector of this name has now.
pub fn unmask(worker_state: &WorkerState, given: &mut Properties) -> Outcome<()> {
    let entry = given.get("name").and_then(|name| views::entry(worker_state, name).ok());
    let stored = entry.as_ref().map(|it| &it.definition.properties);
    Masking::of(worker_state, stored.unwrap_or(given)).unmask(given, stored)
}

pub fn flat(config: &Value) -> Outcome<Properties> {
    text_map(config).map_err(|why| Reply::bad(format_args!("the config {why}")))
}

pub fn untrusted(properties: Properties) -> Definition {
    Definition { properties, is_trusted: false }
}
