//! Looking up offsets in the log, and committing and fetching a group's offsets.

use std::ops::RangeInclusive;

use crate::partition::TopicId;
use crate::wire::ErrorCode;
use crate::wire::declare::{messages, request, response};

// Later versions only add kinds of look-up that concern tiered storage.
request!("ListOffsets", key 2, versions 2..=9, flexible from 6,
    ListOffsetsRequest => ListOffsetsResponse);
response!(ListOffsetsResponse, |_| ErrorCode::NONE);

messages! {
    struct ListOffsetsRequest {
        replica_id: i32 = -1,
        isolation_level: i8,
        topics: Vec<ListOffsetsTopic>,
    }

    struct ListOffsetsTopic {
        name: String,
        partitions: Vec<ListOffsetsPartition>,
    }

    struct ListOffsetsPartition {
        partition_index: i32,
        current_leader_epoch: i32 [4..] = -1,
        timestamp: i64,
    }

    struct ListOffsetsResponse {
        throttle_time_ms: i32,
        topics: Vec<ListedTopic>,
    }

    struct ListedTopic {
        name: String,
        partitions: Vec<ListedOffset>,
    }

    struct ListedOffset {
        partition_index: i32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [4..] = -1,
    }
}

request!("OffsetCommit", key 8, versions 5..=10, flexible from 8,
    OffsetCommitRequest => OffsetCommitResponse,

    /// From version 10, a request identifies topics only by id.
    fn versions(&self) -> RangeInclusive<i16> {
        let has_ids = self.topics.iter().all(|topic| topic.topic_id.known().is_some());
        if has_ids { Self::VERSIONS } else { 5..=9 }
    }
);
response!(OffsetCommitResponse, |response| {
    let partitions = response.topics.iter().flat_map(|topic| &topic.partitions);
    let mut codes = partitions.map(|partition| partition.error_code);
    codes.find(|code| code.is_wrong_coordinator()).unwrap_or_default()
});

messages! {
    struct OffsetCommitRequest {
        group_id: String,
        generation_id_or_member_epoch: i32 = -1,
        member_id: String,
        group_instance_id: Option<String> [7..],
        topics: Vec<OffsetCommitTopic>,
    }

    struct OffsetCommitTopic {
        name: String [..=9],
        topic_id: TopicId [10..],
        partitions: Vec<OffsetCommitPartition>,
    }

    struct OffsetCommitPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [6..] = -1,
        committed_metadata: Option<String>,
    }

    struct OffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<CommitTopicResult>,
    }

    struct CommitTopicResult {
        name: String [..=9],
        topic_id: TopicId [10..],
        partitions: Vec<CommitPartitionResult>,
    }

    struct CommitPartitionResult {
        partition_index: i32,
        error_code: ErrorCode,
    }
}

request!("OffsetFetch", key 9, versions 3..=9, flexible from 6,
    OffsetFetchRequest => OffsetFetchResponse);
response!(OffsetFetchResponse, |response| {
    response.groups.first().map_or(response.error_code, |group| group.error_code)
});

messages! {
    struct OffsetFetchRequest {
        group_id: String [..=7],
        topics: Option<Vec<OffsetFetchTopic>> [..=7],
        groups: Vec<OffsetFetchGroup> [8..],
        require_stable: bool [7..],
    }

    struct OffsetFetchGroup {
        group_id: String,
        member_id: Option<String> [9..],
        member_epoch: i32 [9..] = -1,
        /// `None` asks for every topic.
        topics: Option<Vec<OffsetFetchTopic>>,
    }

    struct OffsetFetchTopic {
        name: String,
        partition_indexes: Vec<i32>,
    }

    struct OffsetFetchResponse {
        throttle_time_ms: i32,
        topics: Vec<CommittedTopic> [..=7],
        error_code: ErrorCode [..=7],
        groups: Vec<CommittedGroup> [8..],
    }

    struct CommittedGroup {
        group_id: String,
        topics: Vec<CommittedTopic>,
        error_code: ErrorCode,
    }

    struct CommittedTopic {
        name: String,
        partitions: Vec<CommittedPartition>,
    }

    struct CommittedPartition {
        partition_index: i32,
        committed_offset: i64 = -1,
        committed_leader_epoch: i32 [5..] = -1,
        metadata: Option<String>,
        error_code: ErrorCode,
    }
}

impl OffsetFetchRequest {
    /// Creates a request for one group. It fills in the fields of both layouts: the one before
    /// version 8, and the one from version 8 on.
    pub fn new(group: OffsetFetchGroup, require_stable: bool) -> Self {
        let (group_id, topics) = (group.group_id.clone(), group.topics.clone());
        Self { group_id, topics, groups: vec![group], require_stable }
    }
}

impl OffsetFetchResponse {
    /// The topics of the one group that was asked about.
    pub fn into_topics(self) -> Vec<CommittedTopic> {
        self.groups.into_iter().next().map_or(self.topics, |group| group.topics)
    }
}
