//! A server, and what it takes to be let in.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::Url;
use crate::error::Result;

#[derive(Clone)]
pub struct Service {
    pub url: Url,
    /// Present exactly if the URL is https.
    pub tls: Option<Arc<dyn Handshake>>,
    /// The headers that every request carries.
    pub headers: HeaderMap,
    pub authorizer: Option<Arc<dyn Authorizer>>,
    pub timeout: Duration,
}

/// Starts TLS on a connection.
pub trait Handshake: Send + Sync {
    /// The certificate must be for `host`. Errors call the server `name`.
    fn handshake<'a>(
        self: Arc<Self>,
        socket: TcpStream,
        host: &'a str,
        name: &'a str,
    ) -> BoxFuture<'a, Result<Box<dyn Socket>>>;
}

/// Supplies an `Authorization` header that changes over time.
pub trait Authorizer: Send + Sync {
    /// Gives the header for the next request. Errors call the server `name`.
    fn header<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<HeaderValue>>;

    /// The server has answered 401, so the next request needs a new header.
    fn refused(&self);
}

/// A connection, with or without TLS.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl fmt::Debug for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.url)
    }
}
