//! One query, which is planned anew for each schema that its batches have.

use std::collections::BTreeMap;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_schema::{ArrowError, Fields, SchemaRef};
use arrow_select::filter::filter_record_batch;

use super::node::{Failures, Node};
use super::parse;
use super::projection::Projection;
use super::scope::{Scope, Shapes};
use super::syntax::*;
use super::value::Value;
use crate::batch::{is_records, names, nested};

pub struct Query {
    select: Select,
    shapes: Shapes,
    /// The plan for the schema of the latest batch.
    plan: Option<(SchemaRef, Plan)>,
    found: BTreeMap<String, bool>,
}

struct Plan {
    condition: Option<Node>,
    /// `None` for a plain `*`.
    projection: Option<Projection>,
}

/// What a query has made of a batch.
pub struct Outcome {
    /// The input rows that have passed the condition without a failure.
    pub kept: BooleanBuffer,
    /// A new row for each of those. `None` if they are unchanged.
    pub rows: Option<RecordBatch>,
    /// The input rows on which an expression has failed, in order. No cause holds a value.
    pub failures: Vec<(usize, String)>,
}

impl Query {
    /// Parses a whole `SELECT`, and finds the errors that need no data.
    pub fn parse(text: &str) -> QueryResult<Self> {
        Self::checked(parse::query(text)?)
    }

    /// A query that has only a select list.
    pub fn selecting(list: &str) -> QueryResult<Self> {
        Self::checked(Select { items: parse::items(list)?, condition: None })
    }

    /// Gives it a condition in place of its own.
    pub fn with_condition(self, text: &str) -> QueryResult<Self> {
        Self::checked(Select { condition: Some(parse::expression(text)?), ..self.select })
    }

    pub fn set_shapes(&mut self, shapes: Shapes) {
        (self.shapes, self.plan) = (shapes, None);
    }

    /// The fields that the query names, and that no batch has had so far.
    pub fn missing_fields(&self) -> Vec<&str> {
        self.found.iter().filter(|it| !*it.1).map(|it| it.0.as_str()).collect()
    }

    /// An error is one of the query itself, for a batch of this schema.
    pub fn run(&mut self, batch: &RecordBatch) -> QueryResult<Outcome> {
        let input = nested(batch);
        let plan = match self.plan.take().filter(|it| it.0 == *batch.schema_ref()) {
            Some((_, plan)) => plan,
            None => {
                let is_flat =
                    !is_records(names(batch)) && !names(batch).any(|it| it == "__value__");
                self.plan_for(input.schema_ref().fields(), is_flat)?
            }
        };
        let (_, plan) = self.plan.insert((batch.schema(), plan));
        plan.run(&input).map_err(|error| QueryError(error.to_string()))
    }

    /// Without columns every name is null, which leaves the errors that no data can mend.
    fn checked(select: Select) -> QueryResult<Self> {
        let shapes = Shapes { may_change: true, ..Shapes::default() };
        let mut query = Self { select, shapes, plan: None, found: BTreeMap::new() };
        query.plan_for(&Fields::empty(), false)?;
        query.found.clear();
        query.shapes = Shapes::default();
        Ok(query)
    }

    fn plan_for(&mut self, columns: &Fields, is_flat: bool) -> QueryResult<Plan> {
        let mut scope = Scope { columns, shapes: self.shapes, found: &mut self.found, repeats: 0 };
        let condition = self.select.condition.as_ref().map(|it| scope.condition(it)).transpose()?;
        let projection = match &self.select.items[..] {
            [SelectItem::Star(Star { of: None, edits, .. })] if edits.is_empty() => None,
            items => Some(Projection::new(&mut scope, items, is_flat)?),
        };
        Ok(Plan { condition, projection })
    }
}

impl Plan {
    fn run(&self, input: &RecordBatch) -> Result<Outcome, ArrowError> {
        let (count, mut failures) = (input.num_rows(), Failures::new());
        let mut kept = BooleanBufferBuilder::new(count);
        match &self.condition {
            None => kept.append_n(count, true),
            Some(condition) => {
                for (row, value) in condition.values(input)?.into_iter().enumerate() {
                    kept.append(matches!(value, Value::Boolean(true)));
                    if let Value::Failed(failure) = value {
                        failures.insert(row, failure);
                    }
                }
            }
        }
        let mut rows = None;
        if let Some(projection) = &self.projection {
            // Selecting first leaves fewer columns to copy. A failure counts only in a row that passes.
            let mut later = Failures::new();
            let all = projection.apply(input, &mut later)?;
            for (row, failure) in later {
                if kept.get_bit(row) {
                    kept.set_bit(row, false);
                    failures.insert(row, failure);
                }
            }
            rows = Some(filter_record_batch(&all, &BooleanArray::new(kept.finish_cloned(), None))?);
        }
        let failures = failures
            .into_iter()
            .map(|(row, it)| (row, format!("{}, at {} of the query", it.cause, it.at)));
        Ok(Outcome { kept: kept.finish(), rows, failures: failures.collect() })
    }
}
