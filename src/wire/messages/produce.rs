//! Writing records.

use bytes::Bytes;

use crate::wire::ErrorCode;
use crate::wire::declare::{messages, request, response};

request!("Produce", key 0, versions 3..=9, flexible from 9, ProduceRequest => ProduceResponse);
response!(ProduceResponse, |_| ErrorCode::NONE);

messages! {
    struct ProduceRequest {
        transactional_id: Option<String>,
        /// With 0, the broker does not answer.
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<ProduceTopic>,
    }

    struct ProduceTopic {
        name: String,
        partition_data: Vec<ProducePartition>,
    }

    struct ProducePartition {
        index: i32,
        records: Bytes,
    }

    struct ProduceResponse {
        responses: Vec<ProducedTopic>,
        throttle_time_ms: i32,
    }

    struct ProducedTopic {
        name: String,
        partition_responses: Vec<ProducedPartition>,
    }

    struct ProducedPartition {
        index: i32,
        error_code: ErrorCode,
        base_offset: i64,
        log_append_time_ms: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<RefusedRecord> [8..],
        error_message: Option<String> [8..],
    }

    struct RefusedRecord {
        batch_index: i32,
        batch_index_error_message: Option<String>,
    }
}
