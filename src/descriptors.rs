//! The limit on open files.

use rustix::process::{Resource, getrlimit};

/// The usual soft limit of 1,024 is only for the sake of `select`, which nothing here calls. Each
/// task has several sockets, so a program with many would reach it.
#[cfg(feature = "worker")]
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // Some systems refuse "unlimited". Running out is then reported where it happens.
    _ = rustix::process::setrlimit(Resource::Nofile, limit);
}

pub fn open_file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
