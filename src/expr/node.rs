//! An expression with its types, and its evaluation over a batch.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, StructArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use arrow_select::take::take;

use super::arithmetic::Operator;
use super::arrays::{self, MAX_COLUMN_BYTES, TOO_MUCH_TEXT};
use super::cast::cast;
use super::functions::Function;
use super::functions::regex::RegexCall;
use super::syntax::{Comparison, Place};
use super::types::Type;
use super::value::{Computed, Failure, Value};
use crate::batch::with_nulls;

pub struct Node {
    pub operation: Operation,
    /// The type of its result. A column that is passed on keeps its metadata.
    pub field: FieldRef,
    pub at: Place,
}

pub enum Operation {
    Literal(Value<'static>),
    /// A column, and the struct fields that lead from it, all by index.
    Path(Vec<usize>),
    /// A field of a struct that is no plain column.
    Field(Box<Node>, usize),
    /// An item of a list, counted from 1 or from -1.
    Item(Box<Node>, i64),
    /// The value of the last entry with this key, in a map or in a list of headers.
    Entry(Box<Node>, Value<'static>),
    /// A struct of these fields, which is null where the second node is.
    Struct(Vec<Node>, Option<Box<Node>>),
    Arithmetic(Operator, Box<[Node; 2]>),
    Compare(Comparison, Box<[Node; 2]>),
    /// `OR` for true and `AND` for false. One operand of that value decides the result.
    Decided(bool, Vec<Node>),
    /// With the literals in their order, and whether null is among them.
    In(Box<Node>, Vec<Value<'static>>, bool),
    Case(Vec<[Node; 2]>, Box<Node>),
    Coalesce(Vec<Node>),
    Cast {
        operand: Box<Node>,
        is_try: bool,
    },
    Call(&'static Function, Vec<Node>),
    Regex(Box<Node>, RegexCall),
    Length(Box<Node>),
}

/// The first failure of each row that has one.
pub type Failures = BTreeMap<usize, Failure>;
type Result<T> = std::result::Result<T, ArrowError>;

impl Node {
    pub fn new(operation: Operation, data_type: DataType, at: Place) -> Self {
        Self { operation, field: Field::new("", data_type, true).into(), at }
    }

    pub fn literal(value: Value<'static>, at: Place) -> Self {
        let data_type = value.kind().to_arrow();
        Self::new(Operation::Literal(value), data_type, at)
    }

    /// A field that these records lack. It is null, but unlike a literal not in every batch.
    pub fn absent(at: Place) -> Self {
        Self::new(Operation::Coalesce(vec![Self::literal(Value::Null, at)]), DataType::Null, at)
    }

    pub fn kind(&self) -> Type {
        Type::of(self.field.data_type())
    }

    pub fn as_literal(&self) -> Option<&Value<'static>> {
        if let Operation::Literal(value) = &self.operation { Some(value) } else { None }
    }

    /// Gives the result as a column. A row that fails has a null there, and is added to `failures`.
    pub fn column(&self, batch: &RecordBatch, failures: &mut Failures) -> Result<ArrayRef> {
        match &self.operation {
            Operation::Path(path) => {
                let (leaf, nulls) = follow(batch, path);
                with_nulls(leaf, nulls)
            }
            Operation::Field(of, index) => {
                let parent = of.column(batch, failures)?;
                with_nulls(parent.as_struct().column(*index), parent.nulls().cloned())
            }
            Operation::Item(of, position) => {
                let lists = of.column(batch, failures)?;
                let item = |span: std::ops::Range<usize>| match usize::try_from(*position) {
                    Ok(position) => span.clone().nth(position.checked_sub(1)?),
                    Err(_) => span.clone().nth_back(position.unsigned_abs() as usize - 1),
                };
                pick(&lists, lists.as_list::<i32>().values(), item)
            }
            Operation::Entry(of, key) => {
                let maps = of.column(batch, failures)?;
                let entries = match maps.as_map_opt() {
                    Some(maps) => maps.entries(),
                    None => maps.as_list::<i32>().values().as_struct(),
                };
                let keys = arrays::read(entries.column(0), self.at);
                pick(&maps, entries.column(1), |mut span| span.rfind(|it| keys[*it] == *key))
            }
            Operation::Struct(fields, like) => {
                let columns = fields.iter().map(|it| it.column(batch, failures));
                let columns = columns.collect::<Result<_>>()?;
                let like = like.as_ref().map(|it| it.column(batch, failures)).transpose()?;
                let (nulls, rows) = (like.and_then(|it| it.logical_nulls()), batch.num_rows());
                match self.field.data_type() {
                    DataType::Struct(types) => {
                        Ok(Arc::new(StructArray::try_new(types.clone(), columns, nulls)?))
                    }
                    // A struct without fields is held as text, since Parquet cannot store it.
                    _ => with_nulls(&(Arc::new(StringArray::new_repeated("{}", rows)) as _), nulls),
                }
            }
            _ => {
                let mut values = self.values(batch)?;
                let column = arrays::build(&mut values, self.field.data_type(), self.at);
                for (row, value) in values.iter().enumerate() {
                    if let Value::Failed(failure) = value {
                        failures.entry(row).or_insert(*failure);
                    }
                }
                Ok(column)
            }
        }
    }

    /// The rows for which a condition is true, if it only compares columns of the usual types with
    /// literals. That cannot fail, and takes no list of values.
    pub fn true_rows(&self, batch: &RecordBatch) -> Option<BooleanBuffer> {
        let (comparison, [column, literal]) = match &self.operation {
            Operation::Decided(is_or, operands) => {
                let all =
                    operands.iter().map(|it| it.true_rows(batch)).collect::<Option<Vec<_>>>()?;
                return all
                    .into_iter()
                    .reduce(|one, other| if *is_or { &one | &other } else { &one & &other });
            }
            Operation::Compare(comparison, operands) if *comparison != Comparison::Distinct => {
                (*comparison, &**operands)
            }
            _ => return None,
        };
        let Operation::Path(path) = &column.operation else { return None };
        let (leaf, nulls) = follow(batch, path);
        fn test(
            rows: usize,
            comparison: Comparison,
            order: impl Fn(usize) -> Ordering,
        ) -> BooleanBuffer {
            let passes = [Ordering::Less, Ordering::Equal, Ordering::Greater]
                .map(|it| holds(comparison, it));
            BooleanBuffer::collect_bool(rows, |row| passes[(order(row) as i8 + 1) as usize])
        }
        let passed = match literal.as_literal()? {
            Value::Integer(number) => {
                let (values, number) =
                    (leaf.as_primitive_opt::<Int64Type>()?, i64::try_from(*number).ok()?);
                test(leaf.len(), comparison, |row| values.value(row).cmp(&number))
            }
            Value::Float(number) if !number.is_nan() => {
                let values = leaf.as_primitive_opt::<Float64Type>()?;
                test(leaf.len(), comparison, |row| {
                    values.value(row).partial_cmp(number).unwrap_or(Ordering::Greater)
                })
            }
            Value::Text(text) => {
                let values = leaf.as_string_opt::<i32>()?;
                test(leaf.len(), comparison, |row| values.value(row).cmp(text))
            }
            _ => return None,
        };
        Some(
            NullBuffer::union(nulls.as_ref(), leaf.nulls())
                .map_or(passed.clone(), |it| it.inner() & &passed),
        )
    }

    pub fn values<'a>(&'a self, batch: &'a RecordBatch) -> Result<Vec<Value<'a>>> {
        let (rows, at) = (batch.num_rows(), self.at);
        Ok(match &self.operation {
            Operation::Literal(value) => vec![value.borrowed(); rows],
            Operation::Path(path) => {
                let (leaf, nulls) = follow(batch, path);
                let mut values = arrays::read(leaf, at);
                for (value, is_valid) in values.iter_mut().zip(nulls.iter().flatten()) {
                    if !is_valid {
                        *value = Value::Null;
                    }
                }
                values
            }
            Operation::Field(..)
            | Operation::Item(..)
            | Operation::Entry(..)
            | Operation::Struct(..) => self.through_column(self, batch, |column| {
                arrays::read(column, at).into_iter().map(Value::into_owned).collect()
            })?,
            Operation::Length(of) => self.through_column(of, batch, |lists| {
                let length = |span: std::ops::Range<usize>| Value::Integer(span.len() as i128);
                spans(lists).map(|span| span.map_or(Value::Null, length)).collect()
            })?,
            Operation::Arithmetic(operator, operands) => {
                combine(operands, batch, |left, right| match (left, right) {
                    (Value::Null, _) | (_, Value::Null) => Value::Null,
                    _ => Value::or_failed(operator.apply(left, right), at),
                })?
            }
            Operation::Compare(comparison, operands) => {
                combine(operands, batch, |left, right| compare(*comparison, left, right))?
            }
            Operation::Decided(deciding, operands) => {
                // A row fails only if no other operand decides it.
                let weight = |value: &Value<'_>| match value {
                    Value::Boolean(flag) => 3 * u8::from(flag == deciding),
                    Value::Failed(_) => 2,
                    _ => 1,
                };
                fold(operands, batch, |own, next| weight(next) > weight(own))?
            }
            Operation::Coalesce(operands) => fold(operands, batch, |own, _| own.is_null())?,
            Operation::In(operand, list, has_null) => self.map(operand, batch, |value| {
                let order = |it: &Value<'_>| it.order(&value).unwrap_or(Ordering::Less);
                let is_found = list.binary_search_by(order).is_ok();
                Ok(if !is_found && *has_null { Value::Null } else { Value::Boolean(is_found) })
            })?,
            Operation::Case(branches, otherwise) => {
                let mut values = otherwise.values(batch)?;
                for [condition, result] in branches.iter().rev() {
                    let pairs = condition.values(batch)?.into_iter().zip(result.values(batch)?);
                    for (value, (condition, result)) in values.iter_mut().zip(pairs) {
                        match condition {
                            Value::Boolean(true) => *value = result,
                            Value::Failed(_) => *value = condition,
                            _ => {}
                        }
                    }
                }
                values
            }
            Operation::Cast { operand, is_try } => self.map(operand, batch, |value| {
                cast(value, self.field.data_type())
                    .or_else(|cause| if *is_try { Ok(Value::Null) } else { Err(cause) })
            })?,
            Operation::Regex(operand, call) => {
                self.map(operand, batch, |value| call.apply(value.text()?))?
            }
            Operation::Call(function, operands) => {
                let columns = operands.iter().map(|it| it.values(batch).map(Vec::into_iter));
                let mut columns = columns.collect::<Result<Vec<_>>>()?;
                let (mut arguments, mut bytes) = (Vec::new(), 0);
                Vec::from_iter((0..rows).map(|_| {
                    arguments.clear();
                    arguments.extend(columns.iter_mut().filter_map(Iterator::next));
                    match arguments.iter().find(|it| it.is_failed()) {
                        Some(failed) => failed.clone(),
                        None if !function.takes_nulls && arguments.iter().any(Value::is_null) => {
                            Value::Null
                        }
                        None => self.within_limit(&mut bytes, || (function.apply)(&arguments)),
                    }
                }))
            }
        })
    }

    /// Applies `work` to each value of the operand that is neither null nor failed.
    fn map<'a>(
        &self,
        operand: &'a Node,
        batch: &'a RecordBatch,
        work: impl Fn(Value<'a>) -> Computed<'a>,
    ) -> Result<Vec<Value<'a>>> {
        let mut bytes = 0;
        let apply = |value| match value {
            Value::Null | Value::Failed(_) => value,
            _ => self.within_limit(&mut bytes, || work(value)),
        };
        Ok(operand.values(batch)?.into_iter().map(apply).collect())
    }

    /// `bytes` counts the text that this node has made for the batch so far.
    fn within_limit<'a>(
        &self,
        bytes: &mut usize,
        work: impl FnOnce() -> Computed<'a>,
    ) -> Value<'a> {
        let computed = if *bytes > MAX_COLUMN_BYTES { Err(TOO_MUCH_TEXT) } else { work() };
        if let Ok(Value::Text(Cow::Owned(text))) = &computed {
            *bytes += text.len();
        }
        Value::or_failed(computed, self.at)
    }

    fn through_column(
        &self,
        operand: &Node,
        batch: &RecordBatch,
        read: impl FnOnce(&ArrayRef) -> Vec<Value<'static>>,
    ) -> Result<Vec<Value<'static>>> {
        let mut failures = Failures::new();
        let mut values = read(&operand.column(batch, &mut failures)?);
        for (row, failure) in failures {
            values[row] = Value::Failed(failure);
        }
        Ok(values)
    }
}

