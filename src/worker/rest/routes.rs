//! Which request means what, and which worker answers it.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::header::LOCATION;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use serde_json::Value;
use tokio::time::timeout;

use super::message::{Body, Outcome, Reply, Request};
use super::{changes, forward, offsets, plugins, views};
use crate::http::encode_segment;
use crate::worker::run::{ConfigLock, WorkerState};
use crate::worker::settings::Target;

/// After this time, a read is answered from what the worker has.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(2);

/// A request that has been let in. The server attaches it, and each route takes it.
#[derive(Clone)]
pub struct Call {
    pub worker: Arc<WorkerState>,
    pub request: Arc<Request>,
    /// The scheme and the host by which the client has reached this worker.
    pub origin: String,
    /// The connector or the class that the path names.
    pub name: String,
    pub task: usize,
}

pub fn router() -> Router {
    let target_state = |target| put(move |call| set_target_state(call, target));
    Router::new()
        .route("/", get(root))
        .route("/metrics", get(metrics))
        .route("/connectors", get(connectors).post(create))
        .route("/connectors/{name}", get(info).delete(delete))
        .route("/connectors/{name}/config", get(config).put(put_config).patch(patch_config))
        .route("/connectors/{name}/status", get(status))
        .route("/connectors/{name}/pause", target_state(Target::Paused))
        .route("/connectors/{name}/resume", target_state(Target::Running))
        .route("/connectors/{name}/stop", target_state(Target::Stopped))
        .route("/connectors/{name}/restart", post(restart))
        .route("/connectors/{name}/tasks", get(tasks))
        .route("/connectors/{name}/tasks/{task}/status", get(task_status))
        .route("/connectors/{name}/tasks/{task}/restart", post(restart_task))
        .route(
            "/connectors/{name}/offsets",
            get(list_offsets).patch(alter_offsets).delete(alter_offsets),
        )
        .route("/connectors/{name}/topics", get(topics))
        .route("/connectors/{name}/topics/reset", put(reset_topics))
        .route("/connector-plugins", get(list_plugins))
        .route("/connector-plugins/{name}/config", get(plugin_settings))
        .route("/connector-plugins/{name}/config/validate", put(validate))
        .method_not_allowed_fallback(async |method: Method| {
            Reply::refusal(
                StatusCode::METHOD_NOT_ALLOWED,
                format_args!("this route does not take {method}"),
            )
        })
        .fallback(async || Reply::missing("this route"))
}

impl<S: Sync> FromRequestParts<S> for Call {
    type Rejection = Reply;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Outcome<Self> {
        let missing = || Reply::missing("this route");
        let mut call = parts.extensions.remove::<Self>().ok_or_else(missing)?;
        let parameters =
            RawPathParams::from_request_parts(parts, &()).await.map_err(|_| missing())?;
        for (key, value) in &parameters {
            match key {
                "task" => call.task = value.parse().map_err(|_| missing())?,
                _ => call.name = value.into(),
            }
        }
        Ok(call)
    }
}

impl Call {
    /// Any worker answers a read. It catches up first, so that a change shows on every worker as soon
    /// as it has been answered.
    async fn caught_up(&self) -> &Arc<WorkerState> {
        _ = timeout(CATCH_UP_TIMEOUT, self.worker.catalog.catch_up()).await;
        &self.worker
    }

    async fn config_lock(&self) -> Outcome<ConfigLock<'_>> {
        lock_as_leader(&self.worker, &self.request).await
    }
}

/// Only the leader makes changes. Any other worker passes the request on, and gives the leader's answer
/// as the error, so that `?` returns it.
async fn forward_unless_leader(worker: &WorkerState, request: &Request) -> Outcome<()> {
    match forward::leader(worker).await? {
        None => Ok(()),
        Some(_) if request.is_forwarded => Err(Reply::rebalancing("the leader has changed")),
        Some(leader) => Err(forward::send(worker, &leader, request).await?),
    }
}

async fn lock_as_leader<'a>(worker: &'a WorkerState, request: &Request) -> Outcome<ConfigLock<'a>> {
    forward_unless_leader(worker, request).await?;
    Ok(worker.config_writer.config_lock().await?)
}

