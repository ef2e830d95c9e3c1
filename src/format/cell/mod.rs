//! One value of any type, whether it comes from a column or from a record.

mod absent;
mod arrow;
mod convert;
mod float;
mod repeats;
mod rest;
mod time;

use std::borrow::Cow;
use std::fmt;

pub use absent::present;
use arrow_buffer::i256;
pub use float::surely_holds_digits;
pub use repeats::FieldFinder;
pub use time::{Clock, DAY, MICRO, MILLI, NANO, SECOND, Time};

use super::{Shape, ValueError, escape};

#[derive(Debug, Clone, PartialEq)]
pub enum Cell<'a> {
    Null,
    /// A struct's field that the record lacks. A map leaves it out, and anything else takes it as null.
    /// Only `mark_absent` makes one, for the encoders.
    Absent,
    Flag(bool),
    Integer(i128),
    Single(f32),
    Double(f64),
    /// A decimal's unscaled value and its scale.
    Decimal(i256, i8),
    /// A JSON number that is not an `Integer`, in its original text.
    Numeral(&'a str),
    Time(Time),
    /// Bytes or text.
    Bytes(Cow<'a, [u8]>),
    /// Bytes that are never treated as text, and are written to JSON in base64.
    Binary(Cow<'a, [u8]>),
    List(Vec<Self>),
    /// The fields of a struct, or the entries of a map.
    Object(Vec<(Self, Self)>),
    /// The value of a union, with the name of its branch. It is ambiguous if it is an object and
    /// another branch could be an object too.
    Branch {
        name: &'a str,
        value: Box<Self>,
        is_ambiguous: bool,
    },
}

impl<'a> Cell<'a> {
    /// The bytes that one cell is charged in a `DecodeBudget`, not counting its contents.
    pub const WEIGHT: usize = size_of::<Self>();

    pub fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Bytes(match text.into() {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })
    }

    pub fn is_null_or_absent(&self) -> bool {
        matches!(self, Self::Null | Self::Absent)
    }

    /// Whether the cell is the string `name`.
    pub fn is(&self, name: &str) -> bool {
        matches!(self, Self::Bytes(bytes) if **bytes == *name.as_bytes())
    }

    pub fn without_branch(&self) -> &Self {
        if let Self::Branch { value, .. } = self { value.without_branch() } else { self }
    }

    /// Turns the values that come from binary columns of `shape` into `Binary`. The Protobuf
    /// encoder would otherwise take them for text, and decode them as base64.
    pub fn mark_binary(&mut self, shape: &Shape) {
        match (&mut *self, shape) {
            (Self::Bytes(bytes), Shape::Bytes) => *self = Self::Binary(std::mem::take(bytes)),
            (Self::Object(fields), Shape::Struct(members)) => {
                for (guess, (name, value)) in fields.iter_mut().enumerate() {
                    if let Some(index) = name.to_text().and_then(|name| members.find(name, guess)) {
                        value.mark_binary(&members.list[index].shape);
                    }
                }
            }
            (Self::Branch { name, value, .. }, Shape::Union(members)) => {
                if let Some(index) = members.find(name, 0) {
                    value.mark_binary(&members.list[index].shape);
                }
            }
            (Self::Object(entries), Shape::Map(entry)) => {
                entries.iter_mut().for_each(|(_, value)| value.mark_binary(&entry[1]))
            }
            (Self::List(items), Shape::List(item)) => {
                items.iter_mut().for_each(|it| it.mark_binary(item))
            }
            _ => {}
        }
    }

    /// The error for a value that does not fit the expected type. It leaves out the value, which
    /// may be confidential.
    #[cold]
    pub fn mistyped(&self, expected: impl fmt::Display) -> ValueError {
        let found = match self {
            Self::Null | Self::Absent => "null",
            Self::Flag(_) => "a boolean",
            Self::Time(_) => "a time",
            Self::Bytes(_) | Self::Binary(_) => "a string",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
            Self::Branch { value, .. } => return value.mistyped(expected),
            _ => "a number",
        };
        ValueError::new(format_args!("is {found} that does not fit the type {expected}"))
    }
}

/// Formats the value for people to read.
impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null | Self::Absent => f.write_str("-"),
            Self::Flag(flag) => write!(f, "{flag}"),
            Self::Integer(number) => write!(f, "{number}"),
            Self::Single(number) => write!(f, "{number:?}"),
            Self::Double(number) => write!(f, "{number:?}"),
            Self::Decimal(i256::ZERO, ..=0) => f.write_str("0"),
            Self::Decimal(digits, scale @ ..=0) => {
                write!(f, "{digits}{}", "0".repeat(scale.unsigned_abs().into()))
            }
            Self::Decimal(digits, scale) => {
                let (text, scale) = (digits.to_string(), *scale as usize);
                let padded = format!("{:0>1$}", text.trim_start_matches('-'), scale + 1);
                let (whole, fraction) = padded.split_at(padded.len() - scale);
                write!(f, "{}{whole}.{fraction}", if digits.is_negative() { "-" } else { "" })
            }
            Self::Numeral(text) => f.write_str(text),
            Self::Time(time) => write!(f, "{time}"),
            Self::Bytes(bytes) | Self::Binary(bytes) => f.write_str(&escape(bytes)),
            Self::List(_) | Self::Object(_) => {
                let mut json = Vec::new();
                self.write_json(&mut json);
                f.write_str(&String::from_utf8_lossy(&json))
            }
            Self::Branch { value, .. } => write!(f, "{value}"),
        }
    }
}
