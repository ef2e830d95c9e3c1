//! Gathering a client's settings from code, YAML, and the property files of other clients.

mod layers;
mod properties;

pub(crate) use layers::{Layers, Side, layered_builder, record_setters, setters, text, texts};
#[cfg(any(feature = "internals", feature = "worker"))]
pub(crate) use properties::translate;
#[cfg(feature = "worker")]
pub(crate) use properties::{is_connection_key, is_tuning_key};
