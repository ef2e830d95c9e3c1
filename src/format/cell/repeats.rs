//! JSON objects that have a field twice. As in JavaScript, Python and jq, the last value counts, and
//! so its column has that one. The rest keeps all of them.

use std::collections::{HashMap, HashSet};
use std::mem;

use super::Cell;

type Members<'a> = Vec<(Cell<'a>, Cell<'a>)>;

impl<'a> Cell<'a> {
    /// Leaves each field of each object only its last value, in the place of its first.
    pub fn drop_repeats(&mut self) {
        match self {
            Self::List(items) => items.iter_mut().for_each(Self::drop_repeats),
            Self::Object(members) => {
                members.iter_mut().for_each(|(_, value)| value.drop_repeats());
                if !has_repeats(members) {
                    return;
                }
                let mut places = HashMap::new();
                for (name, value) in mem::take(members) {
                    let place = *places.entry(key_of(&name)).or_insert(members.len());
                    match members.get_mut(place) {
                        Some((_, earlier)) => *earlier = value,
                        None => members.push((name, value)),
                    }
                }
            }
            _ => {}
        }
    }

    /// Gives `rest` with all values of each field that one of this value's objects has more than once.
    pub fn add_repeats_to(&self, rest: Option<Self>) -> Option<Self> {
        match (rest, self) {
            (Some(Self::Object(kept)), Self::Object(members)) => {
                Some(Self::Object(members_with_repeats(kept, members)))
            }
            (None, Self::Object(members)) => {
                let kept = members_with_repeats(Vec::new(), members);
                (!kept.is_empty()).then_some(Self::Object(kept))
            }
            (Some(Self::List(kept)), Self::List(items)) => {
                Some(Self::List(items_with_repeats(kept, items)))
            }
            (None, Self::List(items)) => {
                let kept = items_with_repeats(Vec::new(), items);
                kept.iter().any(|it| *it != Self::Null).then_some(Self::List(kept))
            }
            (rest, _) => rest,
        }
    }
}

/// Finds the last value of each of a schema's fields among an object's members. It is quick where the
/// members are in the schema's order.
pub struct FieldFinder {
    /// How many members, from the first on, are in the schema's order.
    in_order: usize,
}

impl FieldFinder {
    pub fn new<'a>(
        members: &[(Cell<'_>, Cell<'_>)],
        names: impl Iterator<Item = &'a String>,
    ) -> Self {
        Self { in_order: members.iter().zip(names).take_while(|(it, name)| it.0.is(name)).count() }
    }

    /// The place among the members of the field `name`, which is at `index` in the schema.
    pub fn find(
        &self,
        members: &[(Cell<'_>, Cell<'_>)],
        index: usize,
        name: &str,
    ) -> Option<usize> {
        let later = (self.in_order..members.len()).rfind(|it| members[*it].0.is(name));
        later.or((index < self.in_order).then_some(index))
    }
}

fn has_repeats(members: &Members<'_>) -> bool {
    let mut names = Vec::from_iter(members.iter().filter_map(|(name, _)| name.to_text()));
    names.sort_unstable();
    names.windows(2).any(|pair| pair[0] == pair[1])
}

fn members_with_repeats<'a>(kept: Members<'a>, members: &Members<'a>) -> Members<'a> {
    let mut values = HashMap::<_, Vec<_>>::new();
    for (name, value) in members {
        values.entry(key_of(name)).or_default().push(value);
    }
    let (mut all, mut done) = (Vec::new(), HashSet::new());
    let kept = kept.into_iter().map(|(name, rest)| (name, Some(rest)));
    for (name, rest) in kept.chain(members.iter().map(|(name, _)| (name.clone(), None))) {
        if !done.insert(key_of(&name)) {
            continue;
        }
        let parts = match values.get(&key_of(&name)).map_or(&[][..], Vec::as_slice) {
            [] => Vec::from_iter(rest),
            [value] => Vec::from_iter(value.add_repeats_to(rest)),
            several => several.iter().copied().cloned().collect(),
        };
        all.extend(parts.into_iter().map(|part| (name.clone(), part)));
    }
    all
}

fn items_with_repeats<'a>(mut kept: Vec<Cell<'a>>, items: &[Cell<'a>]) -> Vec<Cell<'a>> {
    kept.resize(kept.len().max(items.len()), Cell::Null);
    for (kept, item) in kept.iter_mut().zip(items) {
        let rest = Some(mem::replace(kept, Cell::Null)).filter(|it| *it != Cell::Null);
        *kept = item.add_repeats_to(rest).unwrap_or(Cell::Null);
    }
    kept
}

/// A map's key need not be text.
fn key_of(name: &Cell<'_>) -> String {
    name.to_text().map_or_else(|| name.to_string(), String::from)
}
