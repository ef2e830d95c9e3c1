//! The records of a batch. This is the hot loop: nothing here copies or allocates.
//!
//! Records are parsed a few dozen at a time, and each column is then made in a loop of its own.
//! One loop for both runs out of registers, and takes twice as long.

use std::ops::Range;

use super::scan::{Scan, Span};
use super::{BatchHeader, NewRecord, RecordError};

/// An empty header is 2 bytes on the wire and 32 in Arrow, so their number needs a bound.
pub const MAX_HEADERS: usize = 1 << 20;

/// The most records that are parsed in one go. They are few enough to still be in the L1 cache when
/// their columns are built.
const MOST_AT_ONCE: usize = 64;

const BROKEN: RecordError = RecordError::Malformed("a record does not fit its stated length");

/// One record, pointing into its buffer.
#[derive(Clone, Copy, Default)]
pub struct Record {
    pub offset: i64,
    /// Milliseconds since the epoch, or -1 for none.
    pub timestamp: i64,
    pub key: Span,
    pub value: Span,
}

/// How many more rows and bytes a sink accepts. The record that reaches `bytes` is the last one
/// that it takes.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    pub rows: usize,
    pub bytes: usize,
    pub keeps_tombstones: bool,
}

/// The records from the most recent call to `Records::parse`.
pub struct Parsed {
    records: [Record; MOST_AT_ONCE],
    count: usize,
    /// The index in `headers` at which each record's headers end. The list stops at the last record
    /// that has headers.
    pub header_ends: Vec<u32>,
    /// The key and the value of each header.
    pub headers: Vec<(Span, Span)>,
    /// The bytes of the keys, the values and the encoded headers.
    pub payload_bytes: usize,
    /// The number of tombstones that were skipped.
    pub tombstones: u64,
}

/// A position among the records of one batch. The buffer is passed to each call.
#[derive(Debug, Clone)]
pub struct Records {
    pub header: BatchHeader,
    rest: Range<usize>,
    remaining: u32,
}

impl Records {
    /// `body` is the range of the buffer that holds the uncompressed records.
    #[inline]
    pub fn new(header: BatchHeader, body: Range<usize>) -> Self {
        Self { header, rest: body, remaining: header.record_count }
    }

    pub fn is_empty(&self) -> bool {
        self.remaining == 0
    }

    /// Fails if bytes are left after the last record, as those bytes could hide more records.
    #[inline]
    pub fn finish(&self) -> Result<(), RecordError> {
        match self.rest.is_empty() {
            true => Ok(()),
            false => Err(RecordError::Malformed("it is longer than its records")),
        }
    }

    /// Parses some of the records whose offsets are in `wanted`, and moves `wanted.start` past
    /// them. After an error, `parsed` holds the records that came before the error.
    #[inline(never)]
    pub fn parse(
        &mut self,
        buffer: &[u8],
        wanted: &mut Range<i64>,
        room: Room,
        parsed: &mut Parsed,
    ) -> Result<(), RecordError> {
        parsed.clear();
        // The loop works on local copies, which the compiler can keep in registers.
        let (mut scan, mut remaining) = (Scan::new(buffer, self.rest.clone()), self.remaining);
        let (mut position, mut count, mut bytes) = (wanted.start, 0, 0);
        let mut most = room.rows.min(MOST_AT_ONCE);
        let outcome = loop {
            if remaining == 0 || count >= most || bytes >= room.bytes {
                break Ok(());
            }
            let Some((record, header_count, rest)) = self.next(&mut scan) else {
                break Err(BROKEN);
            };
            remaining -= 1;
            if !(self.header.base_offset..self.header.next_offset).contains(&record.offset) {
                break Err(RecordError::Malformed("a record's offset lies outside it"));
            }
            // A skipped record is checked too, since extra bytes in it could hide the next record.
            if header_count > MAX_HEADERS as u64 || (header_count == 0 && rest.len() > 0) {
                let is_many = header_count as i64 > 0;
                break Err(if is_many { RecordError::TooManyHeaders } else { BROKEN });
            }
            if record.offset >= wanted.end {
                position = wanted.end;
                break Ok(());
            }
            // Brokers send whole batches, even when the fetch offset lies inside one.
            if record.offset < position {
                continue;
            }
            if record.value.is_null() && !room.keeps_tombstones {
                (position, parsed.tombstones) = (record.offset + 1, parsed.tombstones + 1);
                continue;
            }
            if header_count > 0 {
                if let Err(error) = parsed.push_headers(count, header_count, rest) {
                    break Err(error);
                }
                bytes += rest.len();
                most = if parsed.headers.len() < MAX_HEADERS { most } else { 0 };
            }
            parsed.records[count] = record;
            bytes += record.key.len() + record.value.len();
            (position, count) = (record.offset + 1, count + 1);
        };
        (self.rest.start, self.remaining, wanted.start) = (scan.at(), remaining, position);
        (parsed.count, parsed.payload_bytes) = (count, bytes);
        outcome
    }

