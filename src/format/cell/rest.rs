//! The rest of a value: the parts that its columns cannot hold, nested as they were in the value.
//!
//! In a list within a rest, null stands for an item that its columns hold completely.

use std::collections::HashMap;

use super::{Cell, Time};
use crate::format::Shape;

impl Cell<'_> {
    /// Removes the fields that have no column, truncates times to their column's unit, and returns
    /// the rest. The rest also gets each non-string value of a mixed column, which stores it as
    /// text.
    pub fn split_off(&mut self, shape: &Shape) -> Option<Self> {
        match (&mut *self, shape) {
            (Self::Null, _) => None,
            (Self::Branch { name, value, .. }, Shape::Union(members)) => {
                value.split_off(&members.list[members.find(name, 0)?].shape)
            }
            (Self::Branch { value, .. }, _) => value.split_off(shape),
            (Self::Object(fields), Shape::Struct(members)) => {
                let (mut rest, mut guess) = (Vec::new(), 0);
                fields.retain_mut(|(name, value)| {
                    let index = name.to_text().and_then(|name| members.find(name, guess));
                    guess += 1;
                    let left = match index {
                        Some(index) => value.split_off(&members.list[index].shape),
                        None => Some(std::mem::replace(value, Self::Null)),
                    };
                    rest.extend(left.filter(|it| *it != Self::Null).map(|it| (name.clone(), it)));
                    index.is_some()
                });
                (!rest.is_empty()).then_some(Self::Object(rest))
            }
            (Self::Object(entries), Shape::Map(entry)) => {
                let rest = Vec::from_iter(entries.iter_mut().filter_map(|(key, value)| {
                    value.split_off(&entry[1]).map(|left| (key.clone(), left))
                }));
                (!rest.is_empty()).then_some(Self::Object(rest))
            }
            (Self::List(items), Shape::List(item)) => {
                let rest = Vec::from_iter(items.iter_mut().map(|it| it.split_off(item)));
                let has_any = rest.iter().any(Option::is_some);
                has_any.then(|| {
                    Self::List(rest.into_iter().map(|it| it.unwrap_or(Self::Null)).collect())
                })
            }
            (cell, Shape::Time(clock, tick)) => {
                let time = cell.to_time(*clock)?;
                let finer = time.nanos.rem_euclid((*tick).into());
                let cut = Self::Time(Time { nanos: time.nanos - finer, ..time });
                if finer == 0 { None } else { Some(std::mem::replace(cell, cut)) }
            }
            (Self::Binary(bytes), Shape::Mixed) => Some(Self::wrapped(bytes)),
            (Self::Bytes(bytes), Shape::Mixed) if str::from_utf8(bytes).is_err() => {
                Some(Self::wrapped(bytes))
            }
            // A time outside the calendar's range is written as a number.
            (Self::Time(time), Shape::Mixed) if time.text().is_none() => {
                Some(Self::Integer(time.ticks()))
            }
            (Self::Bytes(_) | Self::Binary(_) | Self::Time(_), _) => None,
            (cell, Shape::Mixed) => Some(cell.clone()),
            _ => None,
        }
    }

    /// Whether this cell, read from columns, equals the JSON value as those columns would store it.
    pub fn shows(&self, json: &Self) -> bool {
        /// The non-null members by name. Of two members with the same name, the later one counts.
        fn present<'a, 'b>(members: &'a [(Cell<'b>, Cell<'b>)]) -> HashMap<String, &'a Cell<'b>> {
            let mut last =
                HashMap::from_iter(members.iter().map(|(name, it)| (name.to_string(), it)));
            last.retain(|_, value| **value != Cell::Null);
            last
        }
        match (self, json) {
            (Self::Object(own), Self::Object(members)) => {
                let (own, members) = (present(own), present(members));
                own.len() == members.len()
                    && members
                        .iter()
                        .all(|(name, value)| own.get(name).is_some_and(|it| it.shows(value)))
            }
            (Self::List(own), Self::List(items)) => {
                own.len() == items.len() && own.iter().zip(items).all(|(own, it)| own.shows(it))
            }
            (Self::Time(time), _) => {
                json.to_time(time.clock).is_some_and(|it| it.nanos == time.nanos)
            }
            _ if self == json => true,
            (Self::Double(_) | Self::Numeral(_), _) | (Self::Bytes(_), Self::Double(_)) => {
                let both = self.to_double().zip(json.to_double());
                both.is_some_and(|(own, other)| own == other || (own.is_nan() && other.is_nan()))
            }
            (Self::Single(number), _) => json.to_single() == Some(*number),
            (Self::Decimal(digits, scale), _) => json.to_decimal(76, *scale) == Some(*digits),
            (Self::Integer(number), _) => json.to_integer() == Some(*number),
            _ => false,
        }
    }

    /// Merges a rest back into the value that it was split from.
    pub fn restore(&mut self, rest: Self) {
        match (self, rest) {
            (Self::Branch { value, .. }, rest) => value.restore(rest),
            (Self::Object(members), Self::Object(left)) => {
                let count = members.len();
                let mut left = left.into_iter();
                while let Some((name, rest)) = left.next() {
                    // The rest is JSON, in which a map key of any type has become a string.
                    let is_it = |own: &Self| match own {
                        Self::Bytes(_) => *own == name,
                        _ => name.is(&own.to_string()),
                    };
                    match members[..count].iter_mut().find(|(own, _)| is_it(own)) {
                        // Of a field that comes twice, the last value counts.
                        Some(_) if left.as_slice().iter().any(|later| later.0 == name) => {}
                        Some((_, value)) => value.restore(rest),
                        None => members.push((name, rest)),
                    }
                }
            }
            (Self::List(items), Self::List(left)) if left.len() <= items.len() => {
                let pairs = items.iter_mut().zip(left);
                pairs
                    .filter(|(_, rest)| *rest != Self::Null)
                    .for_each(|(item, rest)| item.restore(rest));
            }
            (Self::Time(time), rest) if let Some(finer) = rest.to_time(time.clock) => *time = finer,
            // The rest has a repeated field as it was written. Only its column knows the value's type,
            // and the unit of a time that was written as a number.
            (Self::Time(_), Self::Integer(_) | Self::Numeral(_)) => {}
            (
                number @ (Self::Integer(_) | Self::Single(_) | Self::Double(_) | Self::Decimal(..)),
                rest,
            ) if number.shows(&rest) => {}
            (cell, rest) => *cell = rest,
        }
    }

    /// Removes the null fields of each object that `shape` stores as text. Those nulls are padding:
    /// a struct column has a null for every field that only other rows have.
    pub fn omit_nulls_in_text(&mut self, shape: &Shape) {
        match (self, shape) {
            (Self::Object(fields), Shape::Struct(members)) => {
                for (guess, (name, value)) in fields.iter_mut().enumerate() {
                    let index = name.to_text().and_then(|name| members.find(name, guess));
                    value.omit_nulls_in_text(
                        index.map_or(&Shape::Mixed, |it| &members.list[it].shape),
                    );
                }
            }
            (Self::Object(fields), Shape::Mixed) => fields.retain_mut(|(_, value)| {
                value.omit_nulls_in_text(shape);
                *value != Self::Null
            }),
            (Self::List(items), Shape::List(item)) => {
                items.iter_mut().for_each(|it| it.omit_nulls_in_text(item))
            }
            (Self::List(items), Shape::Mixed) => {
                items.iter_mut().for_each(|it| it.omit_nulls_in_text(shape))
            }
            _ => {}
        }
    }
}
