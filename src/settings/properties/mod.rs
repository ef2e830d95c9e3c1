//! Translating other clients' property files into our settings.

mod jaas;
mod translate;

#[cfg(test)]
mod tests;

pub(crate) use translate::translate;
#[cfg(feature = "worker")]
pub(crate) use translate::{is_connection_key, is_tuning_key};
