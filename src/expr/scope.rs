//! Finding the column or the field that a name stands for.

use std::collections::BTreeMap;

use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::functions::MEMBER_OF_TEXT;
use super::node::{Node, Operation};
use super::syntax::{Place, QueryResult, is_same_name};
use super::value::Value;
use crate::batch::Extras;

/// What is known of the records beyond the columns of one batch.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shapes {
    /// Whether later records may have fields that these lack, or have them in other types.
    pub may_change: bool,
    /// Whether a rest may hold fields under their numbers, as Protobuf's unknown fields are.
    pub has_numbered_fields: bool,
}

/// The columns of a [nested](crate::batch::nested) batch, as a query names them.
pub struct Scope<'a> {
    pub columns: &'a Fields,
    pub shapes: Shapes,
    /// Whether each field that the query names has been found in any batch.
    pub found: &'a mut BTreeMap<String, bool>,
    /// How many parts of expressions have been bound more than once.
    pub repeats: usize,
}

/// Prefers a name in the same case, for records that have both `id` and `ID`.
pub fn find(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|it| it.name() == name);
    exact.or_else(|| fields.iter().position(|it| is_same_name(it.name(), name)))
}

pub fn nullable(field: &Field) -> FieldRef {
    field.clone().with_nullable(true).into()
}

impl Scope<'_> {
    pub fn column(&self, index: usize, at: Place) -> Node {
        Node { operation: Operation::Path(vec![index]), field: self.columns[index].clone(), at }
    }

    /// The column of the keys or of the values, in either layout.
    pub fn part(&self, extras: &Extras, at: Place) -> Option<Node> {
        let is_it = |field: &FieldRef| Extras::of_column(field.name()) == Some(extras);
        self.columns.iter().position(is_it).map(|index| self.column(index, at))
    }

    /// A column, or else a field of the value. The `meta` layout has `value` and `key` under other
    /// names, so there a field of either name comes first.
    pub fn name(&mut self, name: &str, at: Place) -> QueryResult<Node> {
        if let Some(index) = find(self.columns, name) {
            return Ok(self.column(index, at));
        }
        let value = self.part(&Extras::VALUE, at);
        let is_field = value.as_ref().is_some_and(|it| has_field(it, name));
        let part = [Extras::KEY, Extras::VALUE].into_iter().find(|it| is_same_name(it.part, name));
        if let Some(part) = part.filter(|_| !is_field).and_then(|it| self.part(&it, at)) {
            return Ok(part);
        }
        match value {
            Some(value) if !self.is_undecoded(&value) => self.member(value, name, at),
            Some(_) => Err(at.error(format_args!(
                "there is no column {name:?}, and the values have no fields until `value_format` decodes them"
            ))),
            None => self.absent(name, self.columns, at),
        }
    }

    pub fn is_undecoded(&self, node: &Node) -> bool {
        let data_type = node.field.data_type();
        data_type.is_binary() || (data_type.is_string() && !self.shapes.may_change)
    }

    /// A field of a struct, or an entry of a map or of the headers.
    pub fn member(&mut self, of: Node, name: &str, at: Place) -> QueryResult<Node> {
        let (field, data_type) = (of.field.clone(), of.field.data_type().clone());
        match &data_type {
            DataType::Struct(fields) => match find(fields, name) {
                Some(index) => {
                    self.note(name, true);
                    Ok(child(of, fields, index, at))
                }
                None => self.absent(name, fields, at),
            },
            _ if let Some(value) = entry_value(&field) => {
                let operation = Operation::Entry(of.into(), Value::Text(name.to_owned().into()));
                Ok(Node { operation, field: value, at })
            }
            // A field that is an object in some records and not in others is kept as text.
            DataType::Utf8 | DataType::Utf8View if self.shapes.may_change => {
                self.note(name, true);
                let name = Node::literal(Value::Text(name.to_owned().into()), at);
                Ok(Node::new(Operation::Call(&MEMBER_OF_TEXT, vec![of, name]), DataType::Utf8, at))
            }
            other if other.is_null() || (self.shapes.may_change && !other.is_binary()) => {
                self.note(name, false);
                Ok(Node::absent(at))
            }
            _ => Err(at.error(format_args!("{} has no field {name:?}", of.kind()))),
        }
    }

    pub fn note(&mut self, name: &str, is_found: bool) {
        *self.found.entry(name.into()).or_default() |= is_found;
    }

    /// A field that is not among `fields` is null, if it may still appear.
    pub fn absent(&mut self, name: &str, fields: &Fields, at: Place) -> QueryResult<Node> {
        if self.shapes.may_change {
            self.note(name, false);
            return Ok(Node::absent(at));
        }
        let advice = nearest(name, fields.iter().map(|it| it.name().as_str()));
        Err(at.error(format_args!("there is no column or field {name:?}{advice}")))
    }
}

/// Field `index` of the struct that `of` gives, whose fields these are.
pub fn child(of: Node, fields: &Fields, index: usize, at: Place) -> Node {
    let operation = match of.operation {
        Operation::Path(path) => Operation::Path([path, vec![index]].concat()),
        _ => Operation::Field(of.into(), index),
    };
    Node { operation, field: nullable(&fields[index]), at }
}

pub fn has_field(node: &Node, name: &str) -> bool {
    matches!(node.field.data_type(), DataType::Struct(fields) if find(fields, name).is_some())
}

/// The field of the values, if this is a map or a list of headers.
pub fn entry_value(field: &Field) -> Option<FieldRef> {
    let entries = match field.data_type() {
        DataType::Map(entries, _) => entries,
        DataType::List(entries) if field.name() == "headers" => entries,
        _ => return None,
    };
    match entries.data_type() {
        DataType::Struct(pair) if pair.len() == 2 => Some(nullable(&pair[1])),
        _ => None,
    }
}

/// The end of a sentence that suggests a known name, if one is close.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let distances = known.map(|it| (strsim::damerau_levenshtein(it, name), it));
    let close = distances.min().filter(|(distance, _)| *distance <= 2);
    close.map_or(String::new(), |(_, it)| format!(" (the nearest is {it:?})"))
}
