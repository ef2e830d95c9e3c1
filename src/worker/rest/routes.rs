//! Which request means what, and which worker answers it.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use tokio::time::timeout;

use super::message::{Outcome, Reply, Request};
use super::{changes, forward, offsets, plugins, views};
use crate::worker::run::WorkerState;
use crate::worker::settings::Target;

/// After this, a look is answered from what the worker has.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Route<'a> {
    /// Any worker answers it.
    ReadRoute(ReadRoute<'a>),
    /// Only the leader does.
    WriteRoute(WriteRoute<'a>),
}

#[derive(Clone, Copy)]
enum ReadRoute<'a> {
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
enum WriteRoute<'a> {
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
    use self::{ReadRoute::*, WriteRoute::*};
    Some(match (method, path) {
        ("GET", []) => Route::ReadRoute(Root),
        ("GET", ["metrics"]) => Route::ReadRoute(Metrics),
        ("GET", ["connectors"]) => Route::ReadRoute(Connectors),
        ("POST", ["connectors"]) => Route::WriteRoute(Create),
        ("GET", ["connector-plugins"]) => Route::ReadRoute(Plugins),
        ("GET", ["connector-plugins", class, "config"]) => Route::ReadRoute(PluginSettings(class)),
        ("PUT", ["connector-plugins", class, "config", "validate"]) => {
            Route::ReadRoute(Validate(class))
        }
        (_, ["connectors", name, rest @ ..]) => match (method, rest) {
            ("GET", []) => Route::ReadRoute(Info(name)),
            ("GET", ["config"]) => Route::ReadRoute(Config(name)),
            ("GET", ["status"]) => Route::ReadRoute(Status(name)),
            ("GET", ["tasks"]) => Route::ReadRoute(Tasks(name)),
            ("GET", ["tasks", task, "status"]) => {
                Route::ReadRoute(TaskStatus(name, task.parse().ok()?))
            }
            ("GET", ["offsets"]) => Route::ReadRoute(Offsets(name)),
            ("GET", ["topics"]) => Route::ReadRoute(Topics(name)),
            ("PUT", ["topics", "reset"]) => Route::ReadRoute(ResetTopics(name)),
            ("DELETE", []) => Route::WriteRoute(Delete(name)),
            ("PUT", ["config"]) => Route::WriteRoute(Put(name)),
            ("PATCH", ["config"]) => Route::WriteRoute(Patch(name)),
            ("PUT", ["pause"]) => Route::WriteRoute(Aim(name, Target::Paused)),
            ("PUT", ["resume"]) => Route::WriteRoute(Aim(name, Target::Running)),
            ("PUT", ["stop"]) => Route::WriteRoute(Aim(name, Target::Stopped)),
            ("POST", ["restart"]) => Route::WriteRoute(Restart(name)),
            ("POST", ["tasks", task, "restart"]) => {
                Route::WriteRoute(RestartTask(name, task.parse().ok()?))
            }
            ("PATCH", ["offsets"]) => Route::WriteRoute(AlterOffsets(name)),
            ("DELETE", ["offsets"]) => Route::WriteRoute(ResetOffsets(name)),
            _ => return None,
        },
        _ => return None,
    })
}

pub async fn route(worker_state: &Arc<WorkerState>, request: &Request) -> Outcome {
    let segments = request.segments();
    let path = Vec::from_iter(segments.iter().map(String::as_str));
    match find(&request.method.as_str().replace("HEAD", "GET"), &path) {
        Some(Route::ReadRoute(what)) => look(worker_state, what, request).await,
        Some(Route::WriteRoute(what)) => match forward::leader(worker_state).await? {
            None => change(worker_state, what, request).await,
            Some(_) if request.is_forwarded => Err(Reply::rebalancing("the leader has changed")),
            Some(leader) => forward::send(worker_state, &leader, request).await,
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

async fn look(worker_state: &Arc<WorkerState>, what: ReadRoute<'_>, request: &Request) -> Outcome {
    // So that a change shows on every worker as soon as it has been answered.
    _ = timeout(CATCH_UP_TIMEOUT, worker_state.catalog.catch_up()).await;
    Ok(Reply::ok(match what {
        ReadRoute::Root => views::root(worker_state),
        ReadRoute::Metrics => return Ok(views::metrics(worker_state)),
        ReadRoute::Connectors => views::connectors(worker_state, &request.query("expand")),
        ReadRoute::Info(name) => views::info(worker_state, name)?,
        ReadRoute::Config(name) => views::info(worker_state, name)?["config"].take(),
        ReadRoute::Status(name) => views::status(worker_state, name, &[])?,
        ReadRoute::Tasks(name) => views::tasks(worker_state, name)?,
        ReadRoute::TaskStatus(name, task) => views::task_status(worker_state, name, task)?,
        ReadRoute::Offsets(name) => offsets::list(worker_state, name).await?,
        ReadRoute::Topics(name) => views::topics(worker_state, name).await?,
        ReadRoute::ResetTopics(name) => return changes::reset_topics(worker_state, name).await,
        ReadRoute::Plugins => {
            plugins::list(worker_state, request.flag("connectorsOnly").unwrap_or(true))
        }
        ReadRoute::PluginSettings(class) => {
            plugins::settings(worker_state, class, request.query("version").pop())?
        }
        ReadRoute::Validate(class) => {
            plugins::validate(worker_state, class, &request.json()?).await?
        }
    }))
}

async fn change(
    worker_state: &Arc<WorkerState>,
    what: WriteRoute<'_>,
    request: &Request,
) -> Outcome {
    if let WriteRoute::AlterOffsets(name) | WriteRoute::ResetOffsets(name) = what {
        offsets::await_stop(worker_state, name).await;
    }
    let config_lock = worker_state.config_writer.config_lock().await?;
    match what {
        WriteRoute::Create => changes::create(worker_state, config_lock, request).await,
        WriteRoute::Put(name) => changes::put(worker_state, config_lock, name, request).await,
        WriteRoute::Patch(name) => {
            changes::patch(worker_state, config_lock, name, &request.json()?).await
        }
        WriteRoute::Delete(name) => changes::delete(worker_state, config_lock, name).await,
        WriteRoute::Aim(name, target) => {
            changes::aim(worker_state, config_lock, name, target).await
        }
        WriteRoute::Restart(name) => {
            changes::restart(worker_state, config_lock, name, request).await
        }
        WriteRoute::RestartTask(name, task) => {
            changes::restart_task(worker_state, config_lock, name, task).await
        }
        WriteRoute::AlterOffsets(name) => {
            offsets::alter(worker_state, config_lock, name, Some(&request.json()?)).await
        }
        WriteRoute::ResetOffsets(name) => {
            offsets::alter(worker_state, config_lock, name, None).await
        }
    }
}
