//! From `sqlparser`'s expressions to ours. Whatever is not converted here is refused.

use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr as Sql,
    FunctionArg, FunctionArgExpr, FunctionArguments, InTarget, Subscript, TrimWhereField,
    UnaryOperator,
};

use super::{MAX_DEPTH, NO_QUERY_ENGINE, literal, place};
use crate::expr::arithmetic::Operator;
use crate::expr::syntax::*;
use crate::expr::types::Type;
use crate::expr::value::Value;

/// The most expressions. `BETWEEN` and a `CASE` with an operand repeat a part, so nesting them
/// would otherwise let a short query grow without bound.
const MAX_EXPRESSIONS: usize = 200_000;

const AGGREGATES: [&str; 9] =
    ["count", "sum", "avg", "min", "max", "array_agg", "string_agg", "row_number", "unnest"];

pub struct Converter {
    /// The place of the latest name or literal, for the forms that have none of their own.
    at: Place,
    depth: usize,
    count: usize,
}

/// The expression `a.b.c`. A leading `flow` names the table, so that alone gives `None`.
pub fn path_expression(path: Vec<String>, at: Place) -> Option<Expr> {
    let mut steps = path.into_iter().peekable();
    steps.next_if(|it| is_same_name(it, "flow"));
    let first = Form::Name(steps.next()?).at(at);
    Some(steps.fold(first, |of, name| Form::Member(of.into(), name).at(at)))
}

impl Converter {
    pub fn new(at: Place) -> Self {
        Self { at, depth: 0, count: 0 }
    }

    pub fn convert(&mut self, sql: &Sql) -> QueryResult<Expr> {
        self.count += 1;
        if self.count > MAX_EXPRESSIONS {
            return Err(self.at.error(format_args!("it has more than {MAX_EXPRESSIONS} parts")));
        }
        self.deeper(1, |this| this.convert_form(sql))
    }

    fn deeper<T>(
        &mut self,
        levels: usize,
        work: impl FnOnce(&mut Self) -> QueryResult<T>,
    ) -> QueryResult<T> {
        if self.depth + levels > MAX_DEPTH {
            let why = format!("it is nested more than {MAX_DEPTH} levels deep");
            return Err(self.at.error(why));
        }
        self.depth += levels;
        let outcome = work(self);
        self.depth -= levels;
        outcome
    }

