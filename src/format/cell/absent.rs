//! Telling a record's own nulls from the fields that it lacks. A struct column has a null for every
//! key that only other records had, and a map that is written from it must not gain those keys.

use std::collections::HashMap;

use super::Cell;
use crate::format::Shape;

impl Cell<'_> {
    /// Makes each null field of a struct of `column` absent. Returns whether there was any.
    pub fn mark_absent(&mut self, column: &Shape) -> bool {
        let mut has_any = false;
        match (self, column) {
            (Self::Object(fields), Shape::Struct(members)) => {
                for (guess, (name, value)) in fields.iter_mut().enumerate() {
                    // A field without a column comes from the rest, which has only the record's own.
                    let Some(index) = name.to_text().and_then(|it| members.find(it, guess)) else {
                        continue;
                    };
                    if *value == Self::Null {
                        (*value, has_any) = (Self::Absent, true);
                    } else {
                        has_any |= value.mark_absent(&members.list[index].shape);
                    }
                }
            }
            (Self::Object(entries), Shape::Map(entry)) => {
                entries.iter_mut().for_each(|(_, it)| has_any |= it.mark_absent(&entry[1]))
            }
            (Self::List(items), Shape::List(item)) => {
                items.iter_mut().for_each(|it| has_any |= it.mark_absent(item))
            }
            _ => {}
        }
        has_any
    }

    /// Makes an absent field null again if it is in `original`, the JSON that the value was decoded
    /// from.
    pub fn restore_nulls(&mut self, original: &Cell<'_>) {
        match (&mut *self, original) {
            (Self::Absent, _) => *self = Self::Null,
            (Self::Object(fields), Cell::Object(originals)) => {
                let originals: HashMap<_, _> =
                    originals.iter().map(|(name, it)| (name.to_text(), it)).collect();
                for (name, value) in fields {
                    if let Some(original) = originals.get(&name.to_text()) {
                        value.restore_nulls(original);
                    }
                }
            }
            (Self::List(items), Cell::List(originals)) => items
                .iter_mut()
                .zip(originals)
                .for_each(|(it, original)| it.restore_nulls(original)),
            _ => {}
        }
    }
}

/// The members of an object that are not absent.
pub fn present<'a, 'b>(
    members: &'a [(Cell<'b>, Cell<'b>)],
) -> impl Iterator<Item = &'a (Cell<'b>, Cell<'b>)> + Clone {
    members.iter().filter(|(_, value)| !matches!(value, Cell::Absent))
}
