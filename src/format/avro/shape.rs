//! The columns of a schema, and its defaults.

use std::cell::Cell as Counter;

use serde_json::Value;

use super::read::wrapped;
use super::schema::{DURATION_PARTS, Field, Id, Schema, Type};
use crate::format::logical::{Logical, read_zoned};
use crate::format::shape::{ColumnLimits, Members};
use crate::format::{Cell, Member, Shape};

/// A record's default can include the defaults of its fields, which for a recursive type would
/// never end.
const MAX_NESTED_DEFAULTS: u8 = 20;

impl Schema {
    pub fn shape(&self) -> Shape {
        self.shape_of(self.root, &mut Vec::new(), &mut ColumnLimits::default())
    }

    fn shape_of(&self, id: Id, ancestors: &mut Vec<Id>, extent: &mut ColumnLimits) -> Shape {
        match self.get(id) {
            Type::Null => Shape::Null,
            Type::Boolean => Shape::Flag,
            Type::Int => Shape::Int32,
            Type::Long => Shape::Int64,
            Type::Float => Shape::Float32,
            Type::Double => Shape::Float64,
            Type::Enum { symbols, default: Some(default) } => {
                Shape::Symbol((symbols.clone(), default.clone()).into())
            }
            Type::String | Type::Json | Type::Mixed | Type::Uuid | Type::Enum { .. } => Shape::Text,
            Type::Zoned(clock) => Logical::Zoned(*clock).shape(),
            Type::VariableDecimal => Logical::VariableDecimal.shape(),
            Type::Bytes(_) => Shape::Bytes,
            Type::Decimal { precision, scale, .. } => Logical::Decimal(*precision, *scale).shape(),
            Type::Time(clock, tick) => Shape::Time(*clock, *tick),
            Type::Duration => Shape::Struct(
                DURATION_PARTS.into_iter().map(|it| Member::new(it, Shape::UInt32)).collect(),
            ),
            Type::Array(item) => {
                extent.enter(1, |it| Shape::List(self.shape_of(*item, ancestors, it).into()))
            }
            Type::Map(value) => extent.enter(2, |it| {
                Shape::Map([Shape::Text, self.shape_of(*value, ancestors, it)].into())
            }),
            Type::Union(branches) => match Vec::from_iter(self.choices(branches))[..] {
                [] => Shape::Null,
                [only] => self.shape_of(only, ancestors, extent),
                ref choices => extent.enter(choices.len(), |extent| {
                    let member = |id: &Id| {
                        Member::new(
                            self.branch_name(branches, *id),
                            self.shape_of(*id, ancestors, extent),
                        )
                    };
                    Shape::Union(choices.iter().map(member).collect())
                }),
            },
            Type::Record(_) if ancestors.contains(&id) => Shape::Json,
            Type::Record(fields) => extent.enter(fields.len(), |extent| {
                ancestors.push(id);
                let member = |field: &Field| Member {
                    aliases: field.aliases.clone(),
                    default: self.default_of(field),
                    ..Member::new(&field.name, self.shape_of(field.of, ancestors, extent))
                };
                let mut members = Members::from_iter(fields.iter().map(member));
                members.type_names = self.short_names(id);
                ancestors.pop();
                Shape::Struct(members.into())
            }),
        }
    }

    /// The field's default value. A default that is not of the field's type is ignored.
    pub(super) fn default_of(&self, field: &Field) -> Option<Cell<'static>> {
        self.constant(field.of, field.default.as_ref()?, &Counter::new(MAX_NESTED_DEFAULTS))
    }

    fn constant(&self, id: Id, json: &Value, nested_left: &Counter<u8>) -> Option<Cell<'static>> {
        let entry = |id, (name, value): (&String, &Value)| {
            Some((Cell::text(name.clone()), self.constant(id, value, nested_left)?))
        };
        Some(match (self.get(id), json) {
            // Only the first branch of the right kind is tried, so that nested unions do not
            // multiply the work.
            (Type::Union(branches), _) => self.constant(
                *branches.iter().find(|id| is_of_kind(self.get(**id), json))?,
                json,
                nested_left,
            )?,
            (kind, _) if !is_of_kind(kind, json) => return None,
            (_, Value::Null) => Cell::Null,
            (_, Value::Bool(flag)) => Cell::Flag(*flag),
            (_, Value::Number(number)) => {
                number.as_i128().map(Cell::Integer).or(number.as_f64().map(Cell::Double))?
            }
            (
                kind @ (Type::Bytes(_) | Type::Decimal { .. } | Type::Uuid | Type::Duration),
                Value::String(text),
            ) => {
                let bytes: Vec<u8> =
                    text.chars().map(|c| c.try_into().ok()).collect::<Option<_>>()?;
                wrapped(kind, bytes.into()).ok()?
            }
            (Type::Zoned(clock), Value::String(text)) => read_zoned(*clock, text)?,
            (_, Value::String(text)) => Cell::text(text.clone()),
            (Type::Array(item), Value::Array(items)) => Cell::List(
                items
                    .iter()
                    .map(|it| self.constant(*item, it, nested_left))
                    .collect::<Option<_>>()?,
            ),
            (Type::Map(of), Value::Object(entries)) => {
                Cell::Object(entries.iter().map(|it| entry(*of, it)).collect::<Option<_>>()?)
            }
            (Type::Record(fields), Value::Object(given)) => {
                let member = |field: &Field| {
                    let value = given.get(&field.name).or(field.default.as_ref())?;
                    if !given.contains_key(&field.name) && (value.is_object() || value.is_array()) {
                        nested_left.set(nested_left.get().checked_sub(1)?);
                    }
                    entry(field.of, (&field.name, value))
                };
                Cell::Object(fields.iter().map(member).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }
}

fn is_of_kind(kind: &Type, json: &Value) -> bool {
    match kind {
        Type::Null => json.is_null(),
        Type::Boolean => json.is_boolean(),
        Type::Int | Type::Long | Type::Time(..) => json.is_i64(),
        Type::Float | Type::Double => json.is_number(),
        Type::Array(_) => json.is_array(),
        Type::Map(_) | Type::Record(_) => json.is_object(),
        _ => json.is_string(),
    }
}
