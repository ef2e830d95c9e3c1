//! Which request means what, and which worker answers it.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use tokio::time::timeout;

use super::message::{Outcome, Reply, Request};
use super::{changes, forward, offsets, plugins, views};
use crate::worker::run::Hub;
use crate::worker::settings::Target;

/// After this, a look is answered from what the worker has.
const CATCH_UP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Route<'a> {
    /// Any worker answers it.
    Look(Look<'a>),
    /// Only the leader does.
    Change(Change<'a>),
}

#[derive(Clone, Copy)]
enum Look<'a> {
    Root,
    Metrics,
    Connectors,
    Info(&'a str),
    Config(&'a str),
    Status(&'a str),
    Tasks(&'a str),
    TaskStatus(&'a str, usize),
    Offsets(&'a str),
    Topics(&'a str),
    ResetTopics(&'a str),
    Plugins,
    PluginSettings(&'a str),
    Validate(&'a str),
}

#[derive(Clone, Copy)]
enum Change<'a> {
    Create,
    Put(&'a str),
    Patch(&'a str),
    Delete(&'a str),
    Aim(&'a str, Target),
    Restart(&'a str),
    RestartTask(&'a str, usize),
    AlterOffsets(&'a str),
    ResetOffsets(&'a str),
}

fn find<'a>(method: &str, path: &[&'a str]) -> Option<Route<'a>> {
    use self::{Change::*, Look::*};
    Some(match (method, path) {
        ("GET", []) => Route::Look(Root),
        ("GET", ["metrics"]) => Route::Look(Metrics),
        ("GET", ["connectors"]) => Route::Look(Connectors),
        ("POST", ["connectors"]) => Route::Change(Create),
        ("GET", ["connector-plugins"]) => Route::Look(Plugins),
        ("GET", ["connector-plugins", class, "config"]) => Route::Look(PluginSettings(class)),
        ("PUT", ["connector-plugins", class, "config", "validate"]) => Route::Look(Validate(class)),
        (_, ["connectors", name, rest @ ..]) => match (method, rest) {
            ("GET", []) => Route::Look(Info(name)),
            ("GET", ["config"]) => Route::Look(Config(name)),
            ("GET", ["status"]) => Route::Look(Status(name)),
            ("GET", ["tasks"]) => Route::Look(Tasks(name)),
            ("GET", ["tasks", task, "status"]) => Route::Look(TaskStatus(name, task.parse().ok()?)),
            ("GET", ["offsets"]) => Route::Look(Offsets(name)),
            ("GET", ["topics"]) => Route::Look(Topics(name)),
            ("PUT", ["topics", "reset"]) => Route::Look(ResetTopics(name)),
            ("DELETE", []) => Route::Change(Delete(name)),
            ("PUT", ["config"]) => Route::Change(Put(name)),
            ("PATCH", ["config"]) => Route::Change(Patch(name)),
            ("PUT", ["pause"]) => Route::Change(Aim(name, Target::Paused)),
            ("PUT", ["resume"]) => Route::Change(Aim(name, Target::Running)),
            ("PUT", ["stop"]) => Route::Change(Aim(name, Target::Stopped)),
            ("POST", ["restart"]) => Route::Change(Restart(name)),
            ("POST", ["tasks", task, "restart"]) => {
                Route::Change(RestartTask(name, task.parse().ok()?))
            }
            ("PATCH", ["offsets"]) => Route::Change(AlterOffsets(name)),
            ("DELETE", ["offsets"]) => Route::Change(ResetOffsets(name)),
            _ => return None,
        },
        _ => return None,
    })
}

pub async fn route(hub: &Arc<Hub>, request: &Request) -> Outcome {
    let segments = request.segments();
    let path = Vec::from_iter(segments.iter().map(String::as_str));
    match find(&request.method.as_str().replace("HEAD", "GET"), &path) {
        Some(Route::Look(what)) => look(hub, what, request).await,
        Some(Route::Change(what)) => match forward::leader(hub).await? {
            None => change(hub, what, request).await,
            Some(_) if request.is_forwarded => Err(Reply::rebalancing("the leader has changed")),
            Some(leader) => forward::send(hub, &leader, request).await,
        },
        None if ["GET", "POST", "PUT"].iter().any(|method| find(method, &path).is_some()) => {
            Err(Reply::refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                format_args!("this route does not take {}", request.method),
            ))
        }
        None => Err(Reply::missing("this route")),
    }
}

async fn look(hub: &Arc<Hub>, what: Look<'_>, request: &Request) -> Outcome {
    // So that a change shows on every worker as soon as it has been answered.
    _ = timeout(CATCH_UP_PATIENCE, hub.catalog.catch_up()).await;
    Ok(Reply::ok(match what {
        Look::Root => views::root(hub),
        Look::Metrics => return Ok(views::metrics(hub)),
        Look::Connectors => views::connectors(hub, &request.query("expand")),
        Look::Info(name) => views::info(hub, name)?,
        Look::Config(name) => views::info(hub, name)?["config"].take(),
        Look::Status(name) => views::status(hub, name, &[])?,
        Look::Tasks(name) => views::tasks(hub, name)?,
        Look::TaskStatus(name, task) => views::task_status(hub, name, task)?,
        Look::Offsets(name) => offsets::list(hub, name).await?,
        Look::Topics(name) => views::topics(hub, name).await?,
        Look::ResetTopics(name) => return changes::reset_topics(hub, name).await,
        Look::Plugins => plugins::list(hub, request.flag("connectorsOnly").unwrap_or(true)),
        Look::PluginSettings(class) => {
            plugins::settings(hub, class, request.query("version").pop())?
        }
        Look::Validate(class) => plugins::validate(hub, class, &request.json()?).await?,
    }))
}

async fn change(hub: &Arc<Hub>, what: Change<'_>, request: &Request) -> Outcome {
    if let Change::AlterOffsets(name) | Change::ResetOffsets(name) = what {
        offsets::await_stop(hub, name).await;
    }
    let pen = hub.scribe.pen().await?;
    match what {
        Change::Create => changes::create(hub, pen, request).await,
        Change::Put(name) => changes::put(hub, pen, name, request).await,
        Change::Patch(name) => changes::patch(hub, pen, name, &request.json()?).await,
        Change::Delete(name) => changes::delete(hub, pen, name).await,
        Change::Aim(name, target) => changes::aim(hub, pen, name, target).await,
        Change::Restart(name) => changes::restart(hub, pen, name, request).await,
        Change::RestartTask(name, task) => changes::restart_task(hub, pen, name, task).await,
        Change::AlterOffsets(name) => offsets::alter(hub, pen, name, Some(&request.json()?)).await,
        Change::ResetOffsets(name) => offsets::alter(hub, pen, name, None).await,
    }
}
