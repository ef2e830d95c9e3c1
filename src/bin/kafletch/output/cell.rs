//! One value of a batch, whichever Arrow type holds it.

use std::fmt;
use std::ops::Range;

use chrono::{DateTime, SecondsFormat, Utc};
use kafletch::arrow_array::cast::AsArray;
use kafletch::arrow_array::types::{
    Int32Type, Int64Type, TimestampMillisecondType, TimestampNanosecondType, UInt32Type, UInt64Type,
};
use kafletch::arrow_array::{Array, StructArray};
use kafletch::arrow_schema::{DataType, TimeUnit};

use crate::terminal::escape;

pub enum Cell<'a> {
    Null,
    Number(i128),
    /// The number in the column's own unit, and the date if the calendar reaches that far.
    Time(i64, Option<DateTime<Utc>>),
    Bytes(&'a [u8]),
    /// Pairs whose keys may repeat.
    Headers(Pairs<'a>),
    Map(Pairs<'a>),
}

#[derive(Clone)]
pub struct Pairs<'a> {
    columns: &'a StructArray,
    rows: Range<i32>,
}

impl<'a> Cell<'a> {
    pub fn of(column: &'a dyn Array, row: usize) -> Self {
        let pairs =
            |columns, offsets: &[i32]| Pairs { columns, rows: offsets[row]..offsets[row + 1] };
        match column.data_type() {
            _ if column.is_null(row) => Self::Null,
            DataType::BinaryView => Self::Bytes(column.as_binary_view().value(row)),
            DataType::Binary => Self::Bytes(column.as_binary::<i32>().value(row)),
            DataType::Utf8View => Self::Bytes(column.as_string_view().value(row).as_bytes()),
            DataType::Utf8 => Self::Bytes(column.as_string::<i32>().value(row).as_bytes()),
            DataType::Int32 => Self::Number(column.as_primitive::<Int32Type>().value(row).into()),
            DataType::Int64 => Self::Number(column.as_primitive::<Int64Type>().value(row).into()),
            DataType::UInt32 => Self::Number(column.as_primitive::<UInt32Type>().value(row).into()),
            DataType::UInt64 => Self::Number(column.as_primitive::<UInt64Type>().value(row).into()),
            DataType::Timestamp(TimeUnit::Millisecond, _) => {
                let millis = column.as_primitive::<TimestampMillisecondType>().value(row);
                Self::Time(millis, DateTime::from_timestamp_millis(millis))
            }
            DataType::Timestamp(TimeUnit::Nanosecond, _) => {
                let nanos = column.as_primitive::<TimestampNanosecondType>().value(row);
                Self::Time(nanos, Some(DateTime::from_timestamp_nanos(nanos)))
            }
            DataType::List(_) => {
                let list = column.as_list::<i32>();
                Self::Headers(pairs(list.values().as_struct(), list.offsets()))
            }
            DataType::Map(..) => {
                Self::Map(pairs(column.as_map().entries(), column.as_map().offsets()))
            }
            other => unreachable!("no layout has a column of type {other}"),
        }
    }
}

impl<'a> Iterator for Pairs<'a> {
    type Item = (Cell<'a>, Cell<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let row = self.rows.next()? as usize;
        Some((Cell::of(self.columns.column(0), row), Cell::of(self.columns.column(1), row)))
    }
}

/// For people to read.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("-"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Time(_, Some(time)) => {
                f.write_str(&time.to_rfc3339_opts(SecondsFormat::Millis, true))
            }
            Self::Time(number, None) => write!(f, "{number}"),
            Self::Bytes(bytes) => f.write_str(&escape(bytes)),
            Self::Headers(pairs) | Self::Map(pairs) => {
                let pairs: Vec<_> =
                    pairs.clone().map(|(key, value)| format!("{key}={value}")).collect();
                f.write_str(&pairs.join(", "))
            }
        }
    }
}
