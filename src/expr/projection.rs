//! Planning the columns that a select list gives.

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};

use super::bind::new_struct;
use super::functions::{NO_OBJECT, UNREMOVABLE};
use super::node::{Failures, Node, Operation};
use super::rest::{CANNOT_REMOVE, Origin, Rest, Target, free_name};
use super::scope::{Scope, child, find, has_field, mistyped_field};
use super::syntax::*;
use super::value::Value;
use crate::batch::{Extras, KEY_TEXT, REST, TABLE_MARK, field_name, is_records};
use crate::format::{is_empty_struct, is_union, rest_field};

/// The key in a column's metadata that says that it is no integer by chance, as one of JSON may be.
pub const STATED_INTEGER: &str = "kafletch.stated_integer";

pub struct Projection {
    schema: SchemaRef,
    nodes: Vec<Node>,
    /// Their columns come after those of the nodes.
    rests: Vec<Rest>,
    /// These give no column, but may fail a row.
    checks: Vec<Node>,
}

/// One column of the output.
struct Output {
    name: String,
    node: Node,
    /// `None` if it is computed, or its input has no rest.
    origin: Option<Origin>,
    /// Whether `*` has given it its name, which then gives way to a name that is written out.
    is_spread: bool,
}

/// A path from a struct to one of its fields, and the field's replacement if it has one.
type Edit<'a> = (&'a [String], Option<&'a Expr>);

struct Planner<'a, 'b> {
    scope: &'a mut Scope<'b>,
    outputs: Vec<Output>,
    /// The structs that `*` has spread, with the names of their fields.
    spreads: Vec<(Origin, Target)>,
    checks: Vec<Node>,
    /// Whether the output is a table whatever its columns are called.
    is_table: bool,
}

impl Projection {
    /// `is_flat` says that the input had the value's fields as its columns, before it was nested.
    pub fn new(scope: &mut Scope<'_>, items: &[SelectItem], is_flat: bool) -> QueryResult<Self> {
        let mut planner = Planner {
            scope,
            outputs: Vec::new(),
            spreads: Vec::new(),
            checks: Vec::new(),
            is_table: is_flat,
        };
        for item in items {
            match item {
                SelectItem::Named(name, expr) => planner.add_named(name, expr)?,
                SelectItem::Star(star) => {
                    let edits =
                        Vec::from_iter(star.edits.iter().map(|it| (&it.0[..], it.1.as_ref())));
                    match &star.of {
                        None => planner.add_columns(&edits, is_flat, star.at)?,
                        Some(of) => {
                            let of = planner.scope.parent(of)?;
                            planner.add_fields(of, &edits)?;
                        }
                    }
                }
            }
        }
        Ok(planner.finish())
    }

    /// Whether it does more than pass columns on.
    pub fn computes(&self) -> bool {
        fn computes(node: &Node) -> bool {
            match &node.operation {
                Operation::Path(_) => false,
                Operation::Struct(fields, _) => fields.iter().any(computes),
                _ => true,
            }
        }
        self.nodes.iter().any(computes)
    }

    pub fn apply(
        &self,
        batch: &RecordBatch,
        failures: &mut Failures,
    ) -> Result<RecordBatch, ArrowError> {
        for check in &self.checks {
            check.column(batch, failures)?;
        }
        let columns = self.nodes.iter().map(|it| it.column(batch, failures));
        let mut columns = columns.collect::<Result<Vec<ArrayRef>, _>>()?;
        columns.extend(self.rests.iter().map(|it| it.column(batch, failures)));
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)
    }
}

impl Planner<'_, '_> {
    fn add_named(&mut self, name: &str, expr: &Expr) -> QueryResult<()> {
        if is_companion(name) {
            let why =
                format!("{name:?} cannot be selected, as it goes along with its key or value");
            return Err(expr.at.error(why));
        }
        if self.outputs.iter().any(|it| !it.is_spread && it.name == name) {
            return Err(expr.at.error(format_args!("two columns are named {name:?}; use `AS`")));
        }
        let mut node = self.scope.output(expr)?;
        let is_offset = matches!(&expr.form, Form::Name(it) if it == "offset" && it != name);
        if *node.field.data_type() == DataType::Int64
            && (is_offset || matches!(expr.form, Form::Cast { .. }))
        {
            let mark = [(STATED_INTEGER.to_owned(), "true".to_owned())];
            node.field = Field::clone(&node.field).with_metadata(mark).into();
        }
        // A field called `value` is not the record's value.
        let is_field = matches!(&node.operation, Operation::Path(path) if path.len() > 1);
        self.is_table |= is_field && name == "value" && node.field.name() == "value";
        let origin = self.origin(&node, &[]);
        self.outputs.push(Output { name: name.into(), node, origin, is_spread: false });
        Ok(())
    }

