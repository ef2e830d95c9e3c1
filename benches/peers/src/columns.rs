//! Builds the columns of kafletch's `records` layout for the peers, as cheaply as they can.
//!
//! No peer gives out its whole fetch buffer, so bytes are copied once, into `Binary` and `Utf8`.
//! A large value that comes as `Bytes` is not copied, but becomes a buffer of a `BinaryView`.

use std::{iter, mem, sync::Arc};

use anyhow::Result;
use arrow_array::{
    ArrayRef, ListArray, RecordBatch, StringArray, StructArray,
    builder::{
        BinaryBuilder, BinaryViewBuilder, Int32Builder, Int64Builder, StringBuilder,
        TimestampMillisecondBuilder,
    },
};
use arrow_buffer::OffsetBufferBuilder;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use bytes::Bytes;

use crate::contender::Task;

/// kafletch's default `batch_max_rows`.
pub const BATCH_ROWS: usize = 1024;

/// Ends a batch of large values while it still fits a cache, and holds on to few responses.
const BATCH_VALUE_BYTES: usize = 1 << 20;

/// At 1 KB a copy costs less than a buffer for each value, and at 100 KB more.
const SHARED_VALUE_BYTES: usize = 16 << 10;

/// One record, borrowed from a client.
pub struct Row<'a> {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<Value<'a>>,
}

