//! Creating the connectors of a worker's command line.

use std::sync::Arc;
use std::time::Duration;

use hyper::{Method, StatusCode};
use serde_json::json;
use tokio::time::sleep;

use super::message::Request;
use super::routes;
use crate::error::{Error, Result};
use crate::worker::run::WorkerState;
use crate::worker::settings::{Definition, Target};
use crate::worker::store::Unit;

const ATTEMPTS_AT_STARTUP: usize = 60;

/// Creates or replaces a connector of the command line.
pub async fn submit(
    worker_state: &Arc<WorkerState>,
    definition: &Definition,
    target: Target,
) -> Result<()> {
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
        let (Ok(reply) | Err(reply)) = routes::create_connector(worker_state, &request).await;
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
