//! Kerberos (RFC 4120) and its GSSAPI mechanism (RFC 4121, RFC 4752), with no system library.
//!
//! The `krb5-gss` crate gives the ciphers and the encoders. Its client is not used: that cannot
//! take a password or a principal with a host, checks no nonce, and trusts lengths in replies.

mod client;
pub mod conf;
pub mod gss;
mod kdc;
pub mod key;
pub mod keytab;
pub mod messages;

pub use client::Kerberos;
pub use kdc::is_unknown_service;
