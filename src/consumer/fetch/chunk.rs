//! One partition's part of one fetch response, and how far it has been read.

use std::sync::Arc;

use bytes::Bytes;

use super::aborted::Aborted;
use super::ahead::Ahead;
use super::decoder::{Decoder, OpenBatch, Place};
use crate::wire::records::{BatchHeader, RecordError, RecordSink, Records};

/// The control record type of an abort marker. It follows the version in the marker's key.
const ABORT: [u8; 2] = [0, 0];

/// A token that all chunks of one fetch response share. The response counts towards the memory
/// budget for as long as any chunk holds the token.
pub type Claim = Arc<()>;

pub struct Chunk {
    /// The partition's record batches, all of them complete.
    bytes: Bytes,
    /// The position in `bytes` of the batch that is being read, or is read next.
    at: usize,
    open: Option<OpenBatch>,
    ahead: Option<Ahead>,
    aborted: Aborted,
    claim: Claim,
}

/// The range of a partition's offsets that is still to be read.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub position: i64,
    pub end: i64,
}

impl Progress {
    fn pass(&mut self, offset: i64) {
        self.position = self.position.max(offset.min(self.end));
    }
}

impl Chunk {
    pub fn new(bytes: Bytes, aborted: Aborted, claim: Claim) -> Self {
        Self { bytes, at: 0, open: None, ahead: None, aborted, claim }
    }

    pub fn is_finished(&self, progress: &Progress) -> bool {
        self.at == self.bytes.len() || progress.position >= progress.end
    }

    pub fn is_last_of_response(&self) -> bool {
        Arc::strong_count(&self.claim) == 1
    }

    /// The offset that follows the current batch, according to its header, which may be corrupt.
    pub fn next_batch_offset(&self) -> Option<i64> {
        BatchHeader::parse(&self.bytes[self.at..]).ok()?.map(|header| header.next_offset)
    }

    /// Pushes records until the chunk is finished, the sink is full, or the decompression budget
    /// is spent. After an error, the rows before it are still good.
    pub fn read(
        &mut self,
        progress: &mut Progress,
        decoder: &mut Decoder,
        sink: &mut impl RecordSink,
    ) -> Result<(), RecordError> {
        loop {
            if self.open.is_none()
                && let Some(header) = self.pass_rowless(progress, decoder.check_crcs)?
                && !sink.is_full()
            {
                let place =
                    Place { header, chunk: &self.bytes, at: self.at, ahead: &mut self.ahead };
                self.open = decoder.open(place, sink.offsets().is_empty())?;
            }
            let Some(OpenBatch { records, decompressed }) = &mut self.open else { return Ok(()) };
            let buffer = decompressed.as_ref().unwrap_or(&self.bytes);
            while !records.is_empty() && !sink.is_full() && progress.position < progress.end {
                let mut wanted = progress.position..progress.end;
                let outcome = records.parse(buffer, &mut wanted, sink.room(), &mut decoder.parsed);
                sink.push(buffer, &decoder.parsed);
                progress.position = wanted.start;
                outcome?;
            }
            if !records.is_empty() {
                return Ok(());
            }
            records.finish()?;
            progress.pass(records.header.next_offset);
            self.at += records.header.size;
            self.open = None;
        }
    }

    /// Skips transaction markers, and batches that are aborted, empty or already read. Gives the
    /// header of the next batch with rows, unless a batch is already open.
    #[inline]
    pub fn pass_rowless(
        &mut self,
        progress: &mut Progress,
        check_crcs: bool,
    ) -> Result<Option<BatchHeader>, RecordError> {
        while self.open.is_none() && !self.is_finished(progress) {
            let batch = &self.bytes[self.at..];
            let header =
                BatchHeader::parse(batch)?.ok_or(RecordError::Malformed("it is cut short"))?;
            let is_aborted = self.aborted.covers(&header);
            let has_rows = header.record_count > 0 && header.next_offset > progress.position;
            if has_rows && !is_aborted && !header.is_control() {
                return Ok(Some(header));
            }
            // Skipped batches are checked too, since a flipped bit could make one look skippable.
            if check_crcs {
                header.check_crc(batch)?;
            }
            if is_aborted && header.is_control() && is_abort_marker(header, batch)? {
                self.aborted.end(header.stamp.producer_id);
            }
            progress.pass(header.next_offset);
            self.at += header.size;
        }
        Ok(None)
    }
}

/// Compaction can leave a marker's batch without its record.
fn is_abort_marker(header: BatchHeader, batch: &[u8]) -> Result<bool, RecordError> {
    let mut first = None;
    Records::new(header, BatchHeader::SIZE..header.size).for_each(batch, |_, marker| {
        first.get_or_insert(marker.key.and_then(|key| key.get(2..4)).map(|kind| kind == ABORT));
    })?;
    first.unwrap_or(Some(false)).ok_or(RecordError::Malformed("its transaction marker has no type"))
}

#[cfg(test)]
#[test]
fn the_first_record_of_a_control_batch_is_its_marker() {
    use crate::wire::records::fixture::{TestBatch, TestRecord};

    let is_abort = |keys: &[&[u8]]| {
        let record = |(offset, key): (i64, &&[u8])| TestRecord {
            offset,
            key: Some(key.to_vec()),
            ..Default::default()
        };
        let bytes = TestBatch::of((0..).zip(keys).map(record).collect()).encode();
        is_abort_marker(BatchHeader::parse(&bytes).unwrap().unwrap(), &bytes).ok()
    };
    let (abort, commit) = (&[0, 0, 0, 0][..], &[0, 0, 0, 1][..]);
    assert_eq!([is_abort(&[abort, commit]), is_abort(&[commit, abort])], [Some(true), Some(false)]);
    assert_eq!(is_abort(&[&[0], abort]), None);
}
