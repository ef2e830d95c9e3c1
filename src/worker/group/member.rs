//! One worker's membership of its group. No I/O.
//!
//! Tasks keep running through a rebalance. A task that moves is first assigned to nobody. Its old
//! worker stops it and rejoins, and only then is it assigned to the new worker. Heartbeats continue
//! while a JoinGroup is in flight, so that a worker that is cut off notices in any phase.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::placement::place;
use super::protocol::{PROTOCOL, PROTOCOL_TYPE, WorkerAssignment, WorkerSubscription};
use crate::cluster::{Machine, PollContext, Retry, WarningLimiter};
use crate::error::{Error, Result};
use crate::wire::ErrorCode;
use crate::wire::messages::*;
use crate::worker::settings::Distributed;
use crate::worker::store::Unit;

/// How long to wait for LeaveGroup. The request is optional, so it is not worth a longer wait.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Member {
    settings: Distributed,
    url: String,
    phase: Phase,
    id: String,
    group_view: GroupView,
    owes_rejoin: bool,
    /// The tasks that the worker runs or is stopping.
    holding: BTreeSet<Unit>,
    /// The tasks that this worker placed in its last assignment as the leader. It starts a
    /// rebalance when they differ from `wanted`, the tasks that exist now.
    placed: BTreeSet<Unit>,
    wanted: BTreeSet<Unit>,
    terms: u64,
    is_asking: bool,
    is_beating: bool,
    asked_at: Instant,
    beat_at: Instant,
    synced_at: Instant,
    /// The earliest time at which the coordinator can have last heard from this member.
    heard_at: Instant,
    retry: Retry,
    warning_limiter: WarningLimiter,
    needs_poll: bool,
}

/// What the group has last decided.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GroupView {
    pub generation: i32,
    /// How many times this worker has dropped out of the group.
    pub session: u64,
    /// Whether another member advertises the same URL as this worker.
    pub is_duplicate: bool,
    pub tasks: BTreeSet<Unit>,
    /// The leader's URL, or `None` while this worker is outside the group.
    pub leader_url: Option<String>,
    /// A number that identifies this worker's current term as the leader, or `None` if it does not
    /// lead.
    pub term: Option<u64>,
    /// Every member's URL. Only the leader fills this in.
    pub members: Vec<String>,
    pub failure: Option<Error>,
}

enum Phase {
    Joining,
    /// The leader is reading the catalog to its end, before it assigns tasks to these members.
    Placing(Vec<JoinedMember>),
    Syncing(Vec<MemberAssignment>),
    Stable,
    Leaving(Instant),
    Closed,
}

pub enum Call {
    Join(JoinGroupRequest),
    ListTasks,
    Sync(SyncGroupRequest),
    Heartbeat(HeartbeatRequest),
    Leave(LeaveGroupRequest),
}

pub enum Reply {
    Join(Result<JoinGroupResponse>),
    ListTasks(Result<BTreeSet<Unit>>),
    Sync(Result<SyncGroupResponse>),
    /// A heartbeat's response, with the generation that the request stated.
    Heartbeat(i32, Result<HeartbeatResponse>),
    Leave,
}

impl Member {
    pub fn new(settings: Distributed, url: String, now: Instant) -> Self {
        Self {
            settings,
            url,
            phase: Phase::Joining,
            id: String::new(),
            group_view: GroupView::default(),
            owes_rejoin: false,
            holding: BTreeSet::new(),
            placed: BTreeSet::new(),
            wanted: BTreeSet::new(),
            terms: 0,
            is_asking: false,
            is_beating: false,
            asked_at: now,
            beat_at: now,
            synced_at: now,
            heard_at: now,
            retry: Retry::default(),
            warning_limiter: WarningLimiter::default(),
            needs_poll: false,
        }
    }

    /// Gives the group's state, after checking whether the session has expired by `now`. The check
    /// is needed because a process that was frozen may call this before the next poll.
    pub fn group_view(&mut self, now: Instant) -> &GroupView {
        if self.group_view.leader_url.is_some()
            && now >= self.heard_at + self.settings.session_timeout
        {
            self.expire();
        }
        &self.group_view
    }

    pub fn term(&mut self) -> Option<u64> {
        self.group_view(Instant::now()).term
    }

    /// Records the tasks that the worker still runs or is stopping, and all the tasks that exist.
    pub fn update(&mut self, holding: BTreeSet<Unit>, wanted: BTreeSet<Unit>) {
        self.needs_poll |= holding != self.holding || wanted != self.wanted;
        (self.holding, self.wanted) = (holding, wanted);
    }

    /// Gives up the leadership after another worker has fenced this one's config writes. This
    /// worker rejoins, and does not lead until the group elects it again.
    pub fn resign_leadership(&mut self) {
        self.group_view.term = None;
        (self.owes_rejoin, self.needs_poll) = (true, true);
    }

    pub fn leave(&mut self, now: Instant) {
        self.lose();
        if !self.is_closed() {
            (self.phase, self.is_asking) = (Phase::Leaving(now + CLOSE_TIMEOUT), false);
        }
    }

