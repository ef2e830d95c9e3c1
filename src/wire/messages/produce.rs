//! Writing records.

use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::wire::declare::{messages, request, response};
use crate::wire::{DecodeError, ErrorCode, Field, Reader, Writer};

// Version 13 only replaces names with ids.
request!("Produce", key 0, versions 3..=12, flexible from 9, ProduceRequest => ProduceResponse,
    /// In a transaction, a version 12 request also adds its partitions to the transaction
    /// (KIP-890).
    fn versions(&self) -> RangeInclusive<i16> {
        if self.is_kip_890 { 12..=12 } else { 3..=11 }
    }

    fn size_hint(&self) -> usize {
        let topic_size = |topic: &ProduceTopic| {
            let partitions = topic.partition_data.iter().map(|it| it.records.size() + 16);
            topic.name.len() + 16 + partitions.sum::<usize>()
        };
        self.transactional_id.as_ref().map_or(0, String::len)
            + 32
            + self.topic_data.iter().map(topic_size).sum::<usize>()
    }
);
response!(ProduceResponse, |_| ErrorCode::NONE);

messages! {
    struct ProduceRequest {
        transactional_id: Option<String>,
        /// The acknowledgements required. With 0, the broker sends no response.
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<ProduceTopic>,
        /// Whether to use the transaction protocol of KIP-890. This field is never sent.
        is_kip_890: bool [..0],
    }

    struct ProduceTopic {
        name: String,
        partition_data: Vec<ProducePartition>,
    }

    struct ProducePartition {
        index: i32,
        records: RecordBytes,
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

/// A record batch in two parts, so that a header can go before records without moving them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RecordBytes {
    /// The batch header. After decoding it is empty, and `body` holds all the bytes.
    pub head: Vec<u8>,
    pub body: Bytes,
}

impl RecordBytes {
    pub fn size(&self) -> usize {
        self.head.len() + self.body.len()
    }
}

impl Field for RecordBytes {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        Ok(Self { head: Vec::new(), body: reader.read()? })
    }

    fn write(&self, writer: &mut Writer) {
        writer.blob_of(&self.head, &self.body);
    }
}
