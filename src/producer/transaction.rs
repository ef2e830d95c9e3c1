//! The requests that a transactional producer sends to its coordinator.
//!
//! Under KIP-890, a Produce request adds its own partitions, and each transaction has its own
//! epoch. Under the older protocol, AddPartitionsToTxn comes first and the epoch stays the same. A
//! request that timed out could then arrive during the next transaction, so the epoch is bumped
//! after any request that got no response.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::buffer::Buffer;
use super::calls::{Call, PollContext, TransactionCall, TransactionReply};
use super::markers::{MarkerStep, Markers};
use super::sequence::ProducerIdAndEpoch;
use super::settings::TransactionSettings;
use crate::cluster::Retry;
use crate::error::{Error, Result};
use crate::partition::{TopicPartition, numbers_by_topic};
use crate::wire::ErrorCode;
use crate::wire::messages::*;

/// The pause after CONCURRENT_TRANSACTIONS. The last transaction's markers are usually written
/// within this time.
const MARKER_PAUSE: Duration = Duration::from_millis(5);

/// A command from the producer's user. Only one runs at a time.
pub enum TransactionCommand {
    /// Adds offsets to the transaction. The request names the group, its member and the offsets. A
    /// failure does not abort the transaction.
    AddOffsets(TxnOffsetCommitRequest),
    /// Commits the transaction, or aborts it instead if a record has failed.
    Commit,
    Abort(Option<Error>),
    /// Writes the markers that an earlier holder of the transactional id may have lost.
    RepeatMarkers,
}

pub struct Transaction {
    settings: TransactionSettings,
    identity: ProducerIdAndEpoch,
    is_kip_890: bool,
    epoch: EpochState,
    progress: Progress,
    /// The markers of the transaction that has just ended, until they are known to be written. The
    /// commit or abort command completes only then.
    markers: Option<Markers>,
    command: Option<TransactionCommand>,
    result: Option<Result<()>>,
    asked: Option<Step>,
    retry: Retry,
}

#[derive(PartialEq)]
enum EpochState {
    Valid,
    /// A request got no response and may still arrive, so the epoch must be bumped when this
    /// transaction ends.
    BumpAfterTransaction,
    /// The epoch must be bumped before the next transaction begins.
    BumpNow,
    Fatal(Error),
}

/// What the coordinator may know of the open transaction.
#[derive(Default)]
struct Progress {
    began_at: Option<Instant>,
    partitions: BTreeSet<TopicPartition>,
    missing: BTreeSet<TopicPartition>,
    /// The leader epoch of each partition when its first records were written.
    leader_epochs: BTreeMap<TopicPartition, i32>,
    /// The consumer group that has been added to the transaction.
    group: Option<String>,
    /// When EndTxn was first sent for the transaction.
    ending_at: Option<Instant>,
}

enum Step {
    Renew,
    AddPartitions(BTreeSet<TopicPartition>),
    AddGroup,
    AddOffsets,
    Commit,
    Abort,
    Markers(MarkerStep),
}

impl Transaction {
    pub fn new(
        settings: TransactionSettings,
        identity: ProducerIdAndEpoch,
        is_kip_890: bool,
    ) -> Self {
        Self {
            settings,
            identity,
            is_kip_890,
            epoch: EpochState::Valid,
            progress: Progress::default(),
            markers: None,
            command: None,
            result: None,
            asked: None,
            retry: Retry::default(),
        }
    }

    /// Sets markers that must be written before any record is.
    /// [`TransactionCommand::RepeatMarkers`] waits for them.
    pub fn with_markers(self, markers: Option<Markers>) -> Self {
        Self { markers, ..self }
    }

    pub fn command(&mut self, command: TransactionCommand) {
        (self.command, self.result) = (Some(command), None);
    }

    pub fn take_result(&mut self) -> Option<Result<()>> {
        self.result.take()
    }

    /// Since when the coordinator has been failing.
    pub fn failing_since(&self) -> Option<Instant> {
        self.retry.failing_since()
    }

    /// The error, if any, that rules out all further transactions.
    pub fn fatal_error(&self) -> Option<&Error> {
        if let EpochState::Fatal(error) = &self.epoch { Some(error) } else { None }
    }

