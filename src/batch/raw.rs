//! A batch's records as they were fetched, whatever its layout has made of them.

use std::ops::Range;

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

    /// All keys or all values.
    pub fn column(&self, part: &str) -> &BinaryViewArray {
        if part == "key" { &self.keys } else { &self.values }
    }

    #[inline]
    pub fn headers(&self, row: usize) -> impl DoubleEndedIterator<Item = Header<'_>> {
        self.header_span(row)
            .map(|index| (self.header_keys.value(index), at(&self.header_values, index)))
    }

    /// Copies the rows, so it keeps no fetched buffer alive.
    pub fn copy(&self, rows: impl Iterator<Item = usize>) -> Self {
        let take = |array: &BinaryViewArray, indices: &[usize]| {
            BinaryViewArray::from_iter(indices.iter().map(|index| at(array, *index)))
        };
        let (rows, mut headers, mut header_ends) = (Vec::from_iter(rows), Vec::new(), vec![0]);
        for row in &rows {
            headers.extend(self.header_span(*row));
            header_ends.push(headers.len() as i32);
        }
        Self {
            timestamps: rows.iter().map(|row| self.timestamps[*row]).collect(),
            keys: take(&self.keys, &rows),
            values: take(&self.values, &rows),
            header_ends,
            header_keys: take(&self.header_keys, &headers),
            header_values: take(&self.header_values, &headers),
        }
    }

    #[inline]
    fn header_span(&self, row: usize) -> Range<usize> {
        self.header_ends.get(row..row + 2).map_or(0..0, |ends| ends[0] as usize..ends[1] as usize)
    }
}

impl Raw {
    /// About what a row takes in a copy.
    pub fn size(&self, row: usize) -> usize {
        let headers = self.headers(row).flat_map(|(key, value)| [Some(key), value]);
        let parts = [self.key(row), self.value(row)].into_iter().chain(headers);
        parts.map(|part| size_of::<u128>() + part.map_or(0, <[u8]>::len)).sum()
    }
}

#[inline]
fn at(array: &BinaryViewArray, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| array.value(row))
}
