//! What the topics hold.

use std::iter;

use anyhow::Result;
use clap::{ValueEnum, builder::PossibleValue};
use kafletch::Format;

use crate::event;

pub const PARTITIONS: i32 = 6;

const PLAIN: Workload = Workload {
    name: "",
    records: 0,
    value_bytes: 100,
    headers: &[],
    codec: "none",
    format: Format::Bytes,
};

/// Each is so large that even the fastest contender reads for several seconds.
const WORKLOADS: &[Workload] = &[
    Workload { name: "100B", records: 33_000_000, ..PLAIN },
    Workload { name: "1KB", records: 8_000_000, value_bytes: 1024, ..PLAIN },
    Workload { name: "avro", records: 3_000_000, format: Format::Avro, ..PLAIN },
    Workload { name: "protobuf", records: 3_000_000, format: Format::Protobuf, ..PLAIN },
    Workload { name: "json", records: 3_000_000, format: Format::Json, ..PLAIN },
    Workload {
        name: "100B-headers",
        records: 20_000_000,
        headers: &[
            ("content-type", "application/json"),
            ("trace-id", "5d1c0b7e93a4f268c07b1e4d9a3f6852"),
        ],
        ..PLAIN
    },
];

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub records: i64,
    pub value_bytes: usize,
    /// Attached to every record.
    pub headers: &'static [(&'static str, &'static str)],
    /// A `compression.codec` of librdkafka. `gzip` and `zstd` each need a feature of `rdkafka`.
    pub codec: &'static str,
    /// Unless it is bytes, the values are events, and are read into typed columns.
    pub format: Format,
}

impl Workload {
    /// Names the size too, so that a quick run and a full one can share a cluster.
    pub fn topic(&self) -> String {
        format!("peers-{}-{}", self.name, self.records)
    }

    /// Where a partition ends once the records are spread evenly.
    pub fn end_offset(&self, partition: i32) -> i64 {
        (self.records + i64::from(partition)) / i64::from(PARTITIONS)
    }
}

impl ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        WORKLOADS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

/// A source of keys and values. Values are windows on a text of made-up words, so they differ
/// from one another and a codec has something to compress.
pub struct Contents {
    text: Vec<u8>,
    value_bytes: usize,
    /// What a typed workload draws its values from.
    events: Vec<Vec<u8>>,
    random: fastrand::Rng,
}

impl Contents {
    const EVENTS: usize = 100_000;
    const WORDS: usize = 1000;
    const TEXT_BYTES: usize = 16 << 20;

    pub fn new(workload: &Workload) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(0);
        let words: Vec<Vec<u8>> =
            iter::repeat_with(|| word(&mut random)).take(Self::WORDS).collect();
        let text = iter::repeat_with(|| &words[random.usize(..Self::WORDS)])
            .flatten()
            .copied()
            .take(Self::TEXT_BYTES + workload.value_bytes)
            .collect();
        let events = event::samples(
            workload.format,
            if workload.format == Format::Bytes { 0 } else { Self::EVENTS },
        )?;
        Ok(Self { text, value_bytes: workload.value_bytes, events, random })
    }

    pub fn next_key_and_value(&mut self) -> ([u8; 8], &[u8]) {
        let key = self.random.u64(..).to_be_bytes();
        if !self.events.is_empty() {
            return (key, &self.events[self.random.usize(..self.events.len())]);
        }
        let start = self.random.usize(..Self::TEXT_BYTES);
        (key, &self.text[start..][..self.value_bytes])
    }
}

fn word(random: &mut fastrand::Rng) -> Vec<u8> {
    let letters = random.usize(3..10);
    iter::repeat_with(|| random.u8(b'a'..=b'z')).take(letters).chain([b' ']).collect()
}
