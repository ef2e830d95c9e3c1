//! The varints and byte strings that records are made of.

use std::ops::Range;

/// Where some bytes lie in the buffer that a record was read from. Buffers are smaller than 2 GiB.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    start: u32,
    len: u32,
}

impl Span {
    const NULL: Self = Self { start: u32::MAX, len: 0 };

    #[inline(always)]
    pub fn new(start: usize, len: usize) -> Self {
        Self { start: start as u32, len: len as u32 }
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.start == Self::NULL.start
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.start as usize
    }

    /// The number of bytes, which is 0 for a null.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len as usize
    }

    pub fn of(self, buffer: &[u8]) -> Option<&[u8]> {
        (!self.is_null()).then(|| &buffer[self.start()..][..self.len()])
    }
}

/// A bounds-checked cursor whose `None` means "malformed", which keeps the loop's results small.
#[derive(Clone, Copy)]
pub(super) struct Scan<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Scan<'a> {
    #[inline(always)]
    pub fn new(buffer: &'a [u8], part: Range<usize>) -> Self {
        Self { bytes: &buffer[..part.end], at: part.start }
    }

    #[inline(always)]
    pub fn at(&self) -> usize {
        self.at
    }

    /// How many bytes are left.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.bytes.len() - self.at
    }

    /// Skips a length prefix and that many bytes, and gives a cursor over those bytes.
    #[inline(always)]
    pub fn enter(&mut self) -> Option<Self> {
        let len = self.count()?;
        let at = self.skip(len)?;
        Some(Self { bytes: self.bytes.get(..self.at)?, at })
    }

    #[inline(always)]
    pub fn nullable(&mut self) -> Option<Span> {
        const MINUS_ONE: u64 = 1u64.rotate_right(1);
        let len = self.count()?;
        match self.skip(len) {
            Some(start) => Some(Span::new(start, len as usize)),
            None => (len == MINUS_ONE).then_some(Span::NULL),
        }
    }

    /// Reads a signed varint of up to 64 bits, since the timestamps in one batch may lie years
    /// apart.
    #[inline(always)]
    pub fn signed(&mut self) -> Option<i64> {
        let zigzag = self.zigzag()?;
        Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// Reads a varint that should not be negative. A negative one comes back with its highest bit
    /// set, so it fails every bounds check.
    #[inline(always)]
    pub fn count(&mut self) -> Option<u64> {
        Some(self.zigzag()?.rotate_right(1))
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Option<u64> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        Some(byte.into())
    }

    /// Skips `len` bytes, and gives the position where they start.
    #[inline(always)]
    fn skip(&mut self, len: u64) -> Option<usize> {
        let start = self.at;
        if len > self.len() as u64 {
            return None;
        }
        self.at += len as usize;
        Some(start)
    }

    #[inline(always)]
    fn zigzag(&mut self) -> Option<u64> {
        let first = self.byte()?;
        if first < 0x80 {
            return Some(first);
        }
        let second = self.byte()?;
        let mut zigzag = first - 0x80 + (second << 7);
        if second >= 0x80 {
            (zigzag, self.at) = long_varint(self.bytes, self.at, zigzag & 0x3fff)?;
        }
        Some(zigzag)
    }
}

/// Finishes a varint from its third byte, and gives the position after it.
#[cold]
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
