//! Streams, from code or a YAML file, as running tasks.

mod definition;
mod exposition;
mod file;
mod pipeline;
mod readers;
mod server;
mod wiring;

#[cfg(all(test, feature = "testing"))]
mod tests;

#[cfg(feature = "worker")]
pub(crate) use self::{
    definition::Output,
    exposition::{escape as escape_label, render},
};
pub use definition::Stream;
pub use file::Logging;
pub use pipeline::Pipeline;
