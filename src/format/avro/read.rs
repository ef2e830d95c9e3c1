//! Reading Avro's binary encoding: its primitives, and any value as a cell.

use std::borrow::Cow;

use super::schema::{DURATION_PARTS, Id, Schema, Type};

use crate::format::framing::{Cursor, uuid_text};
use crate::format::logical::read_zoned;
use crate::format::{Cell, DecodeBudget, ValueError, ValueResult};

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub(super) fn int(&mut self) -> ValueResult<i32> {
        self.zigzag()?.try_into().map_err(|_| ValueError::new("is too large for an int"))
    }

    #[inline(always)]
    pub(super) fn boolean(&mut self) -> ValueResult<u8> {
        match self.array()? {
            [flag @ (0 | 1)] => Ok(flag),
            _ => Err(ValueError::new("is not a boolean")),
        }
    }

    /// Reads length-prefixed bytes. A negative length is treated as a huge one, and so fails.
    #[inline(always)]
    pub(super) fn prefixed(&mut self) -> ValueResult<&'a [u8]> {
        let length = self.zigzag()?;
        self.take(length as u64)
    }

    /// Reads an index, and returns that branch of a union or that symbol of an enum.
    #[inline(always)]
    pub(super) fn choice<'b, T>(&mut self, among: &'b [T]) -> ValueResult<&'b T> {
        let index = usize::try_from(self.zigzag()?).ok();
        index
            .and_then(|index| among.get(index))
            .ok_or_else(|| ValueError::new("has an index beyond its union or enum"))
    }

    /// Reads the blocks of an array or a map, calling `item` to read each item. Each item is
    /// charged `weight` bytes, the least that it takes once decoded.
    #[inline(always)]
    pub(super) fn blocks(
        &mut self,
        weight: usize,
        budget: &mut DecodeBudget,
        mut item: impl FnMut(&mut Self, &mut DecodeBudget) -> ValueResult<()>,
    ) -> ValueResult<()> {
        loop {
            let count = match self.zigzag()? {
                0 => return Ok(()),
                count @ 1.. => count as u64,
                // A negative count is followed by the block's size in bytes.
                count => self.zigzag().map(|_| count.unsigned_abs())?,
            };
            budget.spend(usize::try_from(count).unwrap_or(usize::MAX).saturating_mul(weight))?;
            (0..count).try_for_each(|_| item(self, budget))?;
        }
    }

    fn sized(&mut self, size: Option<usize>) -> ValueResult<&'a [u8]> {
        match size {
            Some(size) => self.take(size as u64),
            None => self.prefixed(),
        }
    }

    fn text(&mut self) -> ValueResult<Cell<'a>> {
        str::from_utf8(self.prefixed()?)
            .map(Cell::text)
            .map_err(|_| ValueError::new("is not UTF-8"))
    }
}

impl Schema {
    pub(super) fn read<'a>(
        &'a self,
        id: Id,
        input: &mut Cursor<'a>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<Cell<'a>> {
        let kind = self.get(id);
        Ok(match kind {
            Type::Null => Cell::Null,
            Type::Boolean => Cell::Flag(input.boolean()? == 1),
            Type::Int => Cell::Integer(input.int()?.into()),
            Type::Long => Cell::Integer(input.zigzag()?.into()),
            Type::Float => Cell::Single(f32::from_le_bytes(input.array()?)),
            Type::Double => Cell::Double(f64::from_le_bytes(input.array()?)),
            Type::Time(clock, tick) => Cell::of_ticks(*clock, input.zigzag()?, *tick),
            Type::String | Type::Json | Type::Mixed => input.text()?,
            Type::Zoned(clock) => {
                let text = input.text()?;
                read_zoned(*clock, text.to_text().unwrap_or_default()).unwrap_or(text)
            }
            Type::VariableDecimal => {
                let scale = input.int()?.try_into().map_err(|_| too_large())?;
                Cell::decimal_from_bytes(input.prefixed()?, scale).ok_or_else(too_large)?
            }
            Type::Bytes(size) | Type::Decimal { size, .. } => {
                wrapped(kind, input.sized(*size)?.into())?
            }
            Type::Uuid => wrapped(kind, input.take(16)?.into())?,
            Type::Duration => wrapped(kind, input.take(12)?.into())?,
            Type::Enum { symbols, .. } => {
                let symbol = input.choice(symbols)?;
                budget.spend(symbol.len()).map(|()| Cell::text(symbol))?
            }
            Type::Union(branches) => {
                let id = *input.choice(branches)?;
                match self.read(id, input, budget)? {
                    cell if cell == Cell::Null || self.choices(branches).nth(1).is_none() => cell,
                    cell => {
                        let is_ambiguous = self.is_object(id)
                            && branches.iter().any(|it| *it != id && self.is_object(*it));
                        Cell::Branch {
                            name: self.branch_name(branches, id),
                            value: cell.into(),
                            is_ambiguous,
                        }
                    }
                }
            }
            _ => budget.nested(|budget| self.read_parts(kind, input, budget))?,
        })
    }

    fn read_parts<'a>(
        &'a self,
        kind: &'a Type,
        input: &mut Cursor<'a>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<Cell<'a>> {
        let (mut items, mut members) = (Vec::new(), Vec::new());
        match kind {
            Type::Array(item) => {
                input.blocks(Cell::WEIGHT, budget, |input, it| {
                    self.read(*item, input, it).map(|cell| items.push(cell))
                })?;
                return Ok(Cell::List(items));
            }
            Type::Map(value) => input.blocks(2 * Cell::WEIGHT, budget, |input, budget| {
                members.push((input.text()?, self.read(*value, input, budget)?));
                Ok(())
            })?,
            Type::Record(fields) => {
                for field in fields {
                    budget.spend(2 * Cell::WEIGHT + field.name.len())?;
                    let value =
                        self.read(field.of, input, budget).map_err(|it| it.within(&field.name))?;
                    members.push((Cell::text(&field.name), value));
                }
            }
            _ => unreachable!("`read` takes the types that have no parts"),
        }
        Ok(Cell::Object(members))
    }
}

fn too_large() -> ValueError {
    ValueError::new("is a decimal of more than 76 digits")
}

/// Interprets the bytes as a value of the type: a decimal, a UUID, a duration or plain bytes.
pub fn wrapped<'a>(kind: &Type, bytes: Cow<'a, [u8]>) -> ValueResult<Cell<'a>> {
    Ok(match kind {
        Type::Decimal { scale, .. } => {
            Cell::decimal_from_bytes(&bytes, *scale).ok_or_else(too_large)?
        }
        Type::Uuid => Cell::text(uuid_text(Cursor(&bytes).array()?)),
        Type::Duration => {
            let parts =
                bytes.as_chunks().0.iter().map(|it| Cell::Integer(u32::from_le_bytes(*it).into()));
            Cell::Object(DURATION_PARTS.into_iter().map(Cell::text).zip(parts).collect())
        }
        _ => Cell::Bytes(bytes),
    })
}
