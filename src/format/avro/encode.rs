//! Writing cells in Avro's binary encoding.

use arrow_buffer::i256;

use super::schema::{DURATION_PARTS, Field, Id, Schema, Type};
use crate::format::cell::{Clock, MILLI, Time, present};
use crate::format::framing::{parse_uuid, write_zigzag};
use crate::format::logical::write_zoned;
use crate::format::{Cell, DecodeBudget, Shape, ValueError, ValueResult};

type Members<'a> = [(Cell<'a>, Cell<'a>)];

impl Schema {
    pub fn encode(&self, cell: &Cell<'_>, is_framed: bool, out: &mut Vec<u8>) -> ValueResult<()> {
        match self.get(self.root) {
            Type::Bytes(None) if is_framed => {
                cell.to_bytes().map(|it| out.extend(&*it)).ok_or_else(|| cell.mistyped("bytes"))
            }
            _ => self.write(self.root, cell, out, &mut DecodeBudget::new()),
        }
    }

    fn write(
        &self,
        id: Id,
        given: &Cell<'_>,
        out: &mut Vec<u8>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        // Spending budget here also bounds the search for a branch among nested unions.
        budget.spend(Cell::WEIGHT)?;
        let cell = given.without_branch();
        match (self.get(id), cell) {
            (Type::Union(branches), _) => self.write_union(branches, given, out, budget),
            (Type::Record(fields), Cell::Object(members)) => {
                budget.nested(|it| self.write_record(fields, members, out, it))
            }
            (Type::Array(of), Cell::List(items)) => budget.nested(|budget| {
                write_block(items.iter(), out, |item, out| self.write(*of, item, out, budget))
            }),
            (Type::Map(of), Cell::Object(entries)) => budget.nested(|budget| {
                write_block(present(entries), out, |(key, value), out| {
                    let key = key.to_text().map_or_else(|| key.to_string(), String::from);
                    write_sized(key.as_bytes(), None, out);
                    self.write(*of, value, out, budget).map_err(|error| error.within(&key))
                })
            }),
            (&Type::Time(clock @ Clock::TimeOfDay, tick), _)
                if !self.unbounded_times.contains(&id)
                    && cell
                        .to_ticks(clock, tick)
                        .is_some_and(|it| !Time::is_in_range(clock, it, tick)) =>
            {
                Err(ValueError::new("is a time beyond the range of its type"))
            }
            // The error names the unit, since a time with finer digits does not fit.
            (kind @ &Type::Time(clock, tick), _) => {
                write_scalar(kind, cell, out).ok_or_else(|| cell.mistyped(Shape::Time(clock, tick)))
            }
            (kind, _) => write_scalar(kind, cell, out).ok_or_else(|| cell.mistyped(self.name(id))),
        }
    }

