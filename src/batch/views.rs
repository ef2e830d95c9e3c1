//! Columns of Arrow views that point into fetched buffers.

use std::sync::Arc;

use arrow_array::{Array, BinaryViewArray, StringViewArray};
use arrow_buffer::{BooleanBufferBuilder, Buffer, NullBuffer};
use arrow_schema::ArrowError;

use crate::wire::records::Span;

/// A view holds values of up to this length in itself.
pub const MAX_INLINE: usize = 12;

/// Looked up, since shifting 128 bits by a variable amount is slow.
const INLINE_MASKS: [u128; MAX_INLINE + 1] = {
    let mut masks = [0; MAX_INLINE + 1];
    let mut len = 0;
    while len <= MAX_INLINE {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

pub struct Views {
    pub views: Vec<u128>,
    /// Listed, so that a row with a value costs nothing here.
    null_rows: Vec<u32>,
}

impl Views {
    pub fn with_capacity(rows: usize) -> Self {
        Self { views: Vec::with_capacity(rows), null_rows: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.views.len()
    }

    /// `index` is the place of `buffer` among the array's buffers.
    #[inline(always)]
    pub fn push(&mut self, buffer: &[u8], index: u32, span: Option<Span>) {
        if span.is_none() {
            self.null_rows.push(self.views.len() as u32);
        }
        self.views.push(span.map_or(0, |span| view(buffer, index, span)));
    }

    pub fn truncate(&mut self, rows: usize) {
        self.views.truncate(rows);
        self.null_rows.truncate(self.null_rows.partition_point(|row| (*row as usize) < rows));
    }

    pub fn finish(self, buffers: &Arc<[Buffer]>) -> Result<BinaryViewArray, ArrowError> {
        let nulls = (!self.null_rows.is_empty()).then(|| {
            let mut validity = BooleanBufferBuilder::new(self.len());
            validity.append_n(self.len(), true);
            self.null_rows.iter().for_each(|row| validity.set_bit(*row as usize, false));
            NullBuffer::new(validity.finish())
        });
        binary(self.views, buffers.clone(), nulls)
    }
}

pub fn binary(
    views: Vec<u128>,
    buffers: Arc<[Buffer]>,
    nulls: Option<NullBuffer>,
) -> Result<BinaryViewArray, ArrowError> {
    BinaryViewArray::try_new(views.into(), buffers, nulls)
}

/// Copies only if some value is not UTF-8. Its bad bytes become U+FFFD.
pub fn lossy_text(array: BinaryViewArray) -> StringViewArray {
    array.clone().to_string_view().unwrap_or_else(|_| {
        StringViewArray::from_iter_values(
            (0..array.len()).map(|row| String::from_utf8_lossy(array.value(row))),
        )
    })
}

/// Buffers are smaller than 4 GiB, so a span fits a view's 32-bit fields.
#[inline(always)]
pub fn view(buffer: &[u8], index: u32, Span { start, len }: Span) -> u128 {
    // One fixed-size load serves both forms of view, except at the very end of the buffer.
    let head = match buffer[start..].first_chunk() {
        Some(head) => u128::from_le_bytes(*head),
        None => padded(&buffer[start..]),
    };
    let rest = match len {
        ..=MAX_INLINE => head & INLINE_MASKS[len],
        _ => u128::from(head as u32) | u128::from(index) << 32 | (start as u128) << 64,
    };
    len as u128 | rest << 32
}

#[cold]
fn padded(bytes: &[u8]) -> u128 {
    let mut head = [0; 16];
    head[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(head)
}
