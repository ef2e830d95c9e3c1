//! Converting a value to another type, with DuckDB's rounding and spelling.

use std::borrow::Cow;

use arrow_schema::DataType;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Timelike};

use super::types::MAX_DIGITS;
use super::value::*;
use crate::format::Cell;

const NO_NUMBER: Cause = "a text is not a number";
const NO_TIME: Cause = "a text is not a date or a time in ISO 8601";

/// `value` must be neither null nor failed.
pub fn cast<'a>(value: Value<'a>, to: &DataType) -> Computed<'a> {
    let value = match value {
        Value::Bytes(bytes) if *to != DataType::Binary => {
            let text = match bytes {
                Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::from),
                Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::from),
            };
            Value::Text(text.ok_or("some bytes are not UTF-8")?)
        }
        other => other,
    };
    let within = |number: i128, bits: u32| {
        let fits = (-1 << (bits - 1)..1 << (bits - 1)).contains(&number);
        fits.then_some(Value::Integer(number)).ok_or(OVERFLOW)
    };
    match to {
        DataType::Boolean => to_boolean(&value).map(Value::Boolean),
        DataType::Int16 => within(to_integer(&value)?, 16),
        DataType::Int32 => within(to_integer(&value)?, 32),
        DataType::Int64 => within(to_integer(&value)?, 64),
        DataType::Float64 => to_float(&value).map(Value::Float),
        DataType::Float32 => match to_float(&value)? {
            number if number.is_finite() && (number as f32).is_infinite() => Err(OVERFLOW),
            number => to_float(&Value::Text((number as f32).to_string().into())).map(Value::Float),
        },
        DataType::Decimal128(precision, scale) => {
            let digits = to_decimal(&value, *scale as u8)?;
            let fits = digits.unsigned_abs() < 10u128.pow((*precision).into());
            fits.then_some(Value::Decimal(digits, *scale as u8)).ok_or(OVERFLOW)
        }
        DataType::Utf8 => to_text(value).map(Value::Text),
        DataType::Binary => match value {
            Value::Text(Cow::Borrowed(text)) => Ok(Value::Bytes(text.as_bytes().into())),
            Value::Text(Cow::Owned(text)) => Ok(Value::Bytes(text.into_bytes().into())),
            Value::Bytes(_) => Ok(value),
            _ => Err(MISTYPED),
        },
        DataType::Date32 => Ok(Value::Date(to_timestamp(&value)?.div_euclid(DAY) as i32)),
        DataType::Timestamp(..) => to_timestamp(&value).map(Value::Timestamp),
        DataType::Interval(_) => match value {
            Value::Interval(_) => Ok(value),
            _ => parse_interval(value.text()?)
                .map(Value::Interval)
                .ok_or("an interval must be whole numbers with units, such as '1 day 2 hours'"),
        },
        _ => Err(MISTYPED),
    }
}

fn to_boolean(value: &Value<'_>) -> Result<bool, Cause> {
    match value {
        Value::Text(text) => match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Ok(true),
            "false" | "f" | "no" | "n" | "0" => Ok(false),
            _ => Err("a text is neither true nor false"),
        },
        _ => Ok(to_float(value)? != 0.0),
    }
}

fn to_integer(value: &Value<'_>) -> Result<i128, Cause> {
    match value {
        Value::Float(number) => whole(number.round_ties_even()),
        _ => to_decimal(value, 0),
    }
}

fn whole(number: f64) -> Result<i128, Cause> {
    if number.abs() < 1e38 { Ok(number as i128) } else { Err(OVERFLOW) }
}

pub fn to_float(value: &Value<'_>) -> Result<f64, Cause> {
    match value {
        Value::Boolean(flag) => Ok(f64::from(u8::from(*flag))),
        Value::Integer(number) => Ok(*number as f64),
        Value::Float(number) => Ok(*number),
        // Both numbers are exact as floats, so the quotient is the nearest float.
        Value::Decimal(digits, scale @ ..=15) if digits.unsigned_abs() < 1 << 53 => {
            Ok(*digits as f64 / 10i64.pow((*scale).into()) as f64)
        }
        Value::Decimal(digits, scale) => format!("{digits}e-{scale}").parse().or(Err(OVERFLOW)),
        _ => value.text()?.trim_ascii().parse().or(Err(NO_NUMBER)),
    }
}

fn to_decimal(value: &Value<'_>, scale: u8) -> Result<i128, Cause> {
    match value {
        Value::Boolean(flag) => rescale((*flag).into(), scale.into()).ok_or(OVERFLOW),
        Value::Integer(number) => rescale(*number, scale.into()).ok_or(OVERFLOW),
        Value::Decimal(digits, own) => {
            rescale(*digits, i32::from(scale) - i32::from(*own)).ok_or(OVERFLOW)
        }
        Value::Float(number) => whole((number * 10f64.powi(scale.into())).round()),
        _ => parse_decimal(value.text()?.trim_ascii(), scale)
            .ok_or("a text is not a number that its type can hold"),
    }
}

