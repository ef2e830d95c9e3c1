//! The rows of the batch in the making, in a form that serves both layouts.

use arrow_buffer::Buffer;
use bytes::Bytes;

use super::views::Views;
use crate::wire::records::{Record, RecordError, RecordSink};

/// The size of one header's two views. A batch's size counts them, as they can far outweigh the
/// header's own bytes.
const HEADER_VIEW_BYTES: usize = 32;
/// A batch is cut at this size whatever the settings say, which keeps 32-bit offsets in range.
const MAX_SIZE: usize = 256 << 20;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub rows: usize,
    pub bytes: usize,
    pub keeps_tombstones: bool,
}

pub struct Rows {
    limits: Limits,
    payload_bytes: usize,
    pub tombstones: u64,
    pub buffers: Vec<Buffer>,
    /// The number of rows when the last buffer was adopted.
    rows_before_buffer: usize,
    pub offsets: Vec<i64>,
    pub timestamps: Vec<i64>,
    pub keys: Views,
    pub values: Views,
    /// Where each row's headers end, after a leading 0. Left empty while no row has any.
    pub header_ends: Vec<i32>,
    pub header_keys: Views,
    pub header_values: Views,
}

impl Rows {
    pub fn with_capacity(limits: Limits, rows: usize, headers: usize) -> Self {
        Self {
            limits: Limits { bytes: limits.bytes.min(MAX_SIZE), ..limits },
            payload_bytes: 0,
            tombstones: 0,
            buffers: Vec::new(),
            rows_before_buffer: 0,
            offsets: Vec::with_capacity(rows),
            timestamps: Vec::with_capacity(rows),
            keys: Views::with_capacity(rows),
            values: Views::with_capacity(rows),
            header_ends: Vec::with_capacity(if headers == 0 { 0 } else { rows + 1 }),
            header_keys: Views::with_capacity(headers),
            header_values: Views::with_capacity(headers),
        }
    }

    /// Brings `header_ends` up to date with rows that had no headers.
    pub fn close_headers(&mut self) {
        let end = self.header_ends.last().copied().unwrap_or(0);
        self.header_ends.resize(self.offsets.len() + 1, end);
    }

    #[inline(never)]
    fn push_headers(&mut self, record: Record<'_>, index: u32) -> Result<(), RecordError> {
        if self.header_ends.len() <= self.offsets.len() {
            self.close_headers();
        }
        let outcome = record.for_each_header(|key, value| {
            self.header_keys.push(record.buffer, index, Some(key));
            self.header_values.push(record.buffer, index, value);
        });
        self.header_ends.push(self.header_keys.len() as i32);
        if self.header_keys.len() * HEADER_VIEW_BYTES >= MAX_SIZE {
            self.limits.bytes = 0;
        }
        outcome.inspect_err(|_| self.truncate(self.offsets.len()))
    }
}

impl RecordSink for Rows {
    fn adopt(&mut self, buffer: &Bytes) {
        if self.buffers.last().is_some_and(|last| std::ptr::eq(last.as_slice(), &buffer[..])) {
            return;
        }
        if std::mem::replace(&mut self.rows_before_buffer, self.offsets.len()) >= self.offsets.len()
        {
            self.buffers.pop();
        }
        self.buffers.push(buffer.clone().into());
    }

    #[inline(always)]
    fn push(&mut self, record: Record<'_>) -> Result<(), RecordError> {
        if record.value.is_none() && !self.limits.keeps_tombstones {
            self.tombstones += 1;
            return Ok(());
        }
        let index = (self.buffers.len() - 1) as u32;
        if record.header_count > 0 {
            self.push_headers(record, index)?;
        }
        self.offsets.push(record.offset);
        self.timestamps.push(record.timestamp);
        self.keys.push(record.buffer, index, record.key);
        self.values.push(record.buffer, index, record.value);
        self.payload_bytes += record.payload_size();
        Ok(())
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.offsets.len() >= self.limits.rows || self.payload_bytes >= self.limits.bytes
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
        self.rows_before_buffer = self.rows_before_buffer.min(rows);
        if rows == 0 {
            self.payload_bytes = 0;
        }
    }
}
