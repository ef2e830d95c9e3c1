//! The URL of a server, and text as a part of one.

use std::fmt;
use std::net::IpAddr;

use hyper::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::config::FromNode;

/// All but the unreserved characters of RFC 3986.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'~').remove(b'.');

#[derive(Clone)]
pub struct Url {
    pub uri: Uri,
    pub host: String,
    pub port: u16,
    pub is_https: bool,
}

impl Url {
    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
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

/// The rest of a URL may hold a key.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uri.host().unwrap_or_default(), self.port)
    }
}

/// Makes text one segment of a path. Dots alone would lead to another path, so they are escaped.
pub fn encode_segment(text: &str) -> String {
    let escaped = if matches!(text, "." | "..") { NON_ALPHANUMERIC } else { RESERVED };
    utf8_percent_encode(text, escaped).to_string()
}
