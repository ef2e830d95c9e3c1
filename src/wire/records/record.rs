//! The records of a batch. This is the hot loop: nothing here copies or allocates.

use super::{BatchHeader, RecordError};

/// An empty header is 2 bytes on the wire and 32 in Arrow, so their number needs a bound.
pub const MAX_HEADERS: usize = 1 << 20;

const BROKEN: RecordError = RecordError::Malformed("a record does not fit its stated length");

/// Where some bytes lie in the buffer that a record was read from.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    #[inline]
    pub fn of(self, buffer: &[u8]) -> &[u8] {
        &buffer[self.start..self.start + self.len]
    }
}

/// One record, pointing into its buffer.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub buffer: &'a [u8],
    pub offset: i64,
    /// Milliseconds since the epoch, or -1 for none.
    pub timestamp: i64,
    pub key: Option<Span>,
    pub value: Option<Span>,
    pub header_count: usize,
    headers: Span,
}

impl Record<'_> {
    /// The bytes of the key, the value and the encoded headers.
    #[inline]
    pub fn payload_size(&self) -> usize {
        self.key.map_or(0, |key| key.len) + self.value.map_or(0, |it| it.len) + self.headers.len
    }

    /// Calls `visit` with each header's key and value, in order.
    #[inline]
    pub fn for_each_header(
        &self,
        mut visit: impl FnMut(Span, Option<Span>),
    ) -> Result<(), RecordError> {
        let Span { start, len } = self.headers;
        let mut scan = Scan { bytes: &self.buffer[..start + len], at: start };
        for _ in 0..self.header_count {
            let key = scan.nullable_span().flatten().ok_or(BROKEN)?;
            visit(key, scan.nullable_span().ok_or(BROKEN)?);
        }
        if scan.at == scan.bytes.len() { Ok(()) } else { Err(BROKEN) }
    }
}

/// A position among the records of one batch. The buffer is passed to each call.
#[derive(Debug, Clone, Copy)]
pub struct Records {
    pub header: BatchHeader,
    at: usize,
    end: usize,
    remaining: u32,
}

impl Records {
    /// `body` is where the uncompressed records lie.
    pub fn new(header: BatchHeader, body: Span) -> Self {
        Self { header, at: body.start, end: body.start + body.len, remaining: header.record_count }
    }

    pub fn is_empty(&self) -> bool {
        self.remaining == 0
    }

    /// Fails if bytes are left after the last record, as they would hide more of them.
    pub fn finish(&self) -> Result<(), RecordError> {
        match self.at == self.end {
            true => Ok(()),
            false => Err(RecordError::Malformed("it is longer than its records")),
        }
    }

    /// Reads the next record of a batch that is not yet empty.
    #[inline(always)]
    pub fn next<'a>(&mut self, buffer: &'a [u8]) -> Result<Record<'a>, RecordError> {
        let record = self.parse(buffer).ok_or(BROKEN)?;
        if !(self.header.base_offset..self.header.next_offset).contains(&record.offset) {
            return Err(RecordError::Malformed("a record's offset lies outside it"));
        }
        if record.header_count > MAX_HEADERS {
            return Err(RecordError::TooManyHeaders);
        }
        self.at = record.headers.start + record.headers.len;
        self.remaining -= 1;
        Ok(record)
    }

    #[inline(always)]
    fn parse<'a>(&self, buffer: &'a [u8]) -> Option<Record<'a>> {
        let mut scan = Scan { bytes: buffer.get(..self.end)?, at: self.at };
        let body = scan.nullable_span()??;
        let end = body.start + body.len;
        // The first byte holds attributes, of which there are none.
        let mut scan = Scan { bytes: buffer.get(..end)?, at: body.start + 1 };

        let created = self.header.base_timestamp.wrapping_add(scan.varint()?);
        let offset = self.header.base_offset.wrapping_add(scan.varint()?);
        let key = scan.nullable_span()?;
        let value = scan.nullable_span()?;
        let header_count = usize::try_from(scan.varint()?).ok()?;
        let headers = Span { start: scan.at, len: end - scan.at };
        let timestamp = self.header.log_append_time.unwrap_or(created);
        let record = Record { buffer, offset, timestamp, key, value, header_count, headers };
        (header_count > 0 || headers.len == 0).then_some(record)
    }
}

/// A bounds-checked cursor whose `None` means "malformed", which keeps the loop's results small.
struct Scan<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scan<'_> {
    /// A zigzag varint of up to 64 bits: timestamps in one batch may lie years apart.
    #[inline(always)]
    fn varint(&mut self) -> Option<i64> {
        let first = self.byte()?;
        let mut zigzag = first;
        if first >= 0x80 {
            let second = self.byte()?;
            zigzag = (first & 0x7f) | (second & 0x7f) << 7;
            if second >= 0x80 {
                (zigzag, self.at) = long_varint(self.bytes, self.at, zigzag)?;
            }
        }
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    #[inline(always)]
    fn nullable_span(&mut self) -> Option<Option<Span>> {
        let len = self.varint()?;
        if len == -1 {
            return Some(None);
        }
        // Other negative lengths become huge.
        if len as u64 > (self.bytes.len() - self.at) as u64 {
            return None;
        }
        let span = Span { start: self.at, len: len as usize };
        self.at += span.len;
        Some(Some(span))
    }

    #[inline(always)]
    fn byte(&mut self) -> Option<u64> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        Some(byte.into())
    }
}

/// Finishes a varint from its third byte, and gives the position after it.
#[inline(never)]
fn long_varint(bytes: &[u8], at: usize, mut zigzag: u64) -> Option<(u64, usize)> {
    for (index, byte) in bytes.get(at..)?.iter().take(8).enumerate() {
        zigzag |= u64::from(byte & 0x7f) << (14 + 7 * index);
        if *byte < 0x80 {
            return Some((zigzag, at + index + 1));
        }
    }
    None
}
