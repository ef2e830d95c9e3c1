//! The keys, values and headers of a workload, which are the same every time.

use std::{io::Write, iter};

use anyhow::Result;
use fastrand::Rng;

use crate::{
    event,
    workload::{Values, Workload},
};

const ACTIONS: [&str; 5] = ["view", "click", "search", "add", "purchase"];
const SOURCES: [&str; 4] = ["web", "android", "ios", "partner-api"];

/// Text is a window on made-up words, so values differ and a codec has something to compress.
pub struct Contents {
    words: Vec<u8>,
    value_bytes: usize,
    /// What the values are drawn from, unless they are text. No batch is likely to have one twice.
    events: Vec<Vec<u8>>,
    random: Rng,
}

impl Contents {
    const EVENTS: usize = 100_000;
    const WORDS: usize = 1000;
    const TEXT_BYTES: usize = 16 << 20;

    pub fn new(workload: &Workload) -> Result<Self> {
        let mut random = Rng::with_seed(0);
        let vocabulary: Vec<Vec<u8>> =
            iter::repeat_with(|| word(&mut random)).take(Self::WORDS).collect();
        let words = iter::repeat_with(|| &vocabulary[random.usize(..Self::WORDS)])
            .flatten()
            .copied()
            .take(Self::TEXT_BYTES + workload.value_bytes)
            .collect();
        let mut contents =
            Self { words, value_bytes: workload.value_bytes, events: vec![], random };
        contents.events = match workload.values {
            Values::Text => vec![],
            Values::Json => (0..Self::EVENTS).map(|_| contents.json()).collect::<Result<_>>()?,
            Values::Typed(format) => event::samples(format, Self::EVENTS)?,
        };
        Ok(contents)
    }

    pub fn next_key_and_value(&mut self) -> ([u8; 8], &[u8]) {
        let key = self.random.u64(..).to_be_bytes();
        if !self.events.is_empty() {
            return (key, &self.events[self.random.usize(..self.events.len())]);
        }
        (key, self.text(self.value_bytes))
    }

    fn text(&mut self, bytes: usize) -> &[u8] {
        &self.words[self.random.usize(..Self::TEXT_BYTES)..][..bytes]
    }

    /// A few fields, as many items as there is room for, and a note that makes up the exact size.
    fn json(&mut self) -> Result<Vec<u8>> {
        const ROOM_FOR_AN_ITEM: usize = 120;
        const END: &[u8] = br#""}"#;

        let mut json = Vec::with_capacity(self.value_bytes);
        write!(
            json,
            r#"{{"id":{},"at":{},"user":{},"action":"{}","items":["#,
            self.random.u32(..),
            1_700_000_000_000 + self.random.u64(..100_000_000),
            self.random.u32(..1_000_000),
            ACTIONS[self.random.usize(..ACTIONS.len())],
        )?;
        while json.len() + ROOM_FOR_AN_ITEM < self.value_bytes {
            write!(
                json,
                r#"{{"sku":{},"quantity":{},"cents":{},"name":""#,
                self.random.u32(..100_000),
                self.random.u8(1..10),
                self.random.u32(..50_000),
            )?;
            json.extend(self.text(24));
            json.extend(br#""},"#);
        }
        json.pop_if(|last| *last == b',');
        json.extend(br#"],"note":""#);
        json.extend(self.text(self.value_bytes - json.len() - END.len()));
        json.extend(END);
        Ok(json)
    }
}

/// One that never changes, one of a few, and one that is new for each record.
pub fn headers(key: [u8; 8]) -> [(&'static str, String); 3] {
    let number = Rng::with_seed(u64::from_be_bytes(key)).u64(..);
    [
        ("content-type", "application/json".to_owned()),
        ("source", SOURCES[number as usize % SOURCES.len()].to_owned()),
        ("trace-id", format!("{number:016x}")),
    ]
}

fn word(random: &mut Rng) -> Vec<u8> {
    let letters = random.usize(3..10);
    iter::repeat_with(|| random.u8(b'a'..=b'z')).take(letters).chain([b' ']).collect()
}
