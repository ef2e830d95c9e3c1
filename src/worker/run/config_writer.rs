//! The writer through which all catalog changes and offset alterations go. Only the leader can use
//! it.
//!
//! All leaders write under one transactional id, so that each fences those before it.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};

use crate::cluster::Shared;
use crate::error::{Error, Result};
use crate::output::{KafkaOutput, OutputConfig};
use crate::runtime::Offset;
use crate::worker::group::Member;
use crate::worker::store::{Catalog, Change, Fold, OffsetStore, Store};

pub struct ConfigWriter {
    catalog: Arc<Store<Catalog>>,
    /// The group membership and the settings of the output, or `None` when standalone.
    group: Option<(Arc<Shared<Member>>, OutputConfig)>,
    /// The output, and the leadership term in which it was connected.
    output: Mutex<Option<(u64, KafkaOutput)>>,
}

/// While this lock is held, the catalog is up to date and changes only through the lock.
pub struct ConfigLock<'a> {
    config_writer: &'a ConfigWriter,
    output: MutexGuard<'a, Option<(u64, KafkaOutput)>>,
}

impl ConfigWriter {
    pub fn new(
        catalog: Arc<Store<Catalog>>,
        group: Option<(Arc<Shared<Member>>, OutputConfig)>,
    ) -> Self {
        Self { catalog, group, output: Mutex::default() }
    }

    /// Fails with [`Error::Fenced`] unless this worker leads.
    pub async fn config_lock(&self) -> Result<ConfigLock<'_>> {
        let mut config_lock = ConfigLock { config_writer: self, output: self.output.lock().await };
        let Some((member, config)) = &self.group else { return Ok(config_lock) };
        let term = || member.with(|it| it.term()).ok_or_else(|| fenced_error(config));
        let current = term()?;
        if config_lock.output.as_ref().is_none_or(|(own, _)| *own != current) {
            *config_lock.output = None;
            let output = KafkaOutput::connect(config.clone()).await?;
            self.catalog.catch_up().await?;
            // This worker may have been paused and lost the leadership meanwhile, and then fenced
            // its successor.
            if term()? != current {
                return Err(fenced_error(config));
            }
            *config_lock.output = Some((current, output));
        }
        if self.catalog.read().session_key.is_none() {
            let mut key = [0; 32];
            getrandom::fill(&mut key).map_err(Error::transient)?;
            config_lock.write(&[Catalog::new_session_key(&key)]).await?;
        }
        Ok(config_lock)
    }
}

impl ConfigLock<'_> {
    /// Writes the changes atomically.
    pub async fn write(&mut self, changes: &[Change]) -> Result<()> {
        self.write_to(&self.config_writer.catalog, changes).await
    }

    /// Changes a source's offsets, unless another worker leads by now.
    pub async fn write_offsets(
        &mut self,
        store: &OffsetStore,
        connector: &str,
        offsets: &[Offset],
    ) -> Result<()> {
        match self.config_writer.group {
            Some(_) => self.write_to(&store.store, &store.changes(connector, offsets)).await,
            None => store.put(connector, offsets).await,
        }
    }

    async fn write_to(&mut self, store: &Store<impl Fold>, changes: &[Change]) -> Result<()> {
        let (Some((member, config)), Some(topic), false) =
            (&self.config_writer.group, store.topic(), changes.is_empty())
        else {
            return store.write(changes).await;
        };
        // If this write fails or is cancelled, the next config lock reconnects, and so learns the
        // transaction's outcome.
        let (term, output) = self.output.take().ok_or_else(|| fenced_error(config))?;
        let outcome = tokio::select! {
            outcome = topic.write(&output, changes) => outcome,
            // The next leader decides the transaction's outcome.
            () = member.wait_for(|it| (it.term() != Some(term)).then_some(())) => return Err(fenced_error(config)),
        };
        match outcome {
            Ok(()) => *self.output = Some((term, output)),
            Err(error) if is_fencing(&error) => {
                tracing::warn!("{error}; asking the group who leads");
                member.with(Member::resign_leadership);
                return Err(fenced_error(config));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn is_fencing(error: &Error) -> bool {
    match error {
        Error::TransactionAborted { cause } | Error::TransactionStuck { cause, .. } => {
            is_fencing(cause)
        }
        _ => {
            matches!(error, Error::Fenced { .. })
                || error.code().is_some_and(|code| code.ends_transaction())
        }
    }
}

fn fenced_error(config: &OutputConfig) -> Error {
    let transactional_id =
        config.producer.transaction.as_ref().map(|it| it.id.clone()).unwrap_or_default();
    Error::Fenced { transactional_id, timed_out: false }
}
