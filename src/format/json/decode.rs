//! JSON text straight into columns.
//!
//! What has no place in them is written to `rest`, in the nesting that it had. In a list there,
//! `null` stands for an item of which nothing is left.

use super::scan::Scanner;
use super::write::write_string;
use crate::format::cell::Time;
use crate::format::shape::Members;
use crate::format::{Allowance, Cell, Checked, Column, Flaw, Shape};

/// Where a shape comes from, which decides what a value of another type is.
#[derive(Clone, Copy, PartialEq)]
pub enum Rigour {
    /// It goes to `rest`. So does an integer beyond 64 bits under any shape.
    Inferred,
    /// It is a flaw. The name of a time's type has its unit, so a number counts as ticks.
    Declared,
    /// It is a flaw, and so is a number in place of a time, as its unit would be a guess.
    JsonSchema,
}

pub fn decode(
    bytes: &[u8],
    (shape, column): (&Shape, &mut Column),
    rigour: Rigour,
    rest: &mut Vec<u8>,
    allowance: &mut Allowance,
) -> Checked<()> {
    let mut scanner = Scanner::new(bytes)?;
    // It must not pass for a tombstone.
    if scanner.peek() == b'n' {
        rest.extend(b"null");
    }
    Walk { rigour, rest, allowance }.value(&mut scanner, shape, column)?;
    scanner.finish()
}

struct Walk<'a> {
    rigour: Rigour,
    rest: &'a mut Vec<u8>,
    allowance: &'a mut Allowance,
}

impl Walk<'_> {
    #[inline(always)]
    fn value(
        &mut self,
        scanner: &mut Scanner<'_>,
        shape: &Shape,
        column: &mut Column,
    ) -> Checked<()> {
        let (first, start) = (scanner.peek(), scanner.position());
        match (shape, first) {
            (_, b'n') => scanner.word("null").map(|()| column.push_null()),
            (Shape::Text, b'"') => scanner.string().map(|text| column.push_bytes(text.as_bytes())),
            (Shape::Flag, b't') => scanner.word("true").map(|()| column.push(1u8)),
            (Shape::Flag, b'f') => scanner.word("false").map(|()| column.push(0u8)),
            (Shape::Int64, _) if let Some(number) = scanner.small_integer() => {
                column.push(number);
                Ok(())
            }
            (Shape::Float64, b'-' | b'0'..=b'9') => {
                let text = scanner.numeral()?;
                match text.parse::<f64>() {
                    Ok(number) if number.abs() < EXACT_INTEGERS => column.push(number),
                    _ => self.scalar(
                        &Cell::from_json(text.as_bytes())?,
                        scanner.since(start),
                        shape,
                        column,
                    )?,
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
    ) -> Checked<()> {
        let start = scanner.position();
        match (shape, scanner.peek()) {
            (Shape::Struct(members), b'{') => self.object(scanner, members, column),
            (Shape::List(item), b'[') => self.list(scanner, item, column),
            (Shape::Map(entry), b'{') => self.map(scanner, &entry[1], column),
            (Shape::Json, _) => {
                scanner.raw(self.allowance).map(|text| column.push_bytes(text.as_bytes()))
            }
            (_, b'{' | b'[') => {
                let text = scanner.raw(self.allowance)?;
                self.scalar(&Cell::from_json(text.as_bytes())?, text, shape, column)
            }
            _ => self.scalar(&scanner.scalar()?, scanner.since(start), shape, column),
        }
    }

    /// A value that its column can only hold rounded is also kept as it was.
    fn scalar(
        &mut self,
        cell: &Cell<'_>,
        text: &str,
        shape: &Shape,
        column: &mut Column,
    ) -> Checked<()> {
        if self.rigour == Rigour::JsonSchema
            && matches!((cell, shape), (Cell::Integer(_) | Cell::Numeral(_), Shape::Time(..)))
        {
            return Err(Flaw::new("is a number, but its schema has a date or a time in a string"));
        }
        let row = column.len();
        match column.push_cell(shape, cell, self.allowance) {
            Ok(()) if !is_rounded(cell, shape) => return Ok(()),
            Ok(()) => {}
            Err(flaw)
                if self.rigour != Rigour::Inferred
                    && !matches!((cell, shape), (Cell::Integer(_), Shape::Int64)) =>
            {
                return Err(flaw);
            }
            Err(_) => {
                column.truncate(row);
                column.push_null();
            }
        }
        self.rest.extend(text.as_bytes());
        Ok(())
    }

    fn object(
        &mut self,
        scanner: &mut Scanner<'_>,
        members: &Members,
        column: &mut Column,
    ) -> Checked<()> {
        let (row, start, mut guess) = (column.len(), self.rest.len(), 0);
        scanner.members(
            #[inline(always)]
            |scanner, name| {
                let mark = self.rest.len();
                match members
                    .find(&name, guess)
                    .filter(|index| column.children[*index].len() == row)
                {
                    Some(index) => {
                        guess = index + 1;
                        let decoded = self.value(
                            scanner,
                            &members.list[index].shape,
                            &mut column.children[index],
                        );
                        decoded.map_err(|flaw| flaw.within(&name))?;
                    }
                    None => self.rest.extend(scanner.raw(self.allowance)?.as_bytes()),
                }
                self.label(start, mark, &name);
                Ok(())
            },
        )?;
        self.close(start, b'}');
        column.close_struct_with_nulls();
        Ok(())
    }

    fn map(
        &mut self,
        scanner: &mut Scanner<'_>,
        shape: &Shape,
        column: &mut Column,
    ) -> Checked<()> {
        let (start, weight) = (self.rest.len(), column.item_weight());
        scanner.members(|scanner, name| {
            let mark = self.rest.len();
            self.allowance.spend(weight)?;
            column.children[0].push_bytes(name.as_bytes());
            self.value(scanner, shape, &mut column.children[1])
                .map_err(|flaw| flaw.within(&name))?;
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
    ) -> Checked<()> {
        let (start, weight, mut whole_items) = (self.rest.len(), column.item_weight(), 0);
        scanner.items(|scanner| {
            let mark = self.rest.len();
            self.allowance.spend(weight)?;
            self.value(scanner, shape, &mut column.children[0])?;
            if self.rest.len() == mark {
                whole_items += 1;
            } else {
                let opening =
                    [if mark == start { "[" } else { "," }, &"null,".repeat(whole_items)].concat();
                self.rest.splice(mark..mark, opening.into_bytes());
                whole_items = 0;
            }
            Ok(())
        })?;
        self.close(start, b']');
        column.close_list();
        Ok(())
    }

    /// Puts the name before what a member has left since `mark`. Its object began at `start`.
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

    fn close(&mut self, start: usize, bracket: u8) {
        self.rest.extend((self.rest.len() > start).then_some(bracket));
    }
}

/// Below this, a float holds every integer.
const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

fn is_rounded(cell: &Cell<'_>, shape: &Shape) -> bool {
    match (cell, shape) {
        (Cell::Integer(number), Shape::Float64) => number.unsigned_abs() >= EXACT_INTEGERS as u128,
        (Cell::Integer(number), Shape::Float32) => *number as f32 as i128 != *number,
        (Cell::Numeral(text), Shape::Float32 | Shape::Float64) => !text.contains(['.', 'e', 'E']),
        (Cell::Bytes(_), Shape::Time(clock, tick)) => cell
            .to_text()
            .and_then(|text| Time::parse(*clock, text))
            .is_some_and(|time| time.nanos % i128::from(*tick) != 0),
        _ => false,
    }
}
