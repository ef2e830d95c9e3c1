//! The columns of each layout.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};

use super::compact::contiguous_field;
use crate::config::named_values;

/// Which columns a batch has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// `__value__` and `__meta_*` columns, as in ArkFlow. Tombstones make no row, and header
    /// values become text.
    #[default]
    Meta,
    /// `topic`, `partition`, `offset`, `timestamp`, `key`, `value` and `headers`. Loses nothing.
    Records,
}

named_values!(Layout { Meta = "meta", Records = "records" });

pub const UTC: &str = "UTC";

/// The schemas of one input, which are built once and shared by its batches.
pub struct Schemas {
    /// The schemas, indexed by whether there is a key column and then by whether there is a
    /// timestamp column.
    variants: [[SchemaRef; 2]; 2],
    /// The item field of the list or map of headers. It has view types even under `contiguous`.
    pub header_item: FieldRef,
    pub header_fields: Fields,
}

impl Schemas {
    pub fn new(layout: Layout, contiguous: bool) -> Self {
        let (item_name, value) = match layout {
            Layout::Meta => ("entries", Field::new("value", DataType::Utf8View, false)),
            Layout::Records => ("item", Field::new("value", DataType::BinaryView, true)),
        };
        let header_fields = Fields::from(vec![Field::new("key", DataType::Utf8View, false), value]);
        let header_item = Arc::new(Field::new_struct(item_name, header_fields.clone(), false));
        let schema = |has_key, has_timestamp| {
            let fields = match layout {
                Layout::Meta => meta_fields(&header_item, has_key, has_timestamp),
                Layout::Records => records_fields(&header_item),
            };
            let convert = |field: Field| if contiguous { contiguous_field(&field) } else { field };
            Arc::new(Schema::new(Fields::from_iter(fields.into_iter().map(convert))))
        };
        let variants =
            [false, true].map(|key| [false, true].map(|timestamp| schema(key, timestamp)));
        Self { variants, header_item, header_fields }
    }

    pub fn with(&self, has_key: bool, has_timestamp: bool) -> SchemaRef {
        self.variants[usize::from(has_key)][usize::from(has_timestamp)].clone()
    }
}

fn meta_fields(entries: &FieldRef, has_key: bool, has_timestamp: bool) -> Vec<Field> {
    let nanoseconds = || DataType::Timestamp(TimeUnit::Nanosecond, None);
    let fields = [
        Some(Field::new("__value__", DataType::BinaryView, false)),
        Some(Field::new("__meta_source", DataType::Utf8View, false)),
        Some(Field::new("__meta_partition", DataType::UInt32, false)),
        Some(Field::new("__meta_offset", DataType::UInt64, false)),
        has_key.then(|| Field::new("__meta_key", DataType::BinaryView, true)),
        has_timestamp.then(|| Field::new("__meta_timestamp", nanoseconds(), true)),
        Some(Field::new("__meta_ingest_time", nanoseconds(), false)),
        Some(Field::new("__meta_ext", DataType::Map(entries.clone(), false), false)),
    ];
    fields.into_iter().flatten().collect()
}

fn records_fields(header: &FieldRef) -> Vec<Field> {
    vec![
        Field::new("topic", DataType::Utf8View, false),
        Field::new("partition", DataType::Int32, false),
        Field::new("offset", DataType::Int64, false),
        Field::new("timestamp", DataType::Timestamp(TimeUnit::Millisecond, Some(UTC.into())), true),
        Field::new("key", DataType::BinaryView, true),
        Field::new("value", DataType::BinaryView, true),
        Field::new("headers", DataType::List(header.clone()), false),
    ]
}
