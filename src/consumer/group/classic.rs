//! The classic protocol: join, let the leader assign, sync, and send heartbeats.
//!
//! An eager member gives up all its partitions before it joins again. A cooperative one (KIP-429)
//! keeps them, gives up those that the sync leaves out, and joins once more to hand them over.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::assignor::{Assignor, Counts, assign, read_members};
use super::{Identity, Membership, failed, millis};
use crate::cluster::{GroupState, Metadata, Retry};
use crate::consumer::Settings;
use crate::consumer::calls::{GroupCall, GroupReply, PollContext};
use crate::consumer::state::ConsumerState;
use crate::error::{Error, Result};
use crate::partition::TopicPartition;
use crate::wire::messages::*;
use crate::wire::{ErrorCode, Response};

pub struct Classic {
    group: String,
    settings: Arc<Settings>,
    phase: Phase,
    member_id: String,
    /// The generation that was last joined. Heartbeats state it, and so does the subscription with
    /// its owned partitions.
    generation: i32,
    /// The generation whose assignment we hold. Commits state this one: under a newer one, the
    /// partitions might be someone else's.
    synced_generation: Option<i32>,
    subscribed: Vec<String>,
    target: BTreeSet<TopicPartition>,
    has_lost: bool,
    /// The partition counts that this member used when it last assigned as the group leader.
    assigned_counts: Counts,
    /// When the request in flight was sent. Only one is in flight at a time, apart from LeaveGroup.
    sent_at: Option<Instant>,
    is_leaving: bool,
    /// The earliest time at which the coordinator can have last heard from this member.
    heard_at: Instant,
    retry: Retry,
}

enum Phase {
    Outside,
    /// The member will join once no partition is being revoked.
    Rejoining,
    Joining,
    /// The leader waits for the metadata of the members' topics.
    Assigning(JoinGroupResponse),
    Syncing(SyncGroupRequest),
    /// A static member that comes back gets its old assignment with no rebalance, though its topics
    /// may have changed or grown. In this phase it checks that the assignment still fits.
    Checking,
    Stable,
}

impl Classic {
    pub fn new(group: &str, settings: Arc<Settings>, now: Instant) -> Self {
        Self {
            group: group.into(),
            settings,
            phase: Phase::Outside,
            member_id: String::new(),
            generation: -1,
            synced_generation: None,
            subscribed: Vec::new(),
            target: BTreeSet::new(),
            has_lost: false,
            assigned_counts: Counts::new(),
            sent_at: None,
            is_leaving: false,
            heard_at: now,
            retry: Retry::default(),
        }
    }

    fn instance_id(&self) -> Option<String> {
        self.settings.membership.instance_id.clone()
    }

    /// Heartbeats are also how a member learns of a rebalance, so they are sent much more often
    /// than the session timeout requires.
    fn heartbeat_interval(&self) -> Duration {
        (self.settings.membership.session_timeout / 10).min(Duration::from_secs(3))
    }

    fn rejoin(&mut self) {
        self.phase = Phase::Rejoining;
        // The group may choose any of the assignors, so all must be cooperative.
        if self.settings.membership.assignors != [Assignor::CooperativeSticky] {
            self.target.clear();
        }
    }

    fn lose(&mut self, phase: Phase) {
        self.target.clear();
        (self.phase, self.generation, self.synced_generation) = (phase, -1, None);
        self.has_lost = true;
    }

    fn join_request(&self) -> JoinGroupRequest {
        let protocol = |assignor: &Assignor| {
            let subscription = Subscription {
                topics: self.subscribed.clone(),
                user_data: assignor.user_data(self.generation),
                owned_partitions: PartitionsByName::list(&self.target),
                generation_id: self.generation,
                rack_id: self.settings.rack.clone(),
            };
            JoinProtocol { name: assignor.name().into(), metadata: subscription.encode() }
        };
        JoinGroupRequest {
            group_id: self.group.clone(),
            session_timeout_ms: millis(self.settings.membership.session_timeout),
            rebalance_timeout_ms: millis(self.settings.rebalance_timeout()),
            member_id: self.member_id.clone(),
            group_instance_id: self.instance_id(),
            protocol_type: CONSUMER_PROTOCOL.into(),
            protocols: self.settings.membership.assignors.iter().map(protocol).collect(),
            reason: None,
        }
    }

    fn sync_request(
        &self,
        joined: &JoinGroupResponse,
        assignments: Vec<MemberAssignment>,
    ) -> SyncGroupRequest {
        SyncGroupRequest {
            group_id: self.group.clone(),
            generation_id: self.generation,
            member_id: self.member_id.clone(),
            group_instance_id: self.instance_id(),
            protocol_type: Some(CONSUMER_PROTOCOL.into()),
            protocol_name: Some(joined.protocol_name.clone()),
            assignments,
        }
    }

