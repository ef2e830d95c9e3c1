//! Asking a leader where an epoch ends in its log (KIP-320).

use crate::wire::ErrorCode;
use crate::wire::declare::{messages, request, response};

// Earlier versions are for brokers.
request!("OffsetForLeaderEpoch", key 23, versions 2..=4, flexible from 4,
    OffsetForLeaderEpochRequest => OffsetForLeaderEpochResponse);
response!(OffsetForLeaderEpochResponse, |_| ErrorCode::NONE);

messages! {
    struct OffsetForLeaderEpochRequest {
        replica_id: i32 [3..] = -1,
        topics: Vec<OffsetForLeaderTopic>,
    }

    struct OffsetForLeaderTopic {
        topic: String,
        partitions: Vec<OffsetForLeaderPartition>,
    }

    struct OffsetForLeaderPartition {
        partition: i32,
        current_leader_epoch: i32,
        leader_epoch: i32,
    }

    struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32,
        topics: Vec<OffsetForLeaderTopicResult>,
    }

    struct OffsetForLeaderTopicResult {
        topic: String,
        partitions: Vec<EpochEndOffset>,
    }

    struct EpochEndOffset {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: i32,
        end_offset: i64,
    }
}
