//! The settings of an admin client.

use super::InputConfig;
use crate::cluster::ClusterConfig;
use crate::config::ConfigError;
use crate::settings::{Layers, Side, layered_builder, setters, text};

/// The settings of an [`Admin`](crate::Admin), all checked.
#[derive(Debug, Clone)]
pub struct AdminConfig(pub(crate) ClusterConfig);

/// Gathers settings. An input's files serve as they are, and what concerns only reading has no effect.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct AdminConfigBuilder {
    layers: Layers,
}

impl AdminConfig {
    /// Starts with no settings. `brokers` is required.
    pub fn builder() -> AdminConfigBuilder {
        AdminConfigBuilder::default()
    }
}

impl AdminConfigBuilder {
    layered_builder!(Side::Input, "`input:`");

    /// Checks the settings, and gives every problem found. Nothing connects yet.
    pub fn build(self) -> Result<AdminConfig, ConfigError> {
        // An input needs topics, where an admin does not.
        let input = self.set("topic_pattern", ".*").layers.read(InputConfig::read)?;
        Ok(AdminConfig(input.cluster))
    }
}
