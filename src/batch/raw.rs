//! A batch's records as they were fetched, whatever its layout has made of them.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, RecordBatch, StringViewArray};
use arrow_schema::DataType;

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
    /// Takes the `key`, `value` and `headers` columns of a batch, where they hold bytes or text as
    /// in the `records` layout. The others count as null. The timestamps are left out.
    pub fn of_columns(batch: &RecordBatch) -> Self {
        let rows = batch.num_rows();
        let part = |name| {
            let views = batch.column_by_name(name).and_then(as_views);
            views.unwrap_or_else(|| BinaryViewArray::new_null(rows))
        };
        let headers = || {
            let list = batch.column_by_name("headers")?.as_list_opt::<i32>()?;
            let [keys, values] = list.values().as_struct_opt()?.columns() else { return None };
            Some((list.offsets().to_vec(), as_views(keys)?, as_views(values)?))
        };
        let none = || BinaryViewArray::new_null(0);
        let (header_ends, header_keys, header_values) =
            headers().unwrap_or_else(|| (Vec::new(), none(), none()));
        let (keys, values) = (part("key"), part("value"));
        Self { timestamps: vec![-1; rows], keys, values, header_ends, header_keys, header_values }
    }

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

/// Views a column of bytes or text, without copying it. `None` for any other type.
pub fn as_views(array: &ArrayRef) -> Option<BinaryViewArray> {
    Some(match array.data_type() {
        DataType::BinaryView => array.as_binary_view().clone(),
        DataType::Utf8View => array.as_string_view().clone().to_binary_view(),
        DataType::Binary => array.as_binary::<i32>().into(),
        DataType::LargeBinary => array.as_binary::<i64>().into(),
        DataType::Utf8 => StringViewArray::from(array.as_string::<i32>()).to_binary_view(),
        DataType::LargeUtf8 => StringViewArray::from(array.as_string::<i64>()).to_binary_view(),
        _ => return None,
    })
}
