//! Kafka Connect's REST API.

mod changes;
mod forward;
mod guard;
mod message;
mod offsets;
mod plugins;
mod routes;
mod server;
mod views;

pub use server::Server;
