//! The routes for Prometheus and for probes.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::exposition::{render, state_name};
use crate::listener::accept_all;
use crate::runtime::{Monitor, TaskState, TaskStatus};

/// For one request and its answer, which is all that a connection gets.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 64 << 10;

/// Never completes.
pub async fn serve(listener: TcpListener, monitor: Monitor) {
    _ = listener
        .local_addr()
        .inspect(|address| tracing::info!("metrics are at http://{address}/metrics"));
    accept_all(listener, |socket, _| timeout(TIMEOUT, talk(socket, monitor.clone())).map(drop))
        .await;
}

async fn talk(socket: TcpStream, monitor: Monitor) {
    let service =
        service_fn(|request| std::future::ready(Ok::<_, Infallible>(answer(&request, &monitor))));
    let mut builder = http1::Builder::new();
    _ = builder
        .keep_alive(false)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(socket), service)
        .await;
}

fn answer<Body>(request: &Request<Body>, monitor: &Monitor) -> Response<Full<Bytes>> {
    let (status, text) = match request.uri().path() {
        _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
        }
        "/metrics" => (StatusCode::OK, render(&monitor.tasks())),
        "/health" => verdict(&monitor.tasks(), |state| matches!(state, TaskState::Failed(_))),
        "/ready" => verdict(&monitor.tasks(), |state| {
            !matches!(state, TaskState::Running | TaskState::Finished)
        }),
        _ => (StatusCode::NOT_FOUND, "there are /metrics, /health and /ready\n".into()),
    };
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
    response
}

/// Names the tasks at fault. Their errors are for the log, as anyone may ask here.
fn verdict(tasks: &[TaskStatus], is_at_fault: fn(&TaskState) -> bool) -> (StatusCode, String) {
    let line = |it: &TaskStatus| {
        format!("task {} of stream {:?} is {}\n", it.task, it.stream, state_name(&it.state))
    };
    match String::from_iter(tasks.iter().filter(|it| is_at_fault(&it.state)).map(line)) {
        faults if faults.is_empty() => (StatusCode::OK, "ok\n".into()),
        faults => (StatusCode::SERVICE_UNAVAILABLE, faults),
    }
}
