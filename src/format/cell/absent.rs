//! Writing a struct as a map. A struct has a null for every key that only other records had, and the
//! map must not gain those keys.

use std::collections::HashMap;

use super::Cell;
use crate::format::Shape;

impl Cell<'_> {
    /// Removes the null fields of each struct of `column` that `target` has as a map. A null stays
    /// if it is also in `original`, the JSON that the value was decoded from.
    pub fn drop_absent_entries(
        &mut self,
        column: &Shape,
        target: &Shape,
        original: Option<&Cell<'_>>,
    ) {
        match (&mut *self, column, target) {
            (Self::Object(_) | Self::List(_), _, Shape::Union(branches)) => {
                // An object may be meant for a branch that is a record, which needs its nulls.
                let shapes = || branches.list.iter().map(|it| &it.shape);
                if !shapes().any(|it| matches!(it, Shape::Struct(_))) {
                    shapes().for_each(|it| self.drop_absent_entries(column, it, original));
                }
            }
            (Self::Object(fields), ..) => {
                let original_fields: HashMap<_, _> = match original {
                    Some(Cell::Object(it)) => {
                        it.iter().map(|(name, it)| (name.to_text(), it)).collect()
                    }
                    _ => HashMap::new(),
                };
                let becomes_map = matches!((column, target), (Shape::Struct(_), Shape::Map(_)));
                fields.retain_mut(|(name, value)| {
                    let Some((column, target)) = field_of(column, name).zip(field_of(target, name))
                    else {
                        return true;
                    };
                    let original = original_fields.get(&name.to_text()).copied();
                    value.drop_absent_entries(column, target, original);
                    !(becomes_map && *value == Self::Null && original.is_none())
                });
            }
            (Self::List(items), Shape::List(column), Shape::List(target)) => {
                let original_items = match original {
                    Some(Cell::List(it)) => &it[..],
                    _ => &[],
                };
                for (index, item) in items.iter_mut().enumerate() {
                    item.drop_absent_entries(column, target, original_items.get(index));
                }
            }
            _ => {}
        }
    }
}

/// The shape of a struct's field, or of a map's values.
fn field_of<'a>(shape: &'a Shape, name: &Cell<'_>) -> Option<&'a Shape> {
    match shape {
        Shape::Struct(members) => {
            members.find(name.to_text()?, 0).map(|it| &members.list[it].shape)
        }
        Shape::Map(entry) => Some(&entry[1]),
        _ => None,
    }
}
