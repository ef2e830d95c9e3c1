//! Building the column of a batch's keys or values anew, from whole values.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int8Type, Int16Type, Int32Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray, ListArray, RecordBatch, StructArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema};

use super::shape::{SCHEMA_NAME, SCHEMA_VERSION};
use super::widen::Growth;
use super::{
    Cell, Column, DecodeBudget, Decoder, Member, Part, Shape, ValueError, ValueResult, rest_field,
};
use crate::batch::Typed;

/// Collects values of a known type. The parts that its columns cannot hold go to the rest.
pub struct TypedBuilder {
    shape: Shape,
    column: Column,
    rests: Column,
    text: Vec<u8>,
}

/// Collects the rows of a table, one value at a time.
pub struct TableBuilder {
    members: Vec<Member>,
    columns: Vec<Column>,
    budget: DecodeBudget,
}

/// Decodes JSON that has been made in this process. Its columns widen as those of an input do.
pub struct JsonColumns(Decoder);

impl TypedBuilder {
    pub fn new(shape: Shape, rows: usize) -> Self {
        let (column, rests) = (Column::new(&shape, rows), Column::new(&Shape::Json, rows));
        Self { shape, column, rests, text: Vec::new() }
    }

    /// Appends a value, or a tombstone for `None`. After an error nothing has been appended.
    pub fn push(&mut self, value: Option<Cell<'_>>) -> ValueResult<()> {
        let rest = self.push_without_rest(value)?;
        self.push_rest(rest);
        Ok(())
    }

    /// Appends a row of other columns. `value` is the row's [cell](Typed::cell), which lacks the
    /// earlier values of repeated fields, so those are taken from the row's rest.
    pub fn push_row(
        &mut self,
        mut value: Option<Cell<'_>>,
        (typed, row): (&Typed, usize),
    ) -> ValueResult<()> {
        let Some(repeats) = typed.rest_cell(row)?.and_then(|it| it.add_repeats_to(None)) else {
            return self.push(value);
        };
        value.iter_mut().for_each(Cell::drop_repeats);
        let rest = self.push_without_rest(value)?;
        self.push_rest(repeats.add_repeats_to(rest));
        Ok(())
    }

    /// Appends a value to the columns, and gives its rest, which the caller must append next.
    pub(super) fn push_without_rest<'a>(
        &mut self,
        value: Option<Cell<'a>>,
    ) -> ValueResult<Option<Cell<'a>>> {
        let Self { shape, column, .. } = self;
        let is_stray = |cell: &Cell<'_>| match cell.without_branch() {
            Cell::Null => true,
            cell => matches!(shape, Shape::Struct(_)) && !matches!(cell, Cell::Object(_)),
        };
        let mut cell = match value {
            Some(cell) if !is_stray(&cell) => cell,
            stray => {
                column.push_null();
                return Ok(stray);
            }
        };
        cell.omit_nulls_in_text(shape);
        let (rest, rows) = (cell.split_off(shape), column.len());
        let pushed = column.push_cell(shape, &cell, &mut DecodeBudget::for_decoded_value());
        pushed.map(|()| rest).inspect_err(|_| column.truncate(rows))
    }

    pub(super) fn push_rest(&mut self, rest: Option<Cell<'_>>) {
        let Some(rest) = rest else { return self.rests.push_null() };
        self.text.clear();
        rest.write_json(&mut self.text);
        self.rests.push_bytes(&self.text);
    }

    /// `field` must be one that the builder's shape gives.
    pub fn finish(self, field: Field) -> Result<Typed, ArrowError> {
        let (array, rest) = (self.column.finish(&field)?, self.rests.finish(&rest_field())?);
        Ok(Typed { rest: Some(rest), ..Typed::new(field, array) })
    }
}

impl TableBuilder {
    pub fn new(members: impl Iterator<Item = Member>) -> Self {
        let members = Vec::from_iter(members);
        let columns = members.iter().map(|it| Column::new(&it.shape, 0)).collect();
        Self { members, columns, budget: DecodeBudget::for_decoded_value() }
    }

    /// After an error the builder is of no more use.
    #[inline]
    pub fn push(&mut self, column: usize, cell: &Cell<'_>) -> ValueResult<()> {
        self.columns[column].push_cell(&self.members[column].shape, cell, &mut self.budget)
    }

    pub fn rows(&self) -> usize {
        self.columns.first().map_or(0, Column::len)
    }

    /// The size of the text, bytes and lists so far.
    pub fn bytes(&self) -> usize {
        self.budget.spent()
    }

    pub fn name_of(&self, column: usize) -> &str {
        &self.members[column].name
    }

