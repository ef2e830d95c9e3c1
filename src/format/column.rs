//! A column builder that can roll back a record which turns out to be bad.
//!
//! The builder does not store its shape, so that pushing a value needs no second check of its type.
//! The caller must push only values of the shape that the column was made for.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, MapArray, NullArray, PrimitiveArray,
    StringArray, StructArray, cast::AsArray, downcast_primitive,
};
use arrow_buffer::{
    BooleanBuffer, BooleanBufferBuilder, Buffer, MutableBuffer, NullBuffer, OffsetBuffer,
    ScalarBuffer, ToByteSlice,
};
use arrow_schema::{ArrowError, DataType, Field};

use super::cell::{Clock, Time};
use super::shape::Members;
use super::{Cell, DecodeBudget, Shape, ValueError, ValueResult};

pub struct Column {
    len: usize,
    kind: Storage,
    /// The fixed-width values, or the Arrow offsets of a variable-length column.
    fixed: MutableBuffer,
    bytes: Vec<u8>,
    /// The indices of the null rows. Unlike a bitmap, a list costs nothing for a row with a value.
    null_rows: Vec<u32>,
    pub children: Vec<Self>,
    /// The fewest bytes that one row takes.
    pub weight: usize,
    omits_wrappers: bool,
}

#[derive(Clone, Copy)]
enum Storage {
    Fixed(usize),
    Bytes,
    List,
    Struct,
}

impl Column {
    pub fn new(shape: &Shape, rows: usize) -> Self {
        let kind = match shape {
            Shape::Null => Storage::Fixed(0),
            Shape::Flag => Storage::Fixed(1),
            Shape::Text | Shape::Symbol(_) | Shape::Json | Shape::Mixed => Storage::Bytes,
            Shape::Bytes | Shape::Base64 => Storage::Bytes,
            Shape::List(_) | Shape::Map(_) => Storage::List,
            Shape::Struct(_) | Shape::Union(_) => Storage::Struct,
            _ => Storage::Fixed(shape.width()),
        };
        let children =
            Vec::from_iter(shape.children().into_iter().map(|child| Self::new(child, rows)));
        let (width, inner) = match kind {
            Storage::Fixed(width) => (width, 0),
            Storage::Bytes | Storage::List => (size_of::<i32>(), 0),
            Storage::Struct => (0, children.iter().map(|child| child.weight).sum()),
        };
        let mut fixed = MutableBuffer::with_capacity(width * (rows + 1));
        if let Storage::Bytes | Storage::List = kind {
            fixed.push(0i32);
        }
        let bytes = Vec::with_capacity(if let Storage::Bytes = kind { rows * 16 } else { 0 });
        Self {
            len: 0,
            kind,
            fixed,
            bytes,
            null_rows: Vec::new(),
            children,
            weight: size_of::<u32>() + width + inner,
            omits_wrappers: false,
        }
    }

    pub fn omit_wrappers(&mut self) {
        self.omits_wrappers = true;
        self.children.iter_mut().for_each(Self::omit_wrappers);
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Appends a fixed-width value. A boolean is pushed as a `u8`.
    #[inline(always)]
    pub fn push<T: ToByteSlice>(&mut self, value: T) {
        self.fixed.push(value);
        self.len += 1;
    }

    /// Appends bytes unchecked. In a text column they must be UTF-8, or else the whole batch fails.
    #[inline(always)]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.push(self.bytes.len() as i32);
    }

    /// Like `push_bytes`, for the bytes that `append` adds.
    #[inline(always)]
    pub fn push_with<T>(&mut self, append: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let outcome = append(&mut self.bytes);
        self.push(self.bytes.len() as i32);
        outcome
    }

    /// Appends a row to a column of the shape `Null`.
    #[inline(always)]
    pub fn push_untyped(&mut self) {
        self.len += 1;
    }

    #[inline(always)]
    pub fn push_text(&mut self, bytes: &[u8]) -> ValueResult<()> {
        if !bytes.is_ascii() && str::from_utf8(bytes).is_err() {
            return Err(ValueError::new("is not UTF-8"));
        }
        self.push_bytes(bytes);
        Ok(())
    }

