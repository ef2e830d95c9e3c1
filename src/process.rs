//! What a program that runs pipelines or a worker does once, at its start.

use std::io;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;

/// Takes over SIGINT and SIGTERM, and gives a future that completes at the first of them, so that the
/// program can stop cleanly. A second signal ends the process with status 1.
pub fn listen_for_signals() -> io::Result<JoinHandle<()>> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut next = async move || {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    // Tasks of their own, since the main thread may be blocked in a write.
    Ok(tokio::spawn(async move {
        next().await;
        tokio::spawn(async move {
            next().await;
            tracing::warn!("stopped at once, without waiting for what was under way");
            std::process::exit(1);
        });
    }))
}

/// Raises the limit on open files to the hard limit.
///
/// The usual soft limit of 1,024 is only for the sake of `select`, which nothing here calls. Each
/// task has several sockets, so a program with many would reach it.
pub fn raise_open_file_limit() {
    // Some systems refuse "unlimited". Running out is then reported where it happens.
    _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

pub(crate) fn open_file_limit() -> u64 {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft)
}
