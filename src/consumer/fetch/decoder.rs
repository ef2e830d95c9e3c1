//! Opening record batches: their CRCs, their decompression, and the memory that may take.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::ahead::{Ahead, AheadResources};
use crate::consumer::Load;
use crate::consumer::settings::FetchSettings;
use crate::wire::records::{
    BatchHeader, Codec, Decompressed, Decompressor, Parsed, RecordError, Records,
};

pub struct Decoder {
    decompressor: Decompressor,
    pub(super) check_crcs: bool,
    pub(super) parsed: Box<Parsed>,
    limit: usize,
    budget: usize,
    helpers: usize,
    load: Load,
    /// How many more bytes may be decompressed for the Arrow batch that is being built.
    allowance: usize,
}

pub(super) struct OpenBatch {
    pub records: Records,
    pub decompressed: Option<Bytes>,
}

/// A record batch in its chunk.
pub(super) struct Place<'a> {
    pub header: BatchHeader,
    pub chunk: &'a Bytes,
    pub at: usize,
    pub ahead: &'a mut Option<Ahead>,
}

impl Decoder {
    pub fn new(settings: &FetchSettings) -> Self {
        Self {
            decompressor: Decompressor::default(),
            check_crcs: settings.check_crcs,
            parsed: Box::default(),
            limit: settings.decompress_max_bytes,
            budget: settings.decompression_budget(),
            helpers: settings.decode_threads - 1,
            load: Load::new(Instant::now()),
            allowance: 0,
        }
    }

    /// Resets the allowance for a new Arrow batch. Helper threads, if any, get half of the budget.
    pub fn start_batch(&mut self) {
        self.allowance = if self.helpers > 0 { self.budget / 2 } else { self.budget };
    }

    /// Checks and decompresses a record batch. Gives `None` if it exceeds the allowance, and so
    /// must wait for the next read. The allowance does not apply to a read's first row, or nothing
    /// could ever be read.
    #[inline]
    pub(super) fn open(
        &mut self,
        place: Place<'_>,
        is_first: bool,
    ) -> Result<Option<OpenBatch>, RecordError> {
        let Place { header, chunk, at, .. } = place;
        let Ok(Some(codec)) = header.codec() else {
            self.check(&header, &chunk[at..])?;
            let body = at + BatchHeader::SIZE..at + header.size;
            return header.codec().map(|_| {
                Some(OpenBatch { records: Records::new(header, body), decompressed: None })
            });
        };
        let limit = if is_first { self.limit } else { self.limit.min(self.allowance) };
        let (Decompressed { bytes, weight }, work) = match self.decompress(codec, place, limit) {
            Err(RecordError::TooLarge { .. }) if !is_first => return Ok(None),
            outcome => outcome?,
        };
        self.load.add(work, Instant::now());
        self.allowance = self.allowance.saturating_sub(weight);
        let records = Records::new(header, 0..bytes.len());
        Ok(Some(OpenBatch { records, decompressed: Some(bytes) }))
    }

    fn decompress(
        &mut self,
        codec: Codec,
        Place { header, chunk, at, ahead }: Place<'_>,
        limit: usize,
    ) -> Result<(Decompressed, Duration), RecordError> {
        ahead.take_if(|it| it.is_spent(at));
        match ahead {
            Some(ahead) if let Some(outcome) = ahead.take(at, limit, &mut self.decompressor) => {
                return outcome;
            }
            None if self.helpers > 0 && self.load.is_limit() => {
                let resources = AheadResources {
                    decompressor: &self.decompressor,
                    helpers: self.helpers,
                    budget: self.budget / 2,
                    checks_crcs: self.check_crcs,
                };
                *ahead = Ahead::start(chunk, at + header.size, resources);
            }
            _ => {}
        }
        let (batch, started) = (&chunk[at..][..header.size], Instant::now());
        self.check(&header, batch)?;
        Ok((
            self.decompressor.decompress(codec, &batch[BatchHeader::SIZE..], limit)?,
            started.elapsed(),
        ))
    }

    #[inline]
    fn check(&self, header: &BatchHeader, batch: &[u8]) -> Result<(), RecordError> {
        if self.check_crcs { header.check_crc(batch) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InputConfig;
    use crate::batch::Batcher;
    use crate::consumer::fetch::{Chunk, Progress};
    use crate::wire::records::RecordSink;
    use crate::wire::records::fixture::{TestBatch, TestRecord};

    /// Gives the offsets up to the first error, and that.
    fn read(bytes: &Bytes, threads: u32, buffer: usize) -> (Vec<i64>, Result<(), RecordError>) {
        let config = InputConfig::builder().brokers(["b"]).topics(["t"]).decode_threads(threads);
        let config = config.buffer_max_bytes(buffer).batch_max_rows(70).build().unwrap();
        let (mut decoder, batcher) =
            (Decoder::new(&config.consumer.fetch), Batcher::new(config.batch));
        let (mut chunk, mut offsets) =
            (Chunk::new(bytes.clone(), Default::default(), Default::default()), Vec::new());
        let (mut progress, mut outcome) = (Progress { position: 0, end: i64::MAX }, Ok(()));
        while outcome.is_ok() && !chunk.is_finished(&progress) {
            let (mut rows, now) = (batcher.rows(), Instant::now());
            decoder.load = Load::new(now - Duration::from_secs(1));
            decoder.load.add(Duration::from_secs(1), now);
            decoder.start_batch();
            outcome = chunk.read(&mut progress, &mut decoder, &mut rows);
            offsets.extend(rows.offsets());
        }
        (offsets, outcome)
    }

    #[tokio::test]
    async fn helpers_change_neither_the_rows_nor_the_errors() {
        for seed in 0..8 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut batch = |number: i64| {
                let codec = Codec::ALL.get(random.usize(..5)).copied();
                let record = |offset| TestRecord {
                    offset,
                    timestamp: 0,
                    key: None,
                    value: Some((0..100).map(|_| random.u8(..16)).collect()),
                    headers: Vec::new(),
                };
                TestBatch {
                    codec,
                    ..TestBatch::of((number * 50..(number + 1) * 50).map(record).collect())
                }
                .encode()
            };
            let mut batches = Vec::from_iter((0..40).map(&mut batch));
            *batches[30].last_mut().unwrap() ^= seed as u8 % 2;
            let bytes = Bytes::from(batches.concat());
            for buffer in [1, 200_000, 128 << 20] {
                let (offsets, outcome) = read(&bytes, 3, buffer);
                assert_eq!(
                    offsets,
                    Vec::from_iter(0..if seed % 2 == 0 { 2000 } else { 1500 }),
                    "seed {seed}"
                );
                assert_eq!(outcome, read(&bytes, 1, buffer).1);
            }
        }
    }
}
