//! Records that a test writes to the broker, or finds there.

use crate::wire::records::fixture::{TestBatch, TestRecord};
use crate::wire::records::{BatchHeader, Decompressor, RecordError, Records, now_millis};

const MAX_DECOMPRESSED_BYTES: usize = 256 << 20;

/// One record.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Record {
    /// The record's offset in its partition. It is ignored when the record is produced.
    pub offset: i64,
    /// The timestamp, in milliseconds since the epoch.
    pub timestamp: i64,
    /// The key.
    pub key: Option<Vec<u8>>,
    /// The value, or `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    /// The headers, in order.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
}

impl Record {
    /// A record with this value, no key, and the current time as its timestamp.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        let timestamp = now_millis();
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
    let (mut records, copy) = (Vec::new(), |bytes: Option<&[u8]>| bytes.map(Vec::from));
    Records::new(header, 0..body.len()).for_each(&body, |offset, record| {
        let headers = record.headers.iter();
        records.push(Record {
            offset,
            timestamp: record.timestamp,
            key: copy(record.key),
            value: copy(record.value),
            headers: headers
                .map(|(key, value)| (String::from_utf8_lossy(key).into(), copy(*value)))
                .collect(),
        });
    })?;
    Ok(records)
}
