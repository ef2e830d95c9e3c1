//! Carrying the [rest](crate::batch::REST) of each record into the columns that a query selects.
//!
//! A new rest is put together from the parts that belong to selected columns. So a field that is not
//! selected, or is excepted or replaced, cannot reach an output this way.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{Array, ArrayRef, RecordBatch};

use super::arrays;
use super::node::Failures;
use super::syntax::{Place, is_same_name};
use super::value::{Cause, Failure, Value};
use crate::format::Cell;

pub const CANNOT_REMOVE: Cause =
    "a field cannot be removed from a list or from text that stands in place of an object";

pub const NOT_AN_OBJECT: Cause = "what stands before `.*` is no struct";

/// Where a selected column comes from.
#[derive(Clone)]
pub struct Origin {
    /// The input's column that has the rest of that key or value.
    pub rest_column: usize,
    /// The fields that lead from the key or the value to the column.
    pub path: Vec<String>,
    /// The paths from there to the fields that must not be passed on.
    pub removed: Vec<Vec<String>>,
}

/// Where an origin's rest goes in the new rest.
pub enum Target {
    Whole,
    Member(String),
    /// The origin is a struct that `*` has spread. Its members become members of the new rest,
    /// except those with these names, which have columns of their own.
    Spread(Vec<String>),
}

/// The plan for one rest column of the output.
pub struct Rest {
    pub parts: Vec<(Origin, Target)>,
    /// The names of the output's columns. A spread member of such a name is renamed.
    pub taken: Vec<String>,
    /// Whether members under a number are dropped wherever a field is removed, as that field may be
    /// one of them.
    pub drops_numbered: bool,
    pub at: Place,
}

impl Rest {
    pub fn column(&self, batch: &RecordBatch, failures: &mut Failures) -> ArrayRef {
        let mut sources = Vec::from_iter(self.parts.iter().map(|it| it.0.rest_column));
        sources.sort_unstable();
        sources.dedup();
        sources.retain(|it| batch.column(*it).null_count() < batch.num_rows());
        let texts =
            Vec::from_iter(sources.iter().map(|it| arrays::read(batch.column(*it), self.at)));
        let (mut builder, mut json) =
            (StringBuilder::with_capacity(batch.num_rows(), 0), Vec::new());
        if sources.is_empty() {
            builder.append_nulls(batch.num_rows());
            return Arc::new(builder.finish());
        }
        for row in 0..batch.num_rows() {
            let own = sources.iter().zip(&texts).map(|(column, texts)| (*column, &texts[row]));
            match self.of_row(own) {
                Ok(Some(rest)) => {
                    json.clear();
                    rest.write_json(&mut json);
                    builder.append_value(String::from_utf8_lossy(&json));
                }
                Ok(None) => builder.append_null(),
                Err(cause) => {
                    failures.entry(row).or_insert(Failure { cause, at: self.at });
                    builder.append_null();
                }
            }
        }
        Arc::new(builder.finish())
    }

