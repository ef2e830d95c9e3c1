//! Finding the column or the field that a name stands for.

use std::collections::{BTreeMap, BTreeSet};

use arrow_schema::{DataType, Field, FieldRef, Fields};

use super::functions::MEMBER_OF_TEXT;
use super::mixed::MixedField;
use super::node::{Node, Operation};
use super::rest::Origin;
use super::syntax::{Expr, Form, Place, QueryResult, is_same_name};
use super::value::Value;
use crate::batch::Extras;
use crate::format::{is_mixed, is_union};

/// What is known of the records beyond the columns of one batch.
#[derive(Debug, Clone, Copy, Default)]
pub struct Shapes {
    /// Whether later records may have fields that these lack, or have them in other types.
    pub may_change: bool,
    /// Whether a rest may hold fields under their numbers, as Protobuf's unknown fields are.
    pub has_numbered_fields: bool,
}

/// What the batches so far have shown of the fields that a query names.
#[derive(Default)]
pub struct Findings {
    /// Whether any batch has had each field.
    pub is_found: BTreeMap<String, bool>,
    /// Each field to remove that is missing while one with nearly its name is there, with that name.
    pub likely_typos: BTreeMap<String, String>,
    /// The paths of the fields that a rest has had.
    pub in_rest: BTreeSet<Vec<String>>,
}