fn combine<'a>(
    [left, right]: &'a [Node; 2],
    batch: &'a RecordBatch,
    work: impl Fn(&Value<'_>, &Value<'_>) -> Value<'static>,
) -> Result<Vec<Value<'a>>> {
    let mut values = left.values(batch)?;
    let apply = |(own, other): (&mut Value<'a>, &Value<'a>)| match other {
        _ if own.is_failed() => {}
        Value::Failed(_) => *own = other.clone(),
        _ => *own = work(own, other),
    };
    match right.as_literal() {
        Some(literal) => values.iter_mut().zip(std::iter::repeat(literal)).for_each(apply),
        None => values.iter_mut().zip(&right.values(batch)?).for_each(apply),
    }
    Ok(values)
}

/// Starts with the first operand's values, and takes a later operand's where `replaces` says so.
fn fold<'a>(
    operands: &'a [Node],
    batch: &'a RecordBatch,
    replaces: impl Fn(&Value<'_>, &Value<'_>) -> bool,
) -> Result<Vec<Value<'a>>> {
    let mut values = operands[0].values(batch)?;
    for operand in &operands[1..] {
        for (own, next) in values.iter_mut().zip(operand.values(batch)?) {
            if replaces(own, &next) {
                *own = next;
            }
        }
    }
    Ok(values)
}

