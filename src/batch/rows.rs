//! The rows of the batch being built, in a form that serves both layouts.

use arrow_array::StringViewArray;
use bytes::Bytes;

use super::names::Names;
use super::raw::Raw;
use super::views::{Buffers, Views};
use crate::wire::records::{Parsed, RecordSink, Room};

/// The size of one header's two views. A batch's size counts them, as they can far outweigh the
/// header's own bytes.
const HEADER_VIEW_BYTES: usize = 32;
/// A batch is cut at this size whatever the settings say, which keeps 32-bit offsets in range.
const MAX_SIZE: usize = 256 << 20;

pub struct Rows {
    limits: Room,
    payload_bytes: usize,
    pub tombstones: u64,
    buffers: Buffers,
    offsets: Vec<i64>,
    timestamps: Vec<i64>,
    keys: Views,
    values: Views,
    /// The Arrow offsets of each row's headers. Left empty while no row has a header.
    header_ends: Vec<i32>,
    header_keys: Views,
    header_values: Views,
}

impl Rows {
    pub fn with_capacity(limits: Room, rows: usize, headers: usize) -> Self {
        Self {
            limits: Room { bytes: limits.bytes.min(MAX_SIZE), ..limits },
            payload_bytes: 0,
            tombstones: 0,
            buffers: Buffers::default(),
            offsets: Vec::with_capacity(rows),
            timestamps: Vec::with_capacity(rows),
            keys: Views::with_capacity(rows),
            values: Views::with_capacity(rows),
            header_ends: Vec::with_capacity(if headers == 0 { 0 } else { rows + 1 }),
            header_keys: Views::with_capacity(headers),
            header_values: Views::with_capacity(headers),
        }
    }

    /// The numbers of rows and of headers.
    pub fn size(&self) -> (usize, usize) {
        (self.offsets.len(), self.header_keys.len())
    }

    /// Returns the offsets, the records, and the header keys as text if `names` can supply them.
    #[allow(unsafe_code, reason = "see `Views::finish`")]
    pub fn finish(mut self, names: &mut Names) -> (Vec<i64>, Raw, Option<StringViewArray>) {
        if self.header_keys.len() > 0 {
            self.close_headers();
        }
        let buffers = self.buffers.finish();
        let period = self.header_ends.get(1).map_or(0, |end| *end as usize);
        let names = names.find(&self.header_keys, &buffers, period);
        // SAFETY: the views are private, and every remaining view was made from these buffers.
        let finish = |views: Views| unsafe { views.finish(&buffers) };
        let raw = Raw {
            timestamps: self.timestamps,
            keys: finish(self.keys),
            values: finish(self.values),
            header_ends: self.header_ends,
            header_keys: match &names {
                Some(names) => names.clone().to_binary_view(),
                None => finish(self.header_keys),
            },
            header_values: finish(self.header_values),
        };
        (self.offsets, raw, names)
    }

    /// Brings `header_ends` up to date with rows that had no headers.
    fn close_headers(&mut self) {
        let end = self.header_ends.last().copied().unwrap_or(0);
        self.header_ends.resize(self.offsets.len() + 1, end);
    }

    /// Appends the records' headers. Call this before the rows themselves are added.
    fn push_headers(&mut self, parsed: &Parsed) {
        self.close_headers();
        let before = self.header_keys.len() as u32;
        self.header_ends.extend(parsed.header_ends.iter().map(|end| (before + end) as i32));
        self.header_keys.extend(&self.buffers, parsed.headers.iter().map(|(key, _)| *key));
        self.header_values.extend(&self.buffers, parsed.headers.iter().map(|(_, value)| *value));
        if self.header_keys.len() * HEADER_VIEW_BYTES >= MAX_SIZE {
            self.limits.bytes = 0;
        }
    }
}

impl RecordSink for Rows {
    #[inline]
    fn room(&self) -> Room {
        Room {
            rows: self.limits.rows - self.offsets.len(),
            bytes: self.limits.bytes.saturating_sub(self.payload_bytes),
            ..self.limits
        }
    }

    fn push(&mut self, buffer: &Bytes, parsed: &Parsed) {
        self.tombstones += parsed.tombstones;
        let records = parsed.records();
        if records.is_empty() {
            return;
        }
        self.buffers.adopt(buffer);
        if !parsed.headers.is_empty() {
            self.push_headers(parsed);
        }
        self.offsets.extend(records.iter().map(|record| record.offset));
        self.timestamps.extend(records.iter().map(|record| record.timestamp));
        self.keys.extend(&self.buffers, records.iter().map(|record| record.key));
        self.values.extend(&self.buffers, records.iter().map(|record| record.value));
        self.payload_bytes += parsed.payload_bytes;
    }

    fn offsets(&self) -> &[i64] {
        &self.offsets
    }

    fn truncate(&mut self, rows: usize) {
        self.offsets.truncate(rows);
        self.timestamps.truncate(rows);
        self.keys.truncate(rows);
        self.values.truncate(rows);
        self.header_ends.truncate(rows + 1);
        let headers = self.header_ends.last().map_or(0, |end| *end as usize);
        self.header_keys.truncate(headers);
        self.header_values.truncate(headers);
        if rows == 0 {
            // No view is left that could point into the buffers, so they can be released.
            (self.payload_bytes, self.buffers) = (0, Buffers::default());
        }
    }
}