    fn lose(&mut self) {
        self.group_view = GroupView {
            session: self.group_view.session + 1,
            failure: self.group_view.failure.take(),
            ..GroupView::default()
        };
        self.needs_poll = true;
        self.rejoin();
    }

    /// Starts a rejoin, unless the member is already joining or is leaving.
    fn rejoin(&mut self) {
        if let Phase::Stable = self.phase {
            self.phase = Phase::Joining;
        }
    }

    fn next_call(&self) -> Option<Call> {
        let (group_id, member_id, generation_id) =
            (self.settings.group.clone(), self.id.clone(), self.group_view.generation);
        Some(match &self.phase {
            Phase::Joining => {
                let assigned = self.group_view.tasks.clone();
                let claim = WorkerSubscription {
                    url: self.url.clone(),
                    stopping: &self.holding - &assigned,
                    assigned,
                };
                Call::Join(JoinGroupRequest {
                    group_id,
                    member_id,
                    session_timeout_ms: self.settings.session_timeout.as_millis() as i32,
                    rebalance_timeout_ms: self.settings.rebalance_timeout.as_millis() as i32,
                    protocol_type: PROTOCOL_TYPE.into(),
                    protocols: vec![JoinProtocol {
                        name: PROTOCOL.into(),
                        metadata: claim.encode(),
                    }],
                    ..Default::default()
                })
            }
            Phase::Placing(_) => Call::ListTasks,
            Phase::Syncing(assignments) => Call::Sync(SyncGroupRequest {
                group_id,
                member_id,
                generation_id,
                protocol_type: Some(PROTOCOL_TYPE.into()),
                protocol_name: Some(PROTOCOL.into()),
                assignments: assignments.clone(),
                ..Default::default()
            }),
            Phase::Leaving(_) => {
                let members =
                    vec![LeavingMember { member_id: member_id.clone(), ..Default::default() }];
                Call::Leave(LeaveGroupRequest { group_id, member_id, members })
            }
            Phase::Stable | Phase::Closed => return None,
        })
    }

    fn joined(&mut self, joined: JoinGroupResponse) -> Result<()> {
        if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
            self.id = joined.member_id;
            return Ok(());
        }
        self.check(joined.error_code)?;
        let leads = joined.leader == joined.member_id;
        (self.id, self.group_view.generation) = (joined.member_id, joined.generation_id);
        self.group_view.term.take_if(|_| !leads);
        self.phase =
            if leads { Phase::Placing(joined.members) } else { Phase::Syncing(Vec::new()) };
        Ok(())
    }

    fn place(&mut self, tasks: BTreeSet<Unit>) {
        let Phase::Placing(members) = &self.phase else { return };
        // If members share a URL, only one of them gets tasks: the leader, or else the one that has
        // the most tasks.
        let mut claims = Vec::from_iter(
            members
                .iter()
                .map(|it| (it.member_id.clone(), WorkerSubscription::decode(&it.metadata))),
        );
        claims.sort_by_key(|(id, claim)| Reverse((*id == self.id, claim.assigned.len())));
        let mut urls = BTreeSet::new();
        let (counted, duplicates): (Vec<_>, Vec<_>) =
            claims.into_iter().partition(|(_, it)| urls.insert(it.url.clone()));
        let (ids, claims): (Vec<_>, Vec<_>) = counted.into_iter().unzip();
        let refusal = WorkerAssignment {
            leader_url: self.url.clone(),
            is_duplicate: true,
            ..WorkerAssignment::default()
        };
        let grants = ids.into_iter().zip(place(&tasks, &claims, &self.url));
        let grants = grants.chain(duplicates.into_iter().map(|(id, _)| (id, refusal.clone())));
        self.phase = Phase::Syncing(
            grants
                .map(|(member_id, grant)| MemberAssignment {
                    member_id,
                    assignment: grant.encode(),
                })
                .collect(),
        );
        self.group_view.members = claims.into_iter().map(|it| it.url).collect();
        (self.placed, self.wanted) = (tasks.clone(), tasks);
    }

    fn synced(&mut self, synced: SyncGroupResponse, now: Instant) -> Result<()> {
        self.check(synced.error_code)?;
        let leads = matches!(&self.phase, Phase::Syncing(assignments) if !assignments.is_empty());
        if leads && self.group_view.term.is_none() {
            tracing::info!("this worker leads group {:?}", self.settings.group);
            self.terms += 1;
            self.group_view.term = Some(self.terms);
        }
        let WorkerAssignment { leader_url, tasks, owes_rejoin, is_duplicate } =
            WorkerAssignment::decode(&synced.assignment);
        (self.group_view.is_duplicate, self.synced_at) = (is_duplicate, now);
        (self.group_view.leader_url, self.group_view.tasks, self.owes_rejoin) =
            (Some(leader_url), tasks, owes_rejoin);
        // The session counts from when the request was sent, because a process that was frozen
        // reads the response long after it was given.
        (self.phase, self.heard_at) = (Phase::Stable, self.heard_at.max(self.asked_at));
        self.retry.reset();
        Ok(())
    }

    fn heard(&mut self, generation: i32, code: ErrorCode) {
        let is_current =
            generation == self.group_view.generation && matches!(self.phase, Phase::Stable);
        match code {
            ErrorCode::NONE => self.heard_at = self.heard_at.max(self.beat_at),
            ErrorCode::REBALANCE_IN_PROGRESS => {
                self.heard_at = self.heard_at.max(self.beat_at);
                if is_current {
                    self.rejoin();
                }
            }
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION if is_current => {
                self.expire()
            }
            _ => {}
        }
    }

    /// Handles an expired session, whether the local clock or the coordinator revealed it.
    fn expire(&mut self) {
        if self.group_view.leader_url.is_some() {
            tracing::warn!(
                "the session in group {:?} has run out, so this worker stops its tasks",
                self.settings.group
            );
        }
        self.lose();
    }

    fn check(&self, code: ErrorCode) -> Result<()> {
        Error::check(code, format_args!("join group {:?}", self.settings.group))
    }

    fn recover(&mut self, error: Error, now: Instant) {
        self.phase = Phase::Joining;
        match error.code() {
            Some(ErrorCode::REBALANCE_IN_PROGRESS) => {}
            Some(code @ (ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::ILLEGAL_GENERATION)) => {
                if code == ErrorCode::UNKNOWN_MEMBER_ID {
                    self.id.clear();
                }
                self.expire();
                self.retry.back_off(now);
            }
            Some(code) if !error.is_retriable() => {
                self.lose();
                let is_foreign = code == ErrorCode::INCONSISTENT_GROUP_PROTOCOL;
                self.group_view.failure = Some(if is_foreign { foreign_group() } else { error });
                self.phase = Phase::Closed;
            }
            _ => self.warning_limiter.retrying(&mut self.retry, &error, now),
        }
    }
}

