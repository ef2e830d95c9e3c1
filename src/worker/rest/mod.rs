//! Kafka Connect's REST API.

mod changes;
mod forward;
mod guard;
mod masking;
mod message;
mod offsets;
mod plugins;
mod routes;
mod server;
mod startup;
mod views;

pub use server::Server;