/// The columns of a [nested](crate::batch::nested) batch, as a query names them.
pub struct Scope<'a> {
    pub columns: &'a Fields,
    pub shapes: Shapes,
    pub findings: &'a mut Findings,
    /// The fields that have no column, but may be in a rest.
    pub sought: Vec<Origin>,
    /// The fields that the query works on, and whose types conflict.
    pub mixed: Vec<MixedField>,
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

    /// A column, or else a field of the value.
    pub fn name(&mut self, name: &str, at: Place) -> QueryResult<Node> {
        if let Some(index) = find(self.columns, name) {
            return Ok(self.column(index, at));
        }
        // Where the value's fields are the columns, `key` and `value` may be fields yet to come.
        if let Some(part) = self.part_called(name, at).filter(|_| !self.shapes.may_change) {
            return Ok(part);
        }
        match self.part(&Extras::VALUE, at) {
            Some(value) if !self.is_undecoded(&value) => self.member(value, name, at),
            Some(_) => Err(at.error(format_args!(
                "there is no column {name:?}, and the values have no fields until `value_format` decodes them"
            ))),
            None => self.absent(name, self.columns, at),
        }
    }

    /// Binds what stands before a dot.
    pub fn parent(&mut self, expr: &Expr) -> QueryResult<Node> {
        match &expr.form {
            Form::Name(name) if let Some(part) = self.part_called(name, expr.at) => Ok(part),
            _ => self.bind(expr),
        }
    }

    /// The key or the value of the `meta` layout, unless a field has that name.
    fn part_called(&self, name: &str, at: Place) -> Option<Node> {
        let is_taken = find(self.columns, name).is_some()
            || self.part(&Extras::VALUE, at).is_some_and(|it| has_field(&it, name));
        let part = [Extras::KEY, Extras::VALUE].into_iter().find(|it| is_same_name(it.part, name));
        self.part(&part.filter(|_| !is_taken)?, at)
    }

    /// Where a node's part of the rest is, if the node is a key or a value or a plain part of one.
    pub fn origin(&self, node: &Node) -> Option<Origin> {
        let Operation::Path(indices) = &node.operation else { return None };
        let mut field: &FieldRef = &self.columns[indices[0]];
        let (rest_column, _) = self.columns.find(Extras::of_column(field.name())?.rest)?;
        let mut path = Vec::new();
        for index in &indices[1..] {
            let DataType::Struct(fields) = field.data_type() else { return None };
            // A rest does not say which branch of a union it belongs to.
            if is_union(field) {
                return None;
            }
            field = &fields[*index];
            path.push(field.name().clone());
        }
        Some(Origin { rest_column, path, removed: Vec::new() })
    }

    /// Reads a field that has no column from the rest, as text, once a rest has had it.
    fn member_in_rest(&mut self, of: &Node, name: &str, at: Place) -> Option<Node> {
        let mut origin = self.origin(of).filter(|_| self.shapes.may_change)?;
        origin.path.push(name.into());
        if !self.findings.in_rest.contains(&origin.path) {
            self.sought.push(origin);
            return None;
        }
        self.note(name, true);
        let rest = self.column(origin.rest_column, at);
        Some(origin.path.iter().fold(rest, |of, name| member_of_text(of, name, at)))
    }

    pub fn is_undecoded(&self, node: &Node) -> bool {
        let data_type = node.field.data_type();
        let is_plain_text = data_type.is_string() && node.field.extension_type_name().is_none();
        data_type.is_binary() || (is_plain_text && !self.shapes.may_change)
    }

    /// A field of a struct, or an entry of a map or of the headers.
    pub fn member(&mut self, of: Node, name: &str, at: Place) -> QueryResult<Node> {
        let (field, data_type) = (of.field.clone(), of.field.data_type().clone());
        match &data_type {
            DataType::Struct(fields) => match find(fields, name) {
                Some(index) => {
                    self.note(name, true);
                    let node = child(of, fields, index, at);
                    self.note_if_mixed(&node);
                    Ok(node)
                }
                None => self
                    .member_in_rest(&of, name, at)
                    .map_or_else(|| self.absent(name, fields, at), Ok),
            },
            _ if let Some(value) = entry_value(&field) => {
                let operation = Operation::Entry(of.into(), Value::Text(name.to_owned().into()));
                Ok(Node { operation, field: value, at })
            }
            // A field that is an object in some records and not in others is kept as text.
            DataType::Utf8 | DataType::Utf8View if self.shapes.may_change => {
                self.note(name, true);
                Ok(member_of_text(of, name, at))
            }
            other if other.is_null() || (self.shapes.may_change && !other.is_binary()) => {
                self.note(name, false);
                Ok(Node::absent(at))
            }
            _ => Err(at.error(format_args!("{} has no field {name:?}", of.kind()))),
        }
    }

    pub fn note_if_mixed(&mut self, node: &Node) {
        let origin = self.origin(node).filter(|_| is_mixed(&node.field));
        if let (Some(Origin { path, .. }), Operation::Path(indices)) = (origin, &node.operation) {
            let field = MixedField { column: self.columns[indices[0]].name().clone(), path };
            if !self.mixed.contains(&field) {
                self.mixed.push(field);
            }
        }
    }

    pub fn note(&mut self, name: &str, is_found: bool) {
        *self.findings.is_found.entry(name.into()).or_default() |= is_found;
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

fn member_of_text(of: Node, name: &str, at: Place) -> Node {
    let name = Node::literal(Value::Text(name.to_owned().into()), at);
    Node::new(Operation::Call(&MEMBER_OF_TEXT, vec![of, name]), DataType::Utf8, at)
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

/// The field that `name` is probably a slip for. Short names are too alike to tell.
pub fn mistyped_field<'a>(name: &str, fields: &'a Fields) -> Option<&'a str> {
    let (name, slips) = (name.to_lowercase(), (name.len() / 4).min(2));
    let is_close = |own: &&str| strsim::damerau_levenshtein(&own.to_lowercase(), &name) <= slips;
    fields.iter().map(|it| it.name().as_str()).find(is_close)
}

/// The end of a sentence that suggests a known name, if one is close.
pub fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let distances = known.map(|it| (strsim::damerau_levenshtein(it, name), it));
    let close = distances.min().filter(|(distance, _)| *distance <= 2);
    close.map_or(String::new(), |(_, it)| format!(" (the nearest is {it:?})"))
}
