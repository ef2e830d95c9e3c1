//! What is wrong with a configuration.

use std::fmt;

use super::Origin;

/// Everything that is wrong with a configuration. Displays one problem to a line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    pub(crate) problems: Vec<ConfigProblem>,
}

impl ConfigError {
    /// The problems, of which there is at least one.
    pub fn problems(&self) -> &[ConfigProblem] {
        &self.problems
    }
}

impl From<ConfigProblem> for ConfigError {
    fn from(problem: ConfigProblem) -> Self {
        Self { problems: vec![problem] }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.problems.iter().map(ConfigProblem::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for ConfigError {}

/// One thing that is wrong with a configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigProblem {
    origin: Origin,
    key: Option<String>,
    message: String,
}

impl ConfigProblem {
    /// The setting at fault, as a dotted key.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The line at fault, from 1, if the setting came from a file.
    pub fn line(&self) -> Option<usize> {
        self.origin.line()
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.origin
    }

    pub(crate) fn new(origin: &Origin, message: impl fmt::Display) -> Self {
        Self { origin: origin.clone(), key: None, message: message.to_string() }
    }

    pub(crate) fn of_key(origin: &Origin, key: &str, message: impl fmt::Display) -> Self {
        Self { key: Some(key.into()), ..Self::new(origin, message) }
    }
}

impl fmt::Display for ConfigProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.fmt(f)?;
        if let Some(key) = &self.key {
            write!(f, "`{}` ", key.escape_debug())?;
        }
        f.write_str(&self.message)
    }
}