pub async fn create_connector(worker: &Arc<WorkerState>, request: &Request) -> Outcome {
    changes::create(worker, lock_as_leader(worker, request).await?, request).await
}

/// Adds the `Location` of a connector that has been created.
fn with_location(call: &Call, (Ok(reply) | Err(reply)): Outcome) -> Response {
    let (StatusCode::CREATED, Body::Json(info)) = (reply.status, &reply.body) else {
        return reply.into_response();
    };
    let name = encode_segment(info["name"].as_str().unwrap_or_default());
    ([(LOCATION, format!("{}/connectors/{name}", call.origin))], reply).into_response()
}

async fn root(call: Call) -> Reply {
    Reply::ok(views::root(call.caught_up().await))
}

async fn metrics(call: Call) -> Reply {
    views::metrics(call.caught_up().await)
}

async fn connectors(call: Call) -> Reply {
    Reply::ok(views::connectors(call.caught_up().await, &call.request.query("expand")))
}

async fn info(call: Call) -> Outcome {
    views::info(call.caught_up().await, &call.name).map(Reply::ok)
}

async fn config(call: Call) -> Outcome {
    Ok(Reply::ok(views::info(call.caught_up().await, &call.name)?["config"].take()))
}

async fn status(call: Call) -> Outcome {
    views::status(call.caught_up().await, &call.name, &[]).map(Reply::ok)
}

async fn tasks(call: Call) -> Outcome {
    views::tasks(call.caught_up().await, &call.name).map(Reply::ok)
}

async fn task_status(call: Call) -> Outcome {
    views::task_status(call.caught_up().await, &call.name, call.task).map(Reply::ok)
}

async fn list_offsets(call: Call) -> Outcome {
    offsets::list(call.caught_up().await, &call.name).await.map(Reply::ok)
}

async fn topics(call: Call) -> Outcome {
    views::topics(call.caught_up().await, &call.name).await.map(Reply::ok)
}

async fn reset_topics(call: Call) -> Outcome {
    changes::reset_topics(call.caught_up().await, &call.name).await
}

async fn list_plugins(call: Call) -> Reply {
    Reply::ok(plugins::list(&call.worker, call.request.flag("connectorsOnly").unwrap_or(true)))
}

async fn plugin_settings(call: Call) -> Outcome {
    plugins::settings(&call.worker, &call.name, call.request.query("version").pop()).map(Reply::ok)
}

async fn validate(call: Call) -> Outcome {
    plugins::validate(call.caught_up().await, &call.name, &call.request.json()?)
        .await
        .map(Reply::ok)
}

async fn create(call: Call) -> Response {
    with_location(&call, create_connector(&call.worker, &call.request).await)
}

async fn put_config(call: Call) -> Response {
    let put = async {
        changes::put(&call.worker, call.config_lock().await?, &call.name, &call.request).await
    };
    with_location(&call, put.await)
}

async fn patch_config(call: Call) -> Outcome {
    changes::patch(&call.worker, call.config_lock().await?, &call.name, &call.request.json()?).await
}

async fn delete(call: Call) -> Outcome {
    changes::delete(&call.worker, call.config_lock().await?, &call.name).await
}

async fn set_target_state(call: Call, target: Target) -> Outcome {
    changes::set_target_state(&call.worker, call.config_lock().await?, &call.name, target).await
}

async fn restart(call: Call) -> Outcome {
    changes::restart(&call.worker, call.config_lock().await?, &call.name, &call.request).await
}

async fn restart_task(call: Call) -> Outcome {
    changes::restart_task(&call.worker, call.config_lock().await?, &call.name, call.task).await
}

/// PATCH alters the offsets in its body, and DELETE resets them all.
async fn alter_offsets(call: Call) -> Outcome {
    forward_unless_leader(&call.worker, &call.request).await?;
    offsets::await_stop(&call.worker, &call.name).await;
    let config_lock = call.worker.config_writer.config_lock().await?;
    let body: Option<Value> =
        (call.request.method == Method::PATCH).then(|| call.request.json()).transpose()?;
    offsets::alter(&call.worker, config_lock, &call.name, body.as_ref()).await
}
