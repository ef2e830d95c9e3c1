//! Functions of text and bytes. Positions count characters, from 1.

use std::fmt::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::Digest;

use super::Parameter::Printed;
use super::{BYTES, Function, INTEGER, TEXT, check_length, text};
use crate::expr::types::Type::{Boolean, Bytes, Integer, Text};
use crate::expr::value::{Cause, Computed, Value};

pub const FUNCTIONS: &[Function] = &[
    Function::new("||", &[Printed, Printed], Text, concat),
    Function::new("concat", &[Printed], Text, concat).with_counts(1..=usize::MAX).taking_nulls(),
    Function::new("lower", &[TEXT], Text, |it| text(lower(it[0].text()?))),
    Function::new("upper", &[TEXT], Text, |it| text(upper(it[0].text()?))),
    Function::new("length", &[TEXT], Integer, |it| count(it[0].text()?.chars().count())),
    Function::new("octet_length", &[BYTES], Integer, |it| count(it[0].bytes()?.len())),
    Function::new("trim", &[TEXT, TEXT], Text, |it| trim(it, true, true)).with_counts(1..=2),
    Function::new("ltrim", &[TEXT, TEXT], Text, |it| trim(it, true, false)).with_counts(1..=2),
    Function::new("rtrim", &[TEXT, TEXT], Text, |it| trim(it, false, true)).with_counts(1..=2),
    Function::new("substring", &[TEXT, INTEGER, INTEGER], Text, substring).with_counts(2..=3),
    Function::new("left", &[TEXT, INTEGER], Text, |it| {
        let (all, count) = (it[0].text()?, it[1].whole_number()?);
        slice(all, 0, if count < 0 { length(all) + count } else { count })
    }),
    Function::new("right", &[TEXT, INTEGER], Text, |it| {
        let (all, count) = (it[0].text()?, it[1].whole_number()?);
        slice(all, if count < 0 { -count } else { length(all) - count }, length(all))
    }),
    Function::new("lpad", &[TEXT, INTEGER, TEXT], Text, |it| pad(it, true)),
    Function::new("rpad", &[TEXT, INTEGER, TEXT], Text, |it| pad(it, false)),
    Function::new("replace", &[TEXT, TEXT, TEXT], Text, replace),
    Function::new("split_part", &[TEXT, TEXT, INTEGER], Text, split_part),
    Function::new("strpos", &[TEXT, TEXT], Integer, |it| {
        let all = it[0].text()?;
        count(all.find(it[1].text()?).map_or(0, |at| all[..at].chars().count() + 1))
    }),
    Function::new("contains", &[TEXT, TEXT], Boolean, |it| {
        Ok(Value::Boolean(it[0].text()?.contains(it[1].text()?)))
    }),
    Function::new("starts_with", &[TEXT, TEXT], Boolean, |it| {
        Ok(Value::Boolean(it[0].text()?.starts_with(it[1].text()?)))
    }),
    Function::new("ends_with", &[TEXT, TEXT], Boolean, |it| {
        Ok(Value::Boolean(it[0].text()?.ends_with(it[1].text()?)))
    }),
    Function::new("like", &[TEXT], Boolean, |it| like(it[0].text()?, it[1].text()?, it.get(2)))
        .with_counts(2..=3),
    Function::new("ilike", &[TEXT], Boolean, |it| {
        like(&lower(it[0].text()?), &lower(it[1].text()?), it.get(2))
    })
    .with_counts(2..=3),
    Function::new("sha256", &[BYTES], Text, |it| hex(&sha2::Sha256::digest(it[0].bytes()?))),
    Function::new("md5", &[BYTES], Text, |it| {
        hex(&<md5::Md5 as md5::Digest>::digest(it[0].bytes()?))
    }),
    Function::new("base64", &[BYTES], Text, |it| {
        check_length(it[0].bytes()?.len() / 3 * 4)?;
        text(STANDARD.encode(it[0].bytes()?))
    }),
    Function::new("from_base64", &[TEXT], Bytes, |it| {
        Ok(Value::Bytes(STANDARD.decode(it[0].text()?).or(Err("a text is not base64"))?.into()))
    }),
];

fn count(count: usize) -> Computed<'static> {
    Ok(Value::Integer(count as i128))
}

fn length(text: &str) -> i128 {
    text.chars().count() as i128
}

fn hex(bytes: &[u8]) -> Computed<'static> {
    let mut digits = String::with_capacity(2 * bytes.len());
    for byte in bytes {
        _ = write!(digits, "{byte:02x}");
    }
    text(digits)
}

/// Each character gives one character, as in DuckDB.
fn lower(text: &str) -> String {
    text.chars().map(|it| it.to_lowercase().next().unwrap_or(it)).collect()
}