fn compare(comparison: Comparison, left: &Value<'_>, right: &Value<'_>) -> Value<'static> {
    Value::Boolean(match (comparison, left.order(right)) {
        (Comparison::Distinct, None) => left.is_null() != right.is_null(),
        (_, None) => return Value::Null,
        (_, Some(order)) => holds(comparison, order),
    })
}

fn holds(comparison: Comparison, order: Ordering) -> bool {
    match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual | Comparison::Distinct => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    }
}

/// Gives the array at the end of a path, and the rows in which a struct on the way is null.
fn follow<'a>(batch: &'a RecordBatch, path: &[usize]) -> (&'a ArrayRef, Option<NullBuffer>) {
    path[1..].iter().fold((batch.column(path[0]), None), |(parent, nulls), index| {
        (parent.as_struct().column(*index), NullBuffer::union(nulls.as_ref(), parent.nulls()))
    })
}

/// The range of each row's items, in a list or a map. `None` for a null.
fn spans(lists: &ArrayRef) -> impl Iterator<Item = Option<std::ops::Range<usize>>> {
    let offsets = match lists.as_map_opt() {
        Some(maps) => maps.value_offsets(),
        None => lists.as_list::<i32>().value_offsets(),
    };
    let span =
        move |row| lists.is_valid(row).then(|| offsets[row] as usize..offsets[row + 1] as usize);
    (0..lists.len()).map(span)
}

/// Takes for each row the item that `choose` picks from its range.
fn pick(
    lists: &ArrayRef,
    items: &ArrayRef,
    choose: impl Fn(std::ops::Range<usize>) -> Option<usize>,
) -> Result<ArrayRef> {
    let indices = UInt32Array::from_iter(spans(lists).map(|span| Some(choose(span?)? as u32)));
    if items.is_empty() {
        return Ok(arrow_array::new_null_array(items.data_type(), lists.len()));
    }
    take(items, &indices, None)
}
