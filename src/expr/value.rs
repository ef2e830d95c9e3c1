//! One value of an expression.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::syntax::Place;
use super::types::{MAX_DIGITS, Type};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// Why an operation has failed on a row. It is a constant, so that no value can get into a log.
pub type Cause = &'static str;
pub type Computed<'a> = Result<Value<'a>, Cause>;

pub const OVERFLOW: Cause = "a result is out of the range of its type";
pub const MISTYPED: Cause = "a value has a type that the operation does not take";

#[derive(Debug, Clone, PartialEq)]
pub enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i128),
    /// The digits, and how many of them are places.
    Decimal(i128, u8),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    /// Days since 1970.
    Date(i32),
    /// Microseconds since 1970, in UTC.
    Timestamp(i64),
    Interval(Interval),
    /// A value of [`Type::Other`] that is not null.
    Other,
    Failed(Failure),
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Interval {
    pub months: i32,
    /// A day has 24 hours, as all times are in UTC.
    pub micros: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    pub at: Place,
}

impl<'a> Value<'a> {
    /// An integer that is the result of a computation, and so has to fit in 64 bits.
    pub fn integer(number: Option<i128>) -> Computed<'a> {
        number.filter(|it| i64::try_from(*it).is_ok()).map(Self::Integer).ok_or(OVERFLOW)
    }

    pub fn decimal(digits: Option<i128>, scale: u8) -> Computed<'a> {
        let digits = digits.filter(|it| it.unsigned_abs() < 10u128.pow(MAX_DIGITS.into()));
        Ok(Self::Decimal(digits.ok_or(OVERFLOW)?, scale))
    }

    pub fn or_failed(computed: Computed<'a>, at: Place) -> Self {
        computed.unwrap_or_else(|cause| Self::Failed(Failure { cause, at }))
    }

    pub fn kind(&self) -> Type {
        match self {
            Self::Null | Self::Failed(_) => Type::Null,
            Self::Boolean(_) => Type::Boolean,
            Self::Integer(_) => Type::Integer,
            Self::Decimal(_, scale) => Type::Decimal(*scale),
            Self::Float(_) => Type::Float,
            Self::Text(_) => Type::Text,
            Self::Bytes(_) => Type::Bytes,
            Self::Date(_) => Type::Date,
            Self::Timestamp(_) => Type::Timestamp,
            Self::Interval(_) => Type::Interval,
            Self::Other => Type::Other,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_failed(&self) -> bool {
        matches!(self, Self::Failed(_))
    }

    pub fn text(&self) -> Result<&str, Cause> {
        if let Self::Text(text) = self { Ok(text) } else { Err(MISTYPED) }
    }

    pub fn bytes(&self) -> Result<&[u8], Cause> {
        if let Self::Bytes(bytes) = self { Ok(bytes) } else { self.text().map(str::as_bytes) }
    }

    pub fn whole_number(&self) -> Result<i128, Cause> {
        if let Self::Integer(number) = self { Ok(*number) } else { Err(MISTYPED) }
    }

    /// The same value, without a copy of its text.
    pub fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            Self::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes)),
            other => other.clone(),
        }
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Boolean(flag) => Value::Boolean(flag),
            Self::Integer(number) => Value::Integer(number),
            Self::Decimal(digits, scale) => Value::Decimal(digits, scale),
            Self::Float(number) => Value::Float(number),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into_owned().into()),
            Self::Date(days) => Value::Date(days),
            Self::Timestamp(micros) => Value::Timestamp(micros),
            Self::Interval(interval) => Value::Interval(interval),
            Self::Other => Value::Other,
            Self::Failed(failure) => Value::Failed(failure),
        }
    }

    /// Orders two values of one type. `None` if either is null or has failed. As in DuckDB, NaN
    /// equals itself and is greater than all other floats.
    pub fn order(&self, other: &Value<'_>) -> Option<Ordering> {
        Some(match (self, other) {
            (Self::Boolean(one), Value::Boolean(other)) => one.cmp(other),
            (Self::Integer(one), Value::Integer(other))
            | (Self::Decimal(one, _), Value::Decimal(other, _)) => one.cmp(other),
            (Self::Float(one), Value::Float(other)) => {
                one.partial_cmp(other).unwrap_or(one.is_nan().cmp(&other.is_nan()))
            }
            (Self::Text(one), Value::Text(other)) => str::cmp(one, other),
            (Self::Bytes(one), Value::Bytes(other)) => <[u8]>::cmp(one, other),
            (Self::Date(one), Value::Date(other)) => one.cmp(other),
            (Self::Timestamp(one), Value::Timestamp(other)) => one.cmp(other),
            (Self::Interval(one), Value::Interval(other)) => one.length().cmp(&other.length()),
            _ => return None,
        })
    }
}

impl Interval {
    /// The length in microseconds, with 30 days to a month.
    fn length(self) -> i128 {
        i128::from(self.months) * 30 * i128::from(DAY) + i128::from(self.micros)
    }

    pub fn times(self, factor: i128) -> Option<Self> {
        Some(Self {
            months: factor.checked_mul(self.months.into())?.try_into().ok()?,
            micros: factor.checked_mul(self.micros.into())?.try_into().ok()?,
        })
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        let months = self.months.checked_add(other.months)?;
        Some(Self { months, micros: self.micros.checked_add(other.micros)? })
    }
}
