//! The Connect worker.

mod apache;
mod distributed;
mod guards;
mod rotation;
mod settings;
mod standalone;
