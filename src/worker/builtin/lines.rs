//! Cutting a file's bytes into lines, and making a batch of them. No I/O.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};

use crate::error::Result;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    /// Or any other in which line ends are single bytes.
    Utf8,
    Utf16 {
        is_big_endian: bool,
    },
}

pub struct Lines {
    values: BinaryBuilder,
    count: usize,
    most: usize,
}

impl Encoding {
    /// By a file's byte order mark, whose length it gives too.
    pub fn of(head: &[u8]) -> (Self, usize) {
        match head {
            [0xef, 0xbb, 0xbf, ..] => (Self::Utf8, 3),
            [0xff, 0xfe, ..] => (Self::Utf16 { is_big_endian: false }, 2),
            [0xfe, 0xff, ..] => (Self::Utf16 { is_big_endian: true }, 2),
            _ => (Self::Utf8, 0),
        }
    }
}

impl Lines {
    pub fn new(most: usize) -> Self {
        Self { values: BinaryBuilder::new(), count: 0, most }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// How many more it takes.
    pub fn room(&self) -> usize {
        const MAX_BYTES: usize = 4 << 20;
        if self.values.values_slice().len() >= MAX_BYTES { 0 } else { self.most - self.count }
    }

    /// Takes whole lines, and gives how many bytes those were. LF, CRLF and CR end a line, so a last CR
    /// must wait for what follows. If nothing will, as `is_final` says, the end of the bytes does too.
    pub fn take(&mut self, bytes: &[u8], encoding: Encoding, is_final: bool) -> usize {
        let Encoding::Utf16 { is_big_endian } = encoding else {
            return self.cut(
                bytes,
                is_final,
                |rest| memchr::memchr2(b'\n', b'\r', rest),
                |line, values| values.append_value(line),
            );
        };
        let unit = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let units = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit));
        let find = |rest: &[u16]| rest.iter().position(|it| [10, 13].contains(it));
        2 * self.cut(&units, is_final, find, |line, values| {
            values.append_value(String::from_utf16_lossy(line))
        })
    }

    fn cut<T: Copy + Into<u16>>(
        &mut self,
        units: &[T],
        is_final: bool,
        find: impl Fn(&[T]) -> Option<usize>,
        push: impl Fn(&[T], &mut BinaryBuilder),
    ) -> usize {
        let mut rest = units;
        while self.room() > 0 && !rest.is_empty() {
            let end = find(rest).unwrap_or(rest.len());
            let at = |index: usize| rest.get(index).map(|it| (*it).into());
            let ending = match (at(end), at(end + 1)) {
                (Some(13), Some(10)) => 2,
                (None, _) | (Some(13), None) if !is_final => break,
                (None, _) => 0,
                _ => 1,
            };
            push(&rest[..end], &mut self.values);
            (rest, self.count) = (&rest[end + ending..], self.count + 1);
        }
        units.len() - rest.len()
    }

    /// Unless `keeps_bytes`, they are text, with U+FFFD for what is not UTF-8.
    pub fn finish(mut self, keeps_bytes: bool) -> Result<RecordBatch> {
        let bytes = self.values.finish();
        let column: ArrayRef = match StringArray::try_from_binary(bytes.clone()) {
            Ok(text) => Arc::new(text),
            Err(_) if keeps_bytes => Arc::new(bytes),
            Err(_) => {
                tracing::warn!(
                    "some lines are not UTF-8, and get U+FFFD; ByteArrayConverter would keep them as they are"
                );
                Arc::new(StringArray::from_iter_values(
                    (0..bytes.len()).map(|row| String::from_utf8_lossy(bytes.value(row))),
                ))
            }
        };
        Ok(RecordBatch::try_from_iter_with_nullable([("value", column, false)])?)
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::cast::AsArray;

    use super::*;

    #[test]
    fn wherever_the_bytes_are_cut_the_lines_are_the_same() {
        let text = "é\r\n\n🦀 \u{a0a}\rb\r\r\nopen";
        let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
        for (bytes, mark) in [
            (text.into(), &b""[..]),
            (utf16(u16::to_le_bytes), b"\xff\xfe"),
            (utf16(u16::to_be_bytes), b"\xfe\xff"),
        ] {
            for cut in 0..=bytes.len() {
                let (mut lines, (encoding, _)) = (Lines::new(100), Encoding::of(mark));
                let mut taken = lines.take(&bytes[..cut], encoding, false);
                taken += lines.take(&bytes[taken..], encoding, false);
                assert_eq!(lines.count, 5);
                assert_eq!(taken + lines.take(&bytes[taken..], encoding, true), bytes.len());
                let batch = lines.finish(false).unwrap();
                assert_eq!(
                    Vec::from_iter(batch["value"].as_string::<i32>().iter().flatten()),
                    ["é", "", "🦀 \u{a0a}", "b", "", "open"]
                );
            }
        }
    }
}
