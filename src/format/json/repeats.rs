//! Objects that have a field twice. As in JavaScript, Python and jq, the last value counts, and so
//! its column has that one. The rest keeps all of them.

use std::collections::{HashMap, HashSet};

use super::scan::Scanner;
use super::write::write_string;
use crate::format::{Cell, DecodeBudget, ValueResult};

/// Copies the next value, and gives each field of its objects only its last value.
#[cold]
pub fn without_repeats(
    scanner: &mut Scanner<'_>,
    budget: &mut DecodeBudget,
) -> ValueResult<Vec<u8>> {
    budget.spend(Cell::WEIGHT)?;
    let mut parts = Vec::new();
    let [open, close] = match scanner.peek() {
        b'[' => {
            budget.nested(|budget| {
                scanner.items(|it| without_repeats(it, budget).map(|item| parts.push(item)))
            })?;
            [b"[", b"]"]
        }
        b'{' => {
            let mut places = HashMap::new();
            budget.nested(|budget| {
                scanner.members(|it, name| {
                    let mut member = Vec::new();
                    write_string(&name, &mut member);
                    member.push(b':');
                    member.extend(without_repeats(it, budget)?);
                    let place = *places.entry(name).or_insert(parts.len());
                    match parts.get_mut(place) {
                        Some(earlier) => *earlier = member,
                        None => parts.push(member),
                    }
                    Ok(())
                })
            })?;
            [b"{", b"}"]
        }
        _ => return Ok(scanner.raw(budget)?.into()),
    };
    Ok([open, &parts.join(&b',')[..], close].concat())
}

/// Adds to the rest of `whole` all values of each field that one of its objects has more than once.
pub fn with_repeats<'a>(rest: Option<Cell<'a>>, whole: &Cell<'a>) -> Option<Cell<'a>> {
    match (rest, whole) {
        (Some(Cell::Object(kept)), Cell::Object(members)) => {
            Some(Cell::Object(members_with_repeats(kept, members)))
        }
        (None, Cell::Object(members)) => {
            let kept = members_with_repeats(Vec::new(), members);
            (!kept.is_empty()).then_some(Cell::Object(kept))
        }
        (Some(Cell::List(kept)), Cell::List(items)) => {
            Some(Cell::List(items_with_repeats(kept, items)))
        }
        (None, Cell::List(items)) => {
            let kept = items_with_repeats(Vec::new(), items);
            kept.iter().any(|it| *it != Cell::Null).then_some(Cell::List(kept))
        }
        (rest, _) => rest,
    }
}

fn members_with_repeats<'a>(
    kept: Vec<(Cell<'a>, Cell<'a>)>,
    members: &[(Cell<'a>, Cell<'a>)],
) -> Vec<(Cell<'a>, Cell<'a>)> {
    let mut values = HashMap::<_, Vec<_>>::new();
    for (name, value) in members {
        values.entry(name.to_string()).or_default().push(value);
    }
    let (mut all, mut done) = (Vec::new(), HashSet::new());
    let kept = kept.into_iter().map(|(name, rest)| (name, Some(rest)));
    for (name, rest) in kept.chain(members.iter().map(|(name, _)| (name.clone(), None))) {
        if !done.insert(name.to_string()) {
            continue;
        }
        let parts = match values.get(&name.to_string()).map_or(&[][..], Vec::as_slice) {
            [] => Vec::from_iter(rest),
            [value] => Vec::from_iter(with_repeats(rest, value)),
            several => several.iter().copied().cloned().collect(),
        };
        all.extend(parts.into_iter().map(|part| (name.clone(), part)));
    }
    all
}

fn items_with_repeats<'a>(mut kept: Vec<Cell<'a>>, items: &[Cell<'a>]) -> Vec<Cell<'a>> {
    kept.resize(kept.len().max(items.len()), Cell::Null);
    for (kept, item) in kept.iter_mut().zip(items) {
        let rest = Some(std::mem::replace(kept, Cell::Null)).filter(|it| *it != Cell::Null);
        *kept = with_repeats(rest, item).unwrap_or(Cell::Null);
    }
    kept
}
