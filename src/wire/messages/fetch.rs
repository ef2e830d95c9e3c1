//! Fetching records.

use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::partition::TopicId;
use crate::wire::ErrorCode;
use crate::wire::declare::{messages, request, response};

request!("Fetch", key 1, versions 4..=18, flexible from 12, FetchRequest => FetchResponse,
    /// From version 13, a request identifies topics only by id.
    fn versions(&self) -> RangeInclusive<i16> {
        if self.without_topic_ids { 4..=12 } else { Self::VERSIONS }
    }
);
response!(FetchResponse);

messages! {
    struct FetchRequest {
        replica_id: i32 [..=14] = -1,
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32,
        isolation_level: i8,
        session_id: i32 [7..],
        session_epoch: i32 [7..] = -1,
        topics: Vec<FetchTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: String [11..],
        /// Whether any topic in the fetch session lacks an id, even one that this request leaves
        /// out. This field is never sent.
        without_topic_ids: bool [..0],
    }

    struct FetchTopic {
        topic: String [..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchPartition>,
    }

    struct FetchPartition {
        partition: i32,
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64,
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32,
    }

    struct ForgottenTopic {
        topic: String [..=12],
        topic_id: TopicId [13..],
        partitions: Vec<i32>,
    }

    struct FetchResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        responses: Vec<FetchedTopic>,
    }

    struct FetchedTopic {
        topic: String [..=12],
        topic_id: TopicId [13..],
        partitions: Vec<FetchedPartition>,
    }

    struct FetchedPartition {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: i64,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        diverging_epoch: EpochEnd [12..] as tag 0,
        aborted_transactions: Vec<AbortedTransaction>,
        preferred_read_replica: i32 [11..] = -1,
        records: Bytes,
    }

    /// The point where the broker's log diverges from the log that the consumer has read.
    struct EpochEnd {
        epoch: i32 = -1,
        end_offset: i64 = -1,
    }

    struct AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }
}
