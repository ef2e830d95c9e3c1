//! Acquiring and releasing partitions, under one set of rules for every group protocol.
//!
//! A revoked partition stops delivering at once, waits for its open acks, commits, and is then
//! released. A lost partition is released at once and commits nothing.

use std::collections::BTreeSet;

use super::calls::PollContext;
use super::offsets::{Committer, OutputOffsets, SinkOffsets};
use super::partition::{Partition, Revocation};
use super::state::ConsumerState;
use crate::partition::TopicPartition;

impl ConsumerState {
    /// Brings the owned partitions a step nearer to `target`.
    pub fn reconcile(
        &mut self,
        target: &BTreeSet<TopicPartition>,
        committer: &mut Committer,
        context: &mut PollContext,
    ) {
        let topics = &self.topics.metadata.topics;
        let outlived: Vec<_> = (self.partitions.iter())
            .filter(|(at, it)| {
                topics.get(&at.topic).is_some_and(|now| it.topic_id.is_replaced_by(now.id))
            })
            .map(|(at, _)| at.clone())
            .collect();
        outlived.iter().for_each(|at| self.lose(at, committer));

        // Usually nothing has changed, and checking that takes one pass and no lookups.
        let kept = self.partitions.iter().filter(|(_, it)| it.revocation.is_none());
        if self.partitions.len() == target.len() && kept.map(|(at, _)| at).eq(target) {
            return;
        }

        for at in self.revoke_all_but(target, context) {
            if self.release(&at) {
                tracing::warn!(
                    "{at} was revoked before its offset could be committed; rows may come again"
                );
                committer.note_uncommitted(&at, "was revoked before a commit succeeded");
            }
        }
        if self.partitions.is_empty() && self.former.is_empty() {
            self.plan.commits.retain(|at, _| !target.contains(at));
        }
        for at in target {
            if !self.partitions.contains_key(at) {
                self.adopt(at);
            }
        }
    }

    pub fn lose_all(&mut self, committer: &mut Committer) {
        let owned: Vec<_> = self.partitions.keys().cloned().collect();
        owned.iter().for_each(|at| self.lose(at, committer));
    }

    fn lose(&mut self, at: &TopicPartition, committer: &mut Committer) {
        self.inbox.lost(at);
        if self.release(at) {
            committer.note_uncommitted(at, "was lost");
        }
    }

    fn adopt(&mut self, at: &TopicPartition) {
        if self.topics.metadata.placement(at).is_none() {
            // The partition is not in our metadata, so whoever assigned it has newer metadata.
            return self.topics.refresh_soon();
        }
        let topic_id = self.topics.metadata.topics[&at.topic].id;
        let output_offsets = if self.settings.awaits_output_offsets {
            OutputOffsets::Awaited
        } else {
            OutputOffsets::Given(SinkOffsets::default())
        };
        self.partitions
            .insert(at.clone(), Partition::new(topic_id, self.plan.end_of(at), output_offsets));
        self.inbox.assigned(at.clone());
    }

    /// Starts or advances the revocation of every partition that is not in `target`. Gives the
    /// partitions whose revocation is complete.
    fn revoke_all_but(
        &mut self,
        target: &BTreeSet<TopicPartition>,
        context: &mut PollContext,
    ) -> Vec<TopicPartition> {
        let mut complete = Vec::new();
        for (at, partition) in &mut self.partitions {
            if partition.revocation.is_none() && !target.contains(at) {
                partition.revocation =
                    Some(Revocation::Flushing(context.now + self.settings.revoke_timeout));
                partition.redirect(partition.lookup.filter(|_| partition.is_seeking()));
                self.inbox.revoking(at);
            }
            if let Some(Revocation::Flushing(deadline)) = partition.revocation
                && (!partition.ledger.has_open_acks() || context.reached(deadline))
            {
                if partition.ledger.has_open_acks() {
                    tracing::warn!(
                        "rows of {at} were not acked within `revoke_timeout_ms`, and will come again"
                    );
                }
                partition.revocation =
                    Some(Revocation::Committing(context.now + self.settings.request_timeout));
            }
            if let Some(Revocation::Committing(deadline)) = partition.revocation {
                let can_commit =
                    self.settings.commits() && self.topics.metadata.placement(at).is_some();
                let is_committed = !partition.has_uncommitted() && !partition.is_seeking();
                if !can_commit || is_committed || context.reached(deadline) {
                    complete.push(at.clone());
                }
            }
        }
        complete
    }

    /// Releases the partition, which voids its open acks. Gives whether acked offsets stay
    /// uncommitted.
    fn release(&mut self, at: &TopicPartition) -> bool {
        let Some(partition) = self.partitions.remove(at) else { return false };
        self.inbox.forget_errors_of(at);
        if let Some(frontier) = partition.ledger.frontier() {
            self.former.insert(at.clone(), (partition.topic_id, frontier));
        }
        self.settings.commits() && (partition.has_uncommitted() || partition.is_seeking())
    }
}
