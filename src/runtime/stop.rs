//! Asking a task to stop.

use futures_util::future::BoxFuture;
use tokio::sync::watch;

/// Lets a task see that it is asked to stop.
#[derive(Clone)]
pub struct Stop(watch::Receiver<()>);

impl Stop {
    /// Dropping the sender asks for the stop.
    pub fn new() -> (watch::Sender<()>, Self) {
        let (running, stopped) = watch::channel(());
        (running, Self(stopped))
    }

    pub async fn wait(&self) {
        _ = self.0.clone().changed().await;
    }

    pub fn is_asked(&self) -> bool {
        self.0.has_changed().is_err()
    }
}

/// Runs `work`, and asks it to stop once `stop` completes. The work is a trait object, so that it is
/// compiled once and not again for each caller's type of `stop`.
pub async fn run_until<'a, T>(
    stop: impl Future<Output = ()>,
    work: impl FnOnce(Stop) -> BoxFuture<'a, T>,
) -> T {
    let (running, stopped) = Stop::new();
    let mut work = work(stopped);
    tokio::select! {
        biased;
        outcome = &mut work => return outcome,
        () = stop => drop(running),
    }
    work.await
}
