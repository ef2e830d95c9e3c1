//! The tests that start a cluster of their own, to break it or to fill it.

mod chaos;
mod expiry;
mod kills;
mod lone_broker;
mod replicas;
mod scale;
mod sessionless;
