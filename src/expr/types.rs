//! The types that expressions compute in.

use std::fmt;

use arrow_schema::{DataType, IntervalUnit, TimeUnit};

pub const MAX_DIGITS: u8 = 38;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    /// The type of `NULL`, and of a field that has had no other value yet.
    Null,
    Boolean,
    Integer,
    /// With its number of places.
    Decimal(u8),
    Float,
    Text,
    Bytes,
    Date,
    Timestamp,
    Interval,
    /// A type that can be selected and tested for null, but not computed in, such as a struct.
    Other,
}

impl Type {
    pub fn of(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            it if it.is_integer() => Self::Integer,
            DataType::Decimal128(_, scale @ 0..) => Self::Decimal(*scale as u8),
            DataType::Decimal256(_, scale @ 0..=38) => Self::Decimal(*scale as u8),
            DataType::Float32 | DataType::Float64 => Self::Float,
            it if it.is_string() => Self::Text,
            it if it.is_binary() => Self::Bytes,
            DataType::Date32 => Self::Date,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Interval(IntervalUnit::MonthDayNano) => Self::Interval,
            _ => Self::Other,
        }
    }

    /// The type of a computed column.
    pub fn to_arrow(self) -> DataType {
        match self {
            Self::Null | Self::Other => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Decimal(scale) => DataType::Decimal128(MAX_DIGITS, scale as i8),
            Self::Float => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal(_) | Self::Float)
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    /// The type that holds the values of both without loss of meaning, if there is one.
    pub fn widest(self, other: Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Other, _) | (_, Self::Other) => return None,
            _ if self == other => self,
            (Self::Null, it) | (it, Self::Null) => it,
            (Self::Decimal(one), Self::Decimal(other)) => Self::Decimal(one.max(other)),
            (Self::Integer, it) | (it, Self::Integer) if it.is_number() => it,
            _ if self.is_number() && other.is_number() => Self::Float,
            _ if self.is_time() && other.is_time() => Self::Timestamp,
            (Self::Text, Self::Bytes) | (Self::Bytes, Self::Text) => Self::Bytes,
            _ => return None,
        })
    }

    /// Whether a value of this type is converted where `wanted` is expected, without a `CAST`. Text
    /// and bytes are converted to anything, since JSON has numbers and times in strings.
    pub fn converts_to(self, wanted: Self) -> bool {
        matches!(self, Self::Text | Self::Bytes) || self.widest(wanted) == Some(wanted)
    }

    /// Whether a `CAST` can succeed for any value.
    pub fn casts_to(self, wanted: Self) -> bool {
        let is_numeric = |it: Self| it.is_number() || it == Self::Boolean;
        self.converts_to(wanted)
            || (wanted == Self::Text && self != Self::Other)
            || (is_numeric(self) && is_numeric(wanted))
            || (self.is_time() && wanted.is_time())
    }
}

/// Formats it for the middle of a sentence.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "null",
            Self::Boolean => "a boolean",
            Self::Integer => "an integer",
            Self::Decimal(_) => "a decimal",
            Self::Float => "a float",
            Self::Text => "text",
            Self::Bytes => "bytes",
            Self::Date => "a date",
            Self::Timestamp => "a timestamp",
            Self::Interval => "an interval",
            Self::Other => "a struct, list, map or time of day",
        })
    }
}
