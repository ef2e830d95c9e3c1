//! The producer's state machine: the poll that runs all its parts, and the methods for its user.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::buffer::{Appender, Buffer};
use super::calls::{Call, PollContext, Reply};
use super::queue::Queue;
use super::receipt::Receipt;
use super::sender::Sender;
use super::session::Session;
use super::{Settings, TransactionCommand};
use crate::cluster::{Machine, Metadata, Retry};
use crate::error::{Error, Result};
use crate::metrics::OutputStats;

/// A caller that never fills the buffer is still made to wait for a poll this often. On a
/// single-threaded runtime, its batches are only sent while it waits.
const YIELD_INTERVAL: Duration = Duration::from_millis(1);

pub struct Producer {
    pub(super) buffer: Buffer,
    session: Session,
    sender: Sender,
    metadata: MetadataWatch,
    lifecycle: Lifecycle,
    needs_poll: bool,
    /// Since when a new batch has been waiting for a poll.
    awaits_poll_since: Option<Instant>,
}

#[derive(PartialEq)]
enum Lifecycle {
    Open,
    /// The producer accepts no more records, and closes once the buffered ones are confirmed.
    Draining,
    Closed,
}

struct MetadataWatch {
    is_asked: bool,
    refreshed_at: Instant,
    pace: Retry,
}

impl Machine for Producer {
    type Call = Call;
    type Reply = Reply;

    fn poll(&mut self, context: &mut PollContext) {
        self.awaits_poll_since = None;
        let Self { buffer, session, sender, .. } = self;
        Sender::expire(context, buffer);
        if let Session::Transactional(transaction) = session {
            transaction.fail_buffer_if_aborting(buffer, context.now);
        }
        buffer.totals.weight = buffer.queues().map(|queue| Queue::weight(queue)).sum();
        sender.poll(context, buffer, session);
        match session {
            Session::Plain => {}
            Session::Idempotent(idempotence) => idempotence.poll(context),
            Session::Transactional(transaction) => {
                transaction.poll(context, buffer, sender.is_quiet())
            }
        }
        self.metadata.poll(context, buffer);
        if self.lifecycle == Lifecycle::Draining && buffer.is_empty() {
            self.lifecycle = Lifecycle::Closed;
        }
    }

    fn handle(&mut self, reply: Reply, now: Instant) {
        let buffer = &mut self.buffer;
        match (reply, &mut self.session) {
            (Reply::Metadata(reply), _) => self.metadata.handle(reply, buffer, now),
            (Reply::Produce(flight, reply), _) => self.sender.handle(flight, reply, buffer, now),
            (Reply::NewId(reply), Session::Idempotent(it)) => {
                it.handle(reply, &mut buffer.totals, now)
            }
            (Reply::Transaction(reply), Session::Transactional(it)) => {
                it.handle(reply, buffer, now)
            }
            (Reply::NewId(_) | Reply::Transaction(_), _) => {}
        }
    }

    fn take_needs_poll(&mut self) -> bool {
        std::mem::take(&mut self.needs_poll)
    }

    fn is_closed(&self) -> bool {
        self.lifecycle == Lifecycle::Closed
    }

    fn abandon(&mut self, _: Instant) {
        self.buffer.fail_all(&Error::Closed);
        self.lifecycle = Lifecycle::Closed;
    }
}

impl Producer {
    pub(super) fn new(settings: Arc<Settings>, session: Session, now: Instant) -> Self {
        Self {
            buffer: Buffer::new(settings),
            session,
            sender: Sender::default(),
            metadata: MetadataWatch { is_asked: false, refreshed_at: now, pace: Retry::default() },
            lifecycle: Lifecycle::Open,
            needs_poll: false,
            awaits_poll_since: None,
        }
    }

    /// The topic's number of partitions, or 0 if its metadata has not been fetched.
    pub fn partition_count(&self, topic: &str) -> usize {
        self.buffer.topics.get(topic).map_or(0, |topic| topic.partition_count)
    }

