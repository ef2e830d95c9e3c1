//! Decoding JSON text straight into columns.
//!
//! The parts that the columns cannot hold are written to `rest`, as [`Cell::split_off`] would
//! return them. A value that does not fit its column is an error, for which the decoder may widen
//! the column.

use super::in_order::{Stop, decode_scalars};
use super::scan::Scanner;
use super::write::write_string;
use crate::format::cell::{Time, surely_holds_digits};
use crate::format::shape::Members;
use crate::format::{Cell, Column, DecodeBudget, Member, Shape, ValueError, ValueResult};

/// Where a shape comes from, which decides what fits it.
#[derive(Clone, Copy, PartialEq)]
pub enum SchemaOrigin {
    /// Inferred from other records. While there is room for more columns, a field without a column
    /// is an error.
    Inferred { has_room: bool },
    /// Declared in a block of types. A time type's name states its unit, so a number is read in
    /// that unit.
    Declared,
    /// Taken from a JSON Schema. A number in place of a time is an error, as its unit would be a
    /// guess.
    JsonSchema,
}

/// `unused` says which of the outermost fields are only checked, and get a null in their columns.
pub fn decode(
    bytes: &[u8],
    (shape, column): (&Shape, &mut Column),
    (origin, unused): (SchemaOrigin, &[bool]),
    rest: &mut Vec<u8>,
    budget: &mut DecodeBudget,
) -> ValueResult<()> {
    let (rows, rest_length) = (column.len(), rest.len());
    let mut walk = Walk { origin, rest, budget, has_repeats: false };
    walk.record(bytes, shape, unused, column)?;
    if walk.has_repeats {
        column.truncate(rows);
        walk.rest.truncate(rest_length);
        walk.record_with_repeats(bytes, shape, unused, column)?;
    }
    Ok(())
}

struct Walk<'a> {
    origin: SchemaOrigin,
    rest: &'a mut Vec<u8>,
    budget: &'a mut DecodeBudget,
    /// Whether an object has had a field twice. Its column then has the wrong one of the values.
    has_repeats: bool,
}

