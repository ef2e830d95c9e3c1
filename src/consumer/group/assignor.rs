//! How the leader of a classic group assigns the partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::sticky::cooperative_sticky;
use crate::config::named_values;
use crate::partition::TopicPartition;
use crate::wire::messages::{
    Assignment, JoinedMember, MemberAssignment, PartitionsByName, Subscription,
};

/// A partition assignment strategy for a classic group. The names match those of other clients.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Assignor {
    /// Gives each member a contiguous range of each topic's partitions.
    Range,
    /// Deals out the partitions of all topics to the members, one at a time.
    RoundRobin,
    /// Moves as few partitions as possible. If this is the only assignor, the partitions that do
    /// not move are still read during a rebalance.
    CooperativeSticky,
}

named_values!(Assignor {
    Range = "range",
    RoundRobin = "roundrobin",
    CooperativeSticky = "cooperative-sticky",
});

impl Assignor {
    /// The subscription's user data, which is where Java leaders before 3.4 look for the
    /// generation.
    pub(super) fn user_data(self, generation: i32) -> Option<Bytes> {
        (self == Self::CooperativeSticky).then(|| Bytes::copy_from_slice(&generation.to_be_bytes()))
    }
}

/// How many partitions each topic has.
pub type Counts = BTreeMap<Arc<str>, usize>;
/// The partitions of each member, in the members' order.
pub type Shares = Vec<BTreeSet<TopicPartition>>;

#[derive(Debug, Clone, Default)]
pub struct Member {
    pub id: String,
    pub topics: BTreeSet<String>,
    pub owned: BTreeSet<TopicPartition>,
    pub generation: i32,
}

impl Member {
    pub fn reads(&self, topic: &str) -> bool {
        self.topics.contains(topic)
    }
}

/// Decodes the members' subscriptions. Static members are sorted first, by instance id, so that a
/// restart does not change their assignments.
pub fn read_members(joined: &[JoinedMember]) -> Vec<Member> {
    let mut joined: Vec<_> = joined.iter().collect();
    joined.sort_by_key(|it| (it.group_instance_id.is_none(), &it.group_instance_id, &it.member_id));
    let read = |joined: &JoinedMember| {
        // One broken member must not stop the group: it gets nothing.
        let subscription = Subscription::decode(joined.metadata.clone()).unwrap_or_else(|error| {
            tracing::warn!(
                "cannot read the subscription of member {:?}: {error}",
                joined.member_id
            );
            Subscription::default()
        });
        let in_user_data = subscription
            .user_data
            .and_then(|data| data[..].try_into().ok().map(i32::from_be_bytes));
        Member {
            id: joined.member_id.clone(),
            topics: subscription.topics.into_iter().collect(),
            owned: PartitionsByName::flatten(subscription.owned_partitions),
            generation: subscription.generation_id.max(in_user_data.unwrap_or(-1)),
        }
    };
    joined.into_iter().map(read).collect()
}

pub fn assign(
    assignor: Assignor,
    joined: &[JoinedMember],
    counts: &Counts,
) -> Vec<MemberAssignment> {
    let members = read_members(joined);
    let shares = match assignor {
        Assignor::Range => range(&members, counts),
        Assignor::RoundRobin => round_robin(&members, counts),
        Assignor::CooperativeSticky => cooperative_sticky(&members, counts),
    };
    let encode = |(member, share): (Member, _)| MemberAssignment {
        member_id: member.id,
        assignment: Assignment::encode(share),
    };
    members.into_iter().zip(&shares).map(encode).collect()
}

pub fn all_partitions(counts: &Counts) -> impl Iterator<Item = TopicPartition> {
    counts.iter().flat_map(|(name, count)| {
        (0..*count as i32).map(|number| TopicPartition::new(name.clone(), number))
    })
}

fn range(members: &[Member], counts: &Counts) -> Shares {
    let mut shares = vec![BTreeSet::new(); members.len()];
    for (name, &count) in counts {
        let readers: Vec<_> =
            (0..members.len()).filter(|index| members[*index].reads(name)).collect();
        let mut partitions =
            (0..count as i32).map(|number| TopicPartition::new(name.clone(), number));
        for (rank, reader) in readers.iter().enumerate() {
            let size = count / readers.len() + usize::from(rank < count % readers.len());
            shares[*reader].extend(partitions.by_ref().take(size));
        }
    }
    shares
}

fn round_robin(members: &[Member], counts: &Counts) -> Shares {
    let mut shares = vec![BTreeSet::new(); members.len()];
    let mut circle = (0..members.len()).cycle();
    for at in all_partitions(counts) {
        if let Some(reader) =
            circle.by_ref().take(members.len()).find(|it| members[*it].reads(at.topic()))
        {
            shares[reader].insert(at);
        }
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(topics: &[&[&str]]) -> Vec<Member> {
        let member = |topics: &&[&str]| Member {
            topics: topics.iter().map(|it| it.to_string()).collect(),
            ..Default::default()
        };
        topics.iter().map(member).collect()
    }

    #[test]
    fn range_gives_runs_and_the_first_members_one_more() {
        let counts = Counts::from([("a".into(), 5), ("b".into(), 1), ("unread".into(), 1)]);
        let shares = range(&members(&[&["a"], &["a", "b"], &["a", "b"]]), &counts);
        assert_eq!(format!("{shares:?}"), "[{a-0, a-1}, {a-2, a-3, b-0}, {a-4}]");
    }

    #[test]
    fn round_robin_passes_over_members_that_do_not_read_the_topic() {
        let counts = Counts::from([("a".into(), 2), ("b".into(), 3), ("unread".into(), 1)]);
        let shares = round_robin(&members(&[&["a"], &["a", "b"], &["a", "b"]]), &counts);
        assert_eq!(format!("{shares:?}"), "[{a-0}, {a-1, b-1}, {b-0, b-2}]");
    }
}
