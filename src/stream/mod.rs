//! Streams, from code or a YAML file, as running tasks.

mod definition;
mod exposition;
mod file;
mod pipeline;
mod server;
mod wiring;

#[cfg(all(test, feature = "testing"))]
mod tests;

pub use definition::Stream;
pub use file::Logging;
pub use pipeline::Pipeline;