pub enum Value<'a> {
    Borrowed(&'a [u8]),
    Shared(&'a Bytes),
}

/// Turns the rows of one topic into batches of at most [`BATCH_ROWS`].
pub struct Columns {
    schema: SchemaRef,
    header: FieldRef,
    header_fields: Fields,
    /// Built once and sliced for each batch, as kafletch does with its own.
    topic: StringArray,
    builders: Builders,
    pushed: i64,
    records: i64,
}

impl Columns {
    /// For a client whose values are [`Value::Shared`].
    pub fn new(task: &Task) -> Self {
        Self::with_sharing(task, task.workload.value_bytes >= SHARED_VALUE_BYTES)
    }

    pub fn copying(task: &Task) -> Self {
        Self::with_sharing(task, false)
    }

    fn with_sharing(task: &Task, is_sharing: bool) -> Self {
        let value = if is_sharing { DataType::BinaryView } else { DataType::Binary };
        let header_fields = Fields::from(vec![
            Field::new("key", DataType::Utf8, false),
            Field::new("value", DataType::Binary, true),
        ]);
        let header =
            Arc::new(Field::new_list_field(DataType::Struct(header_fields.clone()), false));
        let timestamp = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
        let schema = Schema::new(vec![
            Field::new("topic", DataType::Utf8, false),
            Field::new("partition", DataType::Int32, false),
            Field::new("offset", DataType::Int64, false),
            Field::new("timestamp", timestamp, true),
            Field::new("key", DataType::Binary, true),
            Field::new("value", value, true),
            Field::new("headers", DataType::List(header.clone()), false),
        ]);
        Self {
            schema: Arc::new(schema),
            header,
            header_fields,
            topic: StringArray::from_iter_values(iter::repeat_n(&task.topic, BATCH_ROWS)),
            builders: Builders::with_room(Room { is_sharing, ..Room::default() }),
            pushed: 0,
            records: task.records,
        }
    }

    pub fn push<'a>(
        &mut self,
        row: Row<'_>,
        headers: impl Iterator<Item = (&'a str, Option<&'a [u8]>)>,
    ) {
        let builders = &mut self.builders;
        builders.partition.append_value(row.partition);
        builders.offset.append_value(row.offset);
        builders.timestamp.append_option(row.timestamp);
        builders.key.append_option(row.key);
        builders.value.append(row.value);

        let mut count = 0;
        for (key, value) in headers {
            builders.header_key.append_value(key);
            builders.header_value.append_option(value);
            count += 1;
        }
        builders.header_counts.push_length(count);
        self.pushed += 1;
    }

    /// The very first row makes a batch alone, since the first batch starts the clock.
    pub fn is_due(&self) -> bool {
        self.builders.offset.values_slice().len() == BATCH_ROWS
            || self.builders.value.bytes() > BATCH_VALUE_BYTES
            || self.pushed == 1
            || self.pushed == self.records
    }

    /// Takes the rows pushed so far, and reserves as much room again for the next batch.
    pub fn seal(&mut self) -> Result<RecordBatch> {
        let next = Builders::with_room(self.builders.room());
        let mut full = mem::replace(&mut self.builders, next);

        let header_columns: Vec<ArrayRef> =
            vec![Arc::new(full.header_key.finish()), Arc::new(full.header_value.finish())];
        let entries = StructArray::try_new(self.header_fields.clone(), header_columns, None)?;
        let headers = ListArray::try_new(
            self.header.clone(),
            full.header_counts.finish(),
            Arc::new(entries),
            None,
        )?;
        let columns: Vec<ArrayRef> = vec![
            Arc::new(self.topic.slice(0, full.offset.values_slice().len())),
            Arc::new(full.partition.finish()),
            Arc::new(full.offset.finish()),
            Arc::new(full.timestamp.finish().with_timezone("UTC")),
            Arc::new(full.key.finish()),
            full.value.finish(),
            Arc::new(headers),
        ];
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

struct Builders {
    partition: Int32Builder,
    offset: Int64Builder,
    timestamp: TimestampMillisecondBuilder,
    key: BinaryBuilder,
    value: ValueBuilder,
    header_counts: OffsetBufferBuilder<i32>,
    header_key: StringBuilder,
    header_value: BinaryBuilder,
}

/// The sizes that the number of rows does not settle.
#[derive(Default)]
struct Room {
    is_sharing: bool,
    key_bytes: usize,
    value_bytes: usize,
    headers: usize,
    header_key_bytes: usize,
    header_value_bytes: usize,
}

impl Builders {
    fn with_room(room: Room) -> Self {
        Self {
            partition: Int32Builder::with_capacity(BATCH_ROWS),
            offset: Int64Builder::with_capacity(BATCH_ROWS),
            timestamp: TimestampMillisecondBuilder::with_capacity(BATCH_ROWS),
            key: BinaryBuilder::with_capacity(BATCH_ROWS, room.key_bytes),
            value: ValueBuilder::with_room(&room),
            header_counts: OffsetBufferBuilder::new(BATCH_ROWS),
            header_key: StringBuilder::with_capacity(room.headers, room.header_key_bytes),
            header_value: BinaryBuilder::with_capacity(room.headers, room.header_value_bytes),
        }
    }

    /// Capacities rather than lengths, so that a short batch does not starve the one after it.
    fn room(&self) -> Room {
        let (is_sharing, value_bytes) = match &self.value {
            ValueBuilder::Copies(copies) => (false, copies.values_capacity()),
            ValueBuilder::Views(..) => (true, 0),
        };
        Room {
            is_sharing,
            key_bytes: self.key.values_capacity(),
            value_bytes,
            headers: self.header_key.offsets_capacity() - 1,
            header_key_bytes: self.header_key.values_capacity(),
            header_value_bytes: self.header_value.values_capacity(),
        }
    }
}

enum ValueBuilder {
    Copies(BinaryBuilder),
    /// With the size of its values.
    Views(BinaryViewBuilder, usize),
}

impl ValueBuilder {
    fn with_room(room: &Room) -> Self {
        match room.is_sharing {
            true => Self::Views(BinaryViewBuilder::with_capacity(BATCH_ROWS), 0),
            false => Self::Copies(BinaryBuilder::with_capacity(BATCH_ROWS, room.value_bytes)),
        }
    }

    fn append(&mut self, value: Option<Value<'_>>) {
        let bytes = value.as_ref().map(|value| match *value {
            Value::Borrowed(bytes) => bytes,
            Value::Shared(bytes) => bytes.as_ref(),
        });
        match (self, value) {
            (Self::Views(views, size), Some(Value::Shared(bytes))) => {
                *size += bytes.len();
                let block = views.append_block(bytes.clone().into());
                views.try_append_view(block, 0, bytes.len() as u32).expect("it is the whole block");
            }
            (Self::Views(views, _), _) => views.append_option(bytes),
            (Self::Copies(copies), _) => copies.append_option(bytes),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Copies(copies) => copies.values_slice().len(),
            Self::Views(_, bytes) => *bytes,
        }
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Copies(copies) => Arc::new(copies.finish()),
            Self::Views(views, _) => Arc::new(views.finish()),
        }
    }
}
