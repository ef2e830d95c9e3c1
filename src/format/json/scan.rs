//! Reading JSON text piece by piece.
//!
//! serde_json can neither say where a value began nor give a number as it was written, and both are
//! needed to keep what fits no column.

use std::borrow::Cow;

use crate::format::{Cell, DecodeBudget, ValueError, ValueResult};

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    has_replaced: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> ValueResult<Self> {
        let text = str::from_utf8(bytes).map_err(|_| ValueError::new("is not UTF-8"))?;
        let at = encoding_rs::Encoding::for_bom(bytes).map_or(0, |(_, length)| length);
        Ok(Self { text, at, has_replaced: false })
    }

    /// The next byte that is not white space, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte() {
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
            |this| {
                let name = this.string()?;
                this.expect(b':')?;
                member(this, name)
            },
        )
    }

    #[inline(always)]
    fn sequence(
        &mut self,
        close: u8,
        mut each: impl FnMut(&mut Self) -> ValueResult<()>,
    ) -> ValueResult<()> {
        self.at += 1;
        let mut has_more = self.peek() != close;
        while has_more {
            each(self)?;
            has_more = self.peek() == b',';
            self.at += usize::from(has_more);
        }
        self.expect(close)
    }

    #[inline(always)]
    pub fn string(&mut self) -> ValueResult<Cow<'a, str>> {
        self.expect(b'"')?;
        let plain = self.plain_run();
        if self.byte() != b'"' {
            return self.unescape(plain.into()).map(Cow::Owned);
        }
        self.at += 1;
        Ok(plain.into())
    }

    /// Whether U+FFFD has taken the place of half a surrogate pair, since this was last asked.
    pub fn has_replaced(&mut self) -> bool {
        std::mem::take(&mut self.has_replaced)
    }

    /// A number of up to 18 digits and nothing else, or else nothing is read.
    #[inline(always)]
    pub fn small_integer(&mut self) -> Option<i64> {
        let (bytes, is_negative) = (self.text.as_bytes(), self.byte() == b'-');
        let start = self.at + usize::from(is_negative);
        let (mut end, mut number) = (start, 0i64);
        while let Some(digit @ b'0'..=b'9') = bytes.get(end) {
            (end, number) = (end + 1, number.wrapping_mul(10).wrapping_add((digit - b'0').into()));
        }
        let is_plain =
            end - start == 1 || ((2..=18).contains(&(end - start)) && bytes[start] != b'0');
        if !is_plain || matches!(bytes.get(end), Some(b'.' | b'e' | b'E')) {
            return None;
        }
        self.at = end;
        Some(if is_negative { -number } else { number })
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

    #[inline]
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
        let (first, start) = (self.peek(), self.at);
        match first {
            b'[' => budget.nested(|it| self.items(|this| this.raw(it).map(drop)))?,
            b'{' => budget.nested(|it| self.members(|this, _| this.raw(it).map(drop)))?,
            _ => _ = self.scalar()?,
        }
        Ok(self.since(start))
    }

    fn cell(&mut self, budget: &mut DecodeBudget) -> ValueResult<Cell<'a>> {
        budget.spend(Cell::WEIGHT)?;
        let (mut items, mut members) = (Vec::new(), Vec::new());
        match self.peek() {
            b'[' => {
                budget
                    .nested(|it| self.items(|this| this.cell(it).map(|item| items.push(item))))?;
                Ok(Cell::List(items))
            }
            b'{' => {
                budget.nested(|it| {
                    self.members(|this, name| {
                        this.cell(it).map(|value| members.push((Cell::text(name), value)))
                    })
                })?;
                Ok(Cell::Object(members))
            }
            _ => self.scalar(),
        }
    }

    /// Up to the next quote, backslash or control character. Looks at eight bytes at a time.
    #[inline(always)]
    fn plain_run(&mut self) -> &'a str {
        const ONES: u64 = u64::MAX / 255;
        let start = self.at;
        while let Some(chunk) = self.text.as_bytes()[self.at..].first_chunk() {
            let word = u64::from_le_bytes(*chunk);
            let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word;
            let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
            let stops = (below(word, 0x20) | equal(b'"') | equal(b'\\')) & (ONES << 7);
            if stops != 0 {
                self.at += stops.trailing_zeros() as usize / 8;
                return self.since(start);
            }
            self.at += chunk.len();
        }
        while !matches!(self.byte(), ..0x20 | b'"' | b'\\') {
            self.at += 1;
        }
        self.since(start)
    }

    #[inline(never)]
    fn unescape(&mut self, mut text: String) -> ValueResult<String> {
        while !self.skip_if(b"\"") {
            self.word("\\")?;
            match b"\"\\/bfnrt".iter().position(|byte| *byte == self.byte()) {
                Some(index) => {
                    self.at += 1;
                    text.push(b"\"\\/\x08\x0c\n\r\t"[index].into());
                }
                None => text.push(self.code_point()?),
            }
            text.push_str(self.plain_run());
        }
        Ok(text)
    }

    /// JavaScript leaves half a surrogate pair where it cuts a string inside an emoji.
    fn code_point(&mut self) -> ValueResult<char> {
        let first = self.code_unit()?;
        let after_first = self.at;
        let second = match first {
            0xd800..0xdc00 if self.skip_if(b"\\") => self.code_unit().ok(),
            _ => None,
        };
        let decoded = char::decode_utf16([first].into_iter().chain(second)).next();
        let decoded = decoded.and_then(Result::ok);
        if decoded.is_none() {
            (self.at, self.has_replaced) = (after_first, true);
        }
        Ok(decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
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
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(self.error()) }
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> ValueResult<()> {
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
        let cell = scanner.cell(&mut budget)?;
        scanner.finish().map(|()| cell)
    }
}

/// Fails unless it is one JSON value.
pub fn check(bytes: &[u8]) -> ValueResult<()> {
    let mut scanner = Scanner::new(bytes)?;
    scanner.raw(&mut DecodeBudget::new())?;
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