    /// Adds the columns of a bare `*`. An edit that names no column is an edit of the value.
    fn add_columns(&mut self, edits: &[Edit<'_>], is_flat: bool, at: Place) -> QueryResult<()> {
        let (columns, value) = (self.scope.columns, self.scope.part(&Extras::VALUE, at));
        let mut by_column = vec![Vec::new(); columns.len()];
        for &(path, replacement) in edits {
            let names_column = path.len() > 1 && is_same_name(&path[0], "flow");
            let path = &path[usize::from(names_column)..];
            let is_field =
                !names_column && value.as_ref().is_some_and(|it| has_field(it, &path[0]));
            let part =
                [Extras::KEY, Extras::VALUE].into_iter().find(|it| is_same_name(it.part, &path[0]));
            // In a processor's own table, a column called `value` is a field like any other.
            let is_own_table = is_flat
                && columns.iter().all(|it| it.name() == "__value__" || is_companion(it.name()));
            let part = part
                .filter(|_| !(is_field && is_own_table))
                .and_then(|it| self.scope.part(&it, at));
            let index_of = |node: &Node| find(columns, node.field.name());
            match (find(columns, &path[0]).or(part.as_ref().and_then(index_of)), &value) {
                // Either guess could let a field through that was meant to go.
                (Some(_), _) if is_field => {
                    let name = &path[0];
                    return Err(at.error(format_args!(
                        "{name:?} is both a column and a field of the value; write `flow.{name}` or \
                         `flow.value.{name}` after `EXCEPT`, or use `value.*`"
                    )));
                }
                (Some(index), _) => by_column[index].push((&path[1..], replacement)),
                (None, Some(value)) if let Some(index) = index_of(value) => {
                    by_column[index].push((path, replacement));
                }
                (None, _) => self.note_edits(columns, &[(path, replacement)], at)?,
            }
        }
        for (index, edits) in by_column.into_iter().enumerate() {
            let (name, column) = (columns[index].name(), self.scope.column(index, at));
            let is_whole = edits.iter().all(|it| !it.0.is_empty());
            if is_flat && name == "__value__" && is_whole {
                self.add_fields(column, &edits)?;
            } else if !is_companion(name) {
                self.add_edited(name, column, &edits)?;
            }
        }
        Ok(())
    }

    /// Adds each field of a struct as a column.
    fn add_fields(&mut self, of: Node, edits: &[Edit<'_>]) -> QueryResult<()> {
        let (at, origin) = (of.at, self.origin(&of, edits));
        self.is_table = true;
        let fields = match of.field.data_type() {
            DataType::Struct(fields) if !is_union(&of.field) => fields.clone(),
            DataType::Null => Default::default(),
            _ if is_empty_struct(&of.field) => Default::default(),
            _ if self.scope.is_undecoded(&of) => {
                return Err(
                    at.error("it has no fields until a format, such as `value_format`, decodes it")
                );
            }
            DataType::Struct(_) | DataType::Map(..) => {
                return Err(at.error("a union or a map cannot stand before `.*`"));
            }
            _ if self.scope.shapes.may_change => {
                self.checks.push(Node::new(
                    Operation::Call(&NO_OBJECT, vec![of]),
                    DataType::Null,
                    at,
                ));
                return Ok(());
            }
            _ => return Err(at.error("only a struct can stand before `.*`")),
        };
        self.note_edits(&fields, edits, at)?;
        for (index, field) in fields.iter().enumerate() {
            // A field must not pass for one of kafletch's own columns.
            let is_reserved = field_name(field.name()) != Some(field.name());
            let name = format!("{}{}", if is_reserved { "_" } else { "" }, field.name());
            let node = child(copy_path(&of)?, &fields, index, at);
            self.add_edited(&name, node, &edits_within(field.name(), edits))?;
        }
        let own = fields.iter().map(|it| it.name().clone()).collect();
        self.spreads.extend(origin.map(|it| (it, Target::Spread(own))));
        Ok(())
    }

    fn add_edited(&mut self, name: &str, node: Node, edits: &[Edit<'_>]) -> QueryResult<()> {
        let is_whole = edits.iter().all(|it| !it.0.is_empty());
        let origin = self.origin(&node, edits).filter(|_| is_whole);
        if let Some(node) = self.edit(node, edits)? {
            self.outputs.push(Output { name: name.into(), node, origin, is_spread: true });
        }
        Ok(())
    }

    /// Gives the node with its edits made. `None` if it is left out itself.
    fn edit(&mut self, node: Node, edits: &[Edit<'_>]) -> QueryResult<Option<Node>> {
        let at = node.at;
        if edits.iter().any(|it| it.0.is_empty() && it.1.is_none()) {
            return Ok(None);
        }
        if let Some((_, Some(replacement))) = edits.iter().find(|it| it.0.is_empty()) {
            return self.scope.output(replacement).map(Some);
        }
        if edits.is_empty() {
            return Ok(Some(node));
        }
        self.scope.note_if_mixed(&node);
        match node.field.data_type().clone() {
            DataType::Struct(fields) if !is_union(&node.field) => {
                self.note_edits(&fields, edits, at)?;
                let mut kept = Vec::new();
                for (index, field) in fields.iter().enumerate() {
                    let inner = child(copy_path(&node)?, &fields, index, at);
                    let inner = self.edit(inner, &edits_within(field.name(), edits))?;
                    kept.extend(inner.map(|it| (field.name().clone(), it)));
                }
                new_struct(kept, Some(node), at).map(Some)
            }
            DataType::Null => {
                self.note_edits(&Default::default(), edits, at)?;
                Ok(Some(Node::literal(Value::Null, at)))
            }
            _ if is_empty_struct(&node.field) => {
                self.note_edits(&Default::default(), edits, at)?;
                Ok(Some(node))
            }
            _ if self.scope.is_undecoded(&node) => Err(at.error(format_args!(
                "{:?} cannot be removed until a format, such as `value_format`, \
                 decodes the records",
                edits[0].0[0]
            ))),
            DataType::Struct(_) | DataType::Map(..) => {
                Err(at.error("a field cannot be removed from a union or a map"))
            }
            // The field may be somewhere in there, so no such row may pass.
            it if self.scope.shapes.may_change && (it.is_string() || it.is_nested()) => {
                Ok(Some(Node::new(Operation::Call(&UNREMOVABLE, vec![node]), DataType::Null, at)))
            }
            _ if self.scope.shapes.may_change => Ok(Some(node)),
            _ => Err(at.error(CANNOT_REMOVE)),
        }
    }

    /// Checks the edits of fields that are not there, or not yet.
    fn note_edits(
        &mut self,
        fields: &arrow_schema::Fields,
        edits: &[Edit<'_>],
        at: Place,
    ) -> QueryResult<()> {
        for &(path, replacement) in edits {
            let name = &path[0];
            self.scope.note(name, find(fields, name).is_some());
            if find(fields, name).is_some() {
                continue;
            }
            // A field that a schema lacks may still be in the rest, so it can be excepted.
            let meant = mistyped_field(name, fields);
            if replacement.is_some() || meant.is_some() || self.scope.columns.find(REST).is_none() {
                self.scope.absent(name, fields, at)?;
            }
            self.scope.findings.likely_typos.extend(meant.map(|it| (name.clone(), it.into())));
            replacement.map(|it| self.scope.output(it)).transpose()?;
        }
        Ok(())
    }

    fn origin(&self, node: &Node, edits: &[Edit<'_>]) -> Option<Origin> {
        let removed = edits.iter().map(|it| it.0.to_vec()).collect();
        Some(Origin { removed, ..self.scope.origin(node)? })
    }

    /// Settles the names, and adds the columns that go along with a key or a value.
    fn finish(mut self) -> Projection {
        let named = self.outputs.iter().filter(|it| !it.is_spread);
        let mut taken = Vec::from_iter(named.map(|it| it.name.clone()));
        for output in self.outputs.iter_mut().filter(|it| it.is_spread) {
            output.name = free_name(&output.name, &taken);
            taken.push(output.name.clone());
        }
        let looks_like_records = is_records(taken.iter().map(String::as_str));
        let is_records = looks_like_records && !self.is_table;
        let has_value = is_records || taken.iter().any(|it| it == "__value__");
        let drops_numbered = self.scope.shapes.has_numbered_fields;
        let at = self.outputs.first().map_or(Place { line: 1, column: 1 }, |it| it.node.at);
        let [mut of_key, mut of_value] =
            [(); 2].map(|()| Rest { drops_numbered, at, taken: taken.clone(), parts: Vec::new() });
        let mut companions = Vec::new();
        for Output { name, node, origin, .. } in &self.outputs {
            let part = Extras::of_column(name).filter(|_| is_records || name.starts_with("__"));
            if let Some(part) = part {
                companions.extend(self.companions(part, node));
            }
            let Some(origin) = origin.clone() else { continue };
            match (part, field_name(name)) {
                (Some(&Extras::KEY), _) => of_key.parts.push((origin, Target::Whole)),
                (Some(_), _) => of_value.parts.push((origin, Target::Whole)),
                (None, Some(name)) if !has_value => {
                    of_value.parts.push((origin, Target::Member(name.into())));
                }
                (None, _) => {}
            }
        }
        if !has_value {
            of_value.parts.append(&mut self.spreads);
        }
        if looks_like_records && !is_records {
            companions.push((TABLE_MARK.into(), Node::literal(Value::Boolean(true), at)));
        }
        let named = self.outputs.into_iter().map(|it| (it.name, it.node)).chain(companions);
        let (mut fields, nodes): (Vec<_>, Vec<_>) =
            named.map(|(name, node)| (Field::clone(&node.field).with_name(name), node)).unzip();
        let mut rests = Vec::new();
        for (rest, name) in [(of_key, Extras::KEY.rest), (of_value, Extras::VALUE.rest)] {
            // The column is there also while it has nothing to hold, since a file needs it for
            // fields that come later.
            let is_value_rest =
                name == Extras::VALUE.rest && self.scope.columns.find(name).is_some();
            if !rest.parts.is_empty() || is_value_rest {
                fields.push(rest_field().with_name(name));
                rests.push(rest);
            }
        }
        Projection { schema: Schema::new(fields).into(), nodes, rests, checks: self.checks }
    }

    /// The schema id, the record name and the text of a key or a value that is passed on unchanged.
    fn companions(&self, part: &Extras, node: &Node) -> Vec<(String, Node)> {
        let is_unchanged = matches!(&node.operation, Operation::Path(path)
            if path.len() == 1 && Extras::of_column(node.field.name()) == Some(part));
        let text = (*part == Extras::KEY).then_some(KEY_TEXT);
        let names = [part.schema_id, part.record_name].into_iter().chain(text);
        let column = |name: &str| {
            Some((name.to_owned(), self.scope.column(self.scope.columns.find(name)?.0, node.at)))
        };
        names.filter(|_| is_unchanged).filter_map(column).collect()
    }
}

/// Whether the column only describes a key or a value, and so must go where that goes.
fn is_companion(name: &str) -> bool {
    let describes = |it: &Extras| [it.rest, it.schema_id, it.record_name].contains(&name);
    name == KEY_TEXT || describes(&Extras::KEY) || describes(&Extras::VALUE)
}

/// The edits of one field, with their paths from that field on. An edit is for every field that has
/// its name in any case.
fn edits_within<'a>(name: &str, edits: &[Edit<'a>]) -> Vec<Edit<'a>> {
    let own = edits.iter().filter(|it| is_same_name(&it.0[0], name));
    own.map(|(path, replacement)| (&path[1..], *replacement)).collect()
}

fn copy_path(node: &Node) -> QueryResult<Node> {
    let Operation::Path(path) = &node.operation else {
        return Err(node.at.error("only a column or one of its fields can stand before `.*`"));
    };
    Ok(Node { operation: Operation::Path(path.clone()), field: node.field.clone(), at: node.at })
}
