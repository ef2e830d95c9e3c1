//! A small HTTP/1.1 client on our own TLS. It follows no redirect and uses no proxy.

use std::error::Error as _;
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{
    ACCEPT, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderName, HeaderValue,
    TRANSFER_ENCODING,
};
use hyper::http::response::Parts;
use hyper::{HeaderMap, Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};

use super::Hooks;
use super::sasl::oauth::OAuth;
use super::tls::Tls;
use crate::config::{FromNode, Node, Secret, Section};
use crate::error::{Error, Result};
use crate::net::connect;
use crate::sync::lock;

/// How long a body that is not needed is waited for, to keep its connection and to show in errors.
const OPTIONAL_BODY_TIMEOUT: Duration = Duration::from_millis(250);

/// A server, and what every request to it carries.
#[derive(Clone)]
pub struct Service {
    url: Url,
    tls: Option<Arc<Tls>>,
    headers: HeaderMap,
    oauth: Option<Arc<OAuth>>,
    timeout: Duration,
}

#[derive(Clone)]
pub struct Url {
    uri: Uri,
    host: String,
    port: u16,
    is_https: bool,
}

pub struct Client {
    service: Service,
    name: String,
    max_answer_bytes: usize,
    needs_body: bool,
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Cut off at the client's limit.
    pub body: Vec<u8>,
}

impl Service {
    /// Reads `url`, the credentials, `headers` and `tls`.
    pub(crate) fn read(
        section: &mut Section<'_>,
        hooks: &Hooks,
        timeout: Duration,
    ) -> Option<Self> {
        let (url, mut headers) =
            (section.require("url"), section.get::<HeaderMap>("headers").unwrap_or_default());
        match (
            section.get::<String>("username"),
            section.get::<Secret>("password"),
            section.get::<Secret>("token"),
        ) {
            (None, None, None) => {}
            (Some(user), ..) if user.contains(':') => {
                section.reject("username", "must not have a colon")
            }
            (Some(user), Some(password), None) => {
                headers = basic(headers, &user, password.reveal())
            }
            (None, None, Some(token)) => {
                match HeaderValue::try_from(format!("Bearer {}", token.reveal().trim())) {
                    Ok(value) => _ = headers.insert(AUTHORIZATION, value),
                    Err(_) => section.reject("token", "has characters that a header cannot hold"),
                }
            }
            _ => section.reject_block("takes either both `username` and `password`, or `token`"),
        }
        section.allow(&["tls"]);
        Self::at(url?, headers, timeout, section, hooks)
    }

    /// Reads an `oauth` block too, which gets a new token whenever the last has run out.
    pub(crate) fn read_with_oauth(
        section: &mut Section<'_>,
        hooks: &Hooks,
        timeout: Duration,
    ) -> Option<Self> {
        // The program's token provider is for the brokers.
        let own_hooks = Hooks { tokens: None, ..hooks.clone() };
        let oauth = section.block("oauth", |it| OAuth::read(it, &own_hooks));
        if oauth.is_some() && (section.has("username") || section.has("token")) {
            section.reject("oauth", "cannot stand beside `username` or `token`");
        }
        let service = Self::read(section, hooks, timeout)?;
        if oauth.is_some() {
            service.warn_if_in_the_clear();
        }
        Some(Self { oauth: oauth.flatten().map(Arc::new), ..service })
    }

    /// `tls` is used if the URL is https.
    pub fn new(
        url: Url,
        tls: Option<Arc<Tls>>,
        headers: HeaderMap,
        timeout: Duration,
    ) -> Option<Self> {
        let tls = if url.is_https { Some(tls?) } else { None };
        Some(Self { url, tls, headers, oauth: None, timeout })
    }

    /// Reads just the `tls` block.
    pub(crate) fn at(
        url: Url,
        headers: HeaderMap,
        timeout: Duration,
        section: &mut Section<'_>,
        hooks: &Hooks,
    ) -> Option<Self> {
        let tls = match url.is_https {
            true => Some(Arc::new(section.block_or_empty("tls", |tls| Tls::read(tls, hooks))?)),
            false => None,
        };
        if tls.is_none() && section.has("tls") {
            section.reject("tls", "is not used by an http endpoint");
        }
        let service = Self { url, tls, headers, oauth: None, timeout };
        if service.headers.contains_key(AUTHORIZATION) {
            service.warn_if_in_the_clear();
        }
        Some(service)
    }

    fn warn_if_in_the_clear(&self) {
        let url = &self.url;
        let is_local =
            url.host == "localhost" || url.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        if self.tls.is_none() && !is_local {
            tracing::warn!("the URL of {url} is not https, so the credentials travel in the clear");
        }
    }
}

/// Adds Basic authentication.
pub fn basic(mut headers: HeaderMap, user: &str, password: &str) -> HeaderMap {
    let value = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
    headers.insert(AUTHORIZATION, value.try_into().expect("base64 suits a header"));
    headers
}

/// Makes text one segment of a path.
pub fn encode_segment(text: &str) -> String {
    let is_plain = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || b"-_~".contains(&byte)
            || (byte == b'.' && !matches!(text, "." | ".."))
    };
    text.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}

