//! The settings that every kind of client has.

use std::sync::Arc;
use std::time::Duration;

use super::Address;
use crate::config::{FromNode, Section};
use crate::security::{Hooks, SecuritySettings};

/// How to reach a cluster.
#[derive(Debug, Clone)]
pub struct ClusterConfig {
    pub(crate) brokers: Vec<Address>,
    pub(crate) client_id: Arc<str>,
    pub(crate) request_timeout: Duration,
    pub(crate) security: SecuritySettings,
}

impl ClusterConfig {
    pub(crate) fn read(section: &mut Section<'_>, hooks: &Hooks) -> Self {
        let config = Self {
            brokers: section.require("brokers").unwrap_or_default(),
            client_id: section.get("client_id").map_or("kafletch".into(), |Name(id)| id.into()),
            request_timeout: section.millis("request_timeout_ms", 30_000, 100),
            security: section
                .block("security", |it| SecuritySettings::read(it, hooks))
                .unwrap_or_default(),
        };
        // Otherwise a password could be sent unencrypted although the address asks for TLS.
        let says_tls = |it: &String| it.to_lowercase().contains("ssl://");
        if config.security.tls.is_none()
            && !section.has_problems()
            && section.get::<Vec<String>>("brokers").iter().flatten().any(says_tls)
        {
            section.reject(
                "brokers",
                "names a TLS listener; set `security.protocol` to ssl or sasl_ssl",
            );
        }
        config
    }

    /// The timeout for each step of connecting, and for requests that another broker could answer
    /// as well.
    pub(crate) fn connect_timeout(&self) -> Duration {
        self.request_timeout.min(Duration::from_secs(10))
    }
}

/// Text that the protocol can carry as a string, and that is not empty.
pub struct Name(pub String);

impl FromNode for Name {
    fn from_text(text: &str) -> Result<Self, String> {
        // Brokers build member ids by adding a suffix to such names, and the result must fit in the
        // protocol's 32,767 bytes.
        const LONGEST: usize = 32_000;
        match text.len() {
            0 => Err("must not be empty".into()),
            1..=LONGEST => Ok(Self(text.into())),
            _ => Err(format!("must not be longer than {LONGEST} bytes")),
        }
    }
}

/// A name that Kafka allows for a topic.
pub struct TopicName(pub String);

impl FromNode for TopicName {
    fn from_text(text: &str) -> Result<Self, String> {
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if (1..=249).contains(&text.len())
            && text.chars().all(is_legal)
            && !matches!(text, "." | "..")
        {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "has {text:?}, but a topic's name is 1 to 249 letters, digits, `.`, `_` and `-`"
        ))
    }
}
