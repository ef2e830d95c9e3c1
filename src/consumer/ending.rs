//! Deciding that a bounded read is over.
//!
//! Having finished its own partitions is not enough for a member. In the middle of a rebalance it
//! may own none, while some belong to nobody or to a member that has died. So it asks the
//! coordinator whether the group is at rest.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::group::Membership;
use super::holdings::Holdings;
use super::plan::{Ends, Offsets};
use super::turn::{Call, Turn};
use crate::cluster::{GroupState, Retry};
use crate::error::Result;

#[derive(Default)]
pub struct Ending {
    is_asked: bool,
    is_confirmed: bool,
    retry: Retry,
}

impl Ending {
    pub fn is_over(&self, holdings: &Holdings, membership: &dyn Membership) -> bool {
        self.is_confirmed && is_finished_here(holdings, membership)
    }

    pub fn poll(&mut self, turn: &mut Turn, holdings: &Holdings, membership: &dyn Membership) {
        let call = match holdings.plan.ends {
            Ends::Due(deadline, time) if turn.reached(deadline) => Call::Ends(time),
            _ if !is_finished_here(holdings, membership) => return self.is_confirmed = false,
            _ if self.is_confirmed
                || membership.identity().is_none_or(|it| it.member_id.is_empty()) =>
            {
                return self.is_confirmed = true;
            }
            _ => Call::DescribeGroup,
        };
        if !self.is_asked && self.retry.is_due(turn) {
            self.is_asked = true;
            turn.send(call);
        }
    }

    pub fn handle_ends(&mut self, reply: Result<Offsets>, holdings: &mut Holdings, now: Instant) {
        self.is_asked = false;
        match reply {
            Ok(ends) => holdings.plan.ends = Ends::Known(ends),
            Err(error) => return holdings.inbox.failed(&mut self.retry, error, now),
        }
        self.retry.reset();
        for (at, partition) in &mut holdings.partitions {
            partition.end = holdings.plan.end_of(at);
            partition.drop_buffer();
        }
    }

    pub fn handle_group(
        &mut self,
        reply: Result<GroupState>,
        holdings: &mut Holdings,
        membership: &dyn Membership,
        now: Instant,
    ) {
        self.is_asked = false;
        match reply {
            Ok(group) if is_at_rest(&group, holdings, membership) => self.is_confirmed = true,
            Ok(_) => self.retry.back_off(now),
            Err(error) => holdings.inbox.failed(&mut self.retry, error, now),
        }
    }
}

fn is_finished_here(holdings: &Holdings, membership: &dyn Membership) -> bool {
    let exists = |at: &&_| holdings.topics.metadata.placement(at).is_some();
    matches!(holdings.plan.ends, Ends::Known(_))
        && membership.is_settled()
        && holdings.partitions.values().all(|it| it.is_finished() && it.revocation.is_none())
        && membership.target().iter().filter(exists).all(|at| holdings.partitions.contains_key(at))
        && holdings.topics.is_complete()
}

fn is_at_rest(group: &GroupState, holdings: &Holdings, membership: &dyn Membership) -> bool {
    let (Ends::Known(ends), Some(me)) = (&holdings.plan.ends, membership.identity()) else {
        return false;
    };
    let mine = group.members.iter().find(|member| member.member_id == me.member_id);
    let assigned: BTreeSet<_> =
        group.members.iter().flat_map(|member| &member.partitions).collect();
    let mut to_read = ends
        .iter()
        .filter(|(at, end)| **end > 0 && holdings.topics.metadata.placement(at).is_some());
    group.is_stable()
        && mine.is_some_and(|mine| mine.partitions == *membership.target())
        && to_read.all(|(at, _)| assigned.contains(at))
}
