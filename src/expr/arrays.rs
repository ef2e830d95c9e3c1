//! Between Arrow's arrays and lists of values.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, NullArray, PrimitiveArray, StringArray,
    downcast_integer_array,
};
use arrow_schema::{DataType, TimeUnit};

use super::syntax::Place;
use super::types::Type;
use super::value::{OVERFLOW, Value};

/// Reads a column. `at` is where it is named, for a value that is too large to compute with.
pub fn read(array: &dyn Array, at: Place) -> Vec<Value<'_>> {
    fn all<'a, T>(
        items: impl IntoIterator<Item = Option<T>>,
        make: impl Fn(T) -> Value<'a>,
    ) -> Vec<Value<'a>> {
        items.into_iter().map(|it| it.map_or(Value::Null, &make)).collect()
    }
    let (text, bytes) = (|it| Value::Text(Cow::Borrowed(it)), |it| Value::Bytes(Cow::Borrowed(it)));
    let timestamp =
        |micros: Option<i64>| Value::or_failed(micros.map(Value::Timestamp).ok_or(OVERFLOW), at);
    let others =
        || all((0..array.len()).map(|row| array.is_valid(row).then_some(())), |()| Value::Other);
    match (array.data_type(), Type::of(array.data_type())) {
        (DataType::Null, _) => vec![Value::Null; array.len()],
        (DataType::Boolean, _) => all(array.as_boolean(), Value::Boolean),
        (DataType::Float64, _) => all(array.as_primitive::<Float64Type>(), Value::Float),
        (DataType::Float32, _) => {
            all(array.as_primitive::<Float32Type>(), |it| Value::Float(widen(it)))
        }
        (DataType::Decimal128(..), Type::Decimal(scale)) => {
            all(array.as_primitive::<Decimal128Type>(), |it| Value::Decimal(it, scale))
        }
        (DataType::Decimal256(..), Type::Decimal(scale)) => {
            all(array.as_primitive::<Decimal256Type>(), |it| {
                Value::or_failed(Value::decimal(it.to_i128(), scale), at)
            })
        }
        (DataType::Utf8, _) => all(array.as_string::<i32>(), text),
        (DataType::LargeUtf8, _) => all(array.as_string::<i64>(), text),
        (DataType::Utf8View, _) => all(array.as_string_view(), text),
        (DataType::Binary, _) => all(array.as_binary::<i32>(), bytes),
        (DataType::LargeBinary, _) => all(array.as_binary::<i64>(), bytes),
        (DataType::BinaryView, _) => all(array.as_binary_view(), bytes),
        (DataType::FixedSizeBinary(_), _) => all(array.as_fixed_size_binary(), bytes),
        (DataType::Date32, _) => all(array.as_primitive::<Date32Type>(), Value::Date),
        (DataType::Timestamp(TimeUnit::Second, _), _) => {
            all(array.as_primitive::<TimestampSecondType>(), |it| {
                timestamp(it.checked_mul(1_000_000))
            })
        }
        (DataType::Timestamp(TimeUnit::Millisecond, _), _) => {
            all(array.as_primitive::<TimestampMillisecondType>(), |it| {
                timestamp(it.checked_mul(1000))
            })
        }
        (DataType::Timestamp(TimeUnit::Microsecond, _), _) => {
            all(array.as_primitive::<TimestampMicrosecondType>(), Value::Timestamp)
        }
        (DataType::Timestamp(TimeUnit::Nanosecond, _), _) => {
            all(array.as_primitive::<TimestampNanosecondType>(), |it| {
                Value::Timestamp(it.div_euclid(1000))
            })
        }
        _ => {
            downcast_integer_array!(array => all(array, |it| Value::Integer(it.into())), _ => others())
        }
    }
}

/// Gives the double that has the float's shortest digits, so that `price = 0.1` holds for a 32-bit
/// `0.1` too.
fn widen(number: f32) -> f64 {
    number.to_string().parse().unwrap_or(number.into())
}

/// Builds a column of values that have its type. A failed value becomes null, and a value that the
/// column cannot hold is replaced in `values` by a failure.
pub fn build(values: &mut [Value<'_>], data_type: &DataType, at: Place) -> ArrayRef {
    fn primitive<T: ArrowPrimitiveType>(
        (values, data_type, at): (&mut [Value<'_>], &DataType, Place),
        native: impl Fn(&Value<'_>) -> Option<T::Native>,
    ) -> ArrayRef {
        let natives = values.iter_mut().map(|value| {
            let native = native(value);
            if native.is_none() && value.kind() != Type::Null {
                *value = Value::or_failed(Err(OVERFLOW), at);
            }
            native
        });
        Arc::new(PrimitiveArray::<T>::from_iter(natives).with_data_type(data_type.clone()))
    }
    fn integer<T: TryFrom<i128>>(value: &Value<'_>) -> Option<T> {
        match *value {
            Value::Integer(number) | Value::Decimal(number, _) => number.try_into().ok(),
            Value::Date(days) => i128::from(days).try_into().ok(),
            Value::Timestamp(micros) => i128::from(micros).try_into().ok(),
            _ => None,
        }
    }
    let float = |value: &Value<'_>| if let Value::Float(it) = value { Some(*it) } else { None };
    if matches!(data_type, DataType::Utf8 | DataType::Binary) {
        limit_bytes(values, at);
    }
    let column = (values, data_type, at);
    match data_type {
        DataType::Int16 => primitive::<Int16Type>(column, integer),
        DataType::Int32 => primitive::<Int32Type>(column, integer),
        DataType::Int64 => primitive::<Int64Type>(column, integer),
        DataType::Decimal128(..) => primitive::<Decimal128Type>(column, integer),
        DataType::Date32 => primitive::<Date32Type>(column, integer),
        DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(column, integer),
        DataType::Float32 => primitive::<Float32Type>(column, |it| Some(float(it)? as f32)),
        DataType::Float64 => primitive::<Float64Type>(column, float),
        DataType::Boolean => {
            let flag = |it: &Value<'_>| if let Value::Boolean(it) = it { Some(*it) } else { None };
            Arc::new(BooleanArray::from_iter(column.0.iter().map(flag)))
        }
        DataType::Utf8 => {
            Arc::new(StringArray::from_iter(column.0.iter().map(|it| it.text().ok())))
        }
        DataType::Binary => {
            Arc::new(BinaryArray::from_iter(column.0.iter().map(|it| it.bytes().ok())))
        }
        _ => Arc::new(NullArray::new(column.0.len())),
    }
}

/// The most text that one expression may give for one batch. Arrow's offsets allow twice as much.
pub const MAX_COLUMN_BYTES: usize = 1 << 30;
pub const TOO_MUCH_TEXT: &str = "an expression gives more than 1 GiB of text for one batch";

fn limit_bytes(values: &mut [Value<'_>], at: Place) {
    let mut total = 0;
    for value in values {
        let length = value.bytes().map_or(0, <[u8]>::len);
        if total + length > MAX_COLUMN_BYTES {
            *value = Value::or_failed(Err(TOO_MUCH_TEXT), at);
        } else {
            total += length;
        }
    }
}
