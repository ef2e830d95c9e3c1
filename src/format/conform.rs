//! Converting a batch to the columns of its destination.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{TimestampMicrosecondType, TimestampNanosecondType};
use arrow_array::{Array, ArrayRef, ListArray, MapArray, RecordBatch, StructArray, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};

use super::shape::is_union;
use super::{Cell, Column, DecodeBudget, Shape, TypedBuilder, ValueError, ValueResult};
use crate::batch::{Extras, Typed, contiguous_batch, flattened, nested};

/// The most values, counting nulls, in one part of a converted batch.
const MAX_PART_CELLS: usize = 1 << 22;

/// Converts the rows to `fields`, which are the columns of a `nested` batch. A field without a
/// column goes to the rest column. A value that its column cannot hold is an error.
///
/// Each item of a list gets a null for each new column, so the rows may come in several parts.
pub fn conform<'a>(
    batch: &'a RecordBatch,
    fields: &'a Fields,
) -> impl Iterator<Item = ValueResult<RecordBatch>> + 'a {
    let (batch, rows) = (nested(batch), batch.num_rows());
    let cells = match batch.schema_ref().fields() == fields {
        true => 0,
        false => {
            let items = batch.columns().iter().map(|it| longest(it)).max().unwrap_or(0);
            items
                * fields
                    .iter()
                    .filter_map(|it| Some(Shape::of(it).ok()?.count_columns()))
                    .sum::<usize>()
        }
    };
    let step = (rows / cells.div_ceil(MAX_PART_CELLS).max(1)).max(1);
    (0..rows.max(1)).step_by(step).map(move |start| match step >= rows {
        true => conform_part(&batch, fields),
        // A slice still holds the list items of the other rows, and the copy drops them.
        false => {
            let part = contiguous_batch(&batch.slice(start, step.min(rows - start)));
            conform_part(&part.map_err(unfit)?, fields)
        }
    })
}

/// The length of the longest array within `array`, at any depth.
fn longest(array: &dyn Array) -> usize {
    let within = match array.data_type() {
        DataType::Struct(_) => array.as_struct().columns().iter().map(|it| longest(it)).max(),
        DataType::List(_) => Some(longest(array.as_list::<i32>().values())),
        DataType::Map(..) => Some(longest(array.as_map().entries())),
        _ => None,
    };
    array.len().max(within.unwrap_or(0))
}

fn conform_part(batch: &RecordBatch, fields: &Fields) -> ValueResult<RecordBatch> {
    let (mut columns, mut rests) = (Vec::new(), Vec::new());
    for field in fields {
        let found = batch.schema_ref().fields().find(field.name());
        columns.push(match (found, Extras::of_column(field.name())) {
            (None, _) => new_null_array(field.data_type(), batch.num_rows()),
            (Some((index, own)), _) if own == field => batch.column(index).clone(),
            (Some((index, own)), None) => recast_own(batch.column(index), own, field)?,
            (Some(_), Some(extras)) => {
                let typed = Typed::named(batch, field.name(), extras).expect("it was found");
                match recast(&typed.array, &typed.field, field) {
                    Some(array) => array,
                    None => {
                        let Typed { array, rest, .. } = rebuild(&typed, field)?;
                        rests.extend(rest.map(|it| (extras.rest, it)));
                        array
                    }
                }
            }
        });
    }
    // `Widest` adds a rest column wherever a rest can arise, so none is dropped here.
    for (name, rest) in rests {
        if let Some((index, _)) = fields.find(name) {
            columns[index] = rest;
        }
    }
    let batch = RecordBatch::try_new(Schema::new(fields.clone()).into(), columns);
    batch.and_then(|batch| flattened(&batch)).map_err(unfit)
}

fn unfit(error: arrow_schema::ArrowError) -> ValueError {
    ValueError::new(format_args!("does not fit its columns: {error}"))
}

