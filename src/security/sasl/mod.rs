//! Logging in with SASL.

pub mod kerberos;
mod lease;
mod login;
mod oauth;
mod oidc;
pub mod scram;
mod token;

pub use login::{Conversation, Sasl, SaslMechanism};
pub use token::{AnyTokenProvider, Token, TokenProvider};
