//! The routes for Prometheus and for probes.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::listener::accept_all;
use crate::runtime::{METRICS_MEDIA_TYPE, Monitor, TaskState, TaskStatus, render_metrics};

/// The time for one request and its answer, which is all that a connection gets.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 64 << 10;

/// Never completes.
pub async fn serve(listener: TcpListener, monitor: Monitor) {
    if let Ok(address) = listener.local_addr() {
        tracing::info!("metrics are at http://{address}/metrics");
    }
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/health", get(health))
        .route("/ready", get(ready))
        .fallback((StatusCode::NOT_FOUND, "there are /metrics, /health and /ready\n"))
        .with_state(monitor);
    accept_all(listener, |socket, _| serve_connection(socket, router.clone())).await;
}

async fn serve_connection(socket: TcpStream, router: Router) {
    let mut builder = http1::Builder::new();
    builder.keep_alive(false).max_buf_size(MAX_REQUEST_BYTES);
    let service = TowerToHyperService::new(router);
    _ = timeout(TIMEOUT, builder.serve_connection(TokioIo::new(socket), service)).await;
}

async fn metrics(State(monitor): State<Monitor>) -> impl IntoResponse {
    ([(CONTENT_TYPE, METRICS_MEDIA_TYPE)], render_metrics(&monitor.tasks(), Default::default()))
}

async fn health(State(monitor): State<Monitor>) -> impl IntoResponse {
    probe_answer(&monitor.tasks(), |state| matches!(state, TaskState::Failed(_)))
}

async fn ready(State(monitor): State<Monitor>) -> impl IntoResponse {
    probe_answer(&monitor.tasks(), |state| {
        !matches!(state, TaskState::Running | TaskState::Finished)
    })
}

/// Names the tasks at fault. Their errors are for the log, as anyone may ask here.
fn probe_answer(tasks: &[TaskStatus], is_at_fault: fn(&TaskState) -> bool) -> (StatusCode, String) {
    let line = |it: &TaskStatus| {
        format!("task {} of stream {:?} is {}\n", it.task, it.stream, it.state.name())
    };
    match String::from_iter(tasks.iter().filter(|it| is_at_fault(&it.state)).map(line)) {
        faults if faults.is_empty() => (StatusCode::OK, "ok\n".into()),
        faults => (StatusCode::SERVICE_UNAVAILABLE, faults),
    }
}
