//! Where decoded keys and values stand among a batch's columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch, StructArray};
use arrow_schema::{ArrowError, DataType, Field, FieldRef, Fields, Schema};
use arrow_select::concat::concat;

/// The columns for what JSON values and keys have beyond their schema.
pub const REST: &str = "__meta_rest";
pub const KEY_REST: &str = "__meta_key_rest";
const RECORD_COLUMNS: [&str; 9] =
    ["topic", "partition", "offset", "timestamp", "key", "value", "headers", REST, KEY_REST];

/// The keys or the values of a batch, as a column of any type.
pub struct Typed {
    pub field: FieldRef,
    pub array: ArrayRef,
    pub rest: Option<ArrayRef>,
}

/// Puts the decoded keys and values in the place of their bytes.
pub fn with_typed(
    batch: &RecordBatch,
    key: Option<Typed>,
    value: Option<Typed>,
    rest: &Field,
) -> Result<RecordBatch, ArrowError> {
    let renamed = |field: &Field, name: &str| Arc::new(field.clone().with_name(name));
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        match (field.name().as_str(), &key, &value) {
            // Only a union's struct has metadata.
            ("__value__", _, Some(Typed { field, array, .. }))
                if let DataType::Struct(fields) = field.data_type()
                    && field.metadata().is_empty() =>
            {
                let apart = |it: &FieldRef| {
                    if is_reserved(it.name()) {
                        renamed(it, &format!("_{}", it.name()))
                    } else {
                        it.clone()
                    }
                };
                columns.extend(
                    fields.iter().map(apart).zip(array.as_struct().columns().iter().cloned()),
                );
            }
            (name @ ("__value__" | "value"), _, Some(typed))
            | (name @ ("__meta_key" | "key"), Some(typed), _) => {
                columns.push((renamed(&typed.field, name), typed.array.clone()));
            }
            _ => columns.push((field.clone(), column.clone())),
        }
    }
    for (name, typed) in [(KEY_REST, key), (REST, value)] {
        columns.extend(typed.and_then(|it| it.rest).map(|array| (renamed(rest, name), array)));
    }
    let (fields, arrays): (Vec<_>, _) = columns.into_iter().unzip();
    RecordBatch::try_new(Schema::new(fields).into(), arrays)
}

/// Whether a field of this name gets one more underscore, to keep it apart from our columns. So do
/// those that already look renamed, which keeps all names distinct and lets it be undone.
fn is_reserved(name: &str) -> bool {
    let stem = name.trim_start_matches('_');
    name.starts_with("__") && (stem.starts_with("meta_") || stem == "value__")
}

/// The field of the value that a column of the `meta` layout is. `None` if it is one of ours.
pub fn field_name(column: &str) -> Option<&str> {
    if is_reserved(column) {
        Some(&column[1..]).filter(|name| is_reserved(name))
    } else {
        Some(column)
    }
}

pub fn is_meta<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|name| field_name(name).is_none() && !RECORD_COLUMNS.contains(&name))
}

/// A table that has a `value` among columns of its own is not of the `records` layout.
pub fn is_records<'a>(names: impl Iterator<Item = &'a str> + Clone) -> bool {
    names.clone().any(|name| name == "value")
        && names.into_iter().all(|name| RECORD_COLUMNS.contains(&name))
}

pub fn names(batch: &RecordBatch) -> impl Iterator<Item = &str> + Clone {
    batch.schema_ref().fields().iter().map(|field| field.name().as_str())
}

impl Typed {
    /// The value column of either layout, or else all columns that are not ours.
    pub fn value_of(batch: &RecordBatch) -> Self {
        let name = if is_records(names(batch)) { "value" } else { "__value__" };
        Self::named(batch, name, REST).unwrap_or_else(|| {
            let columns = batch.schema_ref().fields().iter().zip(batch.columns());
            let own = columns.filter_map(|(field, array)| {
                Some((Field::clone(field).with_name(field_name(field.name())?), array.clone()))
            });
            let (fields, arrays): (Vec<_>, _) = own.unzip();
            let fields = Fields::from(fields);
            let array =
                StructArray::try_new_with_length(fields.clone(), arrays, None, batch.num_rows());
            let (field, array) = (
                Field::new_struct("value", fields, true),
                array.expect("they are the columns of one batch"),
            );
            Self {
                field: field.into(),
                array: Arc::new(array),
                rest: batch.column_by_name(REST).cloned(),
            }
        })
    }

    /// The parts must have one type. `None` if there are none.
    pub fn concat(parts: &[&Self]) -> Result<Option<Self>, ArrowError> {
        let Some(first) = parts.first() else { return Ok(None) };
        let array = concat(&Vec::from_iter(parts.iter().map(|it| &*it.array)))?;
        let rests = Vec::from_iter(parts.iter().filter_map(|it| it.rest.as_deref()));
        let rest = first.rest.as_ref().map(|_| concat(&rests)).transpose()?;
        Ok(Some(Self { field: first.field.clone(), array, rest }))
    }

    pub(super) fn named(batch: &RecordBatch, name: &str, rest: &str) -> Option<Self> {
        let (index, field) = batch.schema_ref().fields().find(name)?;
        Some(Self {
            field: field.clone(),
            array: batch.column(index).clone(),
            rest: batch.column_by_name(rest).cloned(),
        })
    }
}
