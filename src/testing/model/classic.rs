//! The coordinator's side of the classic group protocol.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use tokio::time::Instant;

use super::{Context, after};
use crate::wire::ErrorCode;
use crate::wire::messages::*;

#[derive(Default)]
pub struct Classic {
    state: State,
    generation: i32,
    protocol: String,
    leader: String,
    members: BTreeMap<String, Member>,
    /// Member ids that were handed out, but whose members have not joined with them yet (KIP-394).
    offered: BTreeSet<String>,
    ids_made: u64,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum State {
    #[default]
    Stable,
    /// The group waits until this deadline for every member to join.
    Preparing(Instant),
    /// The group waits for the leader's assignment.
    Completing,
}

struct Member {
    join: JoinGroupRequest,
    client_id: String,
    /// The response to the member's JoinGroup. `None` while the request is held.
    joined: Option<JoinGroupResponse>,
    is_syncing: bool,
    assignment: Bytes,
    heard_at: Instant,
}

impl Member {
    fn metadata(&self, protocol: &str) -> Option<Bytes> {
        self.join.protocols.iter().find(|it| it.name == protocol).map(|it| it.metadata.clone())
    }
}

impl Classic {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Handles a JoinGroup, and returns the member id to pass to `join_answer`.
    pub fn join(&mut self, join: JoinGroupRequest, context: &Context) -> Result<String, ErrorCode> {
        let is_shared = |it: &JoinProtocol| {
            self.members.values().all(|member| member.metadata(&it.name).is_some())
        };
        if !join.protocols.iter().any(is_shared) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        let (mut id, instance) = (join.member_id.clone(), join.group_instance_id.as_ref());
        let (earlier, is_returning) = if id.is_empty() {
            self.ids_made += 1;
            id = format!(
                "{}-{:06}",
                context.client_id.chars().take(100).collect::<String>(),
                self.ids_made
            );
            if instance.is_none() && context.version >= 4 {
                self.offered.insert(id.clone());
                return Ok(id);
            }
            (self.holder_of(instance).cloned().and_then(|old| self.members.remove(&old)), true)
        } else if self.offered.remove(&id) {
            (None, false)
        } else {
            self.member(&id, instance)?;
            (self.members.remove(&id), false)
        };

        // A static member that comes back causes no rebalance, even with other topics.
        let is_unchanged =
            earlier.as_ref().is_some_and(|it| is_returning || it.join.protocols == join.protocols);
        let assignment = earlier.map(|member| member.assignment).unwrap_or_default();
        let client_id = context.client_id.clone();
        let member = Member {
            join,
            client_id,
            joined: None,
            is_syncing: false,
            assignment,
            heard_at: context.now,
        };
        self.members.insert(id.clone(), member);
        let keeps_generation = match self.state {
            State::Stable => {
                is_unchanged && id != self.leader && self.members.contains_key(&self.leader)
            }
            State::Completing => is_unchanged && !is_returning,
            State::Preparing(_) => false,
        };
        if keeps_generation {
            self.answer_join(&id, context.now)
        } else {
            self.rebalance(context.now)
        }
        Ok(id)
    }

    pub fn join_answer(&self, id: &str) -> Option<JoinGroupResponse> {
        let refusal = |error_code| JoinGroupResponse {
            error_code,
            member_id: id.into(),
            ..Default::default()
        };
        match self.members.get(id) {
            Some(member) => member.joined.clone(),
            None if self.offered.contains(id) => Some(refusal(ErrorCode::MEMBER_ID_REQUIRED)),
            None => Some(refusal(ErrorCode::UNKNOWN_MEMBER_ID)),
        }
    }

    pub fn sync(&mut self, request: &SyncGroupRequest, now: Instant) -> Result<(), ErrorCode> {
        self.hear(
            &request.member_id,
            request.group_instance_id.as_ref(),
            request.generation_id,
            now,
        )?;
        if self.state == State::Completing {
            self.members
                .entry(request.member_id.clone())
                .and_modify(|member| member.is_syncing = true);
            if request.member_id == self.leader {
                for (id, member) in &mut self.members {
                    let assigned = request.assignments.iter().find(|it| it.member_id == *id);
                    member.assignment =
                        assigned.map(|it| it.assignment.clone()).unwrap_or_default();
                }
                self.enter(State::Stable, now);
            }
        }
        Ok(())
    }

    pub fn sync_answer(&self, id: &str, generation: i32) -> Option<SyncGroupResponse> {
        let refusal = |error_code| SyncGroupResponse { error_code, ..Default::default() };
        match (self.members.get(id), self.state) {
            (None, _) => Some(refusal(ErrorCode::UNKNOWN_MEMBER_ID)),
            (_, State::Completing) if generation == self.generation => None,
            (Some(member), State::Stable) if generation == self.generation => {
                Some(SyncGroupResponse {
                    protocol_type: Some(member.join.protocol_type.clone()),
                    protocol_name: Some(self.protocol.clone()),
                    assignment: member.assignment.clone(),
                    ..Default::default()
                })
            }
            _ => Some(refusal(ErrorCode::REBALANCE_IN_PROGRESS)),
        }
    }

