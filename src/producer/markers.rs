//! Making sure that a transaction's markers reach its partitions.
//!
//! A coordinator writes no marker to a partition that has no leader at that moment, because it
//! assumes that the partition was deleted. That happens in a one-broker cluster while the broker
//! restarts. The transaction then stays open in the partition, and the producer's next marker
//! decides its records: a commit would make aborted records visible, and an abort would hide
//! committed ones.
//!
//! So the producer waits until the coordinator has finished, and asks it for the partitions'
//! leaders. If an outage may have got in the way, it then runs an empty transaction with the same
//! partitions and the same outcome. That writes the missing markers, and changes nothing where none
//! is missing.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::sequence::ProducerIdAndEpoch;
use crate::cluster::Metadata;
use crate::partition::TopicPartition;

/// A broker cannot die and lose its partitions in less time than this.
const SHORTEST_OUTAGE: Duration = Duration::from_secs(2);

/// The markers of a transaction whose outcome is decided.
pub struct Markers {
    pub is_commit: bool,
    /// The transaction's partitions, each with a leader epoch that it had before EndTxn was sent.
    pub partitions: BTreeMap<TopicPartition, i32>,
    /// The group whose offsets the transaction holds.
    pub group: Option<String>,
    pub step: MarkerStep,
    rewrite: Rewrite,
}

/// What decides whether the markers are written again, once the coordinator has finished.
enum Rewrite {
    Always,
    /// The markers are written again if the coordinator took long since the first EndTxn, which was
    /// sent at this time. A coordinator that restarts goes by old metadata, so the leader epochs
    /// alone would not reveal the outage.
    IfSlow(Instant),
    /// The markers are already being written again, and are only repeated if a step fails. Slowness
    /// does not count here, or a cluster that is always slow would never get past the transaction.
    IfFailing,
}

/// The next request to make.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum MarkerStep {
    /// Send the last EndTxn again, under the identity that it had. The coordinator answers
    /// CONCURRENT_TRANSACTIONS until it has finished.
    Confirm(ProducerIdAndEpoch),
    /// Ask the transaction coordinator until it knows a leader for each partition, and a
    /// coordinator for the group.
    AwaitLeaders,
    AddPartitions,
    AddGroup,
    End,
}

impl Markers {
    /// Creates the state for markers that may be missing, and so will be written again.
    pub fn in_doubt(
        is_commit: bool,
        partitions: BTreeMap<TopicPartition, i32>,
        group: Option<String>,
    ) -> Self {
        Self {
            is_commit,
            partitions,
            group,
            step: MarkerStep::AwaitLeaders,
            rewrite: Rewrite::Always,
        }
    }

    /// Notes that the coordinator is writing the markers, after an EndTxn under this identity.
    /// `asked_at` is when that EndTxn was first sent, or `None` if the coordinator may have ended
    /// the transaction before then.
    pub fn under_way(self, identity: ProducerIdAndEpoch, asked_at: Option<Instant>) -> Self {
        let rewrite = asked_at.map_or(Rewrite::Always, Rewrite::IfSlow);
        Self { step: MarkerStep::Confirm(identity), rewrite, ..self }
    }

    /// Moves to the next step after the current one has succeeded under `identity`. Gives `None`
    /// once the markers are known to be written.
    pub fn advance(mut self, identity: ProducerIdAndEpoch, now: Instant) -> Option<Self> {
        use MarkerStep::*;
        self.step = match self.step {
            Confirm(_) => AwaitLeaders,
            AwaitLeaders if !self.is_in_doubt(now) => return None,
            AwaitLeaders if !self.partitions.is_empty() => AddPartitions,
            AwaitLeaders | AddPartitions if self.group.is_some() => AddGroup,
            AwaitLeaders => return None,
            AddPartitions | AddGroup => End,
            End => Confirm(identity),
        };
        if self.step == End {
            self.rewrite = Rewrite::IfFailing;
        }
        Some(self)
    }

    fn is_in_doubt(&self, now: Instant) -> bool {
        match self.rewrite {
            Rewrite::Always => true,
            Rewrite::IfSlow(asked_at) => now >= asked_at + SHORTEST_OUTAGE,
            Rewrite::IfFailing => false,
        }
    }

    /// Records the leader epochs that the coordinator reports, and gives whether any has changed. A
    /// partition with a new leader epoch may have been without a leader in between.
    pub fn note_leaders(&mut self, metadata: &Metadata) -> bool {
        let mut has_changed = false;
        for (at, epoch) in &mut self.partitions {
            let current = metadata.placement(at).map_or(*epoch, |it| it.leader_epoch);
            has_changed |= std::mem::replace(epoch, current) != current;
        }
        if has_changed {
            self.note_outage();
        }
        has_changed
    }

    /// Notes that a step has failed in a way that an outage would explain.
    pub fn note_outage(&mut self) {
        self.rewrite = Rewrite::Always;
    }
}

#[cfg(test)]
mod tests {
    use super::MarkerStep::*;
    use super::*;
    use crate::cluster::{PartitionMetadata, Topic};

    const IDENTITY: ProducerIdAndEpoch = ProducerIdAndEpoch { producer_id: 1, epoch: 1 };

    /// The steps, if each takes `pause`.
    fn steps(markers: Markers, pause: Duration) -> Vec<MarkerStep> {
        let (mut next, mut steps, mut now) = (Some(markers), Vec::new(), Instant::now());
        while let Some(markers) = next {
            steps.push(markers.step);
            now += pause;
            next = markers.advance(IDENTITY, now);
        }
        steps
    }

    #[tokio::test(start_paused = true)]
    async fn markers_are_repeated_only_if_an_outage_may_have_cost_them() {
        let markers = |asked_at| {
            let partitions = [(TopicPartition::new("t", 0), 0)].into();
            Markers::in_doubt(true, partitions, Some("g".into())).under_way(IDENTITY, asked_at)
        };
        let (now, confirm) = (Some(Instant::now()), Confirm(IDENTITY));
        let repeated = [confirm, AwaitLeaders, AddPartitions, AddGroup, End, confirm, AwaitLeaders];
        assert_eq!(steps(markers(now), Duration::ZERO), repeated[..2]);
        assert_eq!(steps(markers(now), SHORTEST_OUTAGE), repeated);
        assert_eq!(steps(markers(None), Duration::ZERO), repeated);
        for (leader_epoch, expected) in [(0, &repeated[..2]), (2, &repeated[..])] {
            let topic = Topic {
                partitions: vec![PartitionMetadata {
                    leader_epoch,
                    ..PartitionMetadata::default()
                }],
                ..Topic::default()
            };
            let mut markers = markers(now);
            markers.note_leaders(&Metadata {
                topics: [("t".into(), topic)].into(),
                ..Metadata::default()
            });
            assert_eq!(steps(markers, Duration::ZERO), expected);
        }
    }
}