    fn convert_form(&mut self, sql: &Sql) -> QueryResult<Expr> {
        Ok(match sql {
            Sql::Nested(inner) | Sql::UnaryOp { op: UnaryOperator::Plus, expr: inner } => {
                self.convert(inner)?
            }
            Sql::Value(parsed) => {
                self.at = place(parsed.span);
                Form::Literal(literal::value(&parsed.value, self.at)?).at(self.at)
            }
            Sql::TypedString(typed) => {
                let expr = self.convert(&Sql::Value(typed.value.clone()))?;
                self.cast(expr, &typed.data_type, false)?
            }
            Sql::Identifier(name) => {
                self.at = place(name.span);
                Form::Name(name.value.clone()).at(self.at)
            }
            Sql::CompoundIdentifier(names) => {
                self.at = names.first().map_or(self.at, |it| place(it.span));
                let path = names.iter().map(|it| it.value.clone()).collect();
                self.deeper(names.len(), |this| {
                    path_expression(path, this.at).ok_or_else(|| this.unsupported(sql))
                })?
            }
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.deeper(access_chain.len(), |this| {
                    let root = this.convert(root)?;
                    access_chain.iter().try_fold(root, |of, step| this.access(of, step))
                })?
            }
            Sql::BinaryOp { left, op, right } => self.binary(sql, left, op, right)?,
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => self.call("not", [&**expr])?,
            Sql::UnaryOp { op: UnaryOperator::Minus, expr } => match self.convert(expr)? {
                Expr { form: Form::Literal(Value::Integer(number)), at } => {
                    Form::Literal(Value::Integer(-number)).at(at)
                }
                operand => call("-", vec![operand]),
            },
            Sql::IsNull(expr) => self.call("is null", [&**expr])?,
            Sql::IsNotNull(expr) => not(true, self.call("is null", [&**expr])?),
            Sql::IsTrue(expr) => not(true, self.is_not(expr, true)?),
            Sql::IsNotTrue(expr) => self.is_not(expr, true)?,
            Sql::IsFalse(expr) => not(true, self.is_not(expr, false)?),
            Sql::IsNotFalse(expr) => self.is_not(expr, false)?,
            Sql::IsDistinctFrom(left, right) => self.compare(Comparison::Distinct, left, right)?,
            Sql::IsNotDistinctFrom(left, right) => {
                not(true, self.compare(Comparison::Distinct, left, right)?)
            }
            Sql::Between { expr, negated, low, high } => {
                let low = self.compare(Comparison::GreaterOrEqual, expr, low)?;
                let (at, high) = (low.at, self.compare(Comparison::LessOrEqual, expr, high)?);
                not(*negated, Form::And(vec![low, high]).at(at))
            }
            Sql::In { expr, target: InTarget::List(list), negated, .. } => {
                let expr = self.convert(expr)?;
                let at = expr.at;
                not(*negated, Form::In(expr.into(), self.all(list)?).at(at))
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char }
            | Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                let name = if matches!(sql, Sql::Like { .. }) { "like" } else { "ilike" };
                let arguments = [&**expr, pattern].into_iter().chain(escape_char.as_deref());
                not(*negated, self.call(name, arguments)?)
            }
            Sql::Case { case_token, operand, conditions, else_result, .. } => {
                let (at, mut branches) = (place(case_token.0.span), Vec::new());
                for branch in conditions {
                    let condition = match operand {
                        Some(it) => self.compare(Comparison::Equal, it, &branch.condition)?,
                        None => self.convert(&branch.condition)?,
                    };
                    branches.push([condition, self.convert(&branch.result)?]);
                }
                let otherwise = else_result.as_deref().map(|it| self.convert(it)).transpose()?;
                let otherwise = otherwise.unwrap_or(Form::Literal(Value::Null).at(at));
                Form::Case(branches, otherwise.into()).at(at)
            }
            Sql::Cast { kind, expr, data_type, format: None } => {
                let expr = self.convert(expr)?;
                self.cast(expr, data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?
            }
            Sql::Interval(interval) if interval.last_field.is_none() => {
                let mut text = self.convert(&interval.value)?;
                if let Some(unit) = &interval.leading_field {
                    let unit = self.text(format!(" {unit}"));
                    text = call("||", vec![text, unit]);
                }
                let (at, to) = (text.at, Type::Interval.to_arrow());
                Form::Cast { expr: text.into(), to, is_try: false }.at(at)
            }
            Sql::Extract { field, expr, .. } => {
                let time = self.convert(expr)?;
                call("date_part", vec![self.text(field.to_string().replace('\'', "")), time])
            }
            Sql::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("ceil", [&**expr])?
            }
            Sql::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("floor", [&**expr])?
            }
            Sql::Position { expr, r#in } => self.call("strpos", [&**r#in, expr])?,
            Sql::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                self.call("substring", [&**expr, from].into_iter().chain(substring_for.as_deref()))?
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let what = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(name, [&**expr].into_iter().chain(what))?
            }
            Sql::Dictionary(fields) => {
                let field = |it: &ast::DictionaryField| {
                    Ok((it.key.value.clone(), self.convert(&it.value)?))
                };
                Form::Struct(fields.iter().map(field).collect::<QueryResult<_>>()?).at(self.at)
            }
            Sql::Function(function) => self.function(sql, function)?,
            Sql::Subquery(_) | Sql::Exists { .. } | Sql::In { .. } => {
                let why = format!("a subquery is not supported; {NO_QUERY_ENGINE}");
                return Err(self.at.error(why));
            }
            _ => return Err(self.unsupported(sql)),
        })
    }

    fn binary(
        &mut self,
        whole: &Sql,
        left: &Sql,
        operator: &BinaryOperator,
        right: &Sql,
    ) -> QueryResult<Expr> {
        let arithmetic = match operator {
            BinaryOperator::And | BinaryOperator::Or => return self.chain(whole, operator),
            BinaryOperator::Eq => return self.compare(Comparison::Equal, left, right),
            BinaryOperator::NotEq => return self.compare(Comparison::NotEqual, left, right),
            BinaryOperator::Lt => return self.compare(Comparison::Less, left, right),
            BinaryOperator::LtEq => return self.compare(Comparison::LessOrEqual, left, right),
            BinaryOperator::Gt => return self.compare(Comparison::Greater, left, right),
            BinaryOperator::GtEq => return self.compare(Comparison::GreaterOrEqual, left, right),
            BinaryOperator::StringConcat => return self.call("||", [left, right]),
            BinaryOperator::LongArrow => return self.call("json_extract_string", [left, right]),
            BinaryOperator::Plus => Operator::Add,
            BinaryOperator::Minus => Operator::Subtract,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::DuckIntegerDivide => Operator::IntegerDivide,
            BinaryOperator::Modulo => Operator::Remainder,
            _ => {
                let at = self.convert(left)?.at;
                return Err(at.error(format_args!("the operator {operator} is not supported")));
            }
        };
        let operands = [self.convert(left)?, self.convert(right)?];
        let at = operands[0].at;
        Ok(Form::Arithmetic(arithmetic, operands.into()).at(at))
    }

    /// Makes one list of `a OR b OR c`, so that a long chain does not count as deep.
    fn chain(&mut self, mut sql: &Sql, operator: &BinaryOperator) -> QueryResult<Expr> {
        let mut operands = Vec::new();
        while let Sql::BinaryOp { left, op, right } = sql
            && op == operator
        {
            operands.push(&**right);
            sql = left;
        }
        let operands = self.all([sql].into_iter().chain(operands.into_iter().rev()))?;
        let at = operands[0].at;
        Ok(if *operator == BinaryOperator::And { Form::And(operands) } else { Form::Or(operands) }
            .at(at))
    }

    fn access(&mut self, of: Expr, step: &AccessExpr) -> QueryResult<Expr> {
        let (at, of) = (of.at, Box::new(of));
        let key = match step {
            AccessExpr::Dot(Sql::Identifier(name)) => {
                return Ok(Form::Member(of, name.value.clone()).at(at));
            }
            AccessExpr::Subscript(Subscript::Index { index }) => Some(self.convert(index)?.form),
            _ => None,
        };
        match key {
            Some(Form::Literal(Value::Text(name))) => Ok(Form::Member(of, name.into()).at(at)),
            Some(Form::Literal(Value::Integer(index))) if let Ok(index) = index.try_into() => {
                Ok(Form::Item(of, index).at(at))
            }
            _ => Err(at.error("a subscript must be a literal integer or string")),
        }
    }

    fn function(&mut self, whole: &Sql, function: &ast::Function) -> QueryResult<Expr> {
        let name = function.name.to_string().to_ascii_lowercase();
        let first_part = function.name.0.first().and_then(|it| it.as_ident());
        self.at = first_part.map_or(self.at, |it| place(it.span));
        let at = self.at;
        if AGGREGATES.contains(&name.as_str()) || function.over.is_some() {
            return Err(at.error(format_args!("`{name}` is not supported; {NO_QUERY_ENGINE}")));
        }
        // `sqlparser` takes some plain words for functions, such as `user`.
        if function.args == FunctionArguments::None && !name.starts_with("current_") {
            return Ok(Form::Name(function.name.to_string()).at(at));
        }
        let is_plain = function.filter.is_none()
            && function.null_treatment.is_none()
            && function.within_group.is_empty()
            && function.parameters == FunctionArguments::None;
        let given = match &function.args {
            FunctionArguments::None if is_plain => &[][..],
            FunctionArguments::List(list)
                if is_plain && list.clauses.is_empty() && list.duplicate_treatment.is_none() =>
            {
                &list.args
            }
            _ => return Err(self.unsupported(whole)),
        };
        let (mut arguments, mut fields) = (Vec::new(), Vec::new());
        for argument in given {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) if name != "struct_pack" => {
                    arguments.push(self.convert(it)?);
                }
                FunctionArg::Named { name: field, arg: FunctionArgExpr::Expr(it), .. }
                    if name == "struct_pack" =>
                {
                    fields.push((field.value.clone(), self.convert(it)?));
                }
                _ => return Err(self.unsupported(whole)),
            }
        }
        Ok(if fields.is_empty() { Form::Call(name, arguments) } else { Form::Struct(fields) }
            .at(at))
    }

    fn all<'a>(&mut self, list: impl IntoIterator<Item = &'a Sql>) -> QueryResult<Vec<Expr>> {
        list.into_iter().map(|it| self.convert(it)).collect()
    }

    fn call<'a>(
        &mut self,
        name: &str,
        list: impl IntoIterator<Item = &'a Sql>,
    ) -> QueryResult<Expr> {
        Ok(call(name, self.all(list)?))
    }

    fn compare(&mut self, comparison: Comparison, left: &Sql, right: &Sql) -> QueryResult<Expr> {
        let operands = [self.convert(left)?, self.convert(right)?];
        let at = operands[0].at;
        Ok(Form::Compare(comparison, operands.into()).at(at))
    }

    fn is_not(&mut self, sql: &Sql, flag: bool) -> QueryResult<Expr> {
        let expr = self.convert(sql)?;
        let at = expr.at;
        let operands = [expr, Form::Literal(Value::Boolean(flag)).at(at)];
        Ok(Form::Compare(Comparison::Distinct, operands.into()).at(at))
    }

    fn cast(&self, expr: Expr, to: &ast::DataType, is_try: bool) -> QueryResult<Expr> {
        let at = expr.at;
        Ok(Form::Cast { expr: expr.into(), to: literal::data_type(to, at)?, is_try }.at(at))
    }

    fn text(&self, text: String) -> Expr {
        Form::Literal(Value::Text(text.into())).at(self.at)
    }

    fn unsupported(&self, sql: &Sql) -> QueryError {
        let start = String::from_iter(sql.to_string().chars().take(60));
        self.at.error(format_args!("{start:?} is not supported"))
    }
}

/// There must be an argument.
fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let at = arguments[0].at;
    Form::Call(name.into(), arguments).at(at)
}

fn not(is_negated: bool, expr: Expr) -> Expr {
    if is_negated { call("not", vec![expr]) } else { expr }
}
