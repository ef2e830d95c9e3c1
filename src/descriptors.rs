//! The limit on open files.

use nix::sys::resource::{Resource, getrlimit};

/// The usual soft limit of 1,024 is only for the sake of `select`, which nothing here calls. Each
/// task has several sockets, so a program with many would reach it.
pub fn raise_open_file_limit() {
    // Some systems refuse "unlimited". Running out is then reported where it happens.
    _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| nix::sys::resource::setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

pub fn open_file_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}