    /// Calls `fill` to add records. Gives `None`, and adds nothing, if the caller must first wait
    /// for a poll.
    pub fn append(
        &mut self,
        topic: &str,
        receipt: &Arc<Receipt>,
        fill: impl FnOnce(&mut Appender<'_>),
    ) -> Option<Result<()>> {
        if let Err(error) = self.check() {
            return Some(Err(error));
        }
        let now = Instant::now();
        if self.buffer.is_full()
            || self.awaits_poll_since.is_some_and(|since| now >= since + YIELD_INTERVAL)
        {
            return None;
        }
        let serial = self.buffer.totals.serial;
        let appender = self.buffer.appender(topic, receipt.clone(), now);
        let outcome = appender.map(|mut appender| fill(&mut appender));
        // Records that join open batches change no deadline, so they need no poll.
        if self.buffer.totals.serial != serial || self.buffer.is_full() || self.check().is_err() {
            self.needs_poll = true;
            self.awaits_poll_since.get_or_insert(now);
        }
        Some(outcome)
    }

    /// Fails if the producer is closed, or if its transaction has failed.
    pub fn check(&self) -> Result<()> {
        if self.lifecycle != Lifecycle::Open {
            return Err(Error::Closed);
        }
        let Session::Transactional(transaction) = &self.session else { return Ok(()) };
        let doom = || self.buffer.totals.failure.clone().map(Error::aborted);
        transaction.fatal_error().cloned().or_else(doom).map_or(Ok(()), Err)
    }

    /// Makes the buffered batches ready to send without lingering. Gives the mark to pass to
    /// [`Self::flushed`].
    pub fn flush(&mut self) -> u64 {
        (self.buffer.flush_mark, self.needs_poll) = (self.buffer.totals.serial, true);
        self.buffer.flush_mark
    }

    /// Gives `None` until every batch up to `mark` is done. It then gives an error only if the
    /// transaction cannot go on; the receipts report the failures of records.
    pub fn flushed(&mut self, mark: u64) -> Option<Result<()>> {
        self.buffer.is_done_with(mark).then(|| match self.session {
            Session::Transactional(_) => self.check(),
            _ => Ok(()),
        })
    }

    pub(super) fn command(&mut self, command: TransactionCommand) {
        self.flush();
        if let Session::Transactional(transaction) = &mut self.session {
            transaction.command(command);
        }
    }

    pub(super) fn take_result(&mut self) -> Option<Result<()>> {
        let Session::Transactional(transaction) = &mut self.session else { return Some(Ok(())) };
        transaction
            .take_result()
            .or((self.lifecycle == Lifecycle::Closed).then_some(Err(Error::Closed)))
    }

    pub fn close(&mut self) {
        self.flush();
        if self.lifecycle == Lifecycle::Open {
            self.lifecycle = Lifecycle::Draining;
        }
    }

    #[cfg(feature = "testing")]
    pub fn start_sequences_at(&mut self, sequence: i32) {
        for queue in self.buffer.queues() {
            self.session.stamp(queue, Instant::now());
            queue.sequence.advance(sequence as usize);
        }
    }

    /// Since when writes have been failing, if they are.
    pub fn failing_since(&mut self) -> Option<Instant> {
        let of_coordinator = match &self.session {
            Session::Transactional(transaction) => transaction.failing_since(),
            _ => None,
        };
        let of_queues = self.buffer.queues().filter_map(|queue| match queue.leader {
            Some(_) => queue.retry.failing_since(),
            None => queue.oldest().map(|(_, opened_at)| opened_at),
        });
        of_queues.chain(of_coordinator).min()
    }

    pub fn stats(&self) -> OutputStats {
        OutputStats { buffered_bytes: self.buffer.totals.weight as u64, ..self.buffer.totals.stats }
    }
}

impl MetadataWatch {
    fn poll(&mut self, context: &mut PollContext, buffer: &mut Buffer) {
        let is_due = buffer.wants_metadata
            || context.reached(self.refreshed_at + buffer.settings.metadata_max_age);
        if is_due && !self.is_asked && self.pace.is_due(context) {
            if !buffer.wants_metadata {
                self.pace.reset();
            }
            (self.is_asked, buffer.wants_metadata) = (true, false);
            context
                .send(Call::Metadata(buffer.topics.keys().map(|name| name.to_string()).collect()));
        }
    }

    fn handle(&mut self, reply: Result<Metadata>, buffer: &mut Buffer, now: Instant) {
        self.is_asked = false;
        match reply {
            Ok(metadata) => {
                buffer.learn(metadata);
                self.refreshed_at = now;
                self.pace.back_off(now);
            }
            Err(error) => {
                buffer.wants_metadata = true;
                buffer.totals.warning_limiter.retrying(&mut self.pace, &error, now);
            }
        }
    }
}