    /// Visits every record with its offset, for when speed does not matter.
    pub fn for_each(
        mut self,
        buffer: &[u8],
        mut visit: impl FnMut(i64, &NewRecord<'_>),
    ) -> Result<(), RecordError> {
        let room = Room { rows: 1, bytes: usize::MAX, keeps_tombstones: true };
        let mut parsed = Parsed::default();
        while !self.is_empty() {
            self.parse(buffer, &mut (0..i64::MAX), room, &mut parsed)?;
            let header = |(key, value): &(Span, Span)| {
                (key.of(buffer).unwrap_or_default(), value.of(buffer))
            };
            let headers = &Vec::from_iter(parsed.headers.iter().map(header));
            for &Record { offset, timestamp, key, value } in parsed.records() {
                let (key, value) = (key.of(buffer), value.of(buffer));
                visit(offset, &NewRecord { timestamp, key, value, headers });
            }
        }
        self.finish()
    }

    /// Gives the record, the number of its headers, and their bytes.
    #[inline(always)]
    fn next<'a>(&self, records: &mut Scan<'a>) -> Option<(Record, u64, Scan<'a>)> {
        let mut scan = records.enter()?;
        // The record's attributes byte is unused.
        scan.byte()?;
        let created = self.header.base_timestamp.wrapping_add(scan.signed()?);
        let offset = self.header.base_offset.wrapping_add(scan.count()? as i64);
        let (key, value, header_count) = (scan.nullable()?, scan.nullable()?, scan.count()?);
        let timestamp = self.header.log_append_time.unwrap_or(created);
        Some((Record { offset, timestamp, key, value }, header_count, scan))
    }
}

impl Parsed {
    #[inline]
    pub fn records(&self) -> &[Record] {
        &self.records[..self.count]
    }

    #[inline]
    fn clear(&mut self) {
        self.tombstones = 0;
        self.header_ends.clear();
        self.headers.clear();
        self.headers.shrink_to(MOST_AT_ONCE * MOST_AT_ONCE);
    }

    /// Parses and appends one record's headers. After an error, nothing has been appended.
    #[inline(never)]
    fn push_headers(
        &mut self,
        record: usize,
        count: u64,
        mut scan: Scan<'_>,
    ) -> Result<(), RecordError> {
        let before = self.headers.len();
        let is_whole = (0..count).try_for_each(|_| {
            self.headers.push((scan.nullable().filter(|key| !key.is_null())?, scan.nullable()?));
            Some(())
        });
        if is_whole.is_none() || scan.len() > 0 {
            self.headers.truncate(before);
            return Err(BROKEN);
        }
        self.header_ends.resize(record, before as u32);
        self.header_ends.push(self.headers.len() as u32);
        Ok(())
    }
}

impl Default for Parsed {
    fn default() -> Self {
        Self {
            records: [Record::default(); _],
            count: 0,
            header_ends: Vec::new(),
            headers: Vec::new(),
            payload_bytes: 0,
            tombstones: 0,
        }
    }
}

#[cfg(test)]
#[test]
fn a_record_with_a_wrong_end_is_refused_also_if_it_makes_no_row() {
    // What follows a null key and a null value: the number of headers, and their bytes.
    for (end, expected) in [
        (&[0][..], Ok(())),
        (&[0, 7], Err(BROKEN)),
        (&[1], Err(BROKEN)),
        (&[0x82, 0x80, 0x80, 1], Err(RecordError::TooManyHeaders)),
    ] {
        let bytes = [&[2 * (5 + end.len() as u8), 0, 0, 0, 1, 1], end].concat();
        for (mut wanted, keeps_tombstones) in
            [(0..1, true), (0..1, false), (1..2, true), (0..0, true)]
        {
            let mut records = Records::new(BatchHeader::of_draft(1, 0), 0..bytes.len());
            let room = Room { rows: 1, bytes: 1, keeps_tombstones };
            assert_eq!(records.parse(&bytes, &mut wanted, room, &mut Parsed::default()), expected);
        }
    }
}
