//! Giving an expression its types, for the columns of one schema.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Fields, Schema};

use super::cast::cast;
use super::functions::regex::RegexCall;
use super::functions::{self, Function, Parameter};
use super::node::{Node, Operation};
use super::scope::{Scope, entry_value, find, has_field, nearest, nullable};
use super::syntax::*;
use super::types::Type;
use super::value::Value;
use crate::batch::Extras;
use crate::format::Shape;

impl Scope<'_> {
    pub fn bind(&mut self, expr: &Expr) -> QueryResult<Node> {
        let at = expr.at;
        let node = |operation, kind: Type| Node::new(operation, kind.to_arrow(), at);
        match &expr.form {
            Form::Literal(value) => Ok(Node::literal(value.clone(), at)),
            Form::Name(name) => self.name(name, at),
            Form::Member(of, name) => {
                let of = self.parent(of)?;
                self.member(of, name, at)
            }
            Form::Item(of, position) => {
                let of = self.bind(of)?;
                self.item(of, *position, at)
            }
            Form::Arithmetic(operator, operands) => {
                let [left, right] = [self.bind(&operands[0])?, self.bind(&operands[1])?];
                let Some([one, other, result]) = operator.signature(left.kind(), right.kind())
                else {
                    let why =
                        format!("the operator does not take {} and {}", left.kind(), right.kind());
                    return self.mistyped([left, right].into(), why, at);
                };
                let operands = [self.convert(left, one)?, self.convert(right, other)?];
                Ok(node(Operation::Arithmetic(*operator, operands.into()), result))
            }
            Form::Compare(comparison, operands) => {
                let operands = self.all(&operands[..])?;
                self.compare(*comparison, operands, at)
            }
            Form::And(operands) | Form::Or(operands) => {
                let operands = operands.iter().map(|it| self.condition(it));
                let operands = operands.collect::<QueryResult<_>>()?;
                let deciding = matches!(expr.form, Form::Or(_));
                Ok(node(Operation::Decided(deciding, operands), Type::Boolean))
            }
            Form::In(operand, list) => self.is_in(operand, list, at),
            Form::Case(branches, otherwise) => self.case(branches, otherwise, at),
            Form::Cast { expr, to, is_try } => {
                let operand = self.bind(expr)?;
                if !operand.kind().casts_to(Type::of(to)) && !self.may_change(&operand) {
                    let (from, to) = (operand.kind(), Type::of(to));
                    return Err(at.error(format_args!("{from} cannot be cast to {to}")));
                }
                fold_constant(Node::new(
                    Operation::Cast { operand: operand.into(), is_try: *is_try },
                    to.clone(),
                    at,
                ))
            }
            Form::Call(name, arguments) => self.call(functions::usual_name(name), arguments, at),
            Form::Struct(fields) => {
                let field = |(name, expr): &(String, Expr)| Ok((name.clone(), self.output(expr)?));
                new_struct(fields.iter().map(field).collect::<QueryResult<_>>()?, None, at)
            }
        }
    }

    pub fn condition(&mut self, expr: &Expr) -> QueryResult<Node> {
        let node = self.bind(expr)?;
        self.convert(node, Type::Boolean)
    }

    /// Binds an expression whose result becomes a column.
    pub fn output(&mut self, expr: &Expr) -> QueryResult<Node> {
        let node = self.bind(expr)?;
        if node.kind() == Type::Interval {
            return Err(expr
                .at
                .error("no output can store an interval; subtract two `epoch`s instead"));
        }
        Ok(node)
    }

    fn all(&mut self, list: &[Expr]) -> QueryResult<Vec<Node>> {
        list.iter().map(|it| self.bind(it)).collect()
    }

    /// Whether a wrong type is the fault of some records, and not of the query.
    fn may_change(&self, node: &Node) -> bool {
        self.shapes.may_change && node.as_literal().is_none()
    }

    /// Refuses the query, or else fails each row in which no operand is null.
    fn mistyped(&self, operands: Vec<Node>, why: String, at: Place) -> QueryResult<Node> {
        let value = self.part(&Extras::VALUE, at);
        let is_column =
            |it: &&Node| matches!(&it.operation, Operation::Path(path) if path.len() == 1);
        let mut columns = operands.iter().filter(is_column).map(|it| it.field.name());
        if let Some(name) =
            columns.find(|name| value.as_ref().is_some_and(|it| has_field(it, name)))
        {
            return Err(at.error(format_args!(
                "{why}; `{name}` is a column, and the field is `value.{name}`"
            )));
        }
        if !operands.iter().any(|it| self.may_change(it)) {
            return Err(at.error(why));
        }
        Ok(Node::new(Operation::Call(&functions::MISTYPED_CALL, operands), DataType::Null, at))
    }

    fn convert(&self, node: Node, wanted: Type) -> QueryResult<Node> {
        let (own, at) = (node.kind(), node.at);
        if own == wanted {
            return Ok(node);
        }
        if !own.converts_to(wanted) {
            return self.mistyped(vec![node], format!("{wanted} is expected, and not {own}"), at);
        }
        cast_to(node, wanted)
    }

    /// Converts the results of a `CASE` or the like to one type. A text literal takes the type of
    /// the others if it can be read as that.
    fn unify(&self, nodes: Vec<Node>, at: Place) -> QueryResult<(Vec<Node>, Type)> {
        let is_text_literal = |it: &&Node| matches!(it.as_literal(), Some(Value::Text(_)));
        let others = widest(nodes.iter().filter(|it| !is_text_literal(it)));
        let reads_as =
            |kind: &Type| nodes.iter().filter(is_text_literal).all(|it| is_exactly(it, *kind));
        let common = widest(nodes.iter()).or(others.filter(reads_as));
        let is_printable = nodes.iter().all(|it| it.kind() != Type::Other);
        let common = match common {
            Some(common) => common,
            None if is_printable && nodes.iter().any(|it| self.may_change(it)) => Type::Text,
            None => {
                let kinds = Vec::from_iter(nodes.iter().map(|it| it.kind().to_string()));
                return Err(at.error(format_args!("no one type holds {}", kinds.join(" and "))));
            }
        };
        Ok((nodes.into_iter().map(|it| cast_to(it, common)).collect::<QueryResult<_>>()?, common))
    }

    /// The type in which two operands are compared. Text is read as what it is compared with.
    fn compared_type(&self, left: &Node, right: &Node) -> Option<Type> {
        if let Some(widest) = left.kind().widest(right.kind()) {
            return Some(widest);
        }
        let is_text = |it: &Node| matches!(it.kind(), Type::Text | Type::Bytes);
        let (text, other) = if is_text(left) { (left, right) } else { (right, left) };
        match other.kind() {
            Type::Other => None,
            _ if !is_text(text) => None,
            Type::Date => Some(Type::Timestamp),
            kind if is_exactly(text, kind) => Some(kind),
            // An id may be a number in these records, and a word in the ones that are looked for.
            kind if !kind.is_time()
                && text.as_literal().is_some()
                && self.may_change(other)
                && !is_exactly(text, Type::Float) =>
            {
                Some(Type::Text)
            }
            // With 18 places, integers of 64 bits are compared exactly and fractions are not rounded.
            Type::Integer => Some(Type::Decimal(18)),
            Type::Decimal(_) => Some(Type::Float),
            kind => Some(kind),
        }
    }

    fn compare(&self, comparison: Comparison, operands: Vec<Node>, at: Place) -> QueryResult<Node> {
        let Ok([left, right]) = <[Node; 2]>::try_from(operands) else { unreachable!() };
        let has_null = left.kind() == Type::Null || right.kind() == Type::Null;
        let operands = match self.compared_type(&left, &right) {
            _ if has_null => [left, right],
            Some(kind) => [cast_to(left, kind)?, cast_to(right, kind)?],
            None => {
                let why = format!("{} cannot be compared with {}", left.kind(), right.kind());
                return self.mistyped([left, right].into(), why, at);
            }
        };
        Ok(Node::new(Operation::Compare(comparison, operands.into()), DataType::Boolean, at))
    }

    /// Literals of one type are searched by halving. Any other list is a chain of comparisons.
    fn is_in(&mut self, operand: &Expr, list: &[Expr], at: Place) -> QueryResult<Node> {
        let (own, items) = (self.bind(operand)?, self.all(list)?);
        let mut kinds = items.iter().map(|it| it.as_literal().and(self.compared_type(&own, it)));
        let common = kinds.try_fold(Type::Null, |common, kind| common.widest(kind?));
        let operation = match common {
            Some(kind) if own.kind() != Type::Null || kind != Type::Null => {
                let items = items.into_iter().map(|it| cast_to(it, kind));
                let items = items.collect::<QueryResult<Vec<_>>>()?;
                let values = items.iter().filter_map(Node::as_literal).filter(|it| !it.is_null());
                let mut values = Vec::from_iter(values.cloned());
                values.sort_by(|one, other| one.order(other).unwrap_or(std::cmp::Ordering::Equal));
                let has_null = values.len() < items.len();
                Operation::In(cast_to(own, kind)?.into(), values, has_null)
            }
            _ => {
                let mut comparisons = Vec::new();
                for item in items {
                    let operands = vec![self.bind_again(operand)?, item];
                    comparisons.push(self.compare(Comparison::Equal, operands, at)?);
                }
                if comparisons.is_empty() {
                    return Err(at.error("the list of `IN` is empty"));
                }
                Operation::Decided(true, comparisons)
            }
        };
        Ok(Node::new(operation, DataType::Boolean, at))
    }

    /// Binds a part that an expression needs more than once. Such parts must not hold others of
    /// their kind, or the work would multiply with each level.
    fn bind_again(&mut self, expr: &Expr) -> QueryResult<Node> {
        self.repeats += 1;
        if self.repeats > MAX_REPEATS {
            let why = "it has too many `nullif`s, or too many items in lists of `IN` that are not literals of one type";
            return Err(expr.at.error(why));
        }
        self.bind(expr)
    }

    fn case(&mut self, branches: &[[Expr; 2]], otherwise: &Expr, at: Place) -> QueryResult<Node> {
        let (mut conditions, mut results) = (Vec::new(), vec![self.bind(otherwise)?]);
        for [condition, result] in branches {
            conditions.push(self.condition(condition)?);
            results.push(self.bind(result)?);
        }
        let (mut results, kind) = self.unify(results, at)?;
        let otherwise = results.remove(0);
        let branches = conditions.into_iter().zip(results).map(<[Node; 2]>::from).collect();
        Ok(Node::new(Operation::Case(branches, otherwise.into()), kind.to_arrow(), at))
    }

    fn item(&mut self, of: Node, position: i64, at: Place) -> QueryResult<Node> {
        match of.field.data_type().clone() {
            DataType::List(item) => Ok(Node {
                operation: Operation::Item(of.into(), position),
                field: nullable(&item),
                at,
            }),
            _ if let Some(field) = entry_value(&of.field) => {
                let operation = Operation::Entry(of.into(), Value::Integer(position.into()));
                Ok(Node { operation, field, at })
            }
            DataType::Null => Ok(of),
            _ => {
                let why = format!("{} is not a list", of.kind());
                self.mistyped(vec![of], why, at)
            }
        }
    }

    fn call(&mut self, name: &str, arguments: &[Expr], at: Place) -> QueryResult<Node> {
        match (name, arguments) {
            ("if", [condition, then, otherwise]) => {
                self.case(&[[condition.clone(), then.clone()]], otherwise, at)
            }
            ("nullif", [own, _]) => {
                let operands = self.all(arguments)?;
                let is_equal = self.compare(Comparison::Equal, operands, at)?;
                let own = self.bind_again(own)?;
                let (branch, kind) = ([is_equal, Node::literal(Value::Null, at)], own.kind());
                if kind == Type::Other {
                    return Err(at.error(format_args!("`nullif` does not take {kind}")));
                }
                Ok(Node::new(Operation::Case(vec![branch], own.into()), kind.to_arrow(), at))
            }
            ("coalesce", [_, ..]) => {
                let operands = self.all(arguments)?;
                let (operands, kind) = self.unify(operands, at)?;
                Ok(Node::new(Operation::Coalesce(operands), kind.to_arrow(), at))
            }
            ("header", [Expr { form: Form::Literal(Value::Text(name)), .. }]) => {
                self.header(name, at)
            }
            ("regexp_matches" | "regexp_extract" | "regexp_replace", [text, others @ ..]) => {
                let (text, others) = (self.bind(text)?, self.all(others)?);
                let literals = Option::<Vec<_>>::from_iter(others.iter().map(Node::as_literal));
                let literals = literals
                    .ok_or_else(|| at.error("a pattern and what follows it must be literals"))?;
                let call = RegexCall::new(name, &literals).map_err(|why| at.error(why))?;
                let result = call.result().to_arrow();
                Ok(Node::new(
                    Operation::Regex(self.convert(text, Type::Text)?.into(), call),
                    result,
                    at,
                ))
            }
            _ => match Function::find(name) {
                Some(function) if function.counts.contains(&arguments.len()) => {
                    let operands = self.all(arguments)?;
                    self.apply(function, operands, at)
                }
                _ if functions::names().any(|it| it == name) => {
                    Err(at.error(format_args!("`{name}` does not take these arguments")))
                }
                _ => {
                    let advice = nearest(name, functions::names());
                    Err(at.error(format_args!("there is no function {name:?}{advice}")))
                }
            },
        }
    }

    fn apply(
        &self,
        function: &'static Function,
        mut operands: Vec<Node>,
        at: Place,
    ) -> QueryResult<Node> {
        let mut result = function.result;
        match (function.name, operands.first().map(|it| it.field.data_type())) {
            ("length", Some(DataType::List(_) | DataType::Map(..))) => {
                return Ok(Node::new(
                    Operation::Length(operands.remove(0).into()),
                    DataType::Int64,
                    at,
                ));
            }
            ("epoch_ms", Some(it)) if it.is_integer() => result = Some(Type::Timestamp),
            ("epoch_ms", Some(DataType::Null)) => result = None,
            _ => {}
        }
        if let [Parameter::Common] = function.parameters {
            operands = self.unify(operands, at)?.0;
        }
        let mut converted = Vec::new();
        for (index, operand) in operands.into_iter().enumerate() {
            let kind = operand.kind();
            converted.push(match function.parameters[index.min(function.parameters.len() - 1)] {
                // A number in JSON is as often an id, which is to be hashed or matched as text.
                Parameter::Of(wanted @ (Type::Text | Type::Bytes))
                    if kind.is_number() && self.may_change(&operand) =>
                {
                    cast_to(cast_to(operand, Type::Text)?, wanted)?
                }
                Parameter::Of(wanted) => self.convert(operand, wanted)?,
                Parameter::Number if kind.is_number() || kind == Type::Null => operand,
                Parameter::Number => self.convert(operand, Type::Float)?,
                Parameter::Printed if kind != Type::Other => cast_to(operand, Type::Text)?,
                Parameter::Printed => self.convert(operand, Type::Text)?,
                Parameter::Common | Parameter::Any => operand,
            });
        }
        let result = result.unwrap_or_else(|| converted[0].kind()).to_arrow();
        let is_constant =
            !converted.is_empty() && converted.iter().all(|it| it.as_literal().is_some());
        check_literals(function, &converted).map_err(|why| at.error(why))?;
        let node = Node::new(Operation::Call(function, converted), result, at);
        if is_constant { fold_constant(node) } else { Ok(node) }
    }

    /// The last header of this name, as text.
    fn header(&mut self, name: &str, at: Place) -> QueryResult<Node> {
        let (index, key) = match (find(self.columns, "headers"), find(self.columns, "__meta_ext")) {
            (Some(index), _) => (index, name.to_owned()),
            (None, Some(index)) => (index, format!("{}{name}", crate::batch::HEADER_PREFIX)),
            (None, None) => return self.absent("headers", self.columns, at),
        };
        cast_to(self.member(self.column(index, at), &key, at)?, Type::Text)
    }
}

