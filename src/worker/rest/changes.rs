//! Creating, changing, pausing, restarting and deleting connectors.

use std::sync::Arc;
use std::time::Duration;

use hyper::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::masking::Masking;
use super::message::{Outcome, Reply, Request};
use super::{routes, views};
use crate::error::{Error, Result};
use crate::worker::api::Properties;
use crate::worker::run::Hub;
use crate::worker::run::Pen;
use crate::worker::settings::{Creation, Definition, Target, text_map};
use crate::worker::store::{Catalog, State, Statuses, Unit};

/// How long an answer waits for a connector's tasks to end.
pub const STOP_PATIENCE: Duration = Duration::from_secs(30);
const ATTEMPTS_AT_STARTUP: usize = 60;

/// Creates or replaces a connector of the command line.
pub async fn submit(hub: &Arc<Hub>, definition: &Definition, target: Target) -> Result<()> {
    let name = definition.get("name").trim();
    let body =
        json!({"name": name, "config": definition.properties, "initial_state": target.name()})
            .to_string()
            .into();
    let request = Request {
        method: Method::POST,
        target: "/connectors".into(),
        body,
        is_trusted: true,
        is_forwarded: false,
    };
    let mut attempts = 0..ATTEMPTS_AT_STARTUP;
    loop {
        let (Ok(reply) | Err(reply)) = routes::route(hub, &request).await;
        match reply.status {
            status if status.is_success() => return Ok(()),
            StatusCode::CONFLICT if attempts.next().is_some() => {
                sleep(Duration::from_secs(1)).await
            }
            _ => {
                return Err(Error::permanent(format_args!(
                    "cannot create {}: {}",
                    Unit::planner(name),
                    reply.message()
                )));
            }
        }
    }
}

pub async fn create(hub: &Arc<Hub>, pen: Pen<'_>, request: &Request) -> Outcome {
    let Creation { properties, target } =
        Creation::from_json(&request.json()?).map_err(Reply::bad)?;
    let name = properties["name"].clone();
    if !request.is_trusted && hub.catalog.read().get(&name).is_some() {
        return Err(Reply::refusal(
            StatusCode::CONFLICT,
            format_args!("{} already exists", Unit::planner(&name)),
        ));
    }
    define(hub, pen, &name, Definition { properties, is_trusted: request.is_trusted }, target).await
}

pub async fn put(hub: &Arc<Hub>, pen: Pen<'_>, name: &str, request: &Request) -> Outcome {
    define(hub, pen, name, untrusted(flat(&request.json()?)?), Target::Running).await
}

pub async fn patch(hub: &Arc<Hub>, pen: Pen<'_>, name: &str, patch: &Value) -> Outcome {
    let mut properties = views::entry(hub, name)?.definition.properties.clone();
    properties.retain(|key, _| patch.get(key).is_none());
    properties.extend(flat(patch)?);
    define(hub, pen, name, untrusted(properties), Target::Running).await
}

/// `target` counts only for a new one.
async fn define(
    hub: &Arc<Hub>,
    mut pen: Pen<'_>,
    name: &str,
    mut definition: Definition,
    target: Target,
) -> Outcome {
    if definition.properties.entry("name".into()).or_insert(name.into()) != name
        || name != name.trim()
    {
        return Err(Reply::bad("`name` is not that in the URL, or has spaces around it"));
    }
    unmask(hub, &mut definition.properties)?;
    let definition = Arc::new(definition);
    if let Err(faults) = hub.recipe(definition.clone()).await? {
        let faults = Vec::from_iter(faults.iter().map(|(key, why)| format!("`{key}` {why}")));
        return Err(Reply::bad(format_args!(
            "the connector's config is invalid:\n{}",
            faults.join("\n")
        )));
    }
    let (status, changes) = match hub.catalog.read().get(name) {
        None => (
            StatusCode::CREATED,
            vec![Catalog::aim(name, target), Catalog::define(name, &definition)],
        ),
        Some(entry) if entry.definition == definition => {
            (StatusCode::OK, vec![Catalog::restart(&Unit::planner(name))])
        }
        Some(_) => (StatusCode::OK, vec![Catalog::define(name, &definition)]),
    };
    pen.write(&changes).await?;
    Ok(Reply::json(status, views::info(hub, name)?))
}

