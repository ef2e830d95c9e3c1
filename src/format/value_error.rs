//! What is wrong with one record, and the limits that keep one record from harming the others.

use std::fmt;

use super::escape;

/// How deeply values may be nested, as in Protobuf's own libraries.
pub const MAX_DEPTH: usize = 100;
/// The limit on one record's decoded size. A few bytes can stand for any number of nulls or
/// defaults.
pub const MAX_DECODED_BYTES: usize = 256 << 20;
const MAX_MESSAGE_CHARS: usize = 600;

pub type ValueResult<T> = Result<T, ValueError>;

/// What is wrong with one key or value. It is boxed, so that results fit in registers.
#[derive(Debug, Clone, PartialEq)]
pub struct ValueError(Box<Details>);

#[derive(Debug, Clone, PartialEq)]
struct Details {
    /// The names of the fields that lead to the bad value, innermost first.
    path: Vec<String>,
    cause: String,
    halts: bool,
}

impl ValueError {
    /// `cause` continues a sentence that starts with "it".
    #[cold]
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(Details { path: Vec::new(), cause: cause.to_string(), halts: false }.into())
    }

    #[cold]
    pub fn within(mut self, field: &str) -> Self {
        self.0.path.push(field.into());
        self
    }

    /// Marks the error as a limit of kafletch and not a fault of the record, which must then not be
    /// skipped.
    pub fn halting(mut self) -> Self {
        self.0.halts = true;
        self
    }

    pub fn has_cause_of(&self, other: &Self) -> bool {
        self.0.cause == other.0.cause
    }

    pub fn halts(&self) -> bool {
        self.0.halts
    }

    #[cold]
    pub fn cut_short() -> Self {
        Self::new("is cut short")
    }
}

impl fmt::Display for ValueError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = Vec::from_iter(self.0.path.iter().rev().take(10).map(String::as_str)).join(".");
        let subject = if path.is_empty() { "it".into() } else { format!("field `{path}`") };
        let message = format!("{subject} {}", self.0.cause);
        f.write_str(&escape(String::from_iter(message.chars().take(MAX_MESSAGE_CHARS)).as_bytes()))
    }
}

/// How much memory and nesting depth the decoding of one record may still use.
pub struct DecodeBudget {
    spent: usize,
    most: usize,
    levels_left: usize,
}

impl DecodeBudget {
    pub fn new() -> Self {
        Self { spent: 0, most: MAX_DECODED_BYTES, levels_left: MAX_DEPTH }
    }

    /// A budget for a value that has already been decoded once. It allows three times the depth, as
    /// one level of a record can become three in JSON.
    pub fn for_decoded_value() -> Self {
        Self { spent: 0, most: usize::MAX, levels_left: 3 * MAX_DEPTH }
    }

    pub fn spent(&self) -> usize {
        self.spent
    }

    #[inline]
    pub fn spend(&mut self, bytes: usize) -> ValueResult<()> {
        self.spent = self.spent.saturating_add(bytes);
        match self.spent <= self.most {
            true => Ok(()),
            false => Err(ValueError::new(format_args!(
                "decodes to more than {} MiB",
                MAX_DECODED_BYTES >> 20
            ))),
        }
    }

    /// Runs `work` one nesting level deeper.
    #[inline]
    pub fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> ValueResult<T>) -> ValueResult<T> {
        if self.levels_left == 0 {
            return Err(ValueError::new(format_args!("is nested more than {MAX_DEPTH} deep")));
        }
        self.levels_left -= 1;
        let outcome = work(self);
        self.levels_left += 1;
        outcome
    }
}
