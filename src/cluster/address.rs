//! Where a broker listens.

use std::fmt;
use std::net::Ipv6Addr;

use crate::config::FromNode;

const DEFAULT_PORT: u16 = 9092;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Creates the address that a broker advertises. A port out of range becomes 0, which cannot be
    /// connected to.
    pub fn advertised(host: &str, port: i32) -> Self {
        Self { host: host.trim_matches(['[', ']']).into(), port: port.try_into().unwrap_or(0) }
    }
}

/// `HOST`, `HOST:PORT` or `[IPV6]:PORT`. A listener name such as `SASL_SSL://` is ignored, as
/// other clients do.
impl FromNode for Address {
    fn from_text(text: &str) -> Result<Self, String> {
        if text.contains('@') {
            return Err("must not hold a user or password; those go in `security`".into());
        }
        let invalid = || format!("needs HOST:PORT or [IPV6]:PORT, not {text:?}");
        let address = text.split_once("://").map_or(text, |(_, address)| address);
        let (host, port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => {
                (host, port.parse().ok().filter(|port| *port != 0).ok_or_else(invalid)?)
            }
            _ => (address, DEFAULT_PORT),
        };
        let is_name = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ip) if is_ipv6(ip) => Ok(Self { host: ip.into(), port }),
            None if !host.is_empty() && host.chars().all(is_name) => {
                Ok(Self { host: host.into(), port })
            }
            _ => Err(invalid()),
        }
    }
}

fn is_ipv6(text: &str) -> bool {
    text.split_once('%').map_or(text, |(ip, _zone)| ip).parse::<Ipv6Addr>().is_ok()
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them() {
        for (text, expected) in [
            ("kafka-1.example:9093", "kafka-1.example:9093"),
            ("kafka", "kafka:9092"),
            ("SASL_SSL://kafka:1", "kafka:1"),
            ("[::1]:9093", "[::1]:9093"),
            ("[::1]", "[::1]:9092"),
        ] {
            assert_eq!(Address::from_text(text).unwrap().to_string(), expected);
        }
        for text in [":9092", "kafka:", "kafka:0", "kafka:65536", "::1", "a b:1", "[x]:1"] {
            assert!(Address::from_text(text).is_err(), "{text}");
        }
        assert!(!Address::from_text("me:hunter2@kafka:1").unwrap_err().contains("hunter2"));
    }
}
