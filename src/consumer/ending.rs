//! Deciding that a bounded read is over.
//!
//! It is not enough that a group member has finished its own partitions. In the middle of a
//! rebalance it may own none, while some belong to nobody or to a member that has died. So it asks
//! the coordinator whether the group is stable and every partition is assigned.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::calls::{Call, PollContext};
use super::group::Membership;
use super::plan::{Ends, Offsets};
use super::state::ConsumerState;
use crate::cluster::{GroupState, Retry};
use crate::error::Result;

#[derive(Default)]
pub struct Ending {
    is_asked: bool,
    is_confirmed: bool,
    retry: Retry,
}

impl Ending {
    pub fn is_over(&self, state: &ConsumerState, membership: &dyn Membership) -> bool {
        self.is_confirmed && is_finished_here(state, membership)
    }

    pub fn poll(
        &mut self,
        context: &mut PollContext,
        state: &ConsumerState,
        membership: &dyn Membership,
    ) {
        let call = match state.plan.ends {
            Ends::Due(deadline, time) if context.reached(deadline) => Call::Ends(time),
            _ if !is_finished_here(state, membership) => return self.is_confirmed = false,
            _ if self.is_confirmed
                || membership.identity().is_none_or(|it| it.member_id.is_empty()) =>
            {
                return self.is_confirmed = true;
            }
            _ => Call::DescribeGroup,
        };
        if !self.is_asked && self.retry.is_due(context) {
            self.is_asked = true;
            context.send(call);
        }
    }

    pub fn handle_ends(&mut self, reply: Result<Offsets>, state: &mut ConsumerState, now: Instant) {
        self.is_asked = false;
        match reply {
            Ok(ends) => state.plan.ends = Ends::Known(ends),
            Err(error) => return state.inbox.failed(&mut self.retry, error, now),
        }
        self.retry.reset();
        for (at, partition) in &mut state.partitions {
            partition.end = state.plan.end_of(at);
            partition.drop_buffer();
        }
    }

    pub fn handle_group(
        &mut self,
        reply: Result<GroupState>,
        state: &mut ConsumerState,
        membership: &dyn Membership,
        now: Instant,
    ) {
        self.is_asked = false;
        match reply {
            Ok(group) if is_at_rest(&group, state, membership) => self.is_confirmed = true,
            Ok(_) => self.retry.back_off(now),
            Err(error) => state.inbox.failed(&mut self.retry, error, now),
        }
    }
}

fn is_finished_here(state: &ConsumerState, membership: &dyn Membership) -> bool {
    let exists = |at: &&_| state.topics.metadata.placement(at).is_some();
    matches!(state.plan.ends, Ends::Known(_))
        && membership.is_settled()
        && state.partitions.values().all(|it| it.is_finished() && it.revocation.is_none())
        && membership.target().iter().filter(exists).all(|at| state.partitions.contains_key(at))
        && state.topics.is_complete()
}

fn is_at_rest(group: &GroupState, state: &ConsumerState, membership: &dyn Membership) -> bool {
    let (Ends::Known(ends), Some(me)) = (&state.plan.ends, membership.identity()) else {
        return false;
    };
    let mine = group.members.iter().find(|member| member.member_id == me.member_id);
    let assigned: BTreeSet<_> =
        group.members.iter().flat_map(|member| &member.partitions).collect();
    let mut to_read =
        ends.iter().filter(|(at, end)| **end > 0 && state.topics.metadata.placement(at).is_some());
    group.is_stable()
        && mine.is_some_and(|mine| mine.partitions == *membership.target())
        && to_read.all(|(at, _)| assigned.contains(at))
}