pub async fn delete(hub: &Hub, mut pen: Pen<'_>, name: &str) -> Outcome {
    views::entry(hub, name)?;
    let changes = hub.catalog.read().remove(name);
    pen.write(&changes).await?;
    after_its_tasks(hub, pen, name).await
}

pub async fn aim(hub: &Hub, mut pen: Pen<'_>, name: &str, target: Target) -> Outcome {
    if views::entry(hub, name)?.target != target {
        let no_tasks = (target == Target::Stopped).then(|| hub.catalog.read().plan(name, &[]));
        pen.write(&[vec![Catalog::aim(name, target)], no_tasks.unwrap_or_default()].concat())
            .await?;
    }
    if target == Target::Stopped {
        after_its_tasks(hub, pen, name).await
    } else {
        Ok(Reply::empty(StatusCode::ACCEPTED))
    }
}

async fn after_its_tasks(hub: &Hub, pen: Pen<'_>, name: &str) -> Outcome {
    drop(pen);
    hub.await_quiet(name, i64::MAX, STOP_PATIENCE).await;
    Ok(Reply::empty(StatusCode::NO_CONTENT))
}

pub async fn restart(hub: &Hub, mut pen: Pen<'_>, name: &str, request: &Request) -> Outcome {
    let [includes_tasks, only_failed] =
        ["includeTasks", "onlyFailed"].map(|key| request.flag(key).unwrap_or(false));
    let tasks = (0..views::entry(hub, name)?.tasks.len())
        .filter(|_| includes_tasks)
        .map(|task| Unit::task(name, task));
    hub.statuses.catch_up().await?;
    // One that waits for its next try has failed too.
    let is_chosen = |unit: &Unit| {
        !only_failed || matches!(hub.status(unit).state, State::Failed | State::Restarting)
    };
    let units = Vec::from_iter([Unit::planner(name)].into_iter().chain(tasks).filter(is_chosen));
    let status = views::status(hub, name, &units)?;
    pen.write(&Vec::from_iter(units.iter().map(Catalog::restart))).await?;
    Ok(if includes_tasks || only_failed {
        Reply::json(StatusCode::ACCEPTED, status)
    } else {
        Reply::empty(StatusCode::NO_CONTENT)
    })
}

pub async fn restart_task(hub: &Hub, mut pen: Pen<'_>, name: &str, task: usize) -> Outcome {
    views::task_status(hub, name, task)?;
    pen.write(&[Catalog::restart(&Unit::task(name, task))]).await?;
    Ok(Reply::empty(StatusCode::NO_CONTENT))
}

pub async fn reset_topics(hub: &Hub, name: &str) -> Outcome {
    if !hub.settings.tracks_topics || !hub.settings.allows_topic_reset {
        return Err(Reply::refusal(
            StatusCode::FORBIDDEN,
            "`topic.tracking.enable` or `topic.tracking.allow.reset` is false",
        ));
    }
    hub.statuses.catch_up().await?;
    let changes = Vec::from_iter(
        hub.statuses.read().topics_of(name).map(|topic| Statuses::note_topic(name, topic, None)),
    );
    hub.statuses.write(&changes).await?;
    Ok(Reply::empty(StatusCode::ACCEPTED))
}

/// A mask stands for the value that the connector of this name has now.
pub fn unmask(hub: &Hub, given: &mut Properties) -> Outcome<()> {
    let entry = given.get("name").and_then(|name| views::entry(hub, name).ok());
    let stored = entry.as_ref().map(|it| &it.definition.properties);
    Masking::of(hub, stored.unwrap_or(given)).unmask(given, stored)
}

pub fn flat(config: &Value) -> Outcome<Properties> {
    text_map(config).map_err(|why| Reply::bad(format_args!("the config {why}")))
}

pub fn untrusted(properties: Properties) -> Definition {
    Definition { properties, is_trusted: false }
}