    fn joined(
        &mut self,
        joined: JoinGroupResponse,
        state: &mut ConsumerState,
        now: Instant,
    ) -> Result<()> {
        if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED && self.member_id.is_empty() {
            // KIP-394: the first join only hands out the id.
            (self.member_id, self.phase) = (joined.member_id, Phase::Rejoining);
            return Ok(());
        }
        self.check(&joined, "join")?;
        (self.member_id, self.generation, self.heard_at) =
            (joined.member_id.clone(), joined.generation_id, now);
        self.assigned_counts.clear();
        state.topics.of_others.clear();
        self.phase = if joined.leader == joined.member_id {
            let members = read_members(&joined.members);
            state.topics.of_others = members.into_iter().flat_map(|member| member.topics).collect();
            Phase::Assigning(joined)
        } else {
            Phase::Syncing(self.sync_request(&joined, Vec::new()))
        };
        Ok(())
    }

    fn lead(&mut self, metadata: &Metadata, topics: &BTreeSet<String>) -> Result<()> {
        let Phase::Assigning(joined) = &self.phase else { return Ok(()) };
        let count =
            |name: &str| metadata.topics.get(name).map_or(0, |topic| topic.partitions.len());
        let counts = topics.iter().map(|name| (name.as_str().into(), count(name))).collect();
        let assignor =
            self.settings.membership.assignors.iter().find(|it| it.name() == joined.protocol_name);
        let assignor = assignor.ok_or_else(|| {
            Error::refused(
                format_args!("lead group {:?}", self.group),
                ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
            )
        })?;
        // A static leader that comes back finds the assignment already made (KIP-814).
        let assignments = if joined.skip_assignment {
            Vec::new()
        } else {
            assign(*assignor, &joined.members, &counts)
        };
        self.phase = Phase::Syncing(self.sync_request(joined, assignments));
        self.assigned_counts = counts;
        Ok(())
    }

    fn synced(&mut self, synced: SyncGroupResponse, now: Instant) -> Result<()> {
        self.check(&synced, "sync with")?;
        let assignment = Assignment::decode(synced.assignment).map_err(|error| {
            Error::protocol(format_args!("the leader of group {:?}", self.group), error)
        })?;
        let hands_over = !self.target.is_subset(&assignment);
        let may_be_old = self.synced_generation.is_none() && self.instance_id().is_some();
        self.phase = match (hands_over, may_be_old) {
            (true, _) => Phase::Rejoining,
            (false, true) => Phase::Checking,
            (false, false) => Phase::Stable,
        };
        (self.target, self.synced_generation, self.heard_at) =
            (assignment, Some(self.generation), now);
        self.retry.reset();
        tracing::debug!(
            "generation {} of group {:?} assigns {:?}",
            self.generation,
            self.group,
            self.target
        );
        Ok(())
    }

    /// Rejoins if a returning static member's old assignment no longer fits its topics. The second
    /// JoinGroup states a new generation, and that change makes the group rebalance.
    fn check_fit(&mut self, group: &GroupState, metadata: &Metadata) {
        let is_read = |at: &TopicPartition| self.subscribed.iter().any(|topic| topic == at.topic());
        let is_assigned =
            |at: TopicPartition| group.members.iter().any(|it| it.partitions.contains(&at));
        let is_covered =
            !group.is_stable() || metadata.partitions().filter(is_read).all(is_assigned);
        if is_covered && self.target.iter().all(is_read) {
            self.phase = Phase::Stable
        } else {
            self.rejoin()
        }
    }

    fn heard(&mut self, heartbeat: &HeartbeatResponse, sent_at: Instant) -> Result<()> {
        if heartbeat.error_code == ErrorCode::REBALANCE_IN_PROGRESS {
            self.rejoin();
        } else {
            self.check(heartbeat, "stay in")?;
        }
        self.heard_at = sent_at;
        self.retry.reset();
        Ok(())
    }

    fn check(&self, response: &impl Response, action: &str) -> Result<()> {
        Error::check(response.error_code(), format_args!("{action} group {:?}", self.group))
    }

    fn recover(&mut self, error: Error, state: &mut ConsumerState, now: Instant) {
        if matches!(self.phase, Phase::Joining | Phase::Syncing(_)) {
            self.rejoin();
        }
        match error.code() {
            Some(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION)) => {
                if !state.partitions.is_empty() {
                    tracing::warn!(
                        "group {:?} has gone on without this member ({code}); joining again",
                        self.group
                    );
                }
                if code == ErrorCode::UNKNOWN_MEMBER_ID {
                    self.member_id.clear();
                }
                self.lose(Phase::Rejoining);
                self.retry.back_off(now);
            }
            // The other members are waiting for this one, so it retries without a backoff.
            Some(ErrorCode::REBALANCE_IN_PROGRESS) if !self.retry.is_persistent(now) => {
                self.retry.wait(now, Duration::ZERO);
            }
            _ => failed(&mut self.retry, error, state, now),
        }
    }
}

