//! Folds batches into a row count and a checksum, the same way for every contender.

use std::hash::{DefaultHasher, Hash, Hasher};

use arrow_array::{
    Array, ArrayAccessor, RecordBatch,
    cast::AsArray,
    types::{Float64Type, Int32Type, Int64Type, TimestampMillisecondType, UInt32Type, UInt64Type},
};
use arrow_schema::DataType;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// How much of each row the checksum covers.
#[derive(Clone, Copy, ValueEnum)]
pub enum Depth {
    /// Partition, offset, and the length and first and last 8 bytes of key and value.
    /// Cheap enough for a timed run.
    Edges,
    /// Every byte of every column.
    Full,
}

/// The checksum is a sum of row hashes, so neither order nor batch boundaries change it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub rows: i64,
    pub checksum: u64,
}

impl Digest {
    /// Panics if the batch lacks a column of the `records` layout, with or without views. For the
    /// edges, the `meta` layout will do too.
    pub fn add(&mut self, batch: &RecordBatch, depth: Depth) {
        let sum = match (depth, batch.column_by_name("value").map(Array::data_type)) {
            (Depth::Full, _) => sum_rows(batch, |row| hash_in_full(batch, row)),
            (Depth::Edges, None) => sum_meta_edges(batch),
            (Depth::Edges, Some(DataType::Struct(_))) => sum_event_edges(batch),
            (Depth::Edges, Some(_)) => sum_record_edges(batch),
        };
        self.rows += batch.num_rows() as i64;
        self.checksum = self.checksum.wrapping_add(sum);
    }

    /// The edges of a record as it is written.
    pub fn add_record(&mut self, partition: i32, offset: i64, key: &[u8], value: &[u8]) {
        let hash = hash_edges(partition as u64, offset as u64, Some(key), Some(value));
        self.rows += 1;
        self.checksum = self.checksum.wrapping_add(hash);
    }
}

fn sum_rows(batch: &RecordBatch, hash: impl Fn(usize) -> u64) -> u64 {
    (0..batch.num_rows()).map(hash).fold(0, u64::wrapping_add)
}

fn sum_record_edges(batch: &RecordBatch) -> u64 {
    let (keys, values) = (&batch["key"], &batch["value"]);
    match (keys.as_binary_view_opt(), values.as_binary_view_opt()) {
        (Some(keys), _) => sum_edges(batch, keys, values.as_binary_view()),
        (None, Some(values)) => sum_edges(batch, keys.as_binary::<i32>(), values),
        (None, None) => sum_edges(batch, keys.as_binary::<i32>(), values.as_binary::<i32>()),
    }
}

fn sum_edges<'a>(
    batch: &RecordBatch,
    keys: impl ArrayAccessor<Item = &'a [u8]>,
    values: impl ArrayAccessor<Item = &'a [u8]>,
) -> u64 {
    let partitions = batch["partition"].as_primitive::<Int32Type>().values();
    let offsets = batch["offset"].as_primitive::<Int64Type>().values();
    sum_rows(batch, |row| {
        hash_edges(
            partitions[row] as u64,
            offsets[row] as u64,
            cell(&keys, row),
            cell(&values, row),
        )
    })
}

fn sum_meta_edges(batch: &RecordBatch) -> u64 {
    let partitions = batch["__meta_partition"].as_primitive::<UInt32Type>().values();
    let offsets = batch["__meta_offset"].as_primitive::<UInt64Type>().values();
    let (keys, values) =
        (batch["__meta_key"].as_binary_view(), batch["__value__"].as_binary_view());
    sum_rows(batch, |row| {
        hash_edges(partitions[row].into(), offsets[row], cell(&keys, row), cell(&values, row))
    })
}

/// Of an event, the edges are its first field and its last.
fn sum_event_edges(batch: &RecordBatch) -> u64 {
    let (event, offsets) =
        (batch["value"].as_struct(), batch["offset"].as_primitive::<Int64Type>());
    let first = event.column(0).as_primitive::<Int64Type>();
    let last = event.column(event.num_columns() - 1).as_string::<i32>();
    sum_rows(batch, |row| {
        mix(mix(offsets.value(row) as u64, first.value(row) as u64), last.value_length(row) as u64)
    })
}

fn cell<'a>(column: &impl ArrayAccessor<Item = &'a [u8]>, row: usize) -> Option<&'a [u8]> {
    (!column.is_null(row)).then(|| column.value(row))
}

/// The Go and Java peers have this function too.
#[inline]
fn hash_edges(partition: u64, offset: u64, key: Option<&[u8]>, value: Option<&[u8]>) -> u64 {
    mix(mix(mix(partition, offset), edges(key)), edges(value))
}

#[inline]
fn edges(bytes: Option<&[u8]>) -> u64 {
    let Some(bytes) = bytes else { return u64::MAX };
    let word = |chunk: Option<&[u8; 8]>| chunk.copied().map_or(0, u64::from_le_bytes);
    mix(word(bytes.first_chunk()), word(bytes.last_chunk())) ^ bytes.len() as u64
}

/// The odd multiplier loses no bits, and the rotation brings the well-mixed high ones down.
fn mix(state: u64, word: u64) -> u64 {
    state.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ word
}

fn hash_in_full(batch: &RecordBatch, row: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    // kafletch has one more for JSON, which stays empty.
    for column in batch.columns().iter().filter(|it| it.null_count() < it.len()) {
        hash_cell(column, row, &mut hasher);
    }
    hasher.finish()
}

/// A view hashes like the contiguous type with the same contents.
fn hash_cell(column: &dyn Array, row: usize, hasher: &mut DefaultHasher) {
    column.is_null(row).hash(hasher);
    if column.is_null(row) {
        return;
    }
    match column.data_type() {
        DataType::Int32 => column.as_primitive::<Int32Type>().value(row).hash(hasher),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).hash(hasher),
        DataType::Float64 => column.as_primitive::<Float64Type>().value(row).to_bits().hash(hasher),
        DataType::Boolean => column.as_boolean().value(row).hash(hasher),
        DataType::Timestamp(..) => {
            let timestamps = column.as_primitive::<TimestampMillisecondType>();
            timestamps.value(row).hash(hasher);
        }
        DataType::Utf8 => column.as_string::<i32>().value(row).hash(hasher),
        DataType::Utf8View => column.as_string_view().value(row).hash(hasher),
        DataType::Binary => column.as_binary::<i32>().value(row).hash(hasher),
        DataType::BinaryView => column.as_binary_view().value(row).hash(hasher),
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            for item in list.offsets()[row]..list.offsets()[row + 1] {
                hash_cell(list.values(), item as usize, hasher);
            }
        }
        DataType::Struct(_) => {
            for field in column.as_struct().columns() {
                hash_cell(field, row, hasher);
            }
        }
        other => panic!("the records layout has no column of type {other}"),
    }
}