    pub fn heartbeat(&mut self, request: &HeartbeatRequest, now: Instant) -> Result<(), ErrorCode> {
        self.hear(
            &request.member_id,
            request.group_instance_id.as_ref(),
            request.generation_id,
            now,
        )?;
        if matches!(self.state, State::Preparing(_)) {
            Err(ErrorCode::REBALANCE_IN_PROGRESS)
        } else {
            Ok(())
        }
    }

    pub fn admit_commit(
        &self,
        id: &str,
        instance: Option<&String>,
        generation: i32,
    ) -> Result<(), ErrorCode> {
        self.member(id, instance)?;
        match self.state {
            _ if generation != self.generation => Err(ErrorCode::ILLEGAL_GENERATION),
            State::Completing => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            State::Stable | State::Preparing(_) => Ok(()),
        }
    }

    pub fn remove(&mut self, id: &str, now: Instant) {
        self.offered.remove(id);
        if self.members.remove(id).is_some() {
            self.rebalance(now);
        }
    }

    pub fn tick(&mut self, now: Instant) {
        let is_overdue = matches!(self.state, State::Preparing(deadline) if now >= deadline);
        let is_gone = |it: &Member| {
            it.joined.is_some()
                && !it.is_syncing
                && (is_overdue || now >= after(it.heard_at, it.join.session_timeout_ms))
        };
        if self.members.extract_if(.., |_, member| is_gone(member)).count() > 0 {
            self.rebalance(now);
        }
    }

    pub fn describe(&self) -> ClassicGroup {
        let state = match self.state {
            _ if self.is_empty() => "Empty",
            State::Stable => "Stable",
            State::Preparing(_) => "PreparingRebalance",
            State::Completing => "CompletingRebalance",
        };
        let members = self.members.iter().map(|(id, member)| ClassicMember {
            member_id: id.clone(),
            group_instance_id: member.join.group_instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: "/127.0.0.1".into(),
            member_metadata: member.metadata(&self.protocol).unwrap_or_default(),
            member_assignment: member.assignment.clone(),
        });
        let (protocol_type, protocol_data) = (CONSUMER_PROTOCOL.into(), self.protocol.clone());
        ClassicGroup {
            group_state: state.into(),
            protocol_type,
            protocol_data,
            members: members.collect(),
            ..Default::default()
        }
    }

    fn holder_of(&self, instance: Option<&String>) -> Option<&String> {
        let mut members = self.members.iter();
        members
            .find(|(_, it)| instance.is_some() && it.join.group_instance_id.as_ref() == instance)
            .map(|(id, _)| id)
    }

    fn member(&self, id: &str, instance: Option<&String>) -> Result<&Member, ErrorCode> {
        if self.holder_of(instance).is_some_and(|holder| holder != id) {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.members.get(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn hear(
        &mut self,
        id: &str,
        instance: Option<&String>,
        generation: i32,
        now: Instant,
    ) -> Result<(), ErrorCode> {
        self.member(id, instance)?;
        if generation != self.generation {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        self.members.entry(id.into()).and_modify(|member| member.heard_at = now);
        Ok(())
    }

    /// Starts a rebalance, and ends it if every member has joined.
    fn rebalance(&mut self, now: Instant) {
        if !matches!(self.state, State::Preparing(_)) {
            let longest =
                self.members.values().map(|member| member.join.rebalance_timeout_ms).max();
            self.enter(State::Preparing(after(now, longest.unwrap_or(0))), now);
        }
        if self.members.values().any(|member| member.joined.is_some()) {
            return;
        }
        self.generation += 1;
        self.state = if self.is_empty() { State::Stable } else { State::Completing };
        let Some((id, leader)) =
            self.members.get_key_value(&self.leader).or(self.members.first_key_value())
        else {
            return;
        };
        let mut names = leader.join.protocols.iter().map(|protocol| &protocol.name);
        let shared =
            names.find(|name| self.members.values().all(|member| member.metadata(name).is_some()));
        (self.leader, self.protocol) = (id.clone(), shared.cloned().unwrap_or_default());
        Vec::from_iter(self.members.keys().cloned())
            .iter()
            .for_each(|id| self.answer_join(id, now));
    }

    /// Changes the state, which ends the wait of every held SyncGroup.
    fn enter(&mut self, state: State, now: Instant) {
        self.state = state;
        for member in self.members.values_mut().filter(|member| member.is_syncing) {
            (member.is_syncing, member.heard_at) = (false, now);
        }
    }

    fn answer_join(&mut self, id: &str, now: Instant) {
        let members =
            self.members.iter().filter(|_| id == self.leader).map(|(id, member)| JoinedMember {
                member_id: id.clone(),
                group_instance_id: member.join.group_instance_id.clone(),
                metadata: member.metadata(&self.protocol).unwrap_or_default(),
            });
        let answer = JoinGroupResponse {
            generation_id: self.generation,
            protocol_type: self.members.get(id).map(|member| member.join.protocol_type.clone()),
            protocol_name: self.protocol.clone(),
            leader: self.leader.clone(),
            member_id: id.into(),
            members: members.collect(),
            ..Default::default()
        };
        self.members
            .entry(id.into())
            .and_modify(|member| (member.joined, member.heard_at) = (Some(answer), now));
    }
}