/// Multiplies by a power of ten. Halves are rounded away from zero.
pub fn rescale(digits: i128, power: i32) -> Option<i128> {
    match 10i128.checked_pow(power.unsigned_abs()) {
        _ if digits == 0 => Some(0),
        factor if power >= 0 => digits.checked_mul(factor?),
        None => Some(0),
        Some(factor) => {
            let rounds_up = (digits % factor).abs() >= factor / 2;
            Some(digits / factor + digits.signum() * i128::from(rounds_up))
        }
    }
}

/// Reads a number such as `-1.5e3`, rounded to `scale` places.
pub fn parse_decimal(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|it| it.is_ascii_digit()) {
        return None;
    }
    let wanted = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let Ok(wanted) = usize::try_from(wanted) else { return Some(0) };
    let mut padded = digits().map(|it| i128::from(it - b'0')).chain(std::iter::repeat(0));
    let mut kept = padded.by_ref().take(wanted);
    let number =
        kept.try_fold(0i128, |number, digit| number.checked_mul(10)?.checked_add(digit))?;
    let number = number.checked_add((padded.next() >= Some(5)).into())?;
    let number = Some(number).filter(|it| *it < 10i128.pow(MAX_DIGITS.into()))?;
    Some(if mantissa.starts_with('-') { -number } else { number })
}

pub fn to_text(value: Value<'_>) -> Result<Cow<'_, str>, Cause> {
    Ok(match value {
        Value::Text(text) => return Ok(text),
        Value::Boolean(flag) => flag.to_string(),
        Value::Integer(number) => number.to_string(),
        Value::Decimal(digits, scale) => Cell::Decimal(digits.into(), scale as i8).to_string(),
        Value::Float(number) => float_text(number),
        Value::Date(_) => calendar(to_timestamp(&value)?)?.date().to_string(),
        Value::Timestamp(micros) => {
            let time = calendar(micros)?;
            let fraction = format!(".{:06}", time.nanosecond() / 1000);
            let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
            format!("{} {}{fraction}", time.date(), time.time().with_nanosecond(0).ok_or(OVERFLOW)?)
        }
        _ => return Err(MISTYPED),
    }
    .into())
}

fn float_text(number: f64) -> String {
    let text = format!("{number:?}").to_ascii_lowercase();
    match text.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>())) {
        Some((digits, Ok(power))) => format!("{digits}e{power:+03}"),
        _ => text,
    }
}

pub fn to_timestamp(value: &Value<'_>) -> Result<i64, Cause> {
    match value {
        Value::Timestamp(micros) => Ok(*micros),
        Value::Date(days) => i64::from(*days).checked_mul(DAY).ok_or(OVERFLOW),
        _ => parse_timestamp(value.text()?.trim_ascii()).ok_or(NO_TIME),
    }
}

pub fn calendar(micros: i64) -> Result<NaiveDateTime, Cause> {
    DateTime::from_timestamp_micros(micros).map(|it| it.naive_utc()).ok_or(OVERFLOW)
}

/// A time without an offset counts as UTC.
fn parse_timestamp(text: &str) -> Option<i64> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "00:00"));
    let (time, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
    let offset = match zone.split_at_checked(1) {
        None | Some(("Z", "")) => 0,
        Some((sign @ ("+" | "-"), rest)) => {
            let (hours, minutes) = rest.split_at_checked(2)?;
            let minutes = Some(minutes.trim_start_matches(':')).filter(|it| !it.is_empty());
            let [hours, minutes] = [hours, minutes.unwrap_or("0")].map(|it| it.parse::<u8>().ok());
            let seconds = i64::from(hours?) * 3600 + i64::from(minutes?) * 60;
            if sign == "-" { -seconds } else { seconds }
        }
        _ => return None,
    };
    let local = date.parse::<NaiveDate>().ok()?.and_time(time.parse::<NaiveTime>().ok()?);
    Some(local.and_utc().timestamp_micros() - offset * SECOND)
}

fn parse_interval(text: &str) -> Option<Interval> {
    let (mut words, mut total) = (text.split_ascii_whitespace(), None::<Interval>);
    while let Some(count) = words.next() {
        let part = unit(words.next()?)?.times(count.parse().ok()?)?;
        total = Some(total.unwrap_or_default().plus(part)?);
    }
    total
}

/// The length of a unit such as `day` or `HOURS`.
pub fn unit(name: &str) -> Option<Interval> {
    let name = name.to_ascii_lowercase();
    let (months, micros) = match name.strip_suffix('s').unwrap_or(&name) {
        "year" => (12, 0),
        "quarter" => (3, 0),
        "month" => (1, 0),
        "week" => (0, 7 * DAY),
        "day" => (0, DAY),
        "hour" => (0, 3600 * SECOND),
        "minute" => (0, 60 * SECOND),
        "second" => (0, SECOND),
        "millisecond" => (0, 1000),
        "microsecond" => (0, 1),
        _ => return None,
    };
    Some(Interval { months, micros })
}
