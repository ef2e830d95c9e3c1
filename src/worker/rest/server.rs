//! Listening, and turning HTTP into requests.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Limited};
use hyper::StatusCode;
use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tower_service::Service as _;

use super::message::{Outcome, Reply, Request, TIMEOUT};
use super::routes::{Call, router};
use super::{forward, guard, startup};
use crate::error::{Error, Result};
use crate::listener::{Activity, accept_all};

use crate::worker::run::WorkerState;
use crate::worker::settings::{Definition, RestSettings, Target};

/// A config must fit a record.
const MAX_BODY_BYTES: usize = 1_000_000;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a handshake, for the next request's head, and for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// It serves until it is dropped.
pub struct Server {
    url: String,
    stage: Arc<Stage>,
    _listeners: JoinSet<()>,
}

#[derive(Default)]
struct Stage {
    router: Router,
    worker_state: OnceLock<Arc<WorkerState>>,
    /// Set once it is in its group, and has the connectors of its command line.
    ready: OnceLock<()>,
}

impl Server {
    /// It says that it is starting until it is opened.
    pub async fn bind(settings: &RestSettings) -> Result<Self> {
        let (stage, mut listeners, mut urls) =
            (Arc::new(Stage { router: router(), ..Stage::default() }), JoinSet::new(), Vec::new());
        for it in &settings.listeners {
            let failure = |error| Error::io(format_args!("listen on {}", it.address), error);
            let listener = TcpListener::bind(it.address).await.map_err(failure)?;
            let (address, scheme) = (
                listener.local_addr().map_err(failure)?,
                if it.is_https { "https" } else { "http" },
            );
            tracing::info!("the REST API is at {scheme}://{address}");
            let host = settings.advertised_host.clone().unwrap_or_else(|| {
                if address.ip().is_unspecified() { host_name() } else { it.host.clone() }
            });
            let host = if let Ok(IpAddr::V6(ip)) = host.parse() { format!("[{ip}]") } else { host };
            urls.push(format!(
                "{scheme}://{host}:{}",
                settings.advertised_port.unwrap_or(address.port())
            ));
            let (tls, stage) = (
                settings.tls.as_ref().filter(|_| it.is_https).map(|it| it.1.clone()),
                stage.clone(),
            );
            listeners.spawn(accept_all(listener, move |socket, activity| {
                secure(socket, activity, tls.clone(), stage.clone())
            }));
        }
        Ok(Self { url: urls.swap_remove(0), stage, _listeners: listeners })
    }

    /// Where other workers reach this one.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub async fn open(
        &mut self,
        worker_state: Arc<WorkerState>,
        connectors: Vec<(Definition, Target)>,
    ) -> Result<()> {
        _ = self.stage.worker_state.set(worker_state.clone());
        while forward::leader(&worker_state).await.is_err() {}
        for (definition, target) in connectors {
            startup::submit(&worker_state, &definition, target).await?;
        }
        _ = self.stage.ready.set(());
        Ok(())
    }
}

fn host_name() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname")
        .map_or("localhost".into(), |name| name.trim().into())
}

async fn secure(
    socket: TcpStream,
    activity: Activity,
    tls: Option<TlsAcceptor>,
    stage: Arc<Stage>,
) {
    let Some(tls) = tls else { return serve_connection(socket, activity, "http", stage).await };
    if let Ok(Ok(socket)) = timeout(READ_TIMEOUT, tls.accept(socket)).await {
        serve_connection(socket, activity, "https", stage).await;
    }
}

async fn serve_connection(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    activity: Activity,
    scheme: &'static str,
    stage: Arc<Stage>,
) {
    let (stage, activity) = (&stage, &activity);
    let service = service_fn(|request| async move {
        let late = |_| {
            Reply::refusal(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the request has timed out, and may yet take effect",
            )
        };
        let answer = timeout(TIMEOUT, Box::pin(answer(stage, activity, scheme, request))).await;
        Ok::<_, Infallible>(answer.map_err(late).flatten().into_response())
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    _ = builder.serve_connection(TokioIo::new(socket), service).await;
}

/// Lets a request in, or refuses it, before it is routed. Only `/health` is open to all.
async fn answer(
    stage: &Stage,
    activity: &Activity,
    scheme: &str,
    request: hyper::Request<Incoming>,
) -> Outcome<Response> {
    let (mut head, body) = request.into_parts();
    if head.uri.path() == "/health" {
        return Ok(stage.health().into_response());
    }
    let starting = || Reply::refusal(StatusCode::SERVICE_UNAVAILABLE, "the worker is starting");
    let worker = stage.worker_state.get().ok_or_else(starting)?.clone();
    let mut request = read_request(&head, body).await?;
    if !forward::verify(&worker, &head.headers, &mut request)? {
        guard::admit(&worker, &head.headers, &request)?;
        stage.ready.get().ok_or_else(starting)?;
    }
    let _busy = activity.begin_answer();

    let host = head.headers.get(HOST).and_then(|it| it.to_str().ok());
    let origin = host.map(|host| format!("{scheme}://{host}")).unwrap_or_default();
    head.extensions.insert(Call {
        worker,
        request: request.into(),
        origin,
        name: String::new(),
        task: 0,
    });
    // Apache's worker takes no notice of empty segments, and clients rely on that.
    let segments = Vec::from_iter(head.uri.path().split('/').filter(|it| !it.is_empty()));
    head.uri =
        format!("/{}", segments.join("/")).parse().map_err(|_| Reply::missing("this route"))?;
    // A change is seen through even if its client hangs up.
    let routed =
        stage.router.clone().call(hyper::Request::from_parts(head, axum::body::Body::empty()));
    let work = tokio::spawn(timeout(2 * TIMEOUT, routed));
    Ok(work.await.map_err(Error::permanent)?.map_err(Error::permanent)?.into_response())
}

async fn read_request(head: &Parts, body: Incoming) -> Outcome<Request> {
    let late = |_| Reply::refusal(StatusCode::REQUEST_TIMEOUT, "the body has not arrived");
    let too_large = |_| {
        Reply::refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            format_args!("the body is cut short, or has more than {MAX_BODY_BYTES} bytes"),
        )
    };
    let body = timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await;
    Ok(Request {
        method: head.method.clone(),
        target: head.uri.path_and_query().map_or("/", |it| it.as_str()).into(),
        body: body.map_err(late)?.map_err(too_large)?.to_bytes(),
        is_trusted: false,
        is_forwarded: false,
    })
}

impl Stage {
    fn health(&self) -> Reply {
        let worker_state = self.worker_state.get().filter(|_| self.ready.get().is_some());
        let (status, word, message) = match worker_state.map(|it| it.group_view().leader_url) {
            None => (StatusCode::SERVICE_UNAVAILABLE, "starting", "The worker is starting."),
            Some(None) => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "unhealthy",
                "The worker is cut off from its group.",
            ),
            Some(Some(_)) => (StatusCode::OK, "healthy", "The worker is ready."),
        };
        Reply::json(status, json!({"status": word, "message": message}))
    }
}
