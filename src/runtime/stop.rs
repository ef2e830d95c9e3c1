//! Asking a task to stop.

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
