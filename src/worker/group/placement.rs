//! Spreading tasks evenly over the workers, while moving as few as possible.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::protocol::{WorkerAssignment, WorkerSubscription};
use crate::worker::store::Unit;

/// Gives an assignment for each worker's subscription. A task that one worker may still be running
/// is not yet assigned to another.
pub fn place(
    tasks: &BTreeSet<Unit>,
    claims: &[WorkerSubscription],
    leader_url: &str,
) -> Vec<WorkerAssignment> {
    let mut free = tasks.clone();
    let keep = |claim: &WorkerSubscription| {
        BTreeSet::from_iter(claim.assigned.iter().filter_map(|task| free.take(task)))
    };
    let mut shares = Vec::from_iter(claims.iter().map(keep));

    // The workers that already have the most tasks get the larger quotas.
    let mut order = Vec::from_iter(0..claims.len());
    order.sort_by_key(|member| Reverse(shares[*member].len()));
    let mut quotas = vec![0; claims.len()];
    for (rank, member) in order.into_iter().enumerate() {
        quotas[member] =
            tasks.len() / claims.len() + usize::from(rank < tasks.len() % claims.len());
        while shares[member].len() > quotas[member] {
            let share = &mut shares[member];
            let spare = share.iter().max_by_key(|task| siblings(share, task)).cloned();
            free.extend(spare.and_then(|task| share.take(&task)));
        }
    }

    let mut awaited = BTreeSet::new();
    for task in free {
        let with_room = (0..claims.len()).filter(|member| shares[*member].len() < quotas[*member]);
        let Some(member) =
            with_room.min_by_key(|it| (siblings(&shares[*it], &task), shares[*it].len()))
        else {
            break;
        };
        if claims.iter().enumerate().any(|(other, claim)| other != member && holds(claim, &task)) {
            awaited.insert(task.clone());
        }
        shares[member].insert(task);
    }
    let grant = |(claim, share): (&WorkerSubscription, BTreeSet<Unit>)| WorkerAssignment {
        leader_url: leader_url.into(),
        tasks: &share - &awaited,
        owes_rejoin: awaited.iter().any(|task| holds(claim, task)),
        is_duplicate: false,
    };
    claims.iter().zip(shares).map(grant).collect()
}

fn holds(claim: &WorkerSubscription, task: &Unit) -> bool {
    claim.assigned.contains(task) || claim.stopping.contains(task)
}

/// Counts the tasks in `share` that belong to the same connector as `task`.
fn siblings(share: &BTreeSet<Unit>, task: &Unit) -> usize {
    share.range(Unit::planner(&task.connector)..=Unit::task(&task.connector, usize::MAX)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_rounds_even_out_any_change_move_no_more_than_needed_and_never_overlap() {
        for seed in 0..300 {
            let (mut random, mut claims, mut tasks) = (
                fastrand::Rng::with_seed(seed),
                vec![WorkerSubscription::default()],
                BTreeSet::new(),
            );
            for _ in 0..12 {
                match (random.u8(..4), ["a", "b", "c"][random.usize(..3)]) {
                    (0, _) => claims.push(WorkerSubscription::default()),
                    (1, _) if claims.len() > 1 => _ = claims.remove(random.usize(..claims.len())),
                    (_, name) => {
                        tasks.retain(|it: &Unit| it.connector != name);
                        tasks.extend((0..random.usize(..9)).map(|task| Unit::task(name, task)));
                    }
                }
                let before = claims.clone();
                for round in 0..2 {
                    let grants = place(&tasks, &claims, "");
                    for (member, grant) in grants.iter().enumerate() {
                        assert!(
                            claims.iter().enumerate().all(|(other, it)| other == member
                                || it.assigned.is_disjoint(&grant.tasks)),
                            "seed {seed}"
                        );
                    }
                    let granted: usize = grants.iter().map(|it| it.tasks.len()).sum();
                    assert_eq!(
                        grants.iter().any(|it| it.owes_rejoin),
                        granted < tasks.len(),
                        "seed {seed}"
                    );
                    assert!(round == 0 || granted == tasks.len(), "seed {seed}");
                    claims
                        .iter_mut()
                        .zip(grants)
                        .for_each(|(claim, grant)| claim.assigned = grant.tasks);
                }
                let fair = tasks.len() / claims.len();
                for (old, new) in before.iter().zip(&claims) {
                    let (old, new) = (&old.assigned & &tasks, &new.assigned);
                    assert!(
                        (fair..=fair + 1).contains(&new.len())
                            && (old.is_subset(new) || new.is_subset(&old)),
                        "seed {seed}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_connectors_tasks_are_spread_too() {
        let tasks = BTreeSet::from_iter(
            ["a", "b"].into_iter().flat_map(|name| (0..3).map(move |task| Unit::task(name, task))),
        );
        let grants = place(&tasks, &vec![WorkerSubscription::default(); 3], "");
        assert!(grants.iter().all(|it| siblings(&it.tasks, &Unit::task("a", 0)) == 1));
    }
}
