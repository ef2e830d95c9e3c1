//! Handing offsets to an output's transaction, under `transactional_offsets`.
//!
//! The coordinator's check of the generation does not prove that this member may still commit the
//! rows, because a partition can have moved to another member and come back. Only the rows'
//! segments show that, by being void.

use std::collections::BTreeMap;

use super::offsets::CommitState;
use super::{Consumer, Segment};
use crate::error::Error;
use crate::partition::by_topic;
use crate::wire::messages::{TxnOffsetCommitRequest, TxnOffsetTopic};

/// What a transaction that holds some rows may commit.
pub enum CommitOffer {
    /// The transaction must never commit: some of its rows will be delivered again, to this member
    /// or to another.
    Void,
    /// The transaction cannot commit yet, for this reason.
    Early(&'static str),
    /// The transaction can commit its rows without offsets, as no offset has moved.
    Nothing,
    Offsets(TxnOffsetCommitRequest),
}

impl Consumer {
    /// Whether the output should commit a transaction now, even if its rows are recent or it has
    /// none. That is so when offsets are due, or when it holds rows during a revocation.
    pub fn wants_transaction(&self, holds_rows: bool) -> bool {
        let is_revoking = || self.state.partitions.values().any(|it| it.revocation.is_some());
        self.committer.awaits_transaction || (holds_rows && is_revoking())
    }

    /// Gives the offsets for a transaction that holds the rows of `held`. They are the frontiers as
    /// they would be with `held` acked, and they must lie beyond all of those rows.
    pub fn offer(&mut self, held: &[&Segment]) -> CommitOffer {
        if !held.iter().all(|segment| segment.is_whole()) {
            return CommitOffer::Void;
        }
        let mut by_partition: BTreeMap<_, Vec<_>> = BTreeMap::new();
        held.iter().for_each(|it| by_partition.entry(&it.partition).or_default().push(*it));

        let metadata = &self.state.topics.metadata;
        let mut moved = Vec::new();
        for (at, partition) in &mut self.state.partitions {
            let held = by_partition.remove(at).unwrap_or_default();
            let Some(frontier) = partition.ledger.frontier_with(&held) else { continue };
            if held.iter().any(|segment| segment.offsets.end > frontier) {
                return CommitOffer::Early("earlier rows of its input are not settled");
            }
            if partition.differs_from_commit(frontier) && metadata.placement(at).is_some() {
                moved.push((at, partition, frontier));
            }
        }
        let identity = match self.membership.identity() {
            _ if moved.is_empty() => return CommitOffer::Nothing,
            Some(identity) => identity,
            None => return CommitOffer::Early("its input is outside the group"),
        };
        let offsets = moved.into_iter().map(|(at, partition, frontier)| {
            (at, partition.begin_commit(at, frontier, metadata.cluster_id.as_deref()).into())
        });
        let topic =
            |(name, partitions): (&str, _)| TxnOffsetTopic { name: name.into(), partitions };
        CommitOffer::Offsets(TxnOffsetCommitRequest {
            group_id: self.state.settings.group.clone().unwrap_or_default(),
            generation_id: identity.generation,
            member_id: identity.member_id,
            group_instance_id: identity.instance_id,
            topics: by_topic(offsets).map(topic).collect(),
            ..TxnOffsetCommitRequest::default()
        })
    }

    /// Records the outcome of the transaction that was offered offsets. Its rows are acked or
    /// undone.
    pub fn close_offer(&mut self, is_committed: bool) {
        for partition in self.state.partitions.values_mut() {
            if let CommitState::InFlight(offset) = partition.commit {
                partition.commit =
                    if is_committed { CommitState::Stored(offset) } else { CommitState::Unknown };
            }
        }
        self.committer.awaits_transaction &= !is_committed;
        self.needs_poll = true;
    }

    /// Rewinds the partitions, so that every row that is neither settled nor in `held` is read
    /// again.
    pub fn rewind_unsettled(&mut self, held: &[&Segment]) {
        for (at, partition) in &mut self.state.partitions {
            let held: Vec<_> =
                held.iter().copied().filter(|it| it.partition == *at && it.is_whole()).collect();
            let ends = held.iter().map(|segment| segment.offsets.end);
            let start =
                partition.ledger.frontier_with(&held).map(|frontier| ends.fold(frontier, i64::max));
            if let Some(start) = start.filter(|start| *start < partition.ledger.position()) {
                partition.ledger.rewind(start);
                partition.redirect(None);
            }
        }
        self.needs_poll = true;
    }

    pub fn report(&mut self, error: Error) {
        self.state.inbox.report(error);
        self.needs_poll = true;
    }

    /// Whether each topic that is read has this many partitions.
    pub fn has_partition_count(&self, count: usize) -> bool {
        let topics = &self.state.topics;
        let mut read =
            topics.subscribed.iter().filter_map(|name| topics.metadata.topics.get(name.as_str()));
        read.all(|topic| topic.partitions.len() == count)
    }

    pub fn cluster_id(&self) -> Option<String> {
        self.state.topics.metadata.cluster_id.clone()
    }

    /// Fails the input because its output is closed or has failed, so that nothing can be committed
    /// any more. The partitions are released, and the reader gets `cause` as an error.
    pub fn lose_output(&mut self, cause: Error) {
        self.state.inbox.fail_for_good(cause);
        self.needs_poll = true;
    }
}
