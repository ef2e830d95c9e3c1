//! The tests that start a cluster of their own, to break it or to fill it.

mod chaos;
mod kills;
mod replicas;
mod scale;
mod sessionless;
