//! Copying values out of the buffers that their views keep alive.

use std::sync::Arc;

use arrow_array::builder::GenericByteBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{BinaryType, ByteArrayType, ByteViewType, Utf8Type};
use arrow_array::{
    Array, ArrayRef, GenericByteViewArray, ListArray, MapArray, RecordBatch, RecordBatchOptions,
    StructArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, DataType, Field, FieldRef};

use crate::error::Result;

/// Copies the bytes that a batch's views point at, so that the batch keeps no other bytes alive.
///
/// A view keeps its whole fetch response alive, other partitions' records and aborted ones
/// included. Compact a batch before you keep it for long, and before you write it as Arrow IPC,
/// which would write those bytes out. The schema stays the same.
pub fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let collect = |array: &ArrayRef| {
        Ok(match array.data_type() {
            DataType::BinaryView => Arc::new(array.as_binary_view().gc()) as ArrayRef,
            DataType::Utf8View => Arc::new(array.as_string_view().gc()),
            _ => array.clone(),
        })
    };
    let columns =
        batch.columns().iter().map(|column| rebuild(column, &collect)).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}

/// Copies view arrays into `Binary` and `Utf8` arrays, at any depth.
pub(super) fn contiguous(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    rebuild(array, &|array| match array.data_type() {
        DataType::BinaryView => copy::<_, BinaryType>(array.as_binary_view()),
        DataType::Utf8View => copy::<_, Utf8Type>(array.as_string_view()),
        _ => Ok(array.clone()),
    })
}

pub fn contiguous_batch(batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
    let fields: Vec<_> =
        batch.schema_ref().fields().iter().map(|it| contiguous_field(it)).collect();
    let columns = batch.columns().iter().map(contiguous).collect::<Result<_, _>>()?;
    RecordBatch::try_new(arrow_schema::Schema::new(fields).into(), columns)
}

/// The field that describes a column after [`contiguous`] has copied it.
pub(super) fn contiguous_field(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::BinaryView => DataType::Binary,
        DataType::Utf8View => DataType::Utf8,
        DataType::List(item) => DataType::List(contiguous_field(item).into()),
        DataType::Map(entries, sorted) => DataType::Map(contiguous_field(entries).into(), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|it| contiguous_field(it)).collect())
        }
        other => other.clone(),
    })
}

fn copy<From, To>(views: &GenericByteViewArray<From>) -> Result<ArrayRef, ArrowError>
where
    From: ByteViewType,
    To: ByteArrayType<Offset = i32, Native = From::Native>,
{
    let size: usize = views.lengths().map(|length| length as usize).sum();
    if i32::try_from(size).is_err() {
        return Err(ArrowError::OffsetOverflowError(size));
    }
    let mut builder = GenericByteBuilder::<To>::with_capacity(views.len(), size);
    builder.extend(views);
    Ok(Arc::new(builder.finish()))
}

/// Rebuilds the array with `leaf` applied to each array that is not a list, map or struct. Items
/// outside a sliced list or map are dropped.
fn rebuild(
    array: &ArrayRef,
    leaf: &impl Fn(&ArrayRef) -> Result<ArrayRef, ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    let nulls = array.nulls().cloned();
    Ok(match array.data_type() {
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            let (offsets, items) = trim(list.offsets(), list.values());
            let items = rebuild(&items, leaf)?;
            Arc::new(ListArray::try_new(retyped(item, &items), offsets, items, nulls)?)
        }
        DataType::Map(entry, sorted) => {
            let map = array.as_map();
            let (offsets, entries) = trim(map.offsets(), map.entries());
            let entries = rebuild(&entries, leaf)?;
            let entry = retyped(entry, &entries);
            Arc::new(MapArray::try_new(
                entry,
                offsets,
                entries.as_struct().clone(),
                nulls,
                *sorted,
            )?)
        }
        DataType::Struct(fields) => {
            let children = array.as_struct().columns().iter().map(|child| rebuild(child, leaf));
            let children: Vec<_> = children.collect::<Result<_, _>>()?;
            let fields =
                fields.iter().zip(&children).map(|(field, child)| retyped(field, child)).collect();
            Arc::new(StructArray::try_new_with_length(fields, children, nulls, array.len())?)
        }
        _ => leaf(array)?,
    })
}

fn trim(offsets: &OffsetBuffer<i32>, items: &dyn Array) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets =
        if start == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    (offsets, items.slice(start, end - start))
}

fn retyped(field: &FieldRef, array: &ArrayRef) -> FieldRef {
    Arc::new(Field::clone(field).with_data_type(array.data_type().clone()))
}
