//! Logging in with SASL.

mod conversation;
pub mod kerberos;
mod lease;
mod login;
pub mod oauth;
mod oidc;
pub mod scram;
mod token;

pub use conversation::Conversation;
pub use login::{Sasl, SaslMechanism};
pub use token::{AnyTokenProvider, Token, TokenProvider};
