//! The widest schema of all batches that go to one file or folder, in types that its readers have.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Decimal256Type, Int64Type, UInt64Type};
use arrow_array::{Array, RecordBatch};
use arrow_buffer::i256;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};

use super::cell::{Clock, MICRO, NANO};
use super::shape::{MAX_COLUMNS, Members, PLACEHOLDER};
use super::{Member, Shape, ValueResult, conform, rest_field};
use crate::batch::{Extras, flattened, nested};

/// The digit count that stands for integers of up to 2^53, all of which an `f64` holds exactly.
const FLOAT_DIGITS: u8 = 16;
/// Spark and polars have no wider decimals, and DuckDB makes floats of them.
const MAX_PARQUET_DIGITS: u8 = 38;
/// A wide decimal counts as using at least this many digits, so that its count seldom changes.
const LEAST_WIDE_DIGITS: u8 = 28;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Store {
    Arrow,
    Parquet,
    /// A folder of Parquet files. Its readers must cast the earlier files to the widest schema.
    Folder,
}

#[derive(Debug, Clone)]
pub struct Widest {
    store: Store,
    /// The columns, with the key and the value as one column each in either layout.
    fields: Fields,
    /// For each column of integers or decimals, the most digits that its values have had before the
    /// point. Earlier rows are no longer available, so this is what tells whether a wider type
    /// holds them.
    pub digits: BTreeMap<String, u8>,
    /// The columns of the last batch, which need not be merged again.
    last: Option<Fields>,
}

impl Widest {
    pub fn new(store: Store) -> Self {
        Self { store, fields: Fields::empty(), digits: BTreeMap::new(), last: None }
    }

    /// The columns, for [`conform`].
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The columns for a stream, whose schema cannot change later. A column without a type yet
    /// accepts any value, and a key or a value that `is_decoded` gets a rest column for new fields.
    pub fn fields_for_any_value(&self, is_decoded: [bool; 2]) -> Fields {
        let open = |leaf: &Shape| match leaf {
            Shape::Null => Shape::Mixed,
            _ if leaf.is_empty_struct() => Shape::Json,
            _ => leaf.clone(),
        };
        let mut fields = self.fields.to_vec();
        for (extras, _) in [Extras::KEY, Extras::VALUE].iter().zip(is_decoded).filter(|it| it.1) {
            for field in fields.iter_mut().filter(|it| Extras::of_column(it.name()) == Some(extras))
            {
                if let Ok(shape) = Shape::of(field) {
                    // After nothing but tombstones, the value as a whole has no type.
                    let shape =
                        if shape == Shape::Null { Shape::Json } else { shape.map_leaves(&open) };
                    *field = shape.field(field.name()).into();
                }
            }
            add_rest(&mut fields, extras.rest);
        }
        fields.into()
    }

    pub fn has_same_columns(&self, other: &Self) -> bool {
        self.fields == other.fields && self.digits == other.digits
    }

    /// Widens the columns to hold everything that the columns of `other` hold.
    pub fn absorb(&mut self, other: &Self) -> ValueResult<()> {
        other.digits.iter().for_each(|(path, digits)| _ = self.note_digits(path, *digits));
        self.merge(&other.fields, true)
    }

    pub fn schema(&self) -> SchemaRef {
        let empty = RecordBatch::new_empty(Schema::new(self.fields.clone()).into());
        flattened(&empty).expect("no rows can be too many").schema()
    }

