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
    /// Fetches the metadata of the given topics, or of all topics.
    Metadata(Option<Vec<String>>),
    Group(GroupCall),
    Committed(OffsetFetchRequest),
    Commit(OffsetCommitRequest),
    ListOffsets(BrokerId, ListOffsetsRequest),
    Fetch {
        broker: BrokerId,
        request: FetchRequest,
        validation: Validation,
        /// Whether to yield before sending, so that the reader first gets the few rows that the
        /// last response brought.
        yields_first: bool,
    },
    CloseSession(BrokerId, FetchRequest),
    DescribeGroup,
    /// Looks up every partition's offset at this timestamp, to end a bounded read there.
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
    /// Fetches the metadata of every member's topics, which the group leader needs to assign them.
    Metadata(Vec<String>),
    Sync(SyncGroupRequest),
    /// Describes the group, so that a returning static member can check its old assignment.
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
