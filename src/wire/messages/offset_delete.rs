//! Deleting a group's offsets.

use super::CommitPartitionResult;
use crate::wire::ErrorCode;
use crate::wire::declare::{messages, request, response};

request!("OffsetDelete", key 47, versions 0..=0, flexible from i16::MAX,
    OffsetDeleteRequest => OffsetDeleteResponse);
response!(OffsetDeleteResponse, |response| {
    let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
    let mut codes = [response.error_code].into_iter().chain(partitions.map(|it| it.error_code));
    codes.find(|code| *code != ErrorCode::NONE).unwrap_or_default()
});

messages! {
    struct OffsetDeleteRequest {
        group_id: String,
        topics: Vec<OffsetDeleteTopic>,
    }

    struct OffsetDeleteTopic {
        name: String,
        partitions: Vec<OffsetDeletePartition>,
    }

    struct OffsetDeletePartition {
        partition_index: i32,
    }

    struct OffsetDeleteResponse {
        error_code: ErrorCode,
        throttle_time_ms: i32,
        topics: Vec<DeleteVerdicts>,
    }

    struct DeleteVerdicts {
        name: String,
        partitions: Vec<CommitPartitionResult>,
    }
}