const MAX_REPEATS: usize = 2000;

/// A struct of these fields, which is null where `like` is.
pub fn new_struct(fields: Vec<(String, Node)>, like: Option<Node>, at: Place) -> QueryResult<Node> {
    if fields.is_empty() && like.is_none() {
        return Err(at.error("a struct needs a field"));
    }
    for (index, (name, _)) in fields.iter().enumerate().filter(|_| like.is_none()) {
        if fields[..index].iter().any(|it| it.0 == *name) {
            return Err(at.error(format_args!("a struct has two fields {name:?}")));
        }
    }
    let named = |(name, node): &(String, Node)| {
        Field::clone(&node.field).with_name(name).with_nullable(true)
    };
    let field = match &fields[..] {
        [] => Shape::Struct(Arc::default()).field(""),
        fields => Field::new_struct("", Fields::from_iter(fields.iter().map(named)), true),
    };
    let nodes = fields.into_iter().map(|it| it.1).collect();
    Ok(Node { operation: Operation::Struct(nodes, like.map(Box::new)), field: field.into(), at })
}

fn widest<'a>(mut nodes: impl Iterator<Item = &'a Node>) -> Option<Type> {
    nodes.try_fold(Type::Null, |widest, node| widest.widest(node.kind()))
}

/// Whether the node is a text literal that this type holds without rounding.
fn is_exactly(node: &Node, kind: Type) -> bool {
    let Some(text) = node.as_literal() else { return false };
    let read = |kind: Type| cast(text.borrowed(), &kind.to_arrow());
    match (read(kind), kind) {
        (Ok(number), Type::Integer | Type::Decimal(_)) => {
            cast(number, &DataType::Float64).ok() == read(Type::Float).ok()
        }
        (outcome, _) => outcome.is_ok(),
    }
}