    pub fn conform<'a>(
        &'a self,
        batch: &'a RecordBatch,
    ) -> impl Iterator<Item = ValueResult<RecordBatch>> {
        conform(batch, &self.fields)
    }

    /// Widens the columns to hold this batch, which must have no views.
    pub fn admit(&mut self, batch: &RecordBatch) -> ValueResult<()> {
        let (batch, mut has_more_digits) = (nested(batch), false);
        let fields = batch.schema_ref().fields();
        for (field, column) in fields.iter().zip(batch.columns()) {
            if let Some(extras) = Extras::of_column(field.name()) {
                count_digits(column, &mut extras.part.into(), &mut |path, digits| {
                    has_more_digits |= self.note_digits(path, digits)
                });
            }
        }
        if has_more_digits || self.last.as_ref() != Some(fields) {
            self.merge(fields, false)?;
            self.last = Some(fields.clone());
        }
        Ok(())
    }

    /// Widens the columns to those of a stored file. Call `note_digits` for the file's columns
    /// first.
    pub fn admit_stored(&mut self, schema: SchemaRef) -> ValueResult<()> {
        self.merge(nested(&RecordBatch::new_empty(schema)).schema_ref().fields(), true)
    }

    /// Records a column's digit count, and returns whether it has grown. `path` is `key` or `value`
    /// followed by the column's path in Parquet, joined by dots.
    pub fn note_digits(&mut self, path: &str, digits: u8) -> bool {
        let is_more = self.digits.get(path).is_none_or(|before| *before < digits);
        if is_more {
            self.digits.insert(path.into(), digits);
        }
        is_more
    }

    /// The count of digits for 64-bit integers of at most this magnitude.
    pub fn digits_of_integers(largest: u64) -> u8 {
        if largest <= 1 << f64::MANTISSA_DIGITS {
            FLOAT_DIGITS
        } else {
            largest.ilog10().max(18) as u8 + 1
        }
    }

    fn merge(&mut self, incoming: &Fields, is_stored: bool) -> ValueResult<()> {
        let (mut fields, mut rests) = (self.fields.to_vec(), Vec::new());
        for field in incoming {
            let place = fields.iter().position(|it| it.name() == field.name());
            match (Extras::of_column(field.name()), place) {
                (Some(extras), _) => {
                    let known = place.map_or(Ok(Shape::Null), |it| Shape::of(&fields[it]))?;
                    let (shape, has_rest) =
                        self.widen(&known, &Shape::of(field)?, extras.part, is_stored);
                    // A column that keeps its type also keeps its field, which may not be nullable.
                    let own = place.map_or(field, |it| &fields[it]);
                    let own = match Shape::of(own)? == shape
                        && field.is_nullable() == own.is_nullable()
                    {
                        true => own.clone(),
                        false => shape.field(field.name()).into(),
                    };
                    match place {
                        Some(place) => fields[place] = own,
                        None => fields.push(own),
                    }
                    if has_rest {
                        rests.push(extras.rest);
                    }
                }
                // A folder keeps the types that its first files gave to the record's own columns.
                (None, Some(_)) => {}
                (None, None) if is_stored => fields.push(field.clone()),
                (None, None) => fields.push(self.own_field(field)),
            }
        }
        rests.into_iter().for_each(|name| add_rest(&mut fields, name));
        self.fields = fields.into();
        Ok(())
    }

    /// The stored field for one of the record's own columns. Parquet gets UTC microseconds, since
    /// Spark refuses the nanoseconds of the `meta` layout and DuckDB takes them for local time.
    fn own_field(&self, field: &FieldRef) -> FieldRef {
        match (self.store, field.data_type()) {
            (Store::Parquet | Store::Folder, DataType::Timestamp(TimeUnit::Nanosecond, None)) => {
                let micros = DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
                Field::clone(field).with_data_type(micros).into()
            }
            _ => field.clone(),
        }
    }

    /// Gives the type that holds both the `known` rows and the `given` ones, and whether it needs a
    /// rest column.
    fn widen(&self, known: &Shape, given: &Shape, part: &str, is_stored: bool) -> (Shape, bool) {
        let is_full = known.count_columns() >= MAX_COLUMNS;
        let incoming =
            &if is_stored { given.clone() } else { self.storable(given, known, is_full) };
        let is_stray =
            |shape: &Shape| !matches!(shape, Shape::Struct(_) | Shape::Null | Shape::Json);
        let merged = match (known, incoming) {
            // One value that is not an object must not cost all the objects their columns.
            (Shape::Struct(_), stray) if is_stray(stray) => known.clone(),
            (stray, Shape::Struct(_)) if is_stray(stray) => incoming.clone(),
            _ => known.merge(incoming),
        };
        let widest = self.fit(&merged, &mut part.into());
        let has_rest = [known, given].iter().any(|it| leaves_rest(it, &widest));
        (widest, has_rest)
    }

    /// Replaces the types of a batch that the store's readers could not use. `known` is the type of
    /// the earlier rows. If `is_full`, fields that `known` lacks are left out.
    fn storable(&self, shape: &Shape, known: &Shape, is_full: bool) -> Shape {
        use Shape::*;
        let each = |members: &Members| -> Arc<Members> {
            let member = |it: &Member| {
                let known = match known {
                    Struct(known) | Union(known) => {
                        known.find(&it.name, 0).map(|at| &known.list[at].shape)
                    }
                    _ => None,
                };
                let known = known.or((!is_full).then_some(&Null))?;
                Some(Member::new(&it.name, self.storable(&it.shape, known, is_full)))
            };
            members.list.iter().filter_map(member).collect()
        };
        let child = |index: usize, shape| {
            self.storable(shape, known.children().get(index).copied().unwrap_or(&Null), is_full)
        };
        match (shape, known, self.store) {
            // Query engines would cast the earlier files to these types wrongly, or not at all.
            (Bytes | Base64, Text, Store::Folder) => Mixed,
            (Union(_), _, Store::Folder) if !matches!(known, Union(_) | Null) => Mixed,
            (Struct(members), ..) => Struct(each(members)),
            (Union(members), ..) => Union(each(members)),
            (List(item), ..) => List(child(0, item).into()),
            (Map(entry), ..) => Map([child(0, &entry[0]), child(1, &entry[1])].into()),
            // An existing folder may have times in any unit, and keeps that unit.
            _ if shape == known || self.store == Store::Arrow => shape.clone(),
            // Spark has neither nanoseconds, nor times of day in milliseconds.
            (
                Time(clock @ (Clock::Utc | Clock::Local), NANO) | Time(clock @ Clock::TimeOfDay, _),
                ..,
            ) => Time(*clock, MICRO),
            _ => shape.clone(),
        }
    }

    /// Replaces each type that does not hold all values so far, or that the store cannot keep.
    fn fit(&self, shape: &Shape, path: &mut String) -> Shape {
        let digits = self.digits.get(path).copied().unwrap_or(0);
        let mut within =
            |step: &str, shape: &Shape| descend(path, step, |path| self.fit(shape, path));
        let mut each = |members: &Members| -> Arc<Members> {
            members
                .list
                .iter()
                .map(|it| Member::new(&it.name, within(&it.name, &it.shape)))
                .collect()
        };
        match (shape, self.store) {
            // No engine could cast the text `{}` to a struct, once the object has fields.
            (_, Store::Folder) if shape.is_empty_struct() => {
                Shape::Struct([Member::new(PLACEHOLDER, Shape::Null)].into_iter().collect())
            }
            (Shape::Struct(members), _) => Shape::Struct(each(members)),
            (Shape::Union(members), _) => Shape::Union(each(members)),
            (Shape::List(item), _) => Shape::List(within("list.item", item).into()),
            (Shape::Map(entry), _) => Shape::Map(
                [within("entries.key", &entry[0]), within("entries.value", &entry[1])].into(),
            ),
            (Shape::Float64, _) if digits > FLOAT_DIGITS => Shape::Mixed,
            (&Shape::Decimal(precision, scale), store) => {
                let most = if store == Store::Arrow { 76 } else { MAX_PARQUET_DIGITS };
                match digits.saturating_add(scale.unsigned_abs()) {
                    needed if needed > most => Shape::Mixed,
                    needed => Shape::Decimal(precision.clamp(needed, most), scale),
                }
            }
            _ => shape.clone(),
        }
    }
}