/// Casts one of the record's own columns. Nanosecond timestamps may become UTC microseconds, as the
/// `meta` layout's times are in UTC, and Kafka's have only milliseconds.
fn recast_own(array: &ArrayRef, from: &Field, to: &Field) -> ValueResult<ArrayRef> {
    match (from.data_type(), to.data_type()) {
        (
            DataType::Timestamp(TimeUnit::Nanosecond, _),
            DataType::Timestamp(TimeUnit::Microsecond, zone),
        ) => {
            let nanos = array.as_primitive::<TimestampNanosecondType>();
            let micros = nanos.unary::<_, TimestampMicrosecondType>(|it| it.div_euclid(1000));
            Ok(Arc::new(micros.with_timezone_opt(zone.clone())))
        }
        _ => recast(array, from, to).ok_or_else(|| {
            ValueError::new(format_args!("is not {}", to.data_type())).within(to.name())
        }),
    }
}

/// Casts an array, reusing the children that stay the same. `None` if a value cannot be cast, or if
/// the rest column would have to change.
fn recast(array: &ArrayRef, from: &Field, to: &Field) -> Option<ArrayRef> {
    let (nulls, rows) = (array.nulls().cloned(), array.len());
    Some(match (from.data_type(), to.data_type()) {
        (before, now) if before == now && from.metadata() == to.metadata() => array.clone(),
        _ if array.logical_null_count() == rows => new_null_array(to.data_type(), rows),
        (DataType::Struct(before), DataType::Struct(now)) if is_union(from) == is_union(to) => {
            let children = recast_fields(array.as_struct(), before, now)?;
            Arc::new(StructArray::try_new(now.clone(), children, nulls).ok()?)
        }
        (DataType::List(before), DataType::List(now)) => {
            let list = array.as_list::<i32>();
            let items = recast(list.values(), before, now)?;
            Arc::new(ListArray::try_new(now.clone(), list.offsets().clone(), items, nulls).ok()?)
        }
        (DataType::Map(before, _), DataType::Map(now, is_sorted)) => {
            let map = array.as_map();
            let entries = recast(&(Arc::new(map.entries().clone()) as _), before, now)?;
            let (offsets, entries) = (map.offsets().clone(), entries.as_struct().clone());
            Arc::new(MapArray::try_new(now.clone(), offsets, entries, nulls, *is_sorted).ok()?)
        }
        _ => recast_values(array, from, to)?,
    })
}

fn recast_fields(array: &StructArray, before: &Fields, now: &Fields) -> Option<Vec<ArrayRef>> {
    let mut unused: std::collections::HashMap<_, (&FieldRef, _)> =
        before.iter().zip(array.columns()).map(|it| (it.0.name(), it)).collect();
    let children = now.iter().map(|field| match unused.remove(field.name()) {
        Some((own, child)) => recast(child, own, field),
        None => Some(new_null_array(field.data_type(), array.len())),
    });
    let children = children.collect::<Option<_>>()?;
    unused.values().all(|(_, it)| it.logical_null_count() == it.len()).then_some(children)
}

fn recast_values(array: &ArrayRef, from: &Field, to: &Field) -> Option<ArrayRef> {
    let (before, shape) = (Shape::of(from).ok()?, Shape::of(to).ok()?);

    // A mixed column keeps its values' types in the rest, and a nested value may have a rest too,
    // so these are left to `rebuild`.
    if (shape == Shape::Mixed && before != Shape::Text)
        || before == Shape::Mixed
        || !before.children().is_empty()
    {
        return None;
    }
    let mut column = Column::new(&shape, array.len());
    for row in 0..array.len() {
        let cell = Cell::of(from, array, row).ok()?;
        column.push_cell(&shape, &cell, &mut DecodeBudget::for_decoded_value()).ok()?;
    }
    column.finish(to).ok()
}

/// Handles any change of type, but slowly: each value is merged with its rest, and split again.
fn rebuild(typed: &Typed, field: &Field) -> ValueResult<Typed> {
    let mut builder = TypedBuilder::new(Shape::of(field)?, typed.array.len());
    for row in 0..typed.array.len() {
        let Err(error) = builder.push_row(typed.cell(row)?, (typed, row)) else { continue };
        // A field in the old rest may not fit a column that another schema has added. The old rest
        // then stays a rest.
        let own = Cell::of(&typed.field, &typed.array, row)?;
        let old = typed.rest_cell(row)?.ok_or(error.clone())?;
        let mut rest = builder.push_without_rest(Some(own)).or(Err(error))?.unwrap_or(Cell::Null);
        rest.restore(old);
        builder.push_rest(Some(rest));
    }
    builder.finish(field.clone()).map_err(unfit)
}
