//! The consumer's calls, and their replies.

use std::collections::BTreeMap;

use super::fetch::Validation;
use crate::cluster::{BrokerId, GroupState, Metadata};
use crate::error::Result;
use crate::partition::TopicPartition;
use crate::wire::messages::*;

pub type PollContext = crate::cluster::PollContext<Call>;

/// One attempt at a request. Each gets exactly one [`Reply`] of the same name.
#[derive(Debug)]
pub enum Call {
    /// Of the given topics, or of all.
    Metadata(Option<Vec<String>>),
    Group(GroupCall),
    Committed(OffsetFetchRequest),
    Commit(OffsetCommitRequest),
    ListOffsets(BrokerId, ListOffsetsRequest),
    Fetch {
        broker: BrokerId,
        request: FetchRequest,
        validation: Validation,
        /// Whether the reader should first get the few rows that the last answer brought.
        gives_way: bool,
    },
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
