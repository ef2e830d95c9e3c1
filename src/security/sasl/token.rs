//! OAuth tokens, and the trait through which users supply their own.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::config::Secret;

/// An OAuth 2 access token. `Debug` does not show it.
#[derive(Debug, Clone)]
#[must_use]
pub struct Token {
    pub(super) value: Secret,
    pub(super) lifetime: Option<Duration>,
    pub(super) extensions: BTreeMap<String, String>,
}

impl Token {
    /// Creates a token that is used for one login only, unless it is given a lifetime.
    pub fn new(value: impl Into<String>) -> Self {
        Self { value: Secret::new(value), lifetime: None, extensions: BTreeMap::new() }
    }

    /// Lets further logins use the token, until three quarters of this time have passed.
    pub fn with_lifetime(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Adds a SASL extension (KIP-342), such as the `logicalCluster` of some clouds.
    pub fn with_extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.insert(name.into(), value.into());
        self
    }
}

/// A source of tokens for OAUTHBEARER. See
/// [`Security::token_provider`](crate::Security::token_provider).
///
/// ```
/// use kafletch::{Token, TokenProvider};
///
/// struct FromEnvironment;
///
/// impl TokenProvider for FromEnvironment {
///     async fn token(&self) -> Result<Token, Box<dyn std::error::Error + Send + Sync>> {
///         Ok(Token::new(std::env::var("TOKEN")?))
///     }
/// }
/// ```
pub trait TokenProvider: Send + Sync + 'static {
    /// Gives a token. It is called for one login at a time, and is cancelled after 10 seconds. An
    /// error counts as an outage, so the login is tried again. The error is logged, so it must hold
    /// no secret.
    fn token(&self) -> impl Future<Output = Result<Token, Box<dyn Error + Send + Sync>>> + Send;
}

/// A [`TokenProvider`] as a trait object.
pub trait AnyTokenProvider: Send + Sync {
    fn boxed_token(&self) -> BoxFuture<'_, Result<Token, Box<dyn Error + Send + Sync>>>;
}

impl<T: TokenProvider> AnyTokenProvider for T {
    fn boxed_token(&self) -> BoxFuture<'_, Result<Token, Box<dyn Error + Send + Sync>>> {
        Box::pin(self.token())
    }
}