fn upper(text: &str) -> String {
    let one = |own: char| match own.to_uppercase() {
        _ if own == 'ß' => 'ẞ',
        mut upper if upper.len() == 1 => upper.next().unwrap_or(own),
        _ => own,
    };
    text.chars().map(one).collect()
}

fn concat(arguments: &[Value<'_>]) -> Computed<'static> {
    let parts = arguments.iter().filter_map(|it| it.text().ok());
    check_length(parts.clone().map(str::len).sum())?;
    text(String::from_iter(parts))
}

fn trim(arguments: &[Value<'_>], at_start: bool, at_end: bool) -> Computed<'static> {
    let (mut rest, unwanted) =
        (arguments[0].text()?, arguments.get(1).map(Value::text).transpose()?);
    // By default only spaces are removed, and no tabs or line breaks.
    let is_space =
        |it: char| it.is_whitespace() && !it.is_control() && !"\u{2028}\u{2029}".contains(it);
    let is_unwanted = |it: char| unwanted.map_or(is_space(it), |all| all.contains(it));
    if at_start {
        rest = rest.trim_start_matches(is_unwanted);
    }
    text(if at_end { rest.trim_end_matches(is_unwanted) } else { rest })
}

/// The characters from `start` up to `end`, both counted from 0.
fn slice(all: &str, start: i128, end: i128) -> Computed<'static> {
    let [start, end] = [start, end].map(|it| it.clamp(0, all.len() as i128) as usize);
    text(String::from_iter(all.chars().take(end).skip(start)))
}

/// A negative start counts from the end, and a negative count goes backwards.
fn substring(arguments: &[Value<'_>]) -> Computed<'static> {
    let (all, position) = (arguments[0].text()?, arguments[1].whole_number()?);
    let count = arguments.get(2).map_or(Ok(u32::MAX.into()), Value::whole_number)?;
    let start = if position < 0 { length(all) + position } else { position - 1 };
    slice(all, start.min(start + count), start.max(start + count))
}

fn pad(arguments: &[Value<'_>], at_start: bool) -> Computed<'static> {
    let (own, wanted, filler) =
        (arguments[0].text()?, arguments[1].whole_number()?, arguments[2].text()?);
    let Ok(missing @ 1..) = usize::try_from(wanted - length(own)) else {
        return slice(own, 0, wanted);
    };
    if filler.is_empty() {
        return Err("there is nothing to pad with");
    }
    check_length(missing.saturating_mul(4))?;
    let padding = String::from_iter(filler.chars().cycle().take(missing));
    text(if at_start { padding + own } else { format!("{own}{padding}") })
}

fn replace(arguments: &[Value<'_>]) -> Computed<'static> {
    let (all, old, new) = (arguments[0].text()?, arguments[1].text()?, arguments[2].text()?);
    if old.is_empty() {
        return text(all);
    }
    check_length(all.matches(old).count().saturating_mul(new.len()).saturating_add(all.len()))?;
    text(all.replace(old, new))
}

fn split_part(arguments: &[Value<'_>]) -> Computed<'static> {
    let (all, separator) = (arguments[0].text()?, arguments[1].text()?);
    // An empty separator divides the text into its characters.
    let parts = || all.split(separator).filter(|it| !separator.is_empty() || !it.is_empty());
    let index = match arguments[2].whole_number()? {
        position @ ..0 => parts().count() as i128 + position,
        position => position - 1,
    };
    text(usize::try_from(index).ok().and_then(|it| parts().nth(it)).unwrap_or_default())
}

fn like(text: &str, pattern: &str, escape: Option<&Value<'_>>) -> Computed<'static> {
    let mut escapes = escape.map_or(Ok(""), Value::text)?.chars();
    match (escapes.next(), escapes.next()) {
        (escape, None) => matches(text, pattern, escape).map(Value::Boolean),
        _ => Err("the escape of LIKE must be one character"),
    }
}

/// After a mismatch, only the latest `%` takes one more character. So the time is at most the
/// product of the two lengths.
fn matches(text: &str, pattern: &str, escape: Option<char>) -> Result<bool, Cause> {
    let (mut text, mut pattern, mut retry) = (text.chars(), pattern.chars(), None);
    loop {
        let is_match = match pattern.next() {
            Some(next) if Some(next) == escape => {
                Some(pattern.next().ok_or("a pattern of LIKE ends with its escape")?) == text.next()
            }
            Some('%') if pattern.as_str().is_empty() => return Ok(true),
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some(next) => Some(next) == text.next(),
            None if text.as_str().is_empty() => return Ok(true),
            None => false,
        };
        if !is_match {
            let Some((from, after_percent)) = &mut retry else { return Ok(false) };
            if from.next().is_none() {
                return Ok(false);
            }
            (text, pattern) = (from.clone(), after_percent.clone());
        }
    }
}
