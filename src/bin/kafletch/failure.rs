//! How a command can fail.

use std::process::ExitCode;
use std::{fmt, io};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Usage(String),
    /// Only a part of the work was done.
    #[error("{0}")]
    Incomplete(String),
    #[error(transparent)]
    Kafka(#[from] kafletch::Error),
}

impl Failure {
    pub fn io(action: impl fmt::Display, cause: io::Error) -> Self {
        Self::Kafka(kafletch::Error::io(action, cause))
    }

    /// Whoever read the output has had enough, as `head` does. That is no failure.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Kafka(kafletch::Error::Io { kind: io::ErrorKind::BrokenPipe, .. }))
    }

    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) | Self::Kafka(kafletch::Error::Config(_)) => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}

impl From<kafletch::ConfigError> for Failure {
    fn from(error: kafletch::ConfigError) -> Self {
        Self::Kafka(error.into())
    }
}