fn cast_to(node: Node, kind: Type) -> QueryResult<Node> {
    if node.kind() == kind {
        return Ok(node);
    }
    let at = node.at;
    fold_constant(Node::new(
        Operation::Cast { operand: node.into(), is_try: false },
        kind.to_arrow(),
        at,
    ))
}

/// Computes a cast of a literal, or a call with only literals, so that its failure is the query's.
fn fold_constant(node: Node) -> QueryResult<Node> {
    if matches!(&node.operation, Operation::Cast { operand, .. } if operand.as_literal().is_none())
    {
        return Ok(node);
    }
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let batch = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &one_row);
    let value = batch.and_then(|batch| Ok(node.values(&batch)?.remove(0).into_owned()));
    match value.map_err(|error| node.at.error(error))? {
        Value::Failed(failure) => Err(node.at.error(failure.cause)),
        value => Ok(Node { operation: Operation::Literal(value), ..node }),
    }
}

/// Tries a unit, a format or a path on a harmless value, so that a wrong one is found without data.
fn check_literals(function: &Function, operands: &[Node]) -> Result<(), &'static str> {
    let sample = match function.name {
        "date_trunc" | "date_part" | "strftime" => Value::Timestamp(0),
        "json_extract" | "json_extract_string" => Value::Bytes(b"{}"[..].into()),
        _ => return Ok(()),
    };
    let checked = usize::from(!function.name.starts_with("date_"));
    let Some(literal) = operands[checked].as_literal().filter(|it| !it.is_null()) else {
        return Ok(());
    };
    let mut arguments = [sample.clone(), sample];
    arguments[checked] = literal.clone();
    (function.apply)(&arguments).map(drop)
}
