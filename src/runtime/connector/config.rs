//! The settings of a connector or of a task.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Keys and their values as text.
pub(crate) type Properties = BTreeMap<String, String>;

/// The settings of a connector or of a task, as text.
///
/// A config that a connector is given has been checked, has its references replaced and its defaults
/// filled in, and has each setting under its declared name. `Debug` shows only the keys.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Config(pub(crate) Properties);

impl Config {
    /// Makes a config with no settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a key to a value.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.0.insert(key.into(), value.to_string());
        self
    }

    /// Gives the value of a key, or `None` if the key is absent or its value is empty.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Parses the value of a key. It is an error if the key is absent, or if the value is not a
    /// `T`.
    pub fn parse<T: FromStr<Err: fmt::Display>>(&self, key: &str) -> Result<T> {
        let text = self.get(key).ok_or_else(|| Error::setting(key, "is required"))?;
        text.parse().map_err(|why| Error::setting(key, format_args!("cannot be used: {why}")))
    }

    /// Parses the value of a key that may be absent.
    pub fn parse_optional<T: FromStr<Err: fmt::Display>>(&self, key: &str) -> Result<Option<T>> {
        self.get(key).map(|_| self.parse(key)).transpose()
    }

    /// The items of a comma-separated list.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key)
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .collect()
    }

    /// Every key with its value, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The settings whose keys start with `prefix`, with the prefix removed.
    pub fn under(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> + Clone {
        self.iter().filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value)))
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
