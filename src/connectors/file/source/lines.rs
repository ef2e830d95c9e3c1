//! Cutting a file's bytes into lines, and making a batch of them. No I/O.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::{Error, Result};
use crate::pipeline::Context;

pub struct Lines {
    values: BinaryBuilder,
    count: usize,
    most: usize,
}

/// What becomes of a line that is not UTF-8.
#[derive(Clone, Copy)]
pub enum InvalidText {
    Keep,
    /// Its bad bytes become U+FFFD, as in Apache's connector.
    Replace,
    Fail,
}

impl InvalidText {
    pub fn of(context: &Context) -> Self {
        match (context.keeps_bytes(), context.is_in_worker()) {
            (true, _) => Self::Keep,
            (false, true) => Self::Replace,
            (false, false) => Self::Fail,
        }
    }
}

/// The encoding that a file's byte order mark announces, and the length of that mark. UTF-8 also
/// stands for any other encoding in which line ends are single bytes.
pub fn encoding_of(head: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(head).unwrap_or((UTF_8, 0))
}

/// LF and CR in this encoding.
pub fn line_ends(encoding: &'static Encoding) -> [&'static [u8]; 2] {
    match encoding {
        _ if encoding == UTF_16LE => [b"\n\0", b"\r\0"],
        _ if encoding == UTF_16BE => [b"\0\n", b"\0\r"],
        _ => [b"\n", b"\r"],
    }
}

impl Lines {
    pub fn new(most: usize) -> Self {
        Self { values: BinaryBuilder::new(), count: 0, most }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Returns how many more lines fit in the batch.
    pub fn room(&self) -> usize {
        const MAX_BYTES: usize = 4 << 20;
        if self.values.values_slice().len() >= MAX_BYTES { 0 } else { self.most - self.count }
    }

    /// Takes whole lines, and returns how many bytes it consumed. LF, CRLF and CR each end a line,
    /// so a trailing CR must wait for the next byte. With `is_final`, no more bytes will come, and
    /// the end of the bytes ends a line.
    ///
    /// The bytes are cut before they are decoded, because a file's offset counts bytes.
    pub fn take(&mut self, bytes: &[u8], encoding: &'static Encoding, is_final: bool) -> usize {
        let [lf, cr] = line_ends(encoding);
        let (width, mut taken) = (lf.len(), 0);
        let bytes = &bytes[..bytes.len() - bytes.len() % width];
        while self.room() > 0 && taken < bytes.len() {
            let rest = &bytes[taken..];
            let unit = |at: usize| rest.get(at..at + width);
            let mut candidates = memchr::memchr2_iter(b'\n', b'\r', rest).map(|at| at - at % width);
            let end = candidates
                .find(|at| [Some(lf), Some(cr)].contains(&unit(*at)))
                .unwrap_or(rest.len());
            let ending = match (unit(end), unit(end + width)) {
                (None, _) if is_final => 0,
                (None, _) => break,
                (Some(first), Some(second)) if first == cr && second == lf => 2 * width,
                (Some(first), None) if first == cr && !is_final => break,
                _ => width,
            };
            if encoding == UTF_8 {
                self.values.append_value(&rest[..end]);
            } else {
                self.values.append_value(&*encoding.decode_without_bom_handling(&rest[..end]).0);
            }
            (taken, self.count) = (taken + end + ending, self.count + 1);
        }
        taken
    }

    pub fn finish(mut self, invalid_text: InvalidText) -> Result<RecordBatch> {
        let bytes = self.values.finish();
        let column: ArrayRef = match (StringArray::try_from_binary(bytes.clone()), invalid_text) {
            (Ok(text), _) => Arc::new(text),
            (Err(_), InvalidText::Keep) => Arc::new(bytes),
            (Err(_), InvalidText::Fail) => {
                let why = "a line is not UTF-8; set `value_format: bytes` on the output to send it as it is";
                return Err(Error::permanent(why));
            }
            (Err(_), InvalidText::Replace) => {
                tracing::warn!(
                    "some lines are not UTF-8, and get U+FFFD; ByteArrayConverter would keep them as they are"
                );
                Arc::new(StringArray::from_iter_values(
                    (0..bytes.len())
                        .map(|row| UTF_8.decode_without_bom_handling(bytes.value(row)).0),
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
                let (mut lines, (encoding, _)) = (Lines::new(100), encoding_of(mark));
                let mut taken = lines.take(&bytes[..cut], encoding, false);
                taken += lines.take(&bytes[taken..], encoding, false);
                assert_eq!(lines.count, 5);
                assert_eq!(taken + lines.take(&bytes[taken..], encoding, true), bytes.len());
                let batch = lines.finish(InvalidText::Fail).unwrap();
                assert_eq!(
                    Vec::from_iter(batch["value"].as_string::<i32>().iter().flatten()),
                    ["é", "", "🦀 \u{a0a}", "b", "", "open"]
                );
            }
        }
    }
}
