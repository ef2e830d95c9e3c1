//! Producer ids and transactions.
//!
//! A broker tells the two transaction protocols apart by the version of a request (KIP-890).

use std::ops::RangeInclusive;

use super::OffsetCommitPartition;
use crate::wire::ErrorCode;
use crate::wire::declare::{messages, request, response};

// From version 3 a producer can ask for its next epoch (KIP-360).
request!("InitProducerId", key 22, versions 3..=5, flexible from 2,
    InitProducerIdRequest => InitProducerIdResponse);
response!(InitProducerIdResponse);

messages! {
    struct InitProducerIdRequest {
        transactional_id: Option<String>,
        transaction_timeout_ms: i32,
        producer_id: i64 = -1,
        producer_epoch: i16 = -1,
    }

    struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64,
        producer_epoch: i16,
    }
}

// Later versions are for brokers.
request!("AddPartitionsToTxn", key 24, versions 1..=3, flexible from 3,
    AddPartitionsToTxnRequest => AddPartitionsToTxnResponse);
response!(AddPartitionsToTxnResponse, |it| worst(
    it.results_by_topic_v3_and_below
        .iter()
        .flat_map(|topic| &topic.results_by_partition)
        .map(|partition| partition.partition_error_code)
));

messages! {
    struct AddPartitionsToTxnRequest {
        v3_and_below_transactional_id: String,
        v3_and_below_producer_id: i64,
        v3_and_below_producer_epoch: i16,
        v3_and_below_topics: Vec<TxnTopic>,
    }

    struct TxnTopic {
        name: String,
        partitions: Vec<i32>,
    }

    struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        results_by_topic_v3_and_below: Vec<AddedTopic>,
    }

    struct AddedTopic {
        name: String,
        results_by_partition: Vec<AddedPartition>,
    }

    struct AddedPartition {
        partition_index: i32,
        partition_error_code: ErrorCode,
    }
}

request!("AddOffsetsToTxn", key 25, versions 1..=4, flexible from 3,
    AddOffsetsToTxnRequest => AddOffsetsToTxnResponse);
response!(AddOffsetsToTxnResponse);

messages! {
    struct AddOffsetsToTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        group_id: String,
    }

    struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}

// From version 3 the group checks the member and its generation (KIP-447).
request!("TxnOffsetCommit", key 28, versions 3..=5, flexible from 3,
    TxnOffsetCommitRequest => TxnOffsetCommitResponse,
    fn versions(&self) -> RangeInclusive<i16> {
        if self.is_kip_890 { 5..=5 } else { 3..=4 }
    }
);
response!(TxnOffsetCommitResponse, |it| worst(
    it.topics.iter().flat_map(|topic| &topic.partitions).map(|partition| partition.error_code)
));

messages! {
    struct TxnOffsetCommitRequest {
        transactional_id: String,
        group_id: String,
        producer_id: i64,
        producer_epoch: i16,
        generation_id: i32 = -1,
        member_id: String,
        group_instance_id: Option<String>,
        topics: Vec<TxnOffsetTopic>,
        /// Whether to use the transaction protocol of KIP-890. This field is never sent.
        is_kip_890: bool [..0],
    }

    struct TxnOffsetTopic {
        name: String,
        partitions: Vec<TxnOffset>,
    }

    struct TxnOffset {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32,
        committed_metadata: Option<String>,
    }

    struct TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<TxnCommittedTopic>,
    }

    struct TxnCommittedTopic {
        name: String,
        partitions: Vec<TxnCommittedPartition>,
    }

    struct TxnCommittedPartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}

impl From<OffsetCommitPartition> for TxnOffset {
    fn from(commit: OffsetCommitPartition) -> Self {
        Self {
            partition_index: commit.partition_index,
            committed_offset: commit.committed_offset,
            committed_leader_epoch: commit.committed_leader_epoch,
            committed_metadata: commit.committed_metadata,
        }
    }
}

request!("EndTxn", key 26, versions 1..=5, flexible from 3, EndTxnRequest => EndTxnResponse,
    fn versions(&self) -> RangeInclusive<i16> {
        if self.is_kip_890 { 5..=5 } else { 1..=4 }
    }
);
response!(EndTxnResponse);

messages! {
    struct EndTxnRequest {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        committed: bool,
        /// Whether to use the transaction protocol of KIP-890. This field is never sent.
        is_kip_890: bool [..0],
    }

    struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }
}

request!("DescribeTransactions", key 65, versions 0..=0, flexible from 0,
    DescribeTransactionsRequest => DescribeTransactionsResponse);
response!(DescribeTransactionsResponse, |it| worst(
    it.transaction_states.iter().map(|state| state.error_code)
));

messages! {
    struct DescribeTransactionsRequest {
        transactional_ids: Vec<String>,
    }

    struct DescribeTransactionsResponse {
        throttle_time_ms: i32,
        transaction_states: Vec<TransactionState>,
    }

    struct TransactionState {
        error_code: ErrorCode,
        transactional_id: String,
        transaction_state: String,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: i64,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<TransactionTopic>,
    }

    struct TransactionTopic {
        topic: String,
        partitions: Vec<i32>,
    }
}

/// Picks the error code that stands for the whole request. A fatal code comes before a retriable
/// one, and OPERATION_NOT_ATTEMPTED comes last.
fn worst(codes: impl Iterator<Item = ErrorCode>) -> ErrorCode {
    let rank =
        |code: &ErrorCode| (*code == ErrorCode::OPERATION_NOT_ATTEMPTED, code.is_retriable());
    codes.filter(|code| *code != ErrorCode::NONE).min_by_key(rank).unwrap_or_default()
}