    /// Gives the producer id and epoch to write with, or `None` if the partition cannot be written
    /// to yet.
    pub fn admit(
        &mut self,
        at: &TopicPartition,
        leader_epoch: i32,
        now: Instant,
    ) -> Option<ProducerIdAndEpoch> {
        if !matches!(self.epoch, EpochState::Valid | EpochState::BumpAfterTransaction)
            || self.markers.is_some()
        {
            return None;
        }
        if !self.progress.partitions.contains(at) {
            if !self.is_kip_890 {
                self.progress.missing.insert(at.clone());
                return None;
            }
            self.progress.partitions.insert(at.clone());
        }
        self.progress.leader_epochs.entry(at.clone()).or_insert(leader_epoch);
        self.progress.began_at.get_or_insert(now);
        Some(self.identity)
    }

    /// Fails all buffered records if the transaction cannot commit. Once one record has failed, no
    /// other may be written.
    pub fn fail_buffer_if_aborting(&mut self, buffer: &mut Buffer, now: Instant) {
        if self.markers.is_some() {
            return;
        }
        if let (Some(TransactionCommand::Commit), Some(cause)) =
            (&self.command, &buffer.totals.failure)
        {
            self.command = Some(TransactionCommand::Abort(Some(cause.clone())));
        }
        let objection = if let Some(TransactionCommand::Abort(cause)) = &self.command {
            cause.as_ref()
        } else {
            None
        };
        let mut causes = buffer.totals.failure.iter().chain(objection);
        if self.fatal_error().is_none()
            && causes.any(|cause| self.was_ended_by_successor(cause, now))
        {
            self.epoch = self.fenced(now);
        }
        let cause = match (&self.epoch, &self.command, &buffer.totals.failure) {
            (EpochState::Fatal(error), ..) => error.clone(),
            (.., Some(cause)) | (_, Some(TransactionCommand::Abort(Some(cause))), _) => {
                cause.clone().aborted()
            }
            (_, Some(TransactionCommand::Abort(None)), _) => Error::aborted_before_commit(),
            _ => return,
        };
        self.progress.missing.clear();
        buffer.fail_all(&cause);
    }

    /// Sends the transaction's next request. `is_quiet` says that no Produce request is in flight.
    pub fn poll(&mut self, context: &mut PollContext, buffer: &mut Buffer, is_quiet: bool) {
        if self.asked.is_some() {
            return;
        }
        let has_begun = self.progress.began_at.is_some();
        let is_ready_to_end = self.command.is_some() && is_quiet && buffer.is_empty();
        let step = match (&self.epoch, &self.command) {
            (EpochState::Fatal(error), _) => return self.answer(Err(error.clone())),
            _ if let Some(markers) = &self.markers => Step::Markers(markers.step),
            (_, Some(TransactionCommand::RepeatMarkers)) => return self.answer(Ok(())),
            (_, Some(TransactionCommand::Commit | TransactionCommand::Abort(_)))
                if is_ready_to_end && !has_begun =>
            {
                self.end(buffer);
                return self.poll(context, buffer, is_quiet);
            }
            (EpochState::BumpNow, _) => Step::Renew,
            _ if !self.progress.missing.is_empty() => {
                Step::AddPartitions(self.progress.missing.clone())
            }
            (_, Some(TransactionCommand::AddOffsets(_)))
                if self.is_kip_890 || self.progress.group.is_some() =>
            {
                Step::AddOffsets
            }
            (_, Some(TransactionCommand::AddOffsets(_))) => Step::AddGroup,
            (_, Some(TransactionCommand::Commit)) if is_ready_to_end => Step::Commit,
            (_, Some(TransactionCommand::Abort(_))) if is_ready_to_end => Step::Abort,
            _ => return,
        };
        if self.retry.is_due(context) {
            if !matches!(step, Step::Renew | Step::Markers(_)) {
                self.progress.began_at.get_or_insert(context.now);
            }
            match step {
                Step::AddOffsets => self.progress.group = Some(self.offsets().group_id),
                Step::Commit | Step::Abort => {
                    _ = self.progress.ending_at.get_or_insert(context.now)
                }
                _ => {}
            }
            context.send(Call::Transaction(self.call_for(&step)));
            self.asked = Some(step);
        }
    }

    fn offsets(&self) -> TxnOffsetCommitRequest {
        match &self.command {
            Some(TransactionCommand::AddOffsets(request)) => request.clone(),
            _ => TxnOffsetCommitRequest::default(),
        }
    }

