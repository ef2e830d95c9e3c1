//! What a worker remembers: in memory and a file when standalone, and in three topics otherwise.
//!
//! Each store is a fold over keyed records, which have the formats of Apache's worker.

mod catalog;
mod offsets;
mod statuses;
mod topic;

use std::sync::Arc;

#[cfg(feature = "internals")]
pub use self::offsets::Offsets;
pub use catalog::{Catalog, ConnectorEntry, Unit};
pub use offsets::OffsetStore;
use serde_json::Value;
pub use statuses::{State, Status, Statuses};
use tokio::sync::watch;
use topic::Topic;

use crate::error::Result;
use crate::output::KafkaOutput;

/// A key, and its value or `None` to delete it.
pub type Change = (String, Option<Value>);

pub trait Fold: Default + Send + Sync + 'static {
    /// Gives `None` if the record makes no sense.
    fn apply(&mut self, key: &str, value: Option<&Value>, offset: i64) -> Option<()>;
}

pub struct Store<S> {
    state: Arc<watch::Sender<S>>,
    backing: Backing,
}

enum Backing {
    /// With the next offset.
    Memory(std::sync::Mutex<i64>),
    /// The configs are written by the config writer alone.
    Topic(Box<Topic>, Option<Box<KafkaOutput>>),
}

impl<S: Fold> Store<S> {
    pub fn in_memory() -> Self {
        Self { state: Arc::default(), backing: Backing::Memory(0.into()) }
    }

    /// Do not hold it across an `await`.
    pub fn read(&self) -> watch::Ref<'_, S> {
        self.state.borrow()
    }

    /// `None` if it is kept in memory.
    pub fn topic(&self) -> Option<&Topic> {
        match &self.backing {
            Backing::Memory(_) => None,
            Backing::Topic(topic, _) => Some(topic),
        }
    }

    pub fn subscribe(&self) -> watch::Receiver<S> {
        self.state.subscribe()
    }

    /// Returns once it shows all that was written before this call, by anyone.
    pub async fn catch_up(&self) -> Result<()> {
        match &self.backing {
            Backing::Memory(_) => Ok(()),
            Backing::Topic(topic, _) => topic.catch_up().await,
        }
    }

    /// Completes if its topic can no longer be read.
    pub async fn failure(&self) -> crate::Error {
        match &self.backing {
            Backing::Memory(_) => std::future::pending().await,
            Backing::Topic(topic, _) => topic.failure().await,
        }
    }

    /// Returns once they are durable, and it shows them.
    pub async fn write(&self, changes: &[Change]) -> Result<()> {
        match &self.backing {
            _ if changes.is_empty() => Ok(()),
            Backing::Topic(topic, output) => {
                topic.write(output.as_ref().ok_or(crate::Error::Closed)?, changes).await
            }
            Backing::Memory(next) => {
                self.state.send_modify(|state| {
                    for (key, value) in changes {
                        let offset = &mut *crate::sync::lock(next);
                        state.apply(key, value.as_ref(), *offset);
                        *offset += 1;
                    }
                });
                Ok(())
            }
        }
    }
}
