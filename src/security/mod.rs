//! The `security` block: TLS, SASL, and the files that they need.

mod builder;
pub mod der;
pub mod http;
pub mod sasl;
mod settings;
pub mod tls;

pub use builder::{Hooks, Security};
pub use settings::SecuritySettings;