    /// Ends a list row, which gets the items pushed to the child since the previous row.
    #[inline(always)]
    pub fn close_list(&mut self) {
        self.push(self.children[0].len as i32);
    }

    /// Ends a map row. A duplicate key is an error, as some readers would refuse the whole file for
    /// it.
    pub fn close_map(&mut self) -> ValueResult<()> {
        /// Up to this many keys, comparing each pair is quicker than hashing.
        const FEW: usize = 8;
        let (start, keys) = (self.fixed.typed_data::<i32>()[self.len] as usize, &self.children[0]);
        let is_distinct = match keys.len - start {
            ..=FEW => (start..keys.len)
                .all(|one| (start..one).all(|other| keys.bytes_of(one) != keys.bytes_of(other))),
            count => {
                HashSet::<_>::from_iter((start..keys.len).map(|row| keys.bytes_of(row))).len()
                    == count
            }
        };
        self.close_list();
        if is_distinct { Ok(()) } else { Err(ValueError::new("has a key twice")) }
    }

    fn bytes_of(&self, row: usize) -> &[u8] {
        let end = |row: usize| self.fixed.typed_data::<i32>()[row] as usize;
        match self.kind {
            Storage::Fixed(width) => &self.fixed[row * width..][..width],
            _ => &self.bytes[end(row)..end(row + 1)],
        }
    }

    /// Ends a struct row. Each child must already have its value.
    #[inline(always)]
    pub fn close_struct(&mut self) {
        self.len += 1;
    }

    /// Ends a struct row, with a null for each child that has no value yet.
    pub fn close_struct_with_nulls(&mut self) {
        self.children.iter_mut().filter(|child| child.len == self.len).for_each(Self::push_null);
        self.len += 1;
    }

    /// The fewest bytes that one more list item or map entry takes.
    #[inline]
    pub fn item_weight(&self) -> usize {
        self.children.iter().map(|child| child.weight).sum()
    }

    pub fn push_null(&mut self) {
        self.null_rows.push(self.len as u32);
        self.push_zero();
    }

    /// Pads a text column with nulls up to `len` rows, which is quicker than one null at a time.
    pub fn push_nulls_up_to(&mut self, len: usize) {
        self.null_rows.extend(self.len as u32..len as u32);
        self.fixed.repeat_slice_n_times(&[self.bytes.len() as i32], len - self.len);
        self.len = len;
    }

    /// Appends zero, false, or an empty string or list.
    pub fn push_zero(&mut self) {
        match self.kind {
            Storage::Fixed(width) => {
                self.fixed.extend_zeros(width);
                self.len += 1;
            }
            Storage::Bytes => self.push(self.bytes.len() as i32),
            Storage::List => self.close_list(),
            Storage::Struct => self.close_struct_with_nulls(),
        }
    }

    /// Keeps the first `len` rows. Also removes the parts of a row that was never closed.
    pub fn truncate(&mut self, len: usize) {
        self.len = len;
        self.null_rows.truncate(self.null_rows.partition_point(|row| (*row as usize) < len));
        let inner = match self.kind {
            Storage::Fixed(width) => return self.fixed.truncate(len * width),
            Storage::Struct => len,
            Storage::Bytes | Storage::List => {
                self.fixed.truncate((len + 1) * size_of::<i32>());
                self.fixed.typed_data::<i32>()[len] as usize
            }
        };
        self.bytes.truncate(inner);
        self.children.iter_mut().for_each(|child| child.truncate(inner));
    }

