//! Writing cells as JSON text, losslessly and with terminal control characters escaped.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::format::terminal::is_unsafe;
use crate::format::{Cell, Shape};
use crate::vector::{append_prefix, append_with_backslashes, plain_ascii_length};

impl Cell<'_> {
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null | Self::Absent => out.extend_from_slice(b"null"),
            Self::Integer(number) => write_integer(*number, out),
            Self::Single(number) if !number.is_finite() => {
                Self::Double((*number).into()).write_json(out)
            }
            Self::Double(number) => write_double(*number, out),
            Self::Time(time) => match time.text() {
                Some(text) => write_string(&text, out),
                None => plain(time.ticks(), out),
            },
            Self::Bytes(bytes) => write_bytes(bytes, out),
            Self::Binary(bytes) => write_string(&STANDARD.encode(bytes), out),
            Self::List(items) => enclose(b"[]", items, out, Self::write_json),
            Self::Object(members) => enclose(b"{}", members, out, |(name, value), out| {
                match name {
                    Self::Bytes(name) => write_string(&String::from_utf8_lossy(name), out),
                    other => write_string(&other.to_string(), out),
                }
                out.push(b':');
                value.write_json(out);
            }),
            Self::Branch { name, value, is_ambiguous: true } => {
                enclose(b"{}", &[value], out, |value, out| {
                    write_string(name, out);
                    out.push(b':');
                    value.write_json(out);
                })
            }
            Self::Branch { value, .. } => value.write_json(out),
            number_or_flag => plain(number_or_flag, out),
        }
    }

    /// Turns the cell's binary values into `{"base64": ...}`, which every format reads as those
    /// bytes.
    pub fn wrap_binary(&mut self) {
        match self {
            Self::Binary(bytes) => *self = Self::wrapped(bytes),
            Self::List(items) => items.iter_mut().for_each(Self::wrap_binary),
            Self::Object(members) => members.iter_mut().for_each(|(_, it)| it.wrap_binary()),
            Self::Branch { value, .. } => match &mut **value {
                // In a union, an object would be taken for another branch.
                Self::Binary(bytes) => **value = Self::Bytes(std::mem::take(bytes)),
                other => other.wrap_binary(),
            },
            _ => {}
        }
    }

    /// The object `{"base64": ...}` that stands for these bytes.
    pub(in crate::format) fn wrapped(bytes: &[u8]) -> Self {
        Self::Object(vec![(Self::text("base64"), Self::text(STANDARD.encode(bytes)))])
    }

    /// Writes the cell as JSON, except that a top-level string has no quotes or escapes.
    pub fn write_bare(&self, out: &mut Vec<u8>) {
        if let Self::Bytes(_) = self.without_branch()
            && let Some(text) = self.without_branch().to_text()
        {
            return out.extend(text.as_bytes());
        }
        let start = out.len();
        self.write_json(out);
        // Times, base64 and NaN contain no escapes, so removing the quotes is enough.
        if out[start] == b'"' {
            out.remove(start);
            out.pop();
        }
    }

    /// Makes the cell's unions be written without their branch names, even where that is ambiguous.
    pub fn omit_wrappers(&mut self) {
        match self {
            Self::List(items) => items.iter_mut().for_each(Self::omit_wrappers),
            Self::Object(members) => members.iter_mut().for_each(|(_, it)| it.omit_wrappers()),
            Self::Branch { value, is_ambiguous, .. } => {
                *is_ambiguous = false;
                value.omit_wrappers();
            }
            _ => {}
        }
    }
}

/// Removes the null fields that the schema does not require. Columns cannot tell null from absent,
/// and a schema may allow only absent. A map loses only its absent entries.
pub fn omit_optional_nulls(cell: &mut Cell<'_>, shape: &Shape) {
    match (cell, shape) {
        (Cell::Object(fields), Shape::Struct(members)) => fields.retain_mut(|(name, value)| {
            let member = name
                .to_text()
                .and_then(|name| members.find(name, 0))
                .map(|index| &members.list[index]);
            if let Some(member) = member {
                omit_optional_nulls(value, &member.shape);
            }
            !value.is_null_or_absent() || member.is_some_and(|member| member.default.is_none())
        }),
        (Cell::Object(entries), Shape::Map(entry)) => entries.retain_mut(|(_, value)| {
            omit_optional_nulls(value, &entry[1]);
            *value != Cell::Absent
        }),
        (Cell::List(items), Shape::List(item)) => {
            items.iter_mut().for_each(|it| omit_optional_nulls(it, item))
        }
        _ => {}
    }
}

fn enclose<T>(
    [open, close]: &[u8; 2],
    items: &[T],
    out: &mut Vec<u8>,
    write: impl Fn(&T, &mut Vec<u8>),
) {
    out.push(*open);
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(*close);
}

/// Writes text as a JSON string, in which nothing can steer a terminal.
#[inline]
pub fn write_string(text: &str, out: &mut Vec<u8>) {
    let mut left = text.as_bytes();
    out.push(b'"');
    loop {
        let length = plain_ascii_length(left);
        append_prefix(left, length, out);
        left = match &left[length..] {
            [] => return out.push(b'"'),
            [byte @ (b'"' | b'\\'), after @ ..] => {
                out.extend_from_slice(&[b'\\', *byte]);
                &after[append_with_backslashes(after, out)..]
            }
            other => &other[write_unusual(&text[text.len() - other.len()..], out)..],
        };
    }
}

/// Writes bytes as a string if they are UTF-8, and otherwise in base64.
pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => write_string(text, out),
        Err(_) => Cell::wrapped(bytes).write_json(out),
    }
}

#[inline]
pub fn write_integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// JSON has no number for NaN and the infinities, so those are strings.
pub fn write_double(number: f64, out: &mut Vec<u8>) {
    match number.abs() {
        // In this range neither zmij nor Rust writes an exponent, which they spell differently.
        0.0 | 1e-4..1e15 => {
            out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes())
        }
        size if size.is_finite() => plain(format_args!("{number:?}"), out),
        _ => write_string(&number.to_string().replace("inf", "Infinity"), out),
    }
}

/// Writes the characters before the next printable ASCII, and gives their length.
#[inline(never)]
fn write_unusual(text: &str, out: &mut Vec<u8>) -> usize {
    let length = text.find(|c| matches!(c, ' '..='~')).unwrap_or(text.len());
    for c in text[..length].chars() {
        match c {
            '\n' | '\r' | '\t' => out.extend(c.escape_default().map(|it| it as u8)),
            _ if is_unsafe(c) => plain(format_args!("\\u{:04x}", u32::from(c)), out),
            _ => out.extend(c.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    length
}

fn plain(text: impl Display, out: &mut Vec<u8>) {
    write!(out, "{text}").expect("writing to memory does not fail");
}
