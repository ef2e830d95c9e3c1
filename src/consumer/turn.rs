//! What passes between the state machines and the task that drives them.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use crate::cluster::{Backoff, BrokerId, GroupState, Metadata};
use crate::error::Result;
use crate::partition::TopicPartition;
use crate::wire::messages::*;

/// One round of decisions: the time goes in, and calls and the next deadline come out.
pub struct Turn {
    pub now: Instant,
    pub calls: Vec<Call>,
    pub wake_at: Option<Instant>,
}

impl Turn {
    pub fn new(now: Instant) -> Self {
        Self { now, calls: Vec::new(), wake_at: None }
    }

    /// Whether `deadline` has come. If not, there will be a turn when it does.
    pub fn reached(&mut self, deadline: Instant) -> bool {
        if deadline > self.now {
            self.wake_at = Some(self.wake_at.map_or(deadline, |earlier| earlier.min(deadline)));
        }
        deadline <= self.now
    }

    pub fn send(&mut self, call: impl Into<Call>) {
        self.calls.push(call.into());
    }
}

/// One attempt at a request. Each gets exactly one [`Reply`] of the same name.
#[derive(Debug)]
pub enum Call {
    /// Of the given topics, or of all.
    Metadata(Option<Vec<String>>),
    Group(GroupCall),
    Committed(OffsetFetchRequest),
    Commit(OffsetCommitRequest),
    ListOffsets(BrokerId, ListOffsetsRequest),
    Fetch(BrokerId, FetchRequest),
    CloseSession(BrokerId, FetchRequest),
    DescribeGroup,
    /// The offset of every partition at this time.
    Ends(i64),
}

#[derive(Debug)]
pub enum Reply {
    Metadata(Result<Metadata>),
    Group(GroupReply),
    Committed(Result<OffsetFetchResponse>),
    Commit(Result<OffsetCommitResponse>),
    ListOffsets(BrokerId, Result<ListOffsetsResponse>),
    Fetch(BrokerId, Result<FetchResponse>),
    CloseSession(BrokerId),
    DescribeGroup(Result<GroupState>),
    Ends(Result<BTreeMap<TopicPartition, i64>>),
}

#[derive(Debug)]
pub enum GroupCall {
    Join(JoinGroupRequest),
    /// The leader's look at every member's topics.
    Metadata(Vec<String>),
    Sync(SyncGroupRequest),
    /// A returning static member's look at the group.
    Describe,
    Heartbeat(HeartbeatRequest),
    Leave(LeaveGroupRequest),
    ConsumerHeartbeat(ConsumerGroupHeartbeatRequest),
}

#[derive(Debug)]
pub enum GroupReply {
    Join(Result<JoinGroupResponse>),
    Metadata(Result<Metadata>),
    Sync(Result<SyncGroupResponse>),
    Describe(Result<GroupState>),
    Heartbeat(Result<HeartbeatResponse>),
    Leave(Result<LeaveGroupResponse>),
    ConsumerHeartbeat(Result<ConsumerGroupHeartbeatResponse>),
}

impl From<GroupCall> for Call {
    fn from(call: GroupCall) -> Self {
        Self::Group(call)
    }
}

/// When something that failed may be tried again.
#[derive(Debug, Default)]
pub struct Retry {
    backoff: Backoff,
    failing_since: Option<Instant>,
    not_before: Option<Instant>,
}

impl Retry {
    /// Longer than a leader change or a rebalance takes in a healthy cluster.
    const PERSISTENT: Duration = Duration::from_secs(3);

    pub fn is_due(&self, turn: &mut Turn) -> bool {
        self.not_before.is_none_or(|deadline| turn.reached(deadline))
    }

    pub fn back_off(&mut self, now: Instant) {
        let pause = self.backoff.next_pause();
        self.wait(now, pause);
    }

    pub fn wait(&mut self, now: Instant, pause: Duration) {
        self.failing_since.get_or_insert(now);
        self.not_before = Some(now + pause);
    }

    pub fn is_persistent(&self, now: Instant) -> bool {
        self.failing_since.is_some_and(|since| now >= since + Self::PERSISTENT)
    }

    pub fn reset(&mut self) {
        *self = Self::default();
    }
}
