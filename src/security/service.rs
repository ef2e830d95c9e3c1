//! The settings of an HTTP service: its URL, its credentials and its TLS.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::HeaderMap;
use hyper::header::{
    AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HeaderName, HeaderValue, TRANSFER_ENCODING,
};
use tokio::net::TcpStream;

use super::Hooks;
use super::sasl::oauth::OAuth;
use super::tls::Tls;
use crate::config::{FromNode, Node, Secret, Section};
use crate::error::Result;
use crate::http::{Authorizer, Handshake, Service, Socket, Url};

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

    /// Like `read`, but also reads an `oauth` block, which fetches a new token whenever the current
    /// one expires.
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
        Some(Self { authorizer: oauth.flatten().map(|it| Arc::new(it) as _), ..service })
    }

    /// Makes a service for a known URL, reading only the `tls` block from `section`.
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
        let tls = tls.map(|it| it as _);
        let service = Self { url, tls, headers, authorizer: None, timeout };
        if service.headers.contains_key(AUTHORIZATION) {
            service.warn_if_in_the_clear();
        }
        Some(service)
    }

    fn warn_if_in_the_clear(&self) {
        let url = &self.url;
        if self.tls.is_none() && !url.is_loopback() {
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

impl Handshake for Tls {
    fn handshake<'a>(
        self: Arc<Self>,
        socket: TcpStream,
        host: &'a str,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Box<dyn Socket>>> {
        Box::pin(async move { Ok(Box::new(self.connect(socket, host, name).await?) as _) })
    }
}

impl Authorizer for OAuth {
    fn header<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<HeaderValue>> {
        self.authorization(name).boxed()
    }

    fn refused(&self) {
        self.forget();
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
