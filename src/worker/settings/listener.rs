//! Where the REST API listens, and who may use it.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;

use super::take_under;
use crate::config::{ConfigProblem, FromNode, Node, Property, Secret, Section};
use crate::security::Hooks;
use crate::security::tls::Tls;
use crate::settings::{Side, translate};

const TLS_PREFIX: &str = "listeners.https.";

pub struct RestSettings {
    /// The listeners. Other workers connect to the first one.
    pub listeners: Vec<Listener>,
    pub credentials: Credentials,
    /// Whether anyone may use the API from anywhere, without credentials.
    pub is_open: bool,
    pub advertised_host: Option<String>,
    pub advertised_port: Option<u16>,
    /// The TLS settings for calling the leader, and the acceptor for serving HTTPS.
    pub tls: Option<(Arc<Tls>, TlsAcceptor)>,
}

#[derive(Clone)]
pub struct Listener {
    pub host: String,
    pub address: SocketAddr,
    pub is_https: bool,
}

/// The credentials of the REST API. A request needs only one of them.
pub struct Credentials {
    /// The Basic authentication credentials, as `USER:PASSWORD`.
    pub basic: Option<Secret>,
    pub token: Option<Secret>,
}

impl RestSettings {
    /// `tls` is what [`read_tls`] has given.
    pub(super) fn read(section: &mut Section<'_>, tls: Option<Tls>) -> Self {
        let host = section.get("rest.host.name").unwrap_or("127.0.0.1".to_owned());
        let port = section.number("rest.port", 8083, 0..=u16::MAX.into());
        let mut listeners = section.get("listeners").unwrap_or_else(|| {
            Vec::from_iter(
                Listener::from_text(&format!("http://{host}:{port}"))
                    .map_err(|why| section.reject("rest.host.name", why)),
            )
        });
        let scheme = section.get::<String>("rest.advertised.listener");
        let prefers_https = scheme.is_none_or(|it| it.eq_ignore_ascii_case("https"));
        listeners.sort_by_key(|it: &Listener| it.is_https != prefers_https);

        let credentials = Credentials::read(section);
        let is_open = section.get::<String>("rest.auth").is_some_and(|it| it == "none");
        if section.has("rest.auth") && (!is_open || credentials.are_set()) {
            section.reject("rest.auth", "can only be `none`, and only without credentials");
        }
        if !credentials.are_set()
            && !is_open
            && listeners.iter().any(|it| !it.address.ip().is_loopback())
        {
            let key = if section.has("listeners") { "listeners" } else { "rest.host.name" };
            section.reject(key, "is not on loopback; set `rest.auth.token`, or `rest.auth.username` and `rest.auth.password`, or waive that with `rest.auth=none`");
        }
        let tls = tls.and_then(|tls| tls.acceptor().ok().map(|acceptor| (tls.into(), acceptor)));
        if tls.is_none() && listeners.iter().any(|it| it.is_https) {
            section.reject(
                "listeners",
                "has https, which needs `listeners.https.ssl.keystore.location`",
            );
        }
        let advertised_port = section.number("rest.advertised.port", 0, 1..=u16::MAX.into()) as u16;
        Self {
            listeners,
            credentials,
            is_open,
            advertised_host: section.get("rest.advertised.host.name"),
            advertised_port: Some(advertised_port).filter(|it| *it > 0),
            tls,
        }
    }
}

/// Takes the `listeners.https.` keys, which are those of a Kafka client.
pub(super) fn read_tls(properties: &mut Vec<Property>) -> Result<Option<Tls>, Vec<ConfigProblem>> {
    let own = take_under(properties, TLS_PREFIX);
    let tree = translate(
        own.filter(|it| it.key != "ssl.client.auth" || it.raw != "none").collect(),
        Side::Input,
    )?;
    let read = |block: &Node| {
        Section::read(block, |it| Tls::read(it, &Hooks::default())).map_err(|it| it.problems)
    };
    tree.get("security").and_then(|it| it.get("tls")).map_or(Ok(None), read)
}

impl Credentials {
    fn read(section: &mut Section<'_>) -> Self {
        let (user, password) = (
            section.get::<String>("rest.auth.username"),
            section.get::<Secret>("rest.auth.password"),
        );
        if user.is_some() != password.is_some() {
            section.reject("rest.auth.username", "and `rest.auth.password` go together");
        }
        let basic = user
            .zip(password)
            .map(|(user, password)| Secret::new(format!("{user}:{}", password.reveal())));
        Self { basic, token: section.get("rest.auth.token") }
    }

    pub fn are_set(&self) -> bool {
        self.basic.is_some() || self.token.is_some()
    }
}

impl FromNode for Listener {
    fn from_text(text: &str) -> Result<Self, String> {
        let parse = || {
            let (scheme, rest) = text.split_once("://")?;
            let (host, port) = rest.trim_end_matches('/').rsplit_once(':')?;
            let (host, port) = (
                if host.is_empty() { "0.0.0.0" } else { host.trim_matches(['[', ']']) },
                port.parse().ok()?,
            );
            let address = (host, port)
                .to_socket_addrs()
                .ok()?
                .min_by_key(|it| matches!(it.ip(), IpAddr::V6(_)))?;
            let is_https =
                ["http", "https"].iter().position(|it| it.eq_ignore_ascii_case(scheme))? == 1;
            Some(Self { host: host.into(), address, is_https })
        };
        parse().ok_or(format!(
            "needs http://HOST:PORT or https://HOST:PORT with a known host, not {text:?}"
        ))
    }
}