impl Walk<'_> {
    fn record(
        &mut self,
        bytes: &[u8],
        shape: &Shape,
        unused: &[bool],
        column: &mut Column,
    ) -> ValueResult<()> {
        let mut scanner = Scanner::new(bytes)?;
        let is_stray =
            matches!((self.origin, shape), (SchemaOrigin::Inferred { .. }, Shape::Struct(_)));
        match scanner.peek() {
            // These go to the rest whole: `null`, which must not pass for a tombstone, and a value
            // that is not an object when the columns are an object's fields.
            first if first == b'n' || (is_stray && first != b'{') => {
                self.rest.extend(scanner.raw(self.budget)?.as_bytes());
                column.push_null();
            }
            b'{' if let Shape::Struct(members) = shape => {
                self.object(&mut scanner, members, unused, column)?
            }
            _ => self.value(&mut scanner, shape, column)?,
        }
        scanner.finish()
    }

    /// Gives the columns the last value of each field, and the rest all values of a repeated one.
    #[cold]
    fn record_with_repeats(
        &mut self,
        bytes: &[u8],
        shape: &Shape,
        unused: &[bool],
        column: &mut Column,
    ) -> ValueResult<()> {
        let mut whole = verbatim(bytes)?;
        if let (Cell::Object(fields), Shape::Struct(members)) = (&mut whole, shape) {
            fields.retain(|(name, _)| {
                let index = name.to_text().and_then(|name| members.find(name, 0));
                index.and_then(|it| unused.get(it)) != Some(&true)
            });
        }
        let (mut last_values, mut text, start) = (whole.clone(), Vec::new(), self.rest.len());
        last_values.drop_repeats();
        last_values.write_json(&mut text);
        self.record(&text, shape, unused, column)?;
        let left = self.rest.split_off(start);
        let left = (!left.is_empty()).then(|| verbatim(&left)).transpose()?;
        if let Some(rest) = whole.add_repeats_to(left) {
            rest.write_json(self.rest);
        }
        Ok(())
    }

    #[inline(always)]
    fn value(
        &mut self,
        scanner: &mut Scanner<'_>,
        shape: &Shape,
        column: &mut Column,
    ) -> ValueResult<()> {
        let (first, start) = (scanner.peek(), scanner.position());
        match (shape, first) {
            (_, b'n') => scanner.word("null").map(|()| column.push_null()),
            (Shape::Text | Shape::Mixed, b'"') => {
                if column.push_with(
                    #[inline(always)]
                    |bytes| scanner.append_string(bytes),
                )? {
                    self.rest.extend(scanner.since(start).as_bytes());
                }
                Ok(())
            }
            (Shape::Flag, b't') => scanner.word("true").map(|()| column.push(1u8)),
            (Shape::Flag, b'f') => scanner.word("false").map(|()| column.push(0u8)),
            (Shape::Int64, _) if let Some(number) = scanner.small_integer() => {
                column.push(number);
                Ok(())
            }
            (Shape::Float64, _) if let Some(number) = scanner.small_decimal() => {
                column.push(number);
                Ok(())
            }
            (Shape::Float64, b'-' | b'0'..=b'9') if !scanner.is_at_negative_infinity() => {
                let text = scanner.numeral()?;
                match text.parse::<f64>() {
                    Ok(number) if surely_holds_digits(number, text) => column.push(number),
                    _ => self.scalar(&Cell::from_json(text.as_bytes())?, text, shape, column)?,
                }
                Ok(())
            }
            _ => self.other(scanner, shape, column),
        }
    }

    fn other(
        &mut self,
        scanner: &mut Scanner<'_>,
        shape: &Shape,
        column: &mut Column,
    ) -> ValueResult<()> {
        let start = scanner.position();
        match (shape, scanner.peek()) {
            (Shape::Struct(members), b'{') => self.object(scanner, members, &[], column),
            (Shape::List(item), b'[') => self.list(scanner, item, column),
            (Shape::Map(entry), b'{') => self.map(scanner, &entry[1], column),
            (Shape::Json, _) => {
                scanner.raw(self.budget).map(|text| column.push_bytes(text.as_bytes()))
            }
            (Shape::Mixed, _) => {
                let text = scanner.raw(self.budget)?.as_bytes();
                column.push_bytes(text);
                self.rest.extend(text);
                Ok(())
            }
            (_, b'{' | b'[') => {
                let text = scanner.raw(self.budget)?;
                self.scalar(&Cell::from_json(text.as_bytes())?, text, shape, column)
            }
            _ => self.scalar(&scanner.scalar()?, scanner.since(start), shape, column),
        }
    }

    /// Appends a scalar. `text` is the cell's original JSON.
    fn scalar(
        &mut self,
        cell: &Cell<'_>,
        text: &str,
        shape: &Shape,
        column: &mut Column,
    ) -> ValueResult<()> {
        match (cell, shape, self.origin) {
            (Cell::Bytes(_), &Shape::Time(clock, tick), _) => {
                let Time { nanos, .. } = cell.to_time(clock).ok_or_else(|| cell.mistyped(shape))?;
                let ticks = nanos.div_euclid(tick.into());
                if ticks * i128::from(tick) != nanos {
                    self.rest.extend(text.as_bytes());
                }
                let pushed =
                    ticks.try_into().ok().and_then(|it| column.push_ticks(it, clock, tick));
                pushed.ok_or_else(|| cell.mistyped(shape))
            }
            (Cell::Integer(_) | Cell::Numeral(_), Shape::Time(..), SchemaOrigin::JsonSchema) => {
                Err(number_for_time())
            }
            (_, _, SchemaOrigin::Inferred { .. }) if !shape.is_inferred_from(cell) => {
                Err(cell.mistyped(shape))
            }
            _ => column.push_cell(shape, cell, self.budget),
        }
    }

    fn object(
        &mut self,
        scanner: &mut Scanner<'_>,
        members: &Members,
        unused: &[bool],
        column: &mut Column,
    ) -> ValueResult<()> {
        let (row, start) = (column.len(), self.rest.len());
        // No member from `next` on has a value in this row yet. `filled` counts those that have.
        let (mut next, mut filled, mut has_more) = (0, 0, scanner.open(b'}'));
        let mut is_in_order = true;
        while has_more {
            let mut stop = Stop::BeforeName;
            // Absent members leave the order intact, but after one from further back it is given up.
            if is_in_order {
                let (length, count, reached) =
                    decode_scalars(scanner.rest(), (members, unused), &mut column.children, next);
                scanner.advance(length);
                (next, filled, stop) = (next + count, filled + count, reached);
            }
            let index = match stop {
                Stop::BeforeName => self.find_member(scanner, members, next, start)?,
                Stop::BeforeValue => Some(next),
                Stop::AfterValue => None,
            };
            if let Some(index) = index {
                let (Member { name, shape, .. }, child) =
                    (&members.list[index], &mut column.children[index]);
                if child.len() > row {
                    self.has_repeats = true;
                    scanner.skip_value(self.budget)?;
                } else {
                    let mark = self.rest.len();
                    match unused.get(index) {
                        Some(true) => {
                            scanner.skip_value(self.budget).map(|()| child.push_untyped())
                        }
                        _ => self.value(scanner, shape, child),
                    }
                    .map_err(|error| error.within(name))?;
                    self.label(start, mark, name);
                    is_in_order &= index >= next;
                    (next, filled) = (next.max(index + 1), filled + 1);
                }
            }
            has_more = scanner.has_more();
        }
        scanner.expect(b'}')?;
        self.close(start, b'}');
        if filled == members.list.len() {
            column.close_struct()
        } else {
            column.close_struct_with_nulls()
        }
        Ok(())
    }

    /// Reads a name that was not the expected one. A member without a column is dealt with here.
    #[inline(always)]
    fn find_member(
        &mut self,
        scanner: &mut Scanner<'_>,
        members: &Members,
        guess: usize,
        start: usize,
    ) -> ValueResult<Option<usize>> {
        let name = scanner.name()?;
        match members.find(&name, guess) {
            None if self.origin == (SchemaOrigin::Inferred { has_room: true })
                && members.has_room_for(&name) =>
            {
                Err(ValueError::new("has no column").within(&name))
            }
            None => self.leave_to_rest(scanner, start, &name).map(|()| None),
            found => Ok(found),
        }
    }

    #[inline(never)]
    fn leave_to_rest(
        &mut self,
        scanner: &mut Scanner<'_>,
        start: usize,
        name: &str,
    ) -> ValueResult<()> {
        let mark = self.rest.len();
        self.rest.extend(scanner.raw(self.budget)?.as_bytes());
        self.label(start, mark, name);
        Ok(())
    }

    fn map(
        &mut self,
        scanner: &mut Scanner<'_>,
        shape: &Shape,
        column: &mut Column,
    ) -> ValueResult<()> {
        let (start, weight) = (self.rest.len(), column.item_weight());
        scanner.members(|scanner, name| {
            let mark = self.rest.len();
            self.budget.spend(weight)?;
            column.children[0].push_bytes(name.as_bytes());
            self.value(scanner, shape, &mut column.children[1])
                .map_err(|error| error.within(&name))?;
            self.label(start, mark, &name);
            Ok(())
        })?;
        self.close(start, b'}');
        column.close_map()
    }

    fn list(
        &mut self,
        scanner: &mut Scanner<'_>,
        shape: &Shape,
        column: &mut Column,
    ) -> ValueResult<()> {
        let (start, weight, mut whole_items) = (self.rest.len(), column.item_weight(), 0);
        scanner.items(
            #[inline(always)]
            |scanner| {
                let mark = self.rest.len();
                self.budget.spend(weight)?;
                self.value(scanner, shape, &mut column.children[0])?;
                if self.rest.len() == mark {
                    whole_items += 1;
                } else {
                    let opening =
                        [if mark == start { "[" } else { "," }, &"null,".repeat(whole_items)]
                            .concat();
                    self.rest.splice(mark..mark, opening.into_bytes());
                    whole_items = 0;
                }
                Ok(())
            },
        )?;
        self.close(start, b']');
        column.close_list();
        Ok(())
    }

    /// Inserts a member's name before whatever the member has written to the rest since `mark`. The
    /// rest of the enclosing object begins at `start`.
    #[inline(always)]
    fn label(&mut self, start: usize, mark: usize, name: &str) {
        if self.rest.len() > mark {
            let end = self.rest.len();
            self.rest.push(if mark == start { b'{' } else { b',' });
            write_string(name, self.rest);
            self.rest.push(b':');
            self.rest[mark..].rotate_left(end - mark);
        }
    }

    #[inline(always)]
    fn close(&mut self, start: usize, bracket: u8) {
        if self.rest.len() > start {
            self.rest.push(bracket);
        }
    }
}

/// Reads checked JSON in order to write it again. Each scalar but null is held as a numeral, which is
/// written as it was read, so that `NaN` and half a surrogate pair stay as they are.
fn verbatim(json: &[u8]) -> ValueResult<Cell<'_>> {
    fn scalar<'a>(scanner: &mut Scanner<'a>) -> ValueResult<Cell<'a>> {
        let text = scanner.raw(&mut DecodeBudget::new())?;
        Ok(if text == "null" { Cell::Null } else { Cell::Numeral(text) })
    }
    Scanner::new(json)?.cell(scalar, &mut DecodeBudget::new())
}

pub fn number_for_time() -> ValueError {
    ValueError::new("is a number, but its schema has a date or a time in a string")
}
