//! Handing offsets to an output's transaction, under `transactional_offsets`.
//!
//! The group's check of the generation does not show that the rows are still this member's: a
//! partition can have been elsewhere and come back. Only the segments know.

use std::collections::BTreeMap;

use super::offsets::CommitState;
use super::{Consumer, Segment};
use crate::error::Error;
use crate::partition::by_topic;
use crate::wire::messages::{TxnOffsetCommitRequest, TxnOffsetTopic};

/// What a transaction that holds some rows may commit.
pub enum CommitOffer {
    /// Nothing ever: some of the rows will be delivered again, here or elsewhere.
    Void,
    /// Nothing yet, for this reason.
    Early(&'static str),
    /// The rows alone, as no offset has moved.
    Nothing,
    Offsets(TxnOffsetCommitRequest),
}

impl Consumer {
    /// Whether a transaction is due although its rows are young, or although it has none.
    pub fn wants_transaction(&self, holds_rows: bool) -> bool {
        let is_revoking = || self.state.partitions.values().any(|it| it.revocation.is_some());
        self.committer.awaits_transaction || (holds_rows && is_revoking())
    }

    /// The frontiers as they would be with `held` acked, if they lie beyond all of its rows.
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

    /// The transaction has ended, and its rows are acked or undone.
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

    /// Has every row read again that is neither settled nor among `held`.
    pub fn recall(&mut self, held: &[&Segment]) {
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

    /// The output is closed or has failed, so nothing can be committed any more. The partitions are
    /// let go, and the reader hears why.
    pub fn lose_output(&mut self, cause: Error) {
        self.state.inbox.fail_for_good(cause);
        self.needs_poll = true;
    }
}
