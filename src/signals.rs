//! SIGINT and SIGTERM: the first asks for a clean stop, and the second ends the process.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;

/// Gives a future that completes at the first signal.
pub fn listen() -> io::Result<JoinHandle<()>> {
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
