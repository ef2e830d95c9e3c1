//! One value of a batch, whichever Arrow type holds it.

use std::fmt;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, downcast_integer_array, downcast_temporal_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, Fields, TimeUnit};
use chrono::{DateTime, SecondsFormat, Utc};

use super::escape;

pub enum Cell<'a> {
    Null,
    Flag(bool),
    Number(i128),
    Float(f64),
    /// The number in the column's own unit, and the date if the calendar reaches that far.
    Time(i64, Option<DateTime<Utc>>),
    Bytes(&'a [u8]),
    List(Vec<Self>),
    /// The fields of a struct, or the entries of a map.
    Object(Vec<(Self, Self)>),
}

impl<'a> Cell<'a> {
    pub fn of(column: &'a dyn Array, row: usize) -> Result<Self, String> {
        let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let unknown =
            || format!("a column of type {} cannot be written as text", column.data_type());
        Ok(match column.data_type() {
            _ if column.is_null(row) => Self::Null,
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Flag(column.as_boolean().value(row)),
            DataType::BinaryView => Self::Bytes(column.as_binary_view().value(row)),
            DataType::Binary => Self::Bytes(column.as_binary::<i32>().value(row)),
            DataType::Utf8View => Self::Bytes(column.as_string_view().value(row).as_bytes()),
            DataType::Utf8 => Self::Bytes(column.as_string::<i32>().value(row).as_bytes()),
            DataType::Float32 => {
                Self::Float(column.as_primitive::<Float32Type>().value(row).into())
            }
            DataType::Float64 => Self::Float(column.as_primitive::<Float64Type>().value(row)),
            DataType::Timestamp(unit, _) => {
                let number =
                    downcast_temporal_array!(column => column.value(row).to_i64(), _ => None);
                Self::time(number.ok_or_else(unknown)?, *unit)
            }
            DataType::List(_) => {
                let list = column.as_list::<i32>();
                let items = span(list.offsets()).map(|item| Self::of(list.values(), item));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            DataType::Map(..) => {
                let map = column.as_map();
                let entry = |at| Ok((Self::of(map.keys(), at)?, Self::of(map.values(), at)?));
                Self::Object(span(map.offsets()).map(entry).collect::<Result<_, String>>()?)
            }
            DataType::Struct(fields) => Self::object(fields, column.as_struct().columns(), row)?,
            _ => {
                downcast_integer_array!(column => Self::Number(column.value(row).into()), _ => return Err(unknown()))
            }
        })
    }

    pub fn object(fields: &'a Fields, columns: &'a [ArrayRef], row: usize) -> Result<Self, String> {
        let members = fields.iter().zip(columns);
        let members = members.map(|(field, column)| {
            Ok((Self::Bytes(field.name().as_bytes()), Self::of(column, row)?))
        });
        members.collect::<Result<_, _>>().map(Self::Object)
    }

    fn time(number: i64, unit: TimeUnit) -> Self {
        Self::Time(
            number,
            match unit {
                TimeUnit::Second => DateTime::from_timestamp(number, 0),
                TimeUnit::Millisecond => DateTime::from_timestamp_millis(number),
                TimeUnit::Microsecond => DateTime::from_timestamp_micros(number),
                TimeUnit::Nanosecond => Some(DateTime::from_timestamp_nanos(number)),
            },
        )
    }
}

/// For people to read.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("-"),
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number}"),
            Self::Time(_, Some(time)) => {
                f.write_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true))
            }
            Self::Time(number, None) => write!(f, "{number}"),
            Self::Bytes(bytes) => f.write_str(&escape(bytes)),
            Self::List(items) => {
                f.write_str(&Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Self::Object(members) => match &members[..] {
                // A header.
                [(Self::Bytes(b"key"), key), (Self::Bytes(b"value"), value)] => {
                    write!(f, "{key}={value}")
                }
                _ => f.write_str(
                    &Vec::from_iter(members.iter().map(|(key, value)| format!("{key}={value}")))
                        .join(", "),
                ),
            },
        }
    }
}
