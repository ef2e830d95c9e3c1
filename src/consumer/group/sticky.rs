//! The cooperative-sticky assignor (KIP-429). It splits the partitions evenly, moves few of them,
//! and moves none before its old owner has revoked it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::assignor::{Counts, Member, Shares, all_partitions};
use crate::partition::TopicPartition;

pub fn cooperative_sticky(members: &[Member], counts: &Counts) -> Shares {
    let owners = owners(members);
    // Each member's list starts with the partitions that it keeps, followed by its new ones.
    let mut shares = vec![Vec::new(); members.len()];
    let mut free = Vec::new();
    for at in all_partitions(counts) {
        match owners.get(&at).copied().flatten().filter(|owner| members[*owner].reads(at.topic())) {
            Some(owner) => shares[owner].push(at),
            None => free.push(at),
        }
    }

    // The partitions with the fewest subscribed members are assigned first.
    let readers =
        |topic: &str| Vec::from_iter((0..members.len()).filter(|it| members[*it].reads(topic)));
    let readers: BTreeMap<_, _> = counts.keys().map(|topic| (topic, readers(topic))).collect();
    free.sort_by_key(|at| (readers[&at.topic].len(), at.partition));
    for at in free {
        if let Some(&reader) = readers[&at.topic].iter().min_by_key(|it| shares[**it].len()) {
            shares[reader].push(at);
        }
    }
    while move_one(members, &mut shares) {}

    // A partition that changes owner is assigned to nobody in this rebalance.
    let keep = |(member, share): (usize, Vec<_>)| -> BTreeSet<_> {
        share
            .into_iter()
            .filter(|at| owners.get(at).is_none_or(|owner| *owner == Some(member)))
            .collect()
    };
    shares.into_iter().enumerate().map(keep).collect()
}

/// Finds the owner of each partition that members claim. The claim with the newest generation wins,
/// and a tie gives `None`.
fn owners(members: &[Member]) -> BTreeMap<&TopicPartition, Option<usize>> {
    let mut claims: BTreeMap<_, (i32, Option<usize>)> = BTreeMap::new();
    for (index, member) in members.iter().enumerate() {
        for at in &member.owned {
            match claims.get(at) {
                Some((generation, _)) if *generation > member.generation => {}
                Some((generation, _)) if *generation == member.generation => {
                    claims.insert(at, (member.generation, None));
                }
                _ => _ = claims.insert(at, (member.generation, Some(index))),
            }
        }
    }
    claims.into_iter().map(|(at, (_, owner))| (at, owner)).collect()
}

/// Moves a partition from the fullest member that can spare one to the emptiest that can read it.
fn move_one(members: &[Member], shares: &mut [Vec<TopicPartition>]) -> bool {
    let mut order: Vec<_> = (0..members.len()).collect();
    // Among members with equal counts, one that can give up a newly assigned partition goes first.
    let keeps_last = |it: usize| shares[it].last().is_some_and(|at| members[it].owned.contains(at));
    order.sort_by_key(|it| (Reverse(shares[*it].len()), keeps_last(*it)));
    for &giver in &order {
        for &taker in
            order.iter().rev().take_while(|it| shares[**it].len() + 1 < shares[giver].len())
        {
            if let Some(index) =
                shares[giver].iter().rposition(|at| members[taker].reads(at.topic()))
            {
                let at = shares[giver].remove(index);
                shares[taker].push(at);
                return true;
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs rounds as a group would, until one hands nothing over.
    fn settle(members: &mut [Member], counts: &Counts, seed: u64) -> usize {
        for round in 1..10 {
            let shares = cooperative_sticky(members, counts);
            for (index, share) in shares.iter().enumerate() {
                let mut others = members.iter().enumerate().filter(|(other, _)| *other != index);
                assert!(others.all(|(_, other)| other.owned.is_disjoint(share)), "seed {seed}");
                assert!(share.iter().all(|at| members[index].reads(at.topic())), "seed {seed}");
            }
            let is_final =
                members.iter().zip(&shares).all(|(member, share)| member.owned.is_subset(share));
            members.iter_mut().zip(shares).for_each(|(member, share)| member.owned = share);
            if is_final {
                return round;
            }
        }
        panic!("the group does not settle, seed {seed}");
    }

    #[test]
    fn a_new_member_moves_no_more_than_its_share_in_two_rounds() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let counts =
                Counts::from([("a".into(), rng.usize(..30)), ("b".into(), rng.usize(..9))]);
            let member = Member { topics: ["a".into(), "b".into()].into(), ..Default::default() };
            let mut members = vec![member.clone(); rng.usize(1..7)];
            settle(&mut members, &counts, seed);
            let before = members.clone();
            members.push(member);
            assert!(settle(&mut members, &counts, seed) <= 2, "seed {seed}");

            let total: usize = counts.values().sum();
            let sizes: Vec<_> = members.iter().map(|member| member.owned.len()).collect();
            assert_eq!(sizes.iter().sum::<usize>(), total, "seed {seed}");
            assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1, "seed {seed}");
            let moved = before
                .iter()
                .zip(&members)
                .map(|(old, new)| old.owned.difference(&new.owned).count());
            assert_eq!(moved.sum::<usize>(), total / members.len(), "seed {seed}");
        }
    }

    #[test]
    fn with_unequal_subscriptions_every_partition_finds_a_reader() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let counts: Counts = ["a", "b", "c"].map(|name| (name.into(), rng.usize(..9))).into();
            let mut members = vec![Member::default(); 4];
            for _ in 0..3 {
                for member in &mut members {
                    member.topics =
                        counts.keys().filter(|_| rng.bool()).map(|it| it.to_string()).collect();
                }
                settle(&mut members, &counts, seed);
                let read = all_partitions(&counts)
                    .filter(|at| members.iter().any(|it| it.reads(at.topic())));
                assert_eq!(
                    members.iter().map(|it| it.owned.len()).sum::<usize>(),
                    read.count(),
                    "seed {seed}"
                );
            }
        }
    }

    #[test]
    fn the_newest_claim_wins_and_a_tie_goes_to_nobody() {
        let claim = |generation| Member {
            topics: ["a".into()].into(),
            owned: [TopicPartition::new("a", 0)].into(),
            generation,
            ..Default::default()
        };
        let assign = |members: &[Member]| {
            format!("{:?}", cooperative_sticky(members, &[("a".into(), 1)].into()))
        };
        assert_eq!(assign(&[claim(3), claim(4)]), "[{}, {a-0}]");
        assert_eq!(assign(&[claim(4), claim(4)]), "[{}, {}]");
    }
}
