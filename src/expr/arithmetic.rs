//! The operators `+`, `-`, `*`, `/`, `//` and `%`.

use chrono::Months;

use super::cast::calendar;
use super::types::{MAX_DIGITS, Type};
use super::value::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    IntegerDivide,
    Remainder,
}

impl Operator {
    /// The types that the two operands are converted to, and that of the result. `None` if the
    /// operator does not take these types.
    pub fn signature(self, left: Type, right: Type) -> Option<[Type; 3]> {
        use Operator::*;
        use Type::{Bytes, Date, Decimal, Float, Integer, Interval, Null, Text, Timestamp};
        // Text beside a time or an interval is read as a time, and any other text as a float.
        let read = |own, other: Type| match own {
            Text | Bytes if other.is_time() || other == Interval => Timestamp,
            Text | Bytes => Float,
            _ => own,
        };
        let (left, right) = (read(left, right), read(right, left));
        Some(match (self, left, right) {
            (_, Null, _) | (_, _, Null) => [left, right, Null],
            (Add | Subtract, Date, Integer) | (Add, Integer, Date) => [left, right, Date],
            (Subtract, Date, Date) => [Date, Date, Integer],
            (Subtract, Date | Timestamp, Date | Timestamp) => [Timestamp, Timestamp, Interval],
            (Add | Subtract, Date | Timestamp, Interval) => [Timestamp, Interval, Timestamp],
            (Add, Interval, Date | Timestamp) => [Interval, Timestamp, Timestamp],
            (Add | Subtract, Interval, Interval)
            | (Multiply, Interval, Integer)
            | (Multiply, Integer, Interval) => [left, right, Interval],
            _ if !left.is_number() || !right.is_number() => return None,
            (Divide, ..) => [Float; 3],
            (IntegerDivide, Integer, Integer) => [Integer; 3],
            (IntegerDivide, ..) => [Float; 3],
            (Multiply, Decimal(scale), Integer) => [left, Decimal(0), Decimal(scale)],
            (Multiply, Integer, Decimal(scale)) => [Decimal(0), right, Decimal(scale)],
            (Multiply, Decimal(one), Decimal(other)) => {
                [left, right, Decimal(Some(one + other).filter(|it| *it <= MAX_DIGITS)?)]
            }
            _ => [left.widest(right)?; 3],
        })
    }

    /// The operands must have the types of a [signature](Self::signature), and not be null.
    pub fn apply(self, left: &Value<'_>, right: &Value<'_>) -> Computed<'static> {
        let sign = if self == Self::Subtract { -1 } else { 1 };
        match (left, right) {
            (_, Value::Integer(0) | Value::Decimal(0, _))
                if matches!(self, Self::IntegerDivide | Self::Remainder) =>
            {
                Err("a number is divided by zero")
            }
            (Value::Integer(left), Value::Integer(right)) => {
                Value::integer(self.exactly(*left, *right))
            }
            (Value::Decimal(left, one), Value::Decimal(right, other)) => {
                let scale = if self == Self::Multiply { one + other } else { *one };
                Value::decimal(self.exactly(*left, *right), scale)
            }
            (Value::Float(left), Value::Float(right)) => Ok(match self {
                Self::Add => Value::Float(left + right),
                Self::Subtract => Value::Float(left - right),
                Self::Multiply => Value::Float(left * right),

                Self::Divide | Self::IntegerDivide => Value::Float(left / right),
                Self::Remainder => Value::Float(left % right),
            }),
            (Value::Date(days), Value::Integer(count))
            | (Value::Integer(count), Value::Date(days)) => {
                (i128::from(*days) + sign * count).try_into().map(Value::Date).or(Err(OVERFLOW))
            }
            (Value::Date(left), Value::Date(right)) => {
                Ok(Value::Integer(i128::from(*left) - i128::from(*right)))
            }
            (Value::Timestamp(left), Value::Timestamp(right)) => {
                let micros = left.checked_sub(*right).ok_or(OVERFLOW)?;
                Ok(Value::Interval(Interval { months: 0, micros }))
            }
            (Value::Timestamp(time), Value::Interval(interval))
            | (Value::Interval(interval), Value::Timestamp(time)) => {
                let shifted = interval.times(sign).and_then(|it| shift(*time, it));
                shifted.map(Value::Timestamp).ok_or(OVERFLOW)
            }
            (Value::Interval(left), Value::Interval(right)) => {
                right.times(sign).and_then(|it| left.plus(it)).map(Value::Interval).ok_or(OVERFLOW)
            }
            (Value::Interval(interval), Value::Integer(factor))
            | (Value::Integer(factor), Value::Interval(interval)) => {
                interval.times(*factor).map(Value::Interval).ok_or(OVERFLOW)
            }
            _ => Err(MISTYPED),
        }
    }

    fn exactly(self, left: i128, right: i128) -> Option<i128> {
        match self {
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide | Self::IntegerDivide => left.checked_div(right),
            Self::Remainder => left.checked_rem(right),
        }
    }
}

/// Adds the months first. A day that the new month lacks becomes its last day.
fn shift(mut micros: i64, by: Interval) -> Option<i64> {
    if by.months != 0 {
        let (time, months) = (calendar(micros).ok()?, Months::new(by.months.unsigned_abs()));
        let time = if by.months > 0 {
            time.checked_add_months(months)
        } else {
            time.checked_sub_months(months)
        };
        micros = time?.and_utc().timestamp_micros();
    }
    micros.checked_add(by.micros)
}
