//! A batch's records as they were fetched, whatever its layout has made of them.

use arrow_array::{Array, BinaryViewArray};

use crate::wire::records::Header;

#[derive(Clone)]
pub struct Raw {
    pub(super) timestamps: Vec<i64>,
    pub(super) keys: BinaryViewArray,
    pub(super) values: BinaryViewArray,
    /// Where each row's headers end, after a leading 0. Empty if no row has any.
    pub(super) header_ends: Vec<i32>,
    pub(super) header_keys: BinaryViewArray,
    pub(super) header_values: BinaryViewArray,
}

impl Raw {
    pub fn timestamp(&self, row: usize) -> i64 {
        self.timestamps[row]
    }

    #[inline]
    pub fn key(&self, row: usize) -> Option<&[u8]> {
        at(&self.keys, row)
    }

    #[inline]
    pub fn value(&self, row: usize) -> Option<&[u8]> {
        at(&self.values, row)
    }

    #[inline]
    pub fn headers(&self, row: usize) -> impl DoubleEndedIterator<Item = Header<'_>> {
        let span = self
            .header_ends
            .get(row..row + 2)
            .map_or(0..0, |ends| ends[0] as usize..ends[1] as usize);
        span.map(|index| (self.header_keys.value(index), at(&self.header_values, index)))
    }
}

#[inline]
fn at(array: &BinaryViewArray, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| array.value(row))
}
