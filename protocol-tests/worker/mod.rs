//! The Connect worker.

mod apache;
mod distributed;
mod guards;
mod standalone;
