//! Being a member of a group, under the classic protocol and under KIP-848.

use bytes::Bytes;

use crate::partition::TopicId;
use crate::wire::declare::{messages, request, response};
use crate::wire::{DecodeError, ErrorCode, Field, Reader, Writer};

request!("JoinGroup", key 11, versions 2..=9, flexible from 6,
    JoinGroupRequest => JoinGroupResponse);
response!(JoinGroupResponse);

messages! {
    struct JoinGroupRequest {
        group_id: String,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32,
        member_id: String,
        group_instance_id: Option<String> [5..],
        protocol_type: String,
        protocols: Vec<JoinProtocol>,
        reason: Option<String> [8..],
    }

    struct JoinProtocol {
        name: String,
        metadata: Bytes,
    }

    struct JoinGroupResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<String> [7..],
        protocol_name: String,
        leader: String,
        skip_assignment: bool [9..],
        member_id: String,
        members: Vec<JoinedMember>,
    }

    struct JoinedMember {
        member_id: String,
        group_instance_id: Option<String> [5..],
        metadata: Bytes,
    }
}

request!("SyncGroup", key 14, versions 1..=5, flexible from 4,
    SyncGroupRequest => SyncGroupResponse);
response!(SyncGroupResponse);

messages! {
    struct SyncGroupRequest {
        group_id: String,
        generation_id: i32,
        member_id: String,
        group_instance_id: Option<String> [3..],
        protocol_type: Option<String> [5..],
        protocol_name: Option<String> [5..],
        assignments: Vec<MemberAssignment>,
    }

    struct MemberAssignment {
        member_id: String,
        assignment: Bytes,
    }

    struct SyncGroupResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        protocol_type: Option<String> [5..],
        protocol_name: Option<String> [5..],
        assignment: Bytes,
    }
}

request!("Heartbeat", key 12, versions 1..=4, flexible from 4,
    HeartbeatRequest => HeartbeatResponse);
response!(HeartbeatResponse);

messages! {
    struct HeartbeatRequest {
        group_id: String,
        generation_id: i32,
        member_id: String,
        group_instance_id: Option<String> [3..],
    }

    struct HeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}

request!("LeaveGroup", key 13, versions 1..=5, flexible from 4,
    LeaveGroupRequest => LeaveGroupResponse);
response!(LeaveGroupResponse);

messages! {
    struct LeaveGroupRequest {
        group_id: String,
        member_id: String [..=2],
        members: Vec<LeavingMember> [3..],
    }

    struct LeavingMember {
        member_id: String,
        group_instance_id: Option<String>,
        reason: Option<String> [5..],
    }

    struct LeaveGroupResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        members: Vec<LeftMember> [3..],
    }

    struct LeftMember {
        member_id: String,
        group_instance_id: Option<String>,
        error_code: ErrorCode,
    }
}

request!("ConsumerGroupHeartbeat (`group_protocol: consumer`, from Kafka 4.0)",
    key 68, versions 1..=1, flexible from 0,
    ConsumerGroupHeartbeatRequest => ConsumerGroupHeartbeatResponse);
response!(ConsumerGroupHeartbeatResponse);

messages! {
    /// A field that is `None` is unchanged since the last heartbeat.
    struct ConsumerGroupHeartbeatRequest {
        group_id: String,
        member_id: String,
        member_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<String>>,
        subscribed_topic_regex: Option<String>,
        server_assignor: Option<String>,
        topic_partitions: Option<Vec<PartitionsById>>,
    }

    struct PartitionsById {
        topic_id: TopicId,
        partitions: Vec<i32>,
    }

    struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: Option<String>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<AssignmentById>,
    }

    struct AssignmentById {
        topic_partitions: Vec<PartitionsById>,
    }
}

/// A nullable struct follows a byte that is negative for null.
impl Field for Option<AssignmentById> {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        if reader.read::<i8>()? < 0 { Ok(None) } else { reader.read().map(Some) }
    }

    fn write(&self, writer: &mut Writer) {
        if self.is_some() { 1i8 } else { -1 }.write(writer);
        if let Some(assignment) = self {
            assignment.write(writer);
        }
    }
}