fn add_rest(fields: &mut Vec<FieldRef>, name: &str) {
    if fields.iter().all(|it| it.name() != name) {
        fields.push(rest_field().with_name(name).into());
    }
}

fn descend<T>(path: &mut String, step: &str, work: impl FnOnce(&mut String) -> T) -> T {
    let length = path.len();
    path.extend([".", step]);
    let outcome = work(path);
    path.truncate(length);
    outcome
}

/// Whether values of the shape `from` may have parts that the columns of `to` cannot hold.
fn leaves_rest(from: &Shape, to: &Shape) -> bool {
    match (from, to) {
        (Shape::Null, _) | (Shape::Text | Shape::Mixed, Shape::Mixed) => false,
        (_, Shape::Mixed) => true,
        (Shape::Struct(from), Shape::Struct(to)) | (Shape::Union(from), Shape::Union(to)) => {
            from.list.iter().enumerate().any(|(guess, member)| {
                let index = to.find(&member.name, guess);
                index.is_none_or(|index| leaves_rest(&member.shape, &to.list[index].shape))
            })
        }
        (_, Shape::Struct(_)) => true,
        (Shape::List(from), Shape::List(to)) => leaves_rest(from, to),
        (Shape::Map(from), Shape::Map(to)) => leaves_rest(&from[1], &to[1]),
        (Shape::Time(_, from), Shape::Time(_, to)) => from < to,
        _ => false,
    }
}

/// Calls `note` for each column of integers or decimals within the array.
fn count_digits(array: &dyn Array, path: &mut String, note: &mut impl FnMut(&str, u8)) {
    let mut within =
        |step: &str, array: &dyn Array| descend(path, step, |path| count_digits(array, path, note));
    let of_decimals = |largest: Option<i256>, scale: i8| {
        let digits = largest.map_or(0, |it| it.to_string().len() as u8);
        digits.max(LEAST_WIDE_DIGITS).saturating_sub(scale.unsigned_abs())
    };
    let digits = match *array.data_type() {
        DataType::Struct(ref fields) => {
            let columns = fields.iter().zip(array.as_struct().columns());
            return columns.for_each(|(field, column)| within(field.name(), column));
        }
        DataType::List(_) => return within("list.item", array.as_list::<i32>().values()),
        DataType::Map(..) => return within("entries", array.as_map().entries()),
        DataType::Int32 | DataType::UInt32 => 10,
        DataType::Int64 => {
            let values = array.as_primitive::<Int64Type>().values().iter();
            Widest::digits_of_integers(values.map(|it| it.unsigned_abs()).max().unwrap_or(0))
        }
        DataType::UInt64 => {
            let values = array.as_primitive::<UInt64Type>().values().iter();
            Widest::digits_of_integers(values.copied().max().unwrap_or(0))
        }
        DataType::Decimal128(precision @ ..=LEAST_WIDE_DIGITS, scale) => {
            precision.saturating_sub(scale.unsigned_abs())
        }
        DataType::Decimal128(_, scale) => {
            let values = array.as_primitive::<Decimal128Type>().iter().flatten();
            of_decimals(values.map(i128::wrapping_abs).max().map(i256::from_i128), scale)
        }
        DataType::Decimal256(_, scale) => {
            let values = array.as_primitive::<Decimal256Type>().iter().flatten();
            of_decimals(values.map(i256::wrapping_abs).max(), scale)
        }
        _ => return,
    };
    note(path, digits);
}
