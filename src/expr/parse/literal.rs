//! Literals and the names of types.

use arrow_schema::DataType;
use sqlparser::ast::{self, ExactNumberInfo};

use crate::expr::cast::parse_decimal;
use crate::expr::syntax::{Place, QueryResult};
use crate::expr::types::{MAX_DIGITS, Type};
use crate::expr::value::Value;

pub fn value(literal: &ast::Value, at: Place) -> QueryResult<Value<'static>> {
    Ok(match literal {
        ast::Value::Null => Value::Null,
        ast::Value::Boolean(flag) => Value::Boolean(*flag),
        ast::Value::SingleQuotedString(text) => Value::Text(text.clone().into()),
        ast::Value::Number(digits, _) => {
            number(digits).ok_or_else(|| at.error(format_args!("{digits} is not a number")))?
        }
        other => return Err(at.error(format_args!("the literal {other} is not supported"))),
    })
}

/// A number with a point is a decimal, and one with an exponent is a float.
fn number(digits: &str) -> Option<Value<'static>> {
    let exact = match digits.split_once('.') {
        _ if digits.contains(['e', 'E']) => None,
        None => digits
            .parse::<u64>()
            .ok()
            .map(|it| Value::Integer(it.into()))
            .or_else(|| Some(Value::Decimal(parse_decimal(digits, 0)?, 0))),
        Some((_, fraction)) => u8::try_from(fraction.len())
            .ok()
            .filter(|scale| *scale <= MAX_DIGITS)
            .and_then(|scale| Some(Value::Decimal(parse_decimal(digits, scale)?, scale))),
    };
    exact.or_else(|| digits.parse().ok().map(Value::Float))
}

pub fn data_type(parsed: &ast::DataType, at: Place) -> QueryResult<DataType> {
    if let ast::DataType::Decimal(digits) | ast::DataType::Numeric(digits) = parsed {
        let (precision, scale) = match *digits {
            ExactNumberInfo::None => (18, 3),
            ExactNumberInfo::Precision(precision) => (precision, 0),
            ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
        };
        if !(1..=MAX_DIGITS.into()).contains(&precision) || !(0..=precision as i64).contains(&scale)
        {
            return Err(at.error("a decimal has 1 to 38 digits, and at most as many places"));
        }
        return Ok(DataType::Decimal128(precision as u8, scale as i8));
    }
    let name = parsed.to_string().to_ascii_uppercase();
    Ok(match name.as_str() {
        "BOOLEAN" | "BOOL" => DataType::Boolean,
        "SMALLINT" => DataType::Int16,
        "INTEGER" | "INT" => DataType::Int32,
        "BIGINT" => DataType::Int64,
        "REAL" | "FLOAT" => DataType::Float32,
        "DOUBLE" | "DOUBLE PRECISION" => DataType::Float64,
        "TEXT" | "STRING" => DataType::Utf8,
        _ if name.starts_with("VARCHAR") => DataType::Utf8,
        "BLOB" | "BYTEA" | "BINARY" => DataType::Binary,
        "DATE" => DataType::Date32,
        "TIMESTAMP" | "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" => Type::Timestamp.to_arrow(),
        "INTERVAL" => Type::Interval.to_arrow(),
        _ => return Err(at.error(format_args!("the type {name} is not supported"))),
    })
}
