//! One partition's log, with its leader epochs.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;

use crate::testing::Record;
use crate::testing::record::decode_batch;
use crate::wire::ErrorCode;
use crate::wire::messages::EpochEnd;
use crate::wire::records::BatchHeader;

/// How many batches are remembered per producer, which is as many as it may have in flight.
const REMEMBERED_BATCHES: usize = 5;

pub struct Log {
    pub leader: i32,
    pub start: i64,
    batches: Vec<(BatchHeader, Bytes)>,
    /// Each leader epoch, and the offset at which it began.
    epochs: Vec<(i32, i64)>,
    /// The last few batches of each idempotent producer.
    producers: HashMap<i64, VecDeque<BatchHeader>>,
}

impl Log {
    pub fn new(leader: i32) -> Self {
        Self {
            leader,
            start: 0,
            batches: Vec::new(),
            epochs: vec![(0, 0)],
            producers: HashMap::new(),
        }
    }

    pub fn end(&self) -> i64 {
        self.batches.last().map_or(self.start, |(header, _)| header.next_offset)
    }

    pub fn epoch(&self) -> i32 {
        self.epochs.last().map_or(0, |(epoch, _)| *epoch)
    }

    /// Takes one batch, and gives its first offset.
    pub fn append(&mut self, batch: &[u8]) -> Result<i64, ErrorCode> {
        let base = self.end();
        let is_sound = |header: &BatchHeader| {
            let count = i64::from(header.record_count);
            header.size == batch.len()
                && count > 0
                && header.next_offset - base == count
                && header.check_crc(batch).is_ok()
        };
        let (length, rest) =
            batch.get(8..12).zip(batch.get(16..)).ok_or(ErrorCode::CORRUPT_MESSAGE)?;
        let placed = [&base.to_be_bytes(), length, &self.epoch().to_be_bytes(), rest].concat();
        let header = BatchHeader::parse(&placed).ok().flatten().filter(is_sound);
        let header = header.filter(|header| decode_batch(*header, &placed).is_ok());
        let header = header.ok_or(ErrorCode::CORRUPT_MESSAGE)?;
        if let Some(earlier) = self.check_sequence(header)? {
            return Ok(earlier);
        }
        self.batches.push((header, placed.into()));
        Ok(base)
    }

    /// Checks an idempotent producer's sequence. For a duplicate batch, returns the original's
    /// offset.
    fn check_sequence(&mut self, new: BatchHeader) -> Result<Option<i64>, ErrorCode> {
        if new.stamp.producer_id < 0 {
            return Ok(None);
        }
        let recent = self.producers.entry(new.stamp.producer_id).or_default();
        if let Some(twin) =
            recent.iter().find(|it| (it.stamp, it.record_count) == (new.stamp, new.record_count))
        {
            return Ok(Some(twin.base_offset));
        }
        match recent.back().map(|last| last.stamp.after(last.record_count as usize)) {
            Some(next) if new.stamp.epoch < next.epoch => {
                return Err(ErrorCode::INVALID_PRODUCER_EPOCH);
            }
            Some(next) if new.stamp.epoch > next.epoch && new.stamp.sequence == 0 => recent.clear(),
            Some(next) if new.stamp != next => return Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER),
            _ => {}
        }
        recent.push_back(new);
        recent.drain(..recent.len().saturating_sub(REMEMBERED_BATCHES));
        Ok(None)
    }

    /// Reads from the batch that holds `offset`, and like Kafka cuts the last batch short at
    /// `limit`. A first batch that exceeds `limit` is returned whole if `needs_one` is set, or else
    /// not at all.
    pub fn read(&self, offset: i64, limit: usize, needs_one: bool) -> Bytes {
        let ahead = &self.batches
            [self.batches.partition_point(|(header, _)| header.next_offset <= offset)..];
        let limit = match ahead.first() {
            Some((first, _)) if first.size > limit => first.size * usize::from(needs_one),
            _ => limit,
        };
        let mut bytes = Vec::new();
        for (_, batch) in ahead {
            bytes.extend_from_slice(&batch[..batch.len().min(limit - bytes.len())]);
            if bytes.len() == limit {
                break;
            }
        }
        bytes.into()
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        let decoded = self
            .batches
            .iter()
            .flat_map(|(header, bytes)| decode_batch(*header, bytes).unwrap_or_default());
        decoded.filter(|record| record.offset >= self.start)
    }

    pub fn delete_before(&mut self, offset: i64) {
        self.start = offset.clamp(self.start, self.end());
        self.batches.retain(|(header, _)| header.next_offset > self.start);
    }

    pub fn truncate(&mut self, offset: i64) {
        self.batches.retain(|(header, _)| header.next_offset <= offset);
        self.producers.values_mut().for_each(|it| it.retain(|header| header.next_offset <= offset));
        self.elect(self.leader);
    }

    /// Starts a new leader epoch. An epoch that got no records is forgotten, as in Kafka.
    pub fn elect(&mut self, leader: i32) {
        let (epoch, end) = (self.epoch() + 1, self.end());
        self.epochs.retain(|(_, start)| *start < end);
        self.epochs.push((epoch, end));
        self.leader = leader;
    }

    /// The newest leader epoch up to `epoch`, with its end offset. `None` if `epoch` is in the
    /// future.
    pub fn end_of(&self, epoch: i32) -> Option<EpochEnd> {
        let later = self.epochs.partition_point(|(it, _)| *it <= epoch);
        let end_offset = self.epochs.get(later).map_or(self.end(), |(_, start)| *start);
        let found = self.epochs[..later].last().map_or(epoch, |(found, _)| *found);
        (epoch <= self.epoch()).then_some(EpochEnd { epoch: found, end_offset })
    }
}