    /// `rests` are the row's rests, each with the index of its column.
    fn of_row<'a>(
        &self,
        rests: impl Iterator<Item = (usize, &'a Value<'a>)>,
    ) -> Result<Option<Cell<'a>>, Cause> {
        let mut members = Vec::new();
        for (column, text) in rests.filter(|it| !it.1.is_null()) {
            let rest =
                Cell::from_json(text.bytes()?).or(Err("a rest column does not hold JSON"))?;
            for (origin, target) in self.parts.iter().filter(|it| it.0.rest_column == column) {
                let mut earlier = values_at(&rest, &origin.path);
                let Some(mut part) = earlier.pop().cloned() else { continue };
                match (target, &part) {
                    (Target::Spread(_), Cell::Null) => continue,
                    (Target::Spread(_), part) if !matches!(part, Cell::Object(_)) => {
                        return Err(NOT_AN_OBJECT);
                    }
                    _ => {}
                }
                for path in &origin.removed {
                    self.remove(&mut part, path)?;
                }
                match (target, part) {
                    (Target::Member(name), part) if !earlier.is_empty() => {
                        for mut value in earlier.into_iter().cloned().chain([part]) {
                            origin.removed.iter().try_for_each(|it| self.remove(&mut value, it))?;
                            members.push((Cell::text(name.clone()), value));
                        }
                    }
                    (_, Cell::Object(left)) if left.is_empty() && !origin.removed.is_empty() => {}
                    (Target::Whole, part) => return Ok(Some(part)),
                    (Target::Member(name), part) => members.push((Cell::text(name.clone()), part)),
                    (Target::Spread(own), Cell::Object(spread)) => {
                        for (name, value) in spread {
                            let Some(name) =
                                name.to_text().filter(|it| !own.iter().any(|own| own == it))
                            else {
                                continue;
                            };
                            members.push((Cell::text(free_name(name, &self.taken)), value));
                        }
                    }
                    (Target::Spread(_), _) => {}
                }
            }
        }
        Ok((!members.is_empty()).then_some(Cell::Object(members)))
    }

    fn remove(&self, cell: &mut Cell<'_>, path: &[String]) -> Result<(), Cause> {
        let Some((first, later)) = path.split_first() else { return Ok(()) };
        let members = match cell {
            Cell::Object(members) => members,
            Cell::List(_) | Cell::Bytes(_) => return Err(CANNOT_REMOVE),
            _ => return Ok(()),
        };
        let is_it = |name: &Cell<'_>| name.to_text().is_some_and(|it| is_same_name(it, first));
        let is_number =
            |name: &Cell<'_>| name.to_text().is_some_and(|it| it.parse::<u32>().is_ok());
        members.retain(|(name, _)| {
            !(later.is_empty() && is_it(name) || self.drops_numbered && is_number(name))
        });
        let mut inner = members.iter_mut().filter(|it| is_it(&it.0));
        inner.try_for_each(|(_, value)| self.remove(value, later))
    }
}

impl Origin {
    /// Whether any row of the batch has this field in its rest.
    pub fn is_in(&self, batch: &RecordBatch) -> bool {
        let rests = batch.column(self.rest_column);
        let has_it = |text: &Value<'_>| {
            let rest = text.bytes().ok().and_then(|it| Cell::from_json(it).ok());
            rest.is_some_and(|it| {
                self.path.iter().try_fold(&it, |it, name| field_of(it, name)).is_some()
            })
        };
        rests.null_count() < rests.len() && arrays::read(rests, Place::default()).iter().any(has_it)
    }
}

/// Finds an object's member as a query names it, and so in any case. Of two, the last counts.
pub fn field_of<'a, 'b>(object: &'a Cell<'b>, name: &str) -> Option<&'a Cell<'b>> {
    let Cell::Object(members) = object else { return None };
    let is_alike = |it: &&(Cell<'_>, _)| it.0.to_text().is_some_and(|own| is_same_name(own, name));
    members
        .iter()
        .rfind(|it| it.0.is(name))
        .or_else(|| members.iter().rfind(is_alike))
        .map(|it| &it.1)
}

/// The values of the field at this path, of which a repeated field has several. The path leads through
/// the last value of each field.
fn values_at<'a, 'b>(rest: &'a Cell<'b>, path: &[String]) -> Vec<&'a Cell<'b>> {
    path.iter().fold(vec![rest], |values, step| match values.last() {
        Some(Cell::Object(members)) => {
            members.iter().filter(|it| it.0.is(step)).map(|it| &it.1).collect()
        }
        _ => Vec::new(),
    })
}

/// The name itself, or else the first of `name_1`, `name_2` and so on that is not taken.
pub fn free_name(name: &str, taken: &[String]) -> String {
    let candidates =
        (0..).map(|count| if count == 0 { name.into() } else { format!("{name}_{count}") });
    candidates.take(taken.len() + 1).find(|it| !taken.contains(it)).unwrap_or_default()
}