impl Client {
    /// `role` is what errors call the server.
    pub fn new(service: Service, role: &str, max_answer_bytes: usize) -> Self {
        Self {
            name: format!("{role} {}", service.url),
            service,
            max_answer_bytes,
            needs_body: true,
            idle: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Has it take the status for the answer. A body that breaks off or trickles is then cut short.
    pub fn needing_only_the_status(self) -> Self {
        Self { needs_body: false, ..self }
    }

    /// `path` is added to that of the URL. Dropping the future closes its connection.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        media_type: &'static str,
        body: Bytes,
    ) -> Result<Answer> {
        let Service { url: Url { uri, .. }, headers, timeout: time_limit, .. } = &self.service;
        let query = uri
            .query()
            .map(|query| format!("{}{query}", if path.contains('?') { '&' } else { '?' }));
        let base = if path.is_empty() { uri.path() } else { uri.path().trim_end_matches('/') };
        let mut request = (Request::builder()
            .method(method)
            .uri(format!("{base}{path}{}", query.unwrap_or_default())))
        .header(HOST, uri.authority().map_or("", |it| it.as_str()))
        .header(CONTENT_TYPE, media_type)
        .header(ACCEPT, "application/json")
        .body(Full::new(body))
        .map_err(|error| Error::Unsupported {
            feature: format!("such a request to {}: {error}", self.name),
        })?;
        request.headers_mut().extend(headers.clone());
        if let Some(oauth) = &self.service.oauth {
            request
                .headers_mut()
                .insert(AUTHORIZATION, Box::pin(oauth.authorization(&self.name)).await?);
        }
        let late = |_| {
            Error::connection(&self.name, format_args!("there was no answer within {time_limit:?}"))
        };
        let deadline = Instant::now() + *time_limit;
        let exchange = async {
            let mut sender = self.sender().await?;
            let response =
                sender.send_request(request).await.map_err(|error| self.broken(&error))?;
            Ok::<_, Error>((sender, response.into_parts()))
        };
        let (sender, (Parts { status, headers, .. }, frames)) =
            timeout_at(deadline, exchange).await.map_err(late)??;
        let mut body = Vec::new();
        let deadline =
            if self.needs_body { deadline } else { Instant::now() + OPTIONAL_BODY_TIMEOUT };
        match timeout_at(deadline, self.read_body(frames, &mut body)).await.map_err(late).flatten()
        {
            Ok(true) => lock(&self.idle).push(sender),
            Err(error) if self.needs_body => return Err(error),
            Ok(false) | Err(_) => {}
        }
        if let Some(oauth) =
            self.service.oauth.as_ref().filter(|_| status == StatusCode::UNAUTHORIZED)
        {
            oauth.forget();
        }
        Ok(Answer { status, headers, body })
    }

    /// Gives whether it was read to its end, so that the connection can serve again.
    async fn read_body(&self, mut frames: Incoming, body: &mut Vec<u8>) -> Result<bool> {
        while let Some(frame) = frames.frame().await {
            let data = frame.map_err(|error| self.broken(&error))?.into_data().unwrap_or_default();
            body.extend_from_slice(&data[..data.len().min(self.max_answer_bytes - body.len())]);
            if body.len() == self.max_answer_bytes {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn sender(&self) -> Result<SendRequest<Full<Bytes>>> {
        let take_idle = || lock(&self.idle).pop();
        while let Some(mut sender) = take_idle() {
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        let Url { host, port, .. } = &self.service.url;
        let socket =
            connect(host, *port).await.map_err(|error| Error::connection(&self.name, error))?;
        match &self.service.tls {
            Some(tls) => self.start(tls.connect(socket, host, &self.name).await?).await,
            None => self.start(socket).await,
        }
    }

    async fn start(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    ) -> Result<SendRequest<Full<Bytes>>> {
        let (sender, connection) =
            handshake(TokioIo::new(socket)).await.map_err(|error| self.broken(&error))?;
        // It ends when the sender is dropped, and its errors reach the exchange.
        tokio::spawn(connection);
        Ok(sender)
    }

    fn broken(&self, error: &hyper::Error) -> Error {
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        Error::connection(&self.name, format_args!("{error}{cause}"))
    }
}

impl FromNode for Url {
    fn from_text(text: &str) -> Result<Self, String> {
        let parse = || {
            let uri: Uri = text.trim().parse().ok()?;
            let is_https = uri.scheme_str().filter(|it| ["http", "https"].contains(it))? == "https";
            let authority = uri.authority().filter(|it| !it.as_str().contains(['@', ',']))?;
            let port = match authority.as_str().strip_prefix(authority.host())? {
                "" if is_https => 443,
                "" => 80,
                _ => authority.port_u16()?,
            };
            Some(Self {
                host: authority.host().trim_matches(['[', ']']).into(),
                port,
                is_https,
                uri,
            })
        };
        parse().ok_or_else(|| "must be one https or http URL, without a user or password".into())
    }
}

impl FromNode for HeaderMap {
    fn from_text(_: &str) -> Result<Self, String> {
        Err("must be a block of names and values".into())
    }

    fn from_node(node: &Node) -> Result<Self, String> {
        let header = |(name, node): &(String, Node)| {
            let name = HeaderName::try_from(name)
                .ok()
                .filter(|it| ![CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING].contains(it));
            let name =
                name.ok_or("has a name that is no header's, or that only the client may set")?;
            let value = HeaderValue::try_from(String::from_node(node)?.trim());
            Ok((
                name.clone(),
                value.map_err(|_| format!("has characters in {name} that a header cannot hold"))?,
            ))
        };
        if node.entries().is_empty() {
            Self::from_text("")
        } else {
            node.entries().iter().map(header).collect()
        }
    }
}

/// The rest of a URL may hold a key.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uri.host().unwrap_or_default(), self.port)
    }
}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.url)
    }
}
