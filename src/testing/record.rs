//! Records that a test writes to the broker, or finds there.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::wire::records::fixture::{TestBatch, TestRecord};
use crate::wire::records::{BatchHeader, Decompressor, RecordError, Records, Span};

const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// One record.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Record {
    /// Where it lies in its partition. Ignored on writing.
    pub offset: i64,
    /// Milliseconds since the epoch.
    pub timestamp: i64,
    /// The key.
    pub key: Option<Vec<u8>>,
    /// The value, or `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    /// The headers, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// A record with this value, stamped now.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        let timestamp = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .map_or(0, |since| since.as_millis() as i64);
        Self { offset: 0, timestamp, key: None, value: Some(value.into()), headers: Vec::new() }
    }

    /// A record that deletes this key.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self { value: None, ..Self::new("").with_key(key) }
    }

    /// Sets the key.
    pub fn with_key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Sets the timestamp, in milliseconds since the epoch.
    pub fn with_timestamp(self, timestamp: i64) -> Self {
        Self { timestamp, ..self }
    }

    /// Adds a header.
    pub fn with_header(mut self, key: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((key.into(), Some(value.into())));
        self
    }
}

pub fn encode_batch(records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let convert = |(offset, Record { timestamp, key, value, headers, .. })| {
        let headers = headers.into_iter().map(|(key, value)| (key.into(), value)).collect();
        TestRecord { offset, timestamp, key, value, headers }
    };
    TestBatch::of((0..).zip(records).map(convert).collect()).encode()
}

/// `header` must be parsed from `bytes`.
pub fn decode_batch(header: BatchHeader, bytes: &[u8]) -> Result<Vec<Record>, RecordError> {
    let body = &bytes[BatchHeader::SIZE..header.size];
    let body = match header.codec()? {
        Some(codec) => {
            Decompressor::default().decompress(codec, body, MAX_DECOMPRESSED_BYTES)?.bytes
        }
        None => body.to_vec().into(),
    };
    let (mut rest, mut records) =
        (Records::new(header, Span { start: 0, len: body.len() }), Vec::new());
    let copy = |span: Option<Span>| span.map(|span| span.of(&body).to_vec());
    while !rest.is_empty() {
        let (record, mut headers) = (rest.next(&body)?, Vec::new());
        record.for_each_header(|key, value| {
            headers.push((String::from_utf8_lossy(key.of(&body)).into(), copy(value)))
        })?;
        let (offset, timestamp) = (record.offset, record.timestamp);
        records.push(Record {
            offset,
            timestamp,
            key: copy(record.key),
            value: copy(record.value),
            headers,
        });
    }
    rest.finish().map(|()| records)
}