    fn call_for(&self, step: &Step) -> TransactionCall {
        let ProducerIdAndEpoch { producer_id, epoch: producer_epoch } = self.identity;
        let (transactional_id, is_kip_890) = (|| self.settings.id.clone(), self.is_kip_890);
        let add_partitions = |partitions: &BTreeSet<TopicPartition>| {
            TransactionCall::AddPartitions(AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: transactional_id(),
                v3_and_below_producer_id: producer_id,
                v3_and_below_producer_epoch: producer_epoch,
                v3_and_below_topics: numbers_by_topic(partitions)
                    .map(|(name, partitions)| TxnTopic { name: name.into(), partitions })
                    .collect(),
            })
        };
        let add_group = |group_id| {
            TransactionCall::AddGroup(AddOffsetsToTxnRequest {
                transactional_id: transactional_id(),
                producer_id,
                producer_epoch,
                group_id,
            })
        };
        let end = |identity: ProducerIdAndEpoch, committed| {
            TransactionCall::End(EndTxnRequest {
                transactional_id: transactional_id(),
                producer_id: identity.producer_id,
                producer_epoch: identity.epoch,
                committed,
                is_kip_890,
            })
        };
        match step {
            Step::Renew => TransactionCall::Renew(InitProducerIdRequest {
                producer_id,
                producer_epoch,
                ..self.settings.first_request()
            }),
            Step::AddPartitions(partitions) => add_partitions(partitions),
            Step::AddGroup => add_group(self.offsets().group_id),
            Step::AddOffsets => TransactionCall::AddOffsets(TxnOffsetCommitRequest {
                transactional_id: transactional_id(),
                producer_id,
                producer_epoch,
                is_kip_890,
                ..self.offsets()
            }),
            Step::Commit | Step::Abort => end(self.identity, matches!(step, Step::Commit)),
            Step::Markers(step) => {
                let markers = self.markers.as_ref().expect("the step was taken from them");
                let partitions = markers.partitions.keys();
                match step {
                    MarkerStep::Confirm(identity) => end(*identity, markers.is_commit),
                    MarkerStep::AwaitLeaders => TransactionCall::CheckLeaders(
                        partitions.cloned().collect(),
                        markers.group.clone(),
                    ),
                    MarkerStep::AddPartitions => add_partitions(&partitions.cloned().collect()),
                    MarkerStep::AddGroup => add_group(markers.group.clone().unwrap_or_default()),
                    MarkerStep::End => end(self.identity, markers.is_commit),
                }
            }
        }
    }

    pub fn handle(&mut self, reply: Result<TransactionReply>, buffer: &mut Buffer, now: Instant) {
        let Some(step) = self.asked.take() else { return };
        match reply {
            Ok(reply) => {
                let asked_as = self.identity;
                match (reply, &mut self.markers) {
                    _ if matches!(step, Step::Markers(MarkerStep::Confirm(_))) => {}
                    (TransactionReply::Next(identity), _) => self.identity = identity,
                    (TransactionReply::Leaders(metadata), Some(markers)) => {
                        buffer.wants_metadata |= markers.note_leaders(&metadata);
                    }
                    _ => {}
                }
                self.succeed(step, asked_as, buffer, now);
            }
            Err(error) => {
                if error.code().is_none() && !self.is_kip_890 && self.epoch == EpochState::Valid {
                    self.epoch = EpochState::BumpAfterTransaction;
                }
                let failing_for = self.retry.failing_for(now);
                let is_writing_markers = error.code() == Some(ErrorCode::CONCURRENT_TRANSACTIONS);
                if let Some(markers) = self.markers.as_mut().filter(|_| !is_writing_markers) {
                    markers.note_outage();
                }
                if is_writing_markers && failing_for < 20 * MARKER_PAUSE {
                    return self.retry.wait(now, MARKER_PAUSE);
                }
                if error.is_retriable() && failing_for < buffer.settings.delivery_timeout {
                    buffer.totals.stats.retries += 1;
                    return buffer.totals.warning_limiter.retrying(&mut self.retry, &error, now);
                }
                self.fail(step, error, buffer, now);
            }
        }
        self.retry.reset();
    }

    fn succeed(
        &mut self,
        step: Step,
        asked_as: ProducerIdAndEpoch,
        buffer: &mut Buffer,
        now: Instant,
    ) {
        match step {
            Step::Renew => self.epoch = EpochState::Valid,
            Step::AddPartitions(added) => {
                self.progress.missing.retain(|at| !added.contains(at));
                self.progress.partitions.extend(added);
            }
            Step::AddGroup => self.progress.group = Some(self.offsets().group_id),
            Step::AddOffsets => self.answer(Ok(())),
            Step::Commit | Step::Abort => {
                let is_abort = matches!(step, Step::Abort);
                // After an abort, nobody knows which sequences the brokers expect.
                if self.epoch == EpochState::BumpAfterTransaction || (is_abort && !self.is_kip_890)
                {
                    self.epoch = EpochState::BumpNow;
                }
                buffer.totals.stats.commits += u64::from(!is_abort);
                buffer.totals.stats.aborts += u64::from(is_abort);
                // The coordinator aborts a transaction that has timed out, at an unknown time.
                let asked_at =
                    self.progress.ending_at.filter(|_| !(is_abort && self.has_timed_out(now)));
                let Progress { leader_epochs, group, .. } = std::mem::take(&mut self.progress);
                self.markers = Some(
                    Markers::in_doubt(!is_abort, leader_epochs, group)
                        .under_way(asked_as, asked_at),
                );
            }
            Step::Markers(_) => {
                self.markers = self.markers.take().and_then(|it| it.advance(asked_as, now));
                if self.markers.is_none() {
                    self.end(buffer);
                }
            }
        }
    }

    /// Handles a step that has failed for good. A write or an offset commit is also refused when
    /// its transaction has merely timed out, so only the attempt to abort shows whether this
    /// producer can go on.
    fn fail(&mut self, step: Step, error: Error, buffer: &mut Buffer, now: Instant) {
        let is_fenced = matches!(
            error.code(),
            Some(ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH)
        );
        let is_over = error.code().is_some_and(ErrorCode::ends_transaction);
        match step {
            Step::AddPartitions(_) => buffer.totals.fail(0, &error),
            Step::AddGroup | Step::AddOffsets => self.answer(Err(error)),
            // The transaction's outcome is already decided. If markers are missing, the next
            // producer with this transactional id writes them.
            Step::Markers(step) => {
                self.markers = None;
                match step {
                    _ if is_fenced => self.epoch = self.fenced(now),
                    MarkerStep::Confirm(_) if is_over => {}
                    _ => {
                        tracing::warn!(
                            "{error}; readers may stop at the last transaction until a writer with transactional id {:?} connects",
                            self.settings.id
                        );
                        self.epoch = EpochState::Fatal(Error::TransactionStuck {
                            cause: error.into(),
                            may_be_committed: false,
                        })
                    }
                }
                if !matches!(self.command, Some(TransactionCommand::RepeatMarkers)) {
                    self.end(buffer);
                }
            }
            _ if is_fenced => self.epoch = self.fenced(now),
            Step::Commit if is_over => self.command = Some(TransactionCommand::Abort(Some(error))),
            // The coordinator has nothing to abort.
            Step::Abort if is_over => {
                self.epoch = EpochState::BumpNow;
                self.end(buffer);
            }
            Step::Renew | Step::Commit | Step::Abort => {
                let may_be_committed = matches!(step, Step::Commit);
                self.epoch = EpochState::Fatal(Error::TransactionStuck {
                    cause: error.into(),
                    may_be_committed,
                });
            }
        }
    }

    fn has_timed_out(&self, now: Instant) -> bool {
        self.progress.began_at.is_some_and(|at| now >= at + self.settings.timeout)
    }

    /// Whether `cause` shows that a newer producer has fenced this one. This producer must then not
    /// abort: under KIP-890, the abort would give it the very epoch that was meant to fence it.
    fn was_ended_by_successor(&self, cause: &Error, now: Instant) -> bool {
        use ErrorCode as E;
        let is_ended = matches!(
            cause.code(),
            Some(E::INVALID_PRODUCER_EPOCH | E::PRODUCER_FENCED | E::INVALID_TXN_STATE)
        );
        self.is_kip_890 && is_ended && !self.has_timed_out(now)
    }

    fn fenced(&self, now: Instant) -> EpochState {
        EpochState::Fatal(Error::Fenced {
            transactional_id: self.settings.id.clone(),
            timed_out: self.has_timed_out(now),
        })
    }

    fn end(&mut self, buffer: &mut Buffer) {
        (self.progress, buffer.totals.failure) = (Progress::default(), None);
        self.result = self.command.take().map(|command| match command {
            TransactionCommand::Abort(Some(cause)) => Err(cause.aborted()),
            _ => Ok(()),
        });
    }

    fn answer(&mut self, result: Result<()>) {
        if self.command.take().is_some() {
            self.result = Some(result);
        }
    }
}

impl TransactionSettings {
    /// The InitProducerId request that fences every earlier producer with this transactional id,
    /// and aborts any transaction that they left open.
    pub fn first_request(&self) -> InitProducerIdRequest {
        InitProducerIdRequest {
            transactional_id: Some(self.id.clone()),
            transaction_timeout_ms: self.timeout.as_millis() as i32,
            ..InitProducerIdRequest::default()
        }
    }
}