    /// Writes a record. A null in a field that is not nullable counts as absent and gets the
    /// default, because a column cannot tell null from absent.
    fn write_record(
        &self,
        fields: &[Field],
        members: &Members<'_>,
        out: &mut Vec<u8>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        let mut taken = 0;
        for (index, field) in fields.iter().enumerate() {
            let is_it = |(name, _): &&(Cell<'_>, _)| name.is(&field.name);
            let given = members
                .get(index)
                .filter(is_it)
                .or_else(|| members.iter().find(is_it))
                .map(|(_, value)| value);
            taken += usize::from(given.is_some());
            let outcome = match given {
                Some(value) if !value.is_null_or_absent() => {
                    self.write(field.of, value, out, budget)
                }
                Some(_) if self.is_nullable(field.of) => {
                    self.write(field.of, &Cell::Null, out, budget)
                }
                _ => {
                    self.write(field.of, &self.default_of(field).unwrap_or(Cell::Null), out, budget)
                }
            };
            outcome.map_err(|error| error.within(&field.name))?;
        }
        let is_stray = |(name, value): &&(Cell<'_>, Cell<'_>)| {
            !value.is_null_or_absent() && !fields.iter().any(|it| name.is(&it.name))
        };
        match members.iter().take_while(|_| taken < members.len()).find(is_stray) {
            Some((name, _)) => {
                Err(ValueError::new("is not in the schema").within(&name.to_string()))
            }
            None => Ok(()),
        }
    }

    fn is_nullable(&self, id: Id) -> bool {
        matches!(self.get(id), Type::Union(branches) if self.choices(branches).count() < branches.len())
    }

    /// Writes the branch that the cell names, or else the first branch that fits. The cell may also
    /// name its branch as Avro's JSON encoding does, by wrapping the value in an object.
    fn write_union(
        &self,
        branches: &[Id],
        cell: &Cell<'_>,
        out: &mut Vec<u8>,
        budget: &mut DecodeBudget,
    ) -> ValueResult<()> {
        let index_of = |name: &str| {
            branches
                .iter()
                .position(|id| self.name(*id) == name || self.branch_name(branches, *id) == name)
        };
        let named = if let Cell::Branch { name, .. } = cell {
            index_of(name).map(|index| (index, cell))
        } else {
            None
        };
        let unwrapped = match cell {
            Cell::Object(members) if present(members).count() == 1 => {
                present(members).find_map(|(name, value)| Some((index_of(name.to_text()?)?, value)))
            }
            _ => None,
        };
        // An object with absent fields is more likely a record, whose only value is in a field that is
        // named like a branch. So it is taken for a wrapper only if nothing else fits.
        let has_one_field = matches!(cell, Cell::Object(members) if members.len() == 1);
        let is_null = *cell == Cell::Null;
        let mut others = Vec::from_iter(
            (0..branches.len())
                .filter(|it| matches!(self.get(branches[*it]), Type::Null) == is_null),
        );
        // Floats are tried last, as they would round a value that a later branch holds exactly.
        others.sort_by_key(|index| match self.get(branches[*index]) {
            Type::Float => 2,
            Type::Double => 1,
            _ => 0,
        });
        let (start, mut first_error) = (out.len(), None);
        for (index, value) in named
            .or(unwrapped.filter(|(index, _)| has_one_field && self.is_object(branches[*index])))
            .into_iter()
            .chain(others.into_iter().map(|index| (index, cell)))
            .chain(unwrapped)
        {
            write_zigzag(index as i64, out);
            match self.write(branches[index], value, out, budget) {
                Ok(()) => return Ok(()),
                Err(error) => _ = first_error.get_or_insert(error),
            }
            out.truncate(start);
        }
        Err(first_error.unwrap_or_else(|| cell.mistyped("union")))
    }
}

pub(super) fn write_scalar(kind: &Type, cell: &Cell<'_>, out: &mut Vec<u8>) -> Option<()> {
    match kind {
        Type::Null if *cell == Cell::Null => {}
        Type::Boolean => out.push(cell.to_flag()?.into()),
        Type::Int => write_zigzag(cell.to_integer::<i32>()?.into(), out),
        Type::Long => write_zigzag(
            if let Cell::Time(time) = cell {
                time.ticks().try_into().ok()?
            } else {
                cell.to_integer()?
            },
            out,
        ),
        Type::Float => out.extend(cell.to_single()?.to_le_bytes()),
        Type::Double => out.extend(cell.to_double()?.to_le_bytes()),
        Type::Time(clock @ Clock::Date, tick)
        | Type::Time(clock @ Clock::TimeOfDay, tick @ MILLI) => {
            write_zigzag(i32::try_from(cell.to_ticks(*clock, *tick)?).ok()?.into(), out)
        }
        Type::Time(clock, tick) => write_zigzag(cell.to_ticks(*clock, *tick)?, out),
        Type::String => write_sized(cell.to_text()?.as_bytes(), None, out)?,
        Type::Json | Type::Mixed => {
            let mut text = Vec::new();
            match kind {
                Type::Mixed => cell.write_bare(&mut text),
                _ => cell.write_json(&mut text),
            }
            write_sized(&text, None, out)?;
        }
        Type::Zoned(clock) => write_sized(write_zoned(*clock, cell)?.as_bytes(), None, out)?,
        Type::VariableDecimal => {
            let (digits, scale) = cell.to_own_decimal()?;
            write_zigzag(scale.into(), out);
            write_decimal(digits, None, out)?;
        }
        Type::Bytes(size) => write_sized(&cell.to_bytes()?, *size, out)?,
        Type::Decimal { size, precision, scale } => {
            write_decimal(cell.to_decimal(*precision, *scale)?, *size, out)?
        }
        Type::Uuid => out.extend(parse_uuid(cell.to_text()?)?),
        Type::Duration
            if let Cell::Object(members) = cell
                && members.len() == DURATION_PARTS.len() =>
        {
            for part in DURATION_PARTS {
                out.extend(
                    members
                        .iter()
                        .find(|(name, _)| name.is(part))?
                        .1
                        .to_integer::<u32>()?
                        .to_le_bytes(),
                );
            }
        }
        Type::Enum { symbols, .. } => {
            write_zigzag(symbols.iter().position(|it| cell.is(it))? as i64, out)
        }
        _ => return None,
    }
    Some(())
}

fn write_decimal(digits: i256, size: Option<usize>, out: &mut Vec<u8>) -> Option<()> {
    let (bytes, sign) =
        (Cell::decimal_to_bytes(digits), if digits.is_negative() { 0xff } else { 0 });
    let padding = size
        .map_or(Some(0), |size| size.checked_sub(bytes.len()))
        .filter(|it| *it <= u16::MAX.into())?;
    out.resize(out.len() + padding, sign);
    write_sized(&bytes, size.map(|_| bytes.len()), out)
}

pub(super) fn write_sized(bytes: &[u8], size: Option<usize>, out: &mut Vec<u8>) -> Option<()> {
    match size {
        None => write_zigzag(bytes.len() as i64, out),
        Some(size) if size != bytes.len() => return None,
        Some(_) => {}
    }
    out.extend(bytes);
    Some(())
}

fn write_block<T>(
    mut items: impl Iterator<Item = T> + Clone,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> ValueResult<()>,
) -> ValueResult<()> {
    let count = items.clone().count();
    if count > 0 {
        write_zigzag(count as i64, out);
    }
    items.try_for_each(|item| write(item, out))?;
    out.push(0);
    Ok(())
}