    /// Appends a value of any type, by the slow path. After a failure the column must be truncated.
    pub fn push_cell(
        &mut self,
        shape: &Shape,
        cell: &Cell<'_>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        match (shape, cell.without_branch()) {
            (_, Cell::Null) => self.push_null(),
            (Shape::Union(members), _) => return self.push_branch(members, cell, budget),
            (Shape::Json | Shape::Mixed, cell) => {
                let (start, mut cell) = (self.bytes.len(), Cow::Borrowed(cell));
                if self.omits_wrappers {
                    cell.to_mut().omit_wrappers();
                }
                match shape {
                    Shape::Mixed => cell.write_bare(&mut self.bytes),
                    _ => cell.write_json(&mut self.bytes),
                }
                self.push(self.bytes.len() as i32);
                budget.spend(self.bytes.len() - start)?;
            }
            (Shape::List(item), Cell::List(items)) => {
                budget.spend(items.len().saturating_mul(self.item_weight()))?;
                items.iter().try_for_each(|it| self.children[0].push_cell(item, it, budget))?;
                self.close_list();
            }
            (Shape::Map(entry), Cell::Object(entries)) => {
                budget.spend(entries.len().saturating_mul(self.item_weight()))?;
                for (key, value) in entries {
                    self.children[0].push_scalar(&entry[0], key, budget)?;
                    self.children[1].push_cell(&entry[1], value, budget)?;
                }
                self.close_map()?;
            }
            (Shape::Struct(members), Cell::Object(fields)) => {
                self.push_fields(members, fields, budget)?
            }
            (_, cell) => self.push_scalar(shape, cell, budget)?,
        }
        Ok(())
    }

    fn push_scalar(
        &mut self,
        shape: &Shape,
        cell: &Cell<'_>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        let before = self.bytes.len();
        let pushed = match *shape {
            Shape::Flag => cell.to_flag().map(|it| self.push(u8::from(it))),
            Shape::Int32 => cell.to_integer::<i32>().map(|it| self.push(it)),
            Shape::Int64 => cell.to_integer::<i64>().map(|it| self.push(it)),
            Shape::UInt32 => cell.to_integer::<u32>().map(|it| self.push(it)),
            Shape::UInt64 => cell.to_integer::<u64>().map(|it| self.push(it)),
            Shape::Float32 => cell.to_single().map(|it| self.push(it)),
            Shape::Float64 => cell.to_double().map(|it| self.push(it)),
            Shape::Decimal(precision @ ..=38, scale) => {
                cell.to_decimal(precision, scale).map(|it| self.push(it.as_i128()))
            }
            Shape::Decimal(precision, scale) => {
                cell.to_decimal(precision, scale).map(|it| self.push(it))
            }
            Shape::Time(clock, tick) => {
                cell.to_ticks(clock, tick).and_then(|ticks| self.push_ticks(ticks, clock, tick))
            }
            Shape::Text | Shape::Symbol(_) => {
                cell.to_text().map(|it| self.push_bytes(it.as_bytes()))
            }
            Shape::Bytes | Shape::Base64 => cell.to_bytes().map(|it| self.push_bytes(&it)),
            _ => None,
        };
        pushed.ok_or_else(|| cell.mistyped(shape))?;
        budget.spend(self.bytes.len() - before)
    }

    /// Appends a time. Returns `None` if it is outside the column's range.
    #[inline]
    pub fn push_ticks(&mut self, ticks: i64, clock: Clock, tick: i64) -> Option<()> {
        match self.kind {
            _ if !Time::is_in_range(clock, ticks, tick) => {
                return None;
            }
            Storage::Fixed(4) => self.push(i32::try_from(ticks).ok()?),
            _ => self.push(ticks),
        }
        Some(())
    }

    /// Like [`Self::push_cell`], but writes the parts that the columns cannot hold to `rest`.
    pub fn push_with_rest(
        &mut self,
        shape: &Shape,
        mut cell: Cell<'_>,
        rest: &mut Vec<u8>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        if let Some(left) = cell.split_off(shape) {
            left.write_json(rest);
        }
        self.push_cell(shape, &cell, budget)
    }

    fn push_fields(
        &mut self,
        members: &Members,
        fields: &[(Cell<'_>, Cell<'_>)],
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        for (guess, (name, value)) in fields.iter().enumerate() {
            let name = name.to_text().unwrap_or_default();
            let index = members.find(name, guess);
            let index = index.ok_or_else(|| ValueError::new("has no column").within(name))?;
            if self.children[index].len != self.len {
                return Err(ValueError::new("comes twice").within(name));
            }
            self.children[index]
                .push_cell(&members.list[index].shape, value, budget)
                .map_err(|it| it.within(name))?;
        }
        self.close_struct_with_nulls();
        Ok(())
    }

    /// Appends a union's value to the member that its branch names, or else to the first that fits.
    fn push_branch(
        &mut self,
        members: &Members,
        cell: &Cell<'_>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        let named = if let Cell::Branch { name, .. } = cell { members.find(name, 0) } else { None };
        for index in named.map_or(0..members.list.len(), |index| index..index + 1) {
            budget.spend(Cell::WEIGHT)?;
            if self.children[index].push_cell(&members.list[index].shape, cell, budget).is_ok() {
                self.close_struct_with_nulls();
                return Ok(());
            }
            self.children[index].truncate(self.len);
        }
        Err(cell.mistyped("Union"))
    }

    /// Builds the array. `field` must be the Arrow field of the column's shape.
    pub fn finish(self, field: &Field) -> Result<ArrayRef, ArrowError> {
        let Self { len, kind, fixed, bytes, null_rows, children, .. } = self;
        if i32::try_from(bytes.len()).is_err() {
            return Err(ArrowError::OffsetOverflowError(bytes.len()));
        }
        let nulls = (!null_rows.is_empty()).then(|| {
            if null_rows.len() == len {
                return NullBuffer::new_null(len);
            }
            let mut validity = BooleanBufferBuilder::new(len);
            validity.append_n(len, true);
            null_rows.iter().for_each(|row| validity.set_bit(*row as usize, false));
            NullBuffer::new(validity.finish())
        });
        let fixed = Buffer::from(fixed);
        let offsets = || OffsetBuffer::<i32>::new(fixed.clone().into());
        let of_fields = |children: Vec<Self>, fields: &[Arc<Field>]| {
            children
                .into_iter()
                .zip(fields)
                .map(|(child, field)| child.finish(field))
                .collect::<Result<Vec<_>, _>>()
        };
        macro_rules! primitive {
            ($type:ty) => {
                Arc::new(
                    PrimitiveArray::<$type>::try_new(ScalarBuffer::from(fixed), nulls)?
                        .with_data_type(field.data_type().clone()),
                )
            };
        }
        Ok(match field.data_type() {
            DataType::Null => Arc::new(NullArray::new(len)),
            DataType::Boolean => Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(len, |row| fixed[row] != 0),
                nulls,
            )),
            DataType::Utf8 if matches!(kind, Storage::Struct) => Arc::new(StringArray::try_new(
                OffsetBuffer::from_repeated_length(2, len),
                b"{}".repeat(len).into(),
                nulls,
            )?),
            DataType::Utf8 => Arc::new(StringArray::try_new(offsets(), bytes.into(), nulls)?),
            DataType::Binary => Arc::new(BinaryArray::try_new(offsets(), bytes.into(), nulls)?),
            DataType::List(item) => {
                let items = of_fields(children, std::slice::from_ref(item))?.remove(0);
                Arc::new(ListArray::try_new(item.clone(), offsets(), items, nulls)?)
            }
            DataType::Map(entry, _) => {
                let entries = Self::of_entries(children).finish(entry)?.as_struct().clone();
                Arc::new(MapArray::try_new(entry.clone(), offsets(), entries, nulls, false)?)
            }
            DataType::Struct(fields) => {
                Arc::new(StructArray::try_new(fields.clone(), of_fields(children, fields)?, nulls)?)
            }
            other => {
                downcast_primitive!(other => (primitive), _ => unreachable!("no shape gives {other}"))
            }
        })
    }

    fn of_entries(children: Vec<Self>) -> Self {
        Self { len: children[0].len, kind: Storage::Struct, children, ..Self::new(&Shape::Null, 0) }
    }
}
