//! Listening, and turning HTTP into requests.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, LOCATION, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::message::{Body, Outcome, Reply, Request};
use super::{changes, forward, guard, routes};
use crate::error::{Error, Result};
use crate::listener::{Activity, accept_all};
use crate::security::http::encode_segment;
use crate::worker::run::WorkerState;
use crate::worker::settings::{Definition, RestSettings, Target};

/// A config must fit a record.
const MAX_BODY_BYTES: usize = 1_000_000;
const MAX_HEAD_BYTES: usize = 64 << 10;
/// For a handshake, for the next request's head, and for its body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const TIMEOUT: Duration = Duration::from_secs(90);

/// It serves until it is dropped.
pub struct Server {
    url: String,
    stage: Arc<Stage>,
    _listeners: JoinSet<()>,
}

#[derive(Default)]
struct Stage {
    worker_state: OnceLock<Arc<WorkerState>>,
    /// Set once it is in its group, and has the connectors of its command line.
    ready: OnceLock<()>,
}

impl Server {
    /// It says that it is starting until it is opened.
    pub async fn bind(settings: &RestSettings) -> Result<Self> {
        let (stage, mut listeners, mut urls) =
            (Arc::<Stage>::default(), JoinSet::new(), Vec::new());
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
            changes::submit(&worker_state, &definition, target).await?;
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
    let Some(tls) = tls else { return talk(socket, activity, "http", stage).await };
    if let Ok(Ok(socket)) = timeout(READ_TIMEOUT, tls.accept(socket)).await {
        talk(socket, activity, "https", stage).await;
    }
}

async fn talk(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    activity: Activity,
    scheme: &'static str,
    stage: Arc<Stage>,
) {
    let (stage, activity) = (&stage, &activity);
    let service = service_fn(|request: hyper::Request<Incoming>| async move {
        let (head, body) = request.into_parts();
        let late = |_| {
            Reply::refusal(
                StatusCode::INTERNAL_SERVER_ERROR,
                "the request has timed out, and may yet take effect",
            )
        };
        let (Ok(reply) | Err(reply)) =
            timeout(TIMEOUT, Box::pin(answer(stage, activity, &head, body)))
                .await
                .map_err(late)
                .flatten();
        Ok::<_, Infallible>(response(reply, scheme, &head))
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
    _ = builder.serve_connection(TokioIo::new(socket), service).await;
}

async fn answer(stage: &Stage, activity: &Activity, head: &Parts, body: Incoming) -> Outcome {
    let worker_state = stage.worker_state.get();
    if head.uri.path() == "/health" {
        let (status, word, message) = match worker_state
            .filter(|_| stage.ready.get().is_some())
            .map(|it| it.group_view().leader_url)
        {
            None => (StatusCode::SERVICE_UNAVAILABLE, "starting", "The worker is starting."),
            Some(None) => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "unhealthy",
                "The worker is cut off from its group.",
            ),
            Some(Some(_)) => (StatusCode::OK, "healthy", "The worker is ready."),
        };
        return Ok(Reply::json(status, json!({"status": word, "message": message})));
    }
    let starting = || Reply::refusal(StatusCode::SERVICE_UNAVAILABLE, "the worker is starting");
    let worker_state = worker_state.ok_or_else(starting)?;
    let too_large = |_| {
        Reply::refusal(
            StatusCode::PAYLOAD_TOO_LARGE,
            format_args!("the body is cut short, or has more than {MAX_BODY_BYTES} bytes"),
        )
    };
    let body = timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY_BYTES).collect()).await;
    let body = body
        .map_err(|_| Reply::refusal(StatusCode::REQUEST_TIMEOUT, "the body has not arrived"))?
        .map_err(too_large)?
        .to_bytes();

    let target = head.uri.path_and_query().map_or("/", |it| it.as_str()).into();
    let mut request = Request {
        method: head.method.clone(),
        target,
        body,
        is_trusted: false,
        is_forwarded: false,
    };
    if !forward::verify(worker_state, &head.headers, &mut request)? {
        guard::admit(worker_state, &head.headers, &request)?;
        stage.ready.get().ok_or_else(starting)?;
    }
    let _busy = activity.begin_answer();
    // A change is seen through even if its client hangs up.
    let worker_state = worker_state.clone();
    let work =
        tokio::spawn(
            async move { timeout(2 * TIMEOUT, routes::route(&worker_state, &request)).await },
        );
    work.await.map_err(Error::permanent)?.map_err(Error::permanent)?
}

fn response(Reply { status, body }: Reply, scheme: &str, head: &Parts) -> Response<Full<Bytes>> {
    let mut headers = Vec::new();
    if let (StatusCode::CREATED, Body::Json(info)) = (status, &body) {
        let host = head
            .headers
            .get(HOST)
            .and_then(|it| it.to_str().ok())
            .map(|host| format!("{scheme}://{host}"));
        let name = encode_segment(info["name"].as_str().unwrap_or_default());
        headers.push((LOCATION, format!("{}/connectors/{name}", host.unwrap_or_default())));
    }
    if status == StatusCode::UNAUTHORIZED {
        headers.push((WWW_AUTHENTICATE, r#"Basic realm="kafletch", Bearer"#.into()));
    }
    let (media_type, text) = match body {
        Body::Empty => (None, String::new()),
        Body::Json(value) => (Some("application/json"), value.to_string()),
        Body::Metrics(text) => (Some("text/plain; version=0.0.4; charset=utf-8"), text),
    };
    headers.extend(media_type.map(|it| (CONTENT_TYPE, it.into())));
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    response.headers_mut().extend(
        headers
            .into_iter()
            .filter_map(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))),
    );
    response
}