impl Membership for Classic {
    fn review(&mut self, context: &mut PollContext, state: &mut ConsumerState) {
        // The session cannot expire while the coordinator holds back a JoinGroup or SyncGroup
        // response.
        let is_kept_alive =
            self.sent_at.is_some() && matches!(self.phase, Phase::Joining | Phase::Syncing(_));
        let deadline = self.heard_at + self.settings.membership.session_timeout;
        if !state.partitions.is_empty() && !is_kept_alive && context.reached(deadline) {
            tracing::warn!(
                "the session in group {:?} has run out, so its partitions are lost",
                self.group
            );
            self.lose(Phase::Rejoining);
        }

        let topics = &state.topics;
        let has_grown = |(name, count): (&Arc<str>, &usize)| {
            topics.metadata.topics.get(name).is_some_and(|topic| topic.partitions.len() > *count)
        };
        if matches!(self.phase, Phase::Stable)
            && (self.subscribed != topics.subscribed || self.assigned_counts.iter().any(has_grown))
        {
            self.rejoin();
        }
    }

    fn take_loss(&mut self) -> bool {
        std::mem::take(&mut self.has_lost)
    }

    fn target(&self) -> &BTreeSet<TopicPartition> {
        &self.target
    }

    fn take_part(&mut self, context: &mut PollContext, state: &mut ConsumerState) {
        if self.sent_at.is_some() || self.is_leaving || !self.retry.is_due(context) {
            return;
        }
        let has_let_go = state.partitions.keys().all(|at| self.target.contains(at));
        let call = match &self.phase {
            Phase::Outside | Phase::Rejoining | Phase::Joining if has_let_go => {
                (self.phase, self.subscribed) = (Phase::Joining, state.topics.subscribed.clone());
                GroupCall::Join(self.join_request())
            }
            Phase::Assigning(_) => {
                GroupCall::Metadata(state.topics.of_others.iter().cloned().collect())
            }
            Phase::Syncing(request) => GroupCall::Sync(request.clone()),
            Phase::Checking => GroupCall::Describe,
            _ if context.reached(self.heard_at + self.heartbeat_interval()) => {
                GroupCall::Heartbeat(HeartbeatRequest {
                    group_id: self.group.clone(),
                    generation_id: self.generation,
                    member_id: self.member_id.clone(),
                    group_instance_id: self.instance_id(),
                })
            }
            _ => return,
        };
        self.sent_at = Some(context.now);
        context.send(call);
    }

    fn leave(&mut self, context: &mut PollContext) {
        self.lose(Phase::Outside);
        let member_id = std::mem::take(&mut self.member_id);
        // A static member sends no LeaveGroup, so its partitions stay assigned to it until its
        // session expires (KIP-345).
        if !member_id.is_empty() && self.instance_id().is_none() {
            self.is_leaving = true;
            let members =
                vec![LeavingMember { member_id: member_id.clone(), ..Default::default() }];
            context.send(GroupCall::Leave(LeaveGroupRequest {
                group_id: self.group.clone(),
                member_id,
                members,
            }));
        }
    }

    fn handle(&mut self, reply: GroupReply, state: &mut ConsumerState, now: Instant) {
        if let GroupReply::Leave(reply) = reply {
            if let Err(error) = reply {
                tracing::debug!("cannot leave the group: {error}");
            }
            return self.is_leaving = false;
        }
        let sent_at = self.sent_at.take().unwrap_or(now);
        let outcome = match (reply, &self.phase) {
            (GroupReply::Join(reply), Phase::Joining) => {
                reply.and_then(|it| self.joined(it, state, now))
            }
            (GroupReply::Metadata(reply), Phase::Assigning(_)) => {
                reply.and_then(|metadata| self.lead(&metadata, &state.topics.of_others))
            }
            (GroupReply::Sync(reply), Phase::Syncing(_)) => {
                reply.and_then(|it| self.synced(it, now))
            }
            (GroupReply::Describe(reply), Phase::Checking) => {
                reply.map(|group| self.check_fit(&group, &state.topics.metadata))
            }
            (GroupReply::Heartbeat(reply), Phase::Stable | Phase::Rejoining)
                if self.generation >= 0 =>
            {
                reply.and_then(|heartbeat| self.heard(&heartbeat, sent_at))
            }
            // The reply is stale: the member has left or lost its session since the request.
            _ => Ok(()),
        };
        outcome.unwrap_or_else(|error| self.recover(error, state, now));
    }

    fn identity(&self) -> Option<Identity> {
        let (member_id, instance_id) = (self.member_id.clone(), self.instance_id());
        self.synced_generation.map(|generation| Identity { member_id, generation, instance_id })
    }

    fn is_settled(&self) -> bool {
        matches!(self.phase, Phase::Stable)
    }

    fn has_left(&self) -> bool {
        matches!(self.phase, Phase::Outside) && !self.is_leaving
    }
}
