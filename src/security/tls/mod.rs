//! TLS on rustls.

mod client;
mod encrypted;
mod explain;
pub mod material;
mod pem;
mod provider;
mod stores;
mod verifier;

pub use client::Tls;
pub use explain::refusal_in;
