//! The consumer's guarantees, checked from outside it.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use crate::testing::model::Log;
use crate::wire::messages::OffsetCommitPartition;

/// Identifies one run of a member, so that it differs from an earlier member in the same seat.
pub type MemberId = usize;

/// A record's value, which no other record has, not even one at the same offset.
pub type RecordId = u64;

#[derive(Default)]
pub struct Checker {
    /// The records that were acked at least once, or skipped by a seek.
    done: BTreeSet<RecordId>,
    /// The member that the coordinator last assigned each partition to.
    owners: BTreeMap<i32, MemberId>,
    commits: BTreeMap<i32, i64>,
    /// For each member and partition, the lowest offset that the member had a reason to rewind to,
    /// and when it last had such a reason.
    allowed_rewinds: BTreeMap<(MemberId, i32), (i64, Instant)>,
}

pub fn id_of(value: &[u8]) -> RecordId {
    RecordId::from_be_bytes(value.try_into().expect("every value is an id"))
}

impl Checker {
    pub fn acked(&mut self, ids: impl IntoIterator<Item = RecordId>) {
        self.done.extend(ids);
    }

    pub fn assigned(&mut self, member: MemberId, partition: i32) {
        self.owners.insert(partition, member);
    }

    pub fn went_back(&mut self, member: MemberId, partition: i32, offset: i64, now: Instant) {
        let excuse = self.allowed_rewinds.entry((member, partition)).or_insert((offset, now));
        *excuse = (excuse.0.min(offset), now);
    }

    /// Checks a commit that was sent at `sent_at`, and that the coordinator has now stored.
    pub fn committed(
        &mut self,
        member: MemberId,
        commit: &OffsetCommitPartition,
        sent_at: Instant,
        log: &Log,
    ) {
        let OffsetCommitPartition { partition_index: partition, committed_offset: offset, .. } =
            *commit;
        assert_eq!(
            self.owners.get(&partition),
            Some(&member),
            "partition {partition} has two committing owners"
        );

        // A consumer that resumes from this commit goes back to the end of its leader epoch, if
        // that is lower.
        let epoch_end =
            Some(commit.committed_leader_epoch).filter(|it| *it >= 0).and_then(|it| log.end_of(it));
        let resume = epoch_end.map_or(offset, |end| end.end_offset.min(offset));
        assert_eq!(
            self.first_unacked(log).filter(|it| *it < resume),
            None,
            "commit {offset} of partition {partition} passes an unacked row"
        );

        let excuse = self.allowed_rewinds.get(&(member, partition)).copied();
        let before = self.commits.insert(partition, offset);
        let lowest = [before, excuse.map(|it| it.0)].into_iter().flatten().min();
        assert!(
            before.is_none() || Some(offset) >= lowest,
            "the commit of partition {partition} fell from {before:?} to {offset}"
        );
        if excuse.is_some_and(|(_, since)| since < sent_at) {
            self.allowed_rewinds.remove(&(member, partition));
        }
    }

    pub fn first_unacked(&self, log: &Log) -> Option<i64> {
        log.records()
            .find(|record| !self.done.contains(&id_of(record.value.as_deref().unwrap_or_default())))
            .map(|it| it.offset)
    }
}
