//! Getting tokens from an OAuth 2 endpoint with client credentials (RFC 6749, section 4.4).

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use super::Token;
use crate::config::{FromNode, Secret, Section};
use crate::error::{Error, Result};
use crate::net::connect;
use crate::security::Hooks;
use crate::security::tls::Tls;

const MAX_ANSWER_BYTES: usize = 1 << 20;
/// For an endpoint that does not say how long its tokens last.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

pub struct Oidc {
    endpoint: Endpoint,
    tls: Option<Arc<Tls>>,
    client_id: Secret,
    client_secret: Secret,
    scope: Option<String>,
    /// The RFC says to, but some endpoints do not decode them.
    encodes_credentials: bool,
}

struct Endpoint {
    uri: Uri,
    host: String,
    port: u16,
    is_https: bool,
}

impl Oidc {
    pub fn read(section: &mut Section<'_>, hooks: &Hooks) -> Option<Self> {
        const COMPANIONS: [&str; 5] =
            ["client_id", "client_secret", "scope", "tls", "encode_credentials"];
        section.allow(&COMPANIONS);
        let Some(endpoint) = section.get::<Endpoint>("token_endpoint") else {
            for key in COMPANIONS {
                if section.has(key) && !section.has("token_endpoint") {
                    section.reject(key, "needs `token_endpoint`");
                }
            }
            return None;
        };
        let (client_id, client_secret) =
            (section.require("client_id"), section.require("client_secret"));
        let (scope, encodes_credentials) =
            (section.get("scope"), section.get("encode_credentials").unwrap_or(true));
        let tls = match endpoint.is_https {
            true => Some(Arc::new(section.block_or_empty("tls", |tls| Tls::read(tls, hooks))?)),
            false => None,
        };
        if tls.is_none() && section.has("tls") {
            section.reject("tls", "is not used by an http endpoint");
        }
        if tls.is_none()
            && endpoint.host != "localhost"
            && !endpoint.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        {
            tracing::warn!(
                "`token_endpoint` is not https, so the client secret travels in the clear"
            );
        }
        Some(Self {
            endpoint,
            tls,
            client_id: client_id?,
            client_secret: client_secret?,
            scope,
            encodes_credentials,
        })
    }

    pub async fn fetch(&self) -> Result<Token> {
        let Endpoint { host, port, .. } = &self.endpoint;
        // The rest of the URL may hold a key.
        let name = format!("the token endpoint {host}:{port}");
        let socket = connect(host, *port).await.map_err(|error| Error::connection(&name, error))?;
        let answer = match &self.tls {
            Some(tls) => self.post(tls.connect(socket, host, &name).await?).await,
            None => self.post(socket).await,
        };
        let (status, body) = answer.map_err(|error| Error::connection(&name, error))?;
        read_answer(status, &body).map_err(|cause| match status.as_u16() {
            408 | 429 | 500.. => Error::connection(&name, cause),
            _ => Error::login(&name, cause),
        })
    }

    async fn post(
        &self,
        socket: impl AsyncRead + AsyncWrite + Unpin,
    ) -> Result<(StatusCode, Bytes), AnyError> {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        let exchange = async move {
            let response = sender.send_request(self.request()?).await?;
            Ok((
                response.status(),
                Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await?.to_bytes(),
            ))
        };
        // The connection ends when the sender is dropped, and its errors reach the exchange.
        tokio::join!(exchange, connection).0
    }

    fn request(&self) -> Result<Request<Full<Bytes>>, hyper::http::Error> {
        let encode =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let part = |it: &Secret| {
            if self.encodes_credentials { encode(it.reveal()) } else { it.reveal().into() }
        };
        let credentials = format!("{}:{}", part(&self.client_id), part(&self.client_secret));
        let scope = self.scope.as_ref().map(|scope| format!("&scope={}", encode(scope)));
        let uri = &self.endpoint.uri;
        Request::post(uri.path_and_query().map_or("/", |it| it.as_str()))
            .header(HOST, uri.authority().map_or("", |it| it.as_str()))
            .header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(credentials)))
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json")
            .body(format!("grant_type=client_credentials{}", scope.unwrap_or_default()).into())
    }
}

/// Of a failure only the standard code is told: a description may repeat the request.
fn read_answer(status: StatusCode, body: &[u8]) -> Result<Token, String> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    match answer["access_token"].as_str() {
        Some(token) if status.is_success() => {
            let lifetime = &answer["expires_in"];
            let seconds = lifetime.as_u64().or_else(|| lifetime.as_str()?.parse().ok());
            Ok(Token::new(token).expires_in(seconds.map_or(ASSUMED_LIFETIME, Duration::from_secs)))
        }
        _ => {
            let is_code = |code: &&str| {
                code.len() < 50 && code.bytes().all(|it| it.is_ascii_lowercase() || it == b'_')
            };
            let code = answer["error"].as_str().filter(is_code).unwrap_or("no token");
            Err(format!(
                "it answers {status} with {code}; check `token_endpoint`, `client_id`, \
                 `client_secret` and `scope`"
            ))
        }
    }
}

impl FromNode for Endpoint {
    fn from_text(text: &str) -> Result<Self, String> {
        let parse = || {
            let uri: Uri = text.trim().parse().ok()?;
            let is_https = uri.scheme_str().filter(|it| ["http", "https"].contains(it))? == "https";
            let authority = uri.authority().filter(|it| !it.as_str().contains('@'))?;
            let port = authority.port_u16().unwrap_or(if is_https { 443 } else { 80 });
            Some(Self {
                host: authority.host().trim_matches(['[', ']']).into(),
                port,
                is_https,
                uri,
            })
        };
        parse().ok_or_else(|| "must be an https or http URL, without a user or password".into())
    }
}
