//! Functions of dates and times. All times are in UTC.

use std::fmt::Write;
use std::time::SystemTime;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};

use super::Parameter::Any;
use super::{FLOAT, Function, TEXT, TIMESTAMP, text};
use crate::expr::cast::{calendar, to_float, to_timestamp, unit};
use crate::expr::types::Type::{Float, Integer, Text, Timestamp};
use crate::expr::value::{Cause, Computed, DAY, OVERFLOW, SECOND, Value};

const BAD_FORMAT: Cause = "a time's format has an unknown `%` code";

pub const FUNCTIONS: &[Function] = &[
    Function::new("now", &[], Timestamp, |_| {
        Ok(Value::Timestamp(DateTime::<Utc>::from(SystemTime::now()).timestamp_micros()))
    }),
    Function::new("date_trunc", &[TEXT, TIMESTAMP], Timestamp, date_trunc),
    Function::new("date_part", &[TEXT, TIMESTAMP], Integer, |it| part(it[0].text()?, &it[1])),
    Function::new("year", &[TIMESTAMP], Integer, |it| part("year", &it[0])),
    Function::new("month", &[TIMESTAMP], Integer, |it| part("month", &it[0])),
    Function::new("day", &[TIMESTAMP], Integer, |it| part("day", &it[0])),
    Function::new("hour", &[TIMESTAMP], Integer, |it| part("hour", &it[0])),
    Function::new("minute", &[TIMESTAMP], Integer, |it| part("minute", &it[0])),
    Function::new("second", &[TIMESTAMP], Integer, |it| part("second", &it[0])),
    Function::new("epoch", &[TIMESTAMP], Float, |it| {
        Ok(Value::Float(to_timestamp(&it[0])? as f64 / SECOND as f64))
    }),
    // The binder gives it the other result type if its argument is a number.
    Function::new("epoch_ms", &[Any], Integer, |it| match &it[0] {
        Value::Integer(millis) => {
            (millis * 1000).try_into().map(Value::Timestamp).or(Err(OVERFLOW))
        }
        time => Ok(Value::Integer(to_timestamp(time)?.div_euclid(1000).into())),
    }),
    Function::new("epoch_us", &[TIMESTAMP], Integer, |it| {
        Ok(Value::Integer(to_timestamp(&it[0])?.into()))
    }),
    Function::new("to_timestamp", &[FLOAT], Timestamp, |it| {
        let micros = (to_float(&it[0])? * SECOND as f64).round_ties_even();
        if micros.abs() < 9.2e18 { Ok(Value::Timestamp(micros as i64)) } else { Err(OVERFLOW) }
    }),
    Function::new("strftime", &[TIMESTAMP, TEXT], Text, |it| {
        let (time, mut out) = (time_of(&it[0])?.and_utc(), String::new());
        let format = chrono_format(it[1].text()?);
        write!(out, "{}", time.format_with_items(StrftimeItems::new(&format)))
            .or(Err(BAD_FORMAT))?;
        text(out)
    }),
    Function::new("strptime", &[TEXT, TEXT], Timestamp, strptime),
];

fn time_of(value: &Value<'_>) -> Result<NaiveDateTime, Cause> {
    calendar(to_timestamp(value)?)
}

fn part(name: &str, time: &Value<'_>) -> Computed<'static> {
    let (time, name) = (time_of(time)?, name.to_ascii_lowercase());
    Ok(Value::Integer(match name.strip_suffix('s').unwrap_or(&name) {
        "year" => time.year().into(),
        "quarter" => time.quarter().into(),
        "month" => time.month().into(),
        "week" => time.iso_week().week().into(),
        "day" => time.day().into(),
        "dow" | "dayofweek" => time.weekday().num_days_from_sunday().into(),
        "isodow" => time.weekday().number_from_monday().into(),
        "doy" | "dayofyear" => time.ordinal().into(),
        "hour" => time.hour().into(),
        "minute" => time.minute().into(),
        "second" => time.second().into(),
        "epoch" => time.and_utc().timestamp().into(),
        _ => {
            return Err(
                "the part must be year, quarter, month, week, day, dow, isodow, doy, hour, minute, second or epoch",
            );
        }
    }))
}

fn date_trunc(arguments: &[Value<'_>]) -> Computed<'static> {
    let unit = unit(arguments[0].text()?).ok_or("the unit must be one from microsecond to year")?;
    let micros = to_timestamp(&arguments[1])?;
    if unit.months == 0 {
        // A week starts on a Monday, and the first Monday of 1970 was its fifth day.
        let surplus = (i128::from(micros) - i128::from(4 * DAY)).rem_euclid(unit.micros.into());
        return micros.checked_sub(surplus as i64).map(Value::Timestamp).ok_or(OVERFLOW);
    }
    let time = calendar(micros)?;
    let month = time.month0() - time.month0() % unit.months as u32 + 1;
    let first = NaiveDate::from_ymd_opt(time.year(), month, 1).ok_or(OVERFLOW)?;
    Ok(Value::Timestamp(first.and_time(NaiveTime::MIN).and_utc().timestamp_micros()))
}

/// Translates the codes for fractions of a second, which DuckDB and chrono spell differently.
fn chrono_format(format: &str) -> String {
    let parts = format.split("%%").map(|it| it.replace("%f", "%6f").replace("%g", "%3f"));
    Vec::from_iter(parts).join("%%")
}

fn strptime(arguments: &[Value<'_>]) -> Computed<'static> {
    let (format, mut parsed) = (chrono_format(arguments[1].text()?), Parsed::new());
    if StrftimeItems::new(&format).any(|it| it == Item::Error) {
        return Err(BAD_FORMAT);
    }
    let mismatch = "a text does not match the format of `strptime`";
    chrono::format::parse(&mut parsed, arguments[0].text()?, StrftimeItems::new(&format))
        .or(Err(mismatch))?;
    // These fail, and change nothing, where the text has given another value.
    if parsed.timestamp().is_none() {
        if parsed.hour_mod_12().is_none() {
            _ = parsed.set_hour(0);
        }
        _ = parsed.set_minute(0);
    }
    _ = parsed.set_offset(0);
    Ok(Value::Timestamp(parsed.to_datetime().or(Err(mismatch))?.timestamp_micros()))
}
