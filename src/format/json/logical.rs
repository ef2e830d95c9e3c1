//! Converting between JSON records that have Connect's logical types and their columns' values.

use super::decode::number_for_time;
use crate::format::logical::Logical;
use crate::format::{Cell, Shape, ValueResult};

pub fn read_logical(cell: &mut Cell<'_>, written: &Shape) -> ValueResult<()> {
    convert(cell, written, &|logical, cell| logical.read_json(cell))
}

pub fn write_logical(cell: &mut Cell<'_>, written: &Shape) -> ValueResult<()> {
    convert(cell, written, &|logical, cell| logical.write_json(cell))
}

fn convert<'a>(
    cell: &mut Cell<'a>,
    written: &Shape,
    change: &impl Fn(Logical, &Cell<'a>) -> Option<Cell<'a>>,
) -> ValueResult<()> {
    match (&mut *cell, written) {
        (Cell::Null | Cell::Absent, _) => {}
        (_, Shape::Logical(logical)) => {
            *cell = change(*logical, cell).ok_or_else(|| cell.mistyped(written))?
        }
        (Cell::Integer(_) | Cell::Numeral(_), Shape::Time(..)) => return Err(number_for_time()),
        (Cell::Object(fields), Shape::Struct(members)) => {
            for (guess, (name, value)) in fields.iter_mut().enumerate() {
                let name = name.to_text().unwrap_or_default();
                if let Some(index) = members.find(name, guess) {
                    convert(value, &members.list[index].shape, change)
                        .map_err(|error| error.within(name))?;
                }
            }
        }
        (Cell::Object(entries), Shape::Map(entry)) => {
            entries.iter_mut().try_for_each(|(_, value)| convert(value, &entry[1], change))?
        }
        (Cell::List(items), Shape::List(item)) => {
            items.iter_mut().try_for_each(|it| convert(it, item, change))?
        }
        _ => {}
    }
    Ok(())
}
