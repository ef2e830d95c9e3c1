//! The HTTP trigger.

mod bodies;
mod failures;
mod modes;
