//! Record batches made from values, for the test broker, tests and benches.

use super::{Codec, Compressor};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TestRecord {
    pub offset: i64,
    pub timestamp: i64,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

#[derive(Debug, Clone, Default)]
pub struct TestBatch {
    pub base_offset: i64,
    pub next_offset: i64,
    pub leader_epoch: i32,
    pub codec: Option<Codec>,
    pub records: Vec<TestRecord>,
}

impl TestBatch {
    pub fn of(records: Vec<TestRecord>) -> Self {
        let base_offset = records.first().map_or(0, |record| record.offset);
        let next_offset = records.last().map_or(0, |record| record.offset + 1);
        Self { base_offset, next_offset, records, ..Default::default() }
    }

    pub fn encode(&self) -> Vec<u8> {
        let base_timestamp = self.records.first().map_or(-1, |record| record.timestamp);
        let mut body = Vec::new();
        for record in &self.records {
            let mut bytes = vec![0];
            varint(&mut bytes, record.timestamp.wrapping_sub(base_timestamp));
            varint(&mut bytes, record.offset - self.base_offset);
            nullable(&mut bytes, record.key.as_deref());
            nullable(&mut bytes, record.value.as_deref());
            varint(&mut bytes, record.headers.len() as i64);
            for (key, value) in &record.headers {
                nullable(&mut bytes, Some(key));
                nullable(&mut bytes, value.as_deref());
            }
            nullable(&mut body, Some(&bytes));
        }
        let body = self.codec.map_or(body.clone(), |codec| compress(codec, &body));

        let attributes = self.codec.map_or(0, |codec| codec as i16);
        let max_timestamp = self.records.iter().map(|record| record.timestamp).max();
        let checked = [
            &attributes.to_be_bytes()[..],
            &((self.next_offset - self.base_offset - 1) as i32).to_be_bytes(),
            &base_timestamp.to_be_bytes(),
            &max_timestamp.unwrap_or(-1).to_be_bytes(),
            // No producer id, epoch or sequence.
            &[0xff; 14],
            &(self.records.len() as i32).to_be_bytes(),
            &body,
        ]
        .concat();
        [
            &self.base_offset.to_be_bytes()[..],
            &(checked.len() as i32 + 9).to_be_bytes(),
            &self.leader_epoch.to_be_bytes(),
            &[2],
            &crc_fast::crc32_iscsi(&checked).to_be_bytes(),
            &checked,
        ]
        .concat()
    }
}

pub fn compress(codec: Codec, bytes: &[u8]) -> Vec<u8> {
    Compressor::default().compress(codec, bytes)
}

fn varint(bytes: &mut Vec<u8>, value: i64) {
    let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
    while zigzag >= 0x80 {
        bytes.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    bytes.push(zigzag as u8);
}

fn nullable(bytes: &mut Vec<u8>, value: Option<&[u8]>) {
    varint(bytes, value.map_or(-1, |value| value.len() as i64));
    bytes.extend(value.unwrap_or_default());
}
