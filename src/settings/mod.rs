//! Gathering a client's settings from code, YAML, and the property files of other clients.

mod layers;
mod properties;
mod side;

pub(crate) use layers::{Layers, layered_builder, record_setters, setters, text, texts};
pub(crate) use properties::translate;
pub(crate) use properties::{foreign_serdes, is_connection_key, is_reserved_for_worker};
#[cfg(feature = "internals")]
pub(crate) use properties::{parse_client_properties, translate_registry};
pub(crate) use side::Side;