    /// Gives the rows so far, and starts anew.
    pub fn finish(&mut self) -> Result<RecordBatch, ArrowError> {
        let (rows, mut fields, mut arrays) = (self.rows(), Vec::new(), Vec::new());
        for (Member { name, shape, .. }, column) in self.members.iter().zip(&mut self.columns) {
            let field = shape.field(name);
            arrays.push(std::mem::replace(column, Column::new(shape, rows)).finish(&field)?);
            fields.push(field);
        }
        self.budget = DecodeBudget::for_decoded_value();
        RecordBatch::try_new(Schema::new(fields).into(), arrays)
    }
}

impl JsonColumns {
    /// `part` is `key` or `value`.
    pub fn new(part: &'static str) -> Self {
        Self(Decoder::new(Part::inferred_json(part), None, false))
    }

    /// Gives the columns, and the rows that cannot be decoded, which are null in the columns.
    pub fn decode(
        &mut self,
        texts: &BinaryViewArray,
    ) -> Result<(Typed, Vec<(usize, ValueError)>), ArrowError> {
        let records = (0..texts.len()).filter(|row| texts.is_valid(*row));
        self.0.find_unknown_schemas(records.map(|row| (texts.value(row), None)));
        loop {
            let (mut decoded, mut failures) = (self.0.begin(texts.len()), Vec::new());
            for (row, text) in texts.iter().enumerate() {
                if let Err(error) = decoded.push(text.map(|it| (it, None))) {
                    decoded.truncate(row);
                    _ = decoded.push(None);
                    failures.push((row, error));
                }
            }
            let typed = decoded.finish()?;
            let misfits = failures.iter().map(|(row, _)| (texts.value(*row), None));
            if !self.0.widen_once(misfits) {
                return Ok((typed, failures));
            }
        }
    }
}

impl Typed {
    /// Takes the `chosen` rows from this column and all others from `other`, in a type that holds both.
    pub fn choose(&self, chosen: &BooleanBuffer, other: &Self) -> ValueResult<Self> {
        let mut shape = Shape::of(&self.field)?.merge(&Shape::of(&other.field)?);
        let cell = |row| if chosen.value(row) { self.cell(row) } else { other.cell(row) };
        loop {
            let mut builder = TypedBuilder::new(shape.clone(), chosen.len());
            let misfit = (0..chosen.len()).find_map(|row| {
                cell(row).and_then(|it| builder.push(it)).err().map(|error| (row, error))
            });
            let Some((row, error)) = misfit else {
                return builder.finish(shape.field("")).map_err(ValueError::new);
            };
            shape.widen_for(&cell(row)?.unwrap_or(Cell::Null), Growth::Types);
            if shape == builder.shape {
                return Err(error);
            }
        }
    }

    /// Restores what `wanted` says of a column that was built for it, and what a shape cannot say:
    /// small integers, required fields, and the names of schemas.
    pub fn narrow(self, wanted: &Field) -> Result<Self, ArrowError> {
        let (field, array) = narrow(&self.field, &self.array, wanted, None)?;
        Ok(Self { field: field.into(), array, ..self })
    }
}

/// `masked` marks the rows in which the column's parent is null.
fn narrow(
    field: &Field,
    array: &ArrayRef,
    wanted: &Field,
    masked: Option<&NullBuffer>,
) -> Result<(Field, ArrayRef), ArrowError> {
    let (nulls, integers) = (array.nulls().cloned(), || array.as_primitive::<Int32Type>());
    let too_large = |_| ArrowError::CastError(format!("{:?} is out of range", wanted.name()));
    let array: ArrayRef = match (field.data_type(), wanted.data_type()) {
        (DataType::Int32, DataType::Int8) => {
            Arc::new(integers().try_unary::<_, Int8Type, _>(i8::try_from).map_err(too_large)?)
        }
        (DataType::Int32, DataType::Int16) => {
            Arc::new(integers().try_unary::<_, Int16Type, _>(i16::try_from).map_err(too_large)?)
        }
        (DataType::Struct(own), DataType::Struct(wanted)) if own.len() == wanted.len() => {
            let children = own.iter().zip(array.as_struct().columns()).zip(wanted);
            let children =
                children.map(|((own, it), wanted)| narrow(own, it, wanted, nulls.as_ref()));
            let (fields, columns): (Vec<_>, _) = children.collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(fields.into(), columns, nulls)?)
        }
        (DataType::List(own), DataType::List(wanted) | DataType::LargeList(wanted)) => {
            let list = array.as_list::<i32>();
            let (item, items) = narrow(own, list.values(), wanted, None)?;
            Arc::new(ListArray::try_new(item.into(), list.offsets().clone(), items, nulls)?)
        }
        _ => array.clone(),
    };
    let has_own_nulls = array.logical_null_count() > masked.map_or(0, NullBuffer::null_count);
    let mut field = field.clone().with_data_type(array.data_type().clone());
    field.set_nullable(wanted.is_nullable() || has_own_nulls);
    for key in [SCHEMA_NAME, SCHEMA_VERSION] {
        if let Some(value) = wanted.metadata().get(key) {
            field.metadata_mut().insert(key.to_owned(), value.clone());
        }
    }
    Ok((field, array))
}