pub fn foreign_group() -> Error {
    Error::setting(
        "group.id",
        "is in use by Java workers or by consumers, and kafletch workers share a group with neither; stop those, or use another",
    )
}

impl Machine for Member {
    type Call = Call;
    type Reply = Reply;

    fn poll(&mut self, context: &mut PollContext<Call>) {
        if self.group_view(context.now).leader_url.is_some() {
            context.reached(self.heard_at + self.settings.session_timeout);
            if !self.is_beating && context.reached(self.beat_at + self.settings.heartbeat_interval)
            {
                (self.is_beating, self.beat_at) = (true, context.now);
                context.send(Call::Heartbeat(HeartbeatRequest {
                    group_id: self.settings.group.clone(),
                    generation_id: self.group_view.generation,
                    member_id: self.id.clone(),
                    group_instance_id: None,
                }));
            }
        }
        // A duplicate URL is only an error after two session timeouts. Until then, the other member
        // may be this worker's own earlier process, which was killed as it joined.
        if self.group_view.is_duplicate
            && context.reached(self.synced_at + 2 * self.settings.session_timeout)
        {
            let why = format_args!(
                "must be unique to this worker, but another worker also advertises {}",
                self.url
            );
            self.group_view
                .failure
                .get_or_insert_with(|| Error::setting("rest.advertised.host.name", why));
        }
        let has_let_go = self.owes_rejoin && self.holding.is_subset(&self.group_view.tasks);
        if has_let_go || (self.group_view.term.is_some() && self.wanted != self.placed) {
            self.rejoin();
        }
        if matches!(self.phase, Phase::Leaving(deadline) if context.reached(deadline) || self.id.is_empty())
        {
            self.phase = Phase::Closed;
        }
        if !self.is_asking
            && self.retry.is_due(context)
            && let Some(call) = self.next_call()
        {
            (self.is_asking, self.asked_at) = (true, context.now);
            context.send(call);
        }
    }

    fn handle(&mut self, reply: Reply, now: Instant) {
        let outcome = match (reply, &self.phase) {
            (Reply::Heartbeat(generation, reply), _) => {
                self.is_beating = false;
                if let Ok(reply) = reply {
                    self.heard(generation, reply.error_code);
                }
                return;
            }
            (Reply::Leave, _) => return self.phase = Phase::Closed,
            (_, Phase::Leaving(_) | Phase::Closed) => return,
            (Reply::Join(reply), _) => reply.and_then(|it| self.joined(it)),
            (Reply::ListTasks(reply), _) => reply.map(|tasks| self.place(tasks)),
            (Reply::Sync(reply), _) => reply.and_then(|it| self.synced(it, now)),
        };
        self.is_asking = false;
        outcome.unwrap_or_else(|error| self.recover(error, now));
    }

    fn take_needs_poll(&mut self) -> bool {
        std::mem::take(&mut self.needs_poll)
    }

    fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    fn abandon(&mut self, _: Instant) {
        self.lose();
        self.phase = Phase::Closed;
    }
}
