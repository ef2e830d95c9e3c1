//! Reading JSON text piece by piece.
//!
//! serde_json can neither say where a value began nor give a number as it was written, and both are
//! needed to keep what fits no column.

use std::borrow::Cow;

use super::digits;
use crate::format::{Cell, DecodeBudget, ValueError, ValueResult};
use crate::vector::{append_prefix, unescaped_length};

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> ValueResult<Self> {
        let text =
            simdutf8::basic::from_utf8(bytes).map_err(|_| ValueError::new("is not UTF-8"))?;
        let at = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        Ok(Self { text, at })
    }

    /// The next byte that is not white space, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte() {
                byte @ b'!'.. => return byte,
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return byte,
            }
        }
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self.at
    }

    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    #[inline]
    pub fn finish(mut self) -> ValueResult<()> {
        match self.peek() {
            _ if self.at == self.text.len() => Ok(()),
            b'{' | b'[' => Err(ValueError::new(format_args!(
                "has a second JSON value from byte {} on",
                self.at
            ))),
            _ => Err(self.error()),
        }
    }

    /// Calls `item` before each item of the list that starts here.
    #[inline(always)]
    pub fn items(&mut self, item: impl FnMut(&mut Self) -> ValueResult<()>) -> ValueResult<()> {
        self.sequence(b']', item)
    }

    /// Calls `member` before each value of the object that starts here.
    #[inline(always)]
    pub fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, Cow<'a, str>) -> ValueResult<()>,
    ) -> ValueResult<()> {
        self.sequence(
            b'}',
            #[inline(always)]
            |this| this.name().and_then(|name| member(this, name)),
        )
    }

    /// Steps into the list or the object that starts here. Returns whether it has an item.
    #[inline(always)]
    pub fn open(&mut self, close: u8) -> bool {
        self.at += 1;
        self.peek() != close
    }

    /// Steps over the comma after an item. Returns whether there is one.
    #[inline(always)]
    pub fn has_more(&mut self) -> bool {
        self.peek();
        self.skip_if(b",")
    }

    /// Reads a member's name and its colon.
    #[inline(always)]
    pub fn name(&mut self) -> ValueResult<Cow<'a, str>> {
        let name = self.string()?;
        self.expect(b':').map(|()| name)
    }

    #[inline(always)]
    fn sequence(
        &mut self,
        close: u8,
        mut each: impl FnMut(&mut Self) -> ValueResult<()>,
    ) -> ValueResult<()> {
        let mut has_more = self.open(close);
        while has_more {
            each(self)?;
            has_more = self.has_more();
        }
        self.expect(close)
    }

    #[inline(always)]
    pub fn string(&mut self) -> ValueResult<Cow<'a, str>> {
        self.expect(b'"')?;
        let start = self.at;
        self.at += unescaped_length(self.rest());
        let plain = self.since(start);
        if self.skip_if(b"\"") {
            return Ok(plain.into());
        }
        let mut text = plain.into();
        self.unescape(&mut text)?;
        Ok(String::from_utf8(text).expect("only whole characters were added").into())
    }

    /// Appends the string whose quote is here. Returns whether U+FFFD has taken the place of half a
    /// surrogate pair in it.
    #[inline(always)]
    pub fn append_string(&mut self, out: &mut Vec<u8>) -> ValueResult<bool> {
        self.at += 1;
        self.append_unescaped(out);
        if self.skip_if(b"\"") { Ok(false) } else { self.unescape(out) }
    }

    /// A number of up to 18 digits and nothing else, or else nothing is read.
    #[inline(always)]
    pub fn small_integer(&mut self) -> Option<i64> {
        let (number, length) = digits::integer(self.rest())?;
        self.at += length;
        Some(number)
    }

    /// A number of up to 15 digits without an exponent, or else nothing is read.
    #[inline(always)]
    pub fn small_decimal(&mut self) -> Option<f64> {
        let (number, length) = digits::decimal(self.rest())?;
        self.at += length;
        Some(number)
    }

    /// Anything but a list or an object.
    #[inline]
    pub fn scalar(&mut self) -> ValueResult<Cell<'a>> {
        match self.peek() {
            b'"' => self.string().map(Cell::text),
            b'n' => self.word("null").map(|()| Cell::Null),
            b't' => self.word("true").map(|()| Cell::Flag(true)),
            b'f' => self.word("false").map(|()| Cell::Flag(false)),
            // Python writes these, though JSON lacks them.
            b'N' => self.word("NaN").map(|()| Cell::Double(f64::NAN)),
            b'I' => self.word("Infinity").map(|()| Cell::Double(f64::INFINITY)),
            b'-' if self.is_at_negative_infinity() => {
                self.word("-Infinity").map(|()| Cell::Double(f64::NEG_INFINITY))
            }
            _ => self.numeral().map(|text| text.parse().map_or(Cell::Numeral(text), Cell::Integer)),
        }
    }

    /// Call it at a minus sign.
    #[inline(always)]
    pub fn is_at_negative_infinity(&self) -> bool {
        self.text.as_bytes().get(self.at + 1) == Some(&b'I')
    }

    #[inline(always)]
    pub fn word(&mut self, word: &str) -> ValueResult<()> {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(self.error());
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    pub fn numeral(&mut self) -> ValueResult<&'a str> {
        let start = self.at;
        self.skip_if(b"-");
        if !self.skip_if(b"0") {
            self.digits()?;
        }
        if self.skip_if(b".") {
            self.digits()?;
        }
        if self.skip_if(b"eE") {
            self.skip_if(b"+-");
            self.digits()?;
        }
        Ok(self.since(start))
    }

    /// Checks the next value, and gives its text.
    pub fn raw(&mut self, budget: &mut DecodeBudget) -> ValueResult<&'a str> {
        self.peek();
        let start = self.at;
        self.skip_value(budget).map(|()| self.since(start))
    }

    /// Checks the next value.
    #[inline(always)]
    pub fn skip_value(&mut self, budget: &mut DecodeBudget) -> ValueResult<()> {
        match self.peek() {
            b'"' => {
                self.at += 1;
                self.at += unescaped_length(self.rest());
                if self.skip_if(b"\"") { Ok(()) } else { self.unescape(&mut Vec::new()).map(drop) }
            }
            b'0'..=b'9' => self.numeral().map(drop),
            _ => self.skip_other(budget),
        }
    }

    fn skip_other(&mut self, budget: &mut DecodeBudget) -> ValueResult<()> {
        match self.byte() {
            b'[' => budget.nested(|it| self.items(|this| this.skip_value(it))),
            b'{' => budget.nested(|it| self.members(|this, _| this.skip_value(it))),
            _ => self.scalar().map(drop),
        }
    }

    /// Reads the next value. `scalar` reads each part that is neither a list nor an object.
    pub fn cell(
        &mut self,
        scalar: impl Fn(&mut Self) -> ValueResult<Cell<'a>> + Copy,
        budget: &mut DecodeBudget,
    ) -> ValueResult<Cell<'a>> {
        budget.spend(Cell::WEIGHT)?;
        let (mut items, mut members) = (Vec::new(), Vec::new());
        match self.peek() {
            b'[' => {
                budget.nested(|it| {
                    self.items(|this| this.cell(scalar, it).map(|item| items.push(item)))
                })?;
                Ok(Cell::List(items))
            }
            b'{' => {
                budget.nested(|it| {
                    self.members(|this, name| {
                        this.cell(scalar, it).map(|value| members.push((Cell::text(name), value)))
                    })
                })?;
                Ok(Cell::Object(members))
            }
            _ => scalar(self),
        }
    }

    #[inline(always)]
    fn append_unescaped(&mut self, out: &mut Vec<u8>) {
        let length = unescaped_length(self.rest());
        append_prefix(self.rest(), length, out);
        self.at += length;
    }

    /// Goes on with a string from its first escape. It returns what `append_string` does.
    #[inline(never)]
    fn unescape(&mut self, out: &mut Vec<u8>) -> ValueResult<bool> {
        let mut has_replaced = false;
        while !self.skip_if(b"\"") {
            self.word("\\")?;
            match b"\"\\/bfnrt".iter().position(|byte| *byte == self.byte()) {
                Some(index) => {
                    self.at += 1;
                    out.push(b"\"\\/\x08\x0c\n\r\t"[index]);
                }
                None => {
                    let decoded = self.code_point()?;
                    has_replaced |= decoded.is_none();
                    out.extend(
                        decoded
                            .unwrap_or(char::REPLACEMENT_CHARACTER)
                            .encode_utf8(&mut [0; 4])
                            .bytes(),
                    );
                }
            }
            self.append_unescaped(out);
        }
        Ok(has_replaced)
    }

    /// JavaScript leaves half a surrogate pair where it cuts a string inside an emoji. That gives `None`.
    fn code_point(&mut self) -> ValueResult<Option<char>> {
        let first = self.code_unit()?;
        let after_first = self.at;
        let second = match first {
            0xd800..0xdc00 if self.skip_if(b"\\") => self.code_unit().ok(),
            _ => None,
        };
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
        let decoded = decoded.and_then(Result::ok);
        if decoded.is_none() {
            self.at = after_first;
        }
        Ok(decoded)
    }

    fn code_unit(&mut self) -> ValueResult<u16> {
        self.word("u")?;
        (0..4).try_fold(0, |unit, _| {
            let digit = char::from(self.byte()).to_digit(16).ok_or_else(|| self.error())?;
            self.at += 1;
            Ok(unit << 4 | digit as u16)
        })
    }

    #[inline(always)]
    fn digits(&mut self) -> ValueResult<()> {
        let count = digits::count(self.rest());
        self.at += count;
        if count > 0 { Ok(()) } else { Err(self.error()) }
    }

    #[inline(always)]
    pub fn advance(&mut self, length: usize) {
        self.at += length;
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> ValueResult<()> {
        if self.peek() != byte {
            return Err(self.error());
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn skip_if<const N: usize>(&mut self, any_of: &[u8; N]) -> bool {
        let is_there = any_of.iter().any(|byte| *byte == self.byte());
        self.at += usize::from(is_there);
        is_there
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[cold]
    fn error(&self) -> ValueError {
        match self.at < self.text.len() {
            true => ValueError::new(format_args!("is not JSON from byte {} on", self.at)),
            false if self.text.trim().is_empty() => ValueError::new("is empty, which is not JSON"),
            false => ValueError::cut_short(),
        }
    }
}

impl<'a> Cell<'a> {
    pub fn from_json(bytes: &'a [u8]) -> ValueResult<Self> {
        Self::from_json_within(bytes, DecodeBudget::new())
    }

    pub(in crate::format) fn from_json_within(
        bytes: &'a [u8],
        mut budget: DecodeBudget,
    ) -> ValueResult<Self> {
        let mut scanner = Scanner::new(bytes)?;
        let cell = scanner.cell(Scanner::scalar, &mut budget)?;
        scanner.finish().map(|()| cell)
    }
}

/// Fails unless it is one JSON value.
pub fn check(bytes: &[u8]) -> ValueResult<()> {
    let mut scanner = Scanner::new(bytes)?;
    scanner.skip_value(&mut DecodeBudget::new())?;
    scanner.finish()
}

/// The names in an object, each with the text of its value.
pub fn members_of(bytes: &[u8]) -> ValueResult<Vec<(Cow<'_, str>, &str)>> {
    let (mut scanner, mut members) = (Scanner::new(bytes)?, Vec::new());
    if scanner.peek() != b'{' {
        return Err(ValueError::new("is not a JSON object"));
    }
    scanner.members(|it, name| {
        it.raw(&mut DecodeBudget::new()).map(|text| members.push((name, text)))
    })?;
    scanner.finish().map(|()| members)
}
