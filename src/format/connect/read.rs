//! From a record to a cell.

use std::mem;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::schema::{ConnectType, Schema};
use crate::format::cell::FieldFinder;
use crate::format::json::members_of;
use crate::format::{Cell, DecodeBudget, Shape, ValueError, ValueResult};

/// Splits a record into the JSON text of its schema and that of its payload.
pub fn split(record: &[u8]) -> ValueResult<(&[u8], &[u8])> {
    match &members_of(record)?[..] {
        [(first, schema), (second, payload)] | [(second, payload), (first, schema)]
            if first == "schema" && second == "payload" =>
        {
            Ok((schema.as_bytes(), payload.as_bytes()))
        }
        _ => Err(ValueError::new(
            "is not just `schema` and `payload`; plain JSON needs `schemas.enable=false`",
        )),
    }
}

impl Schema {
    pub fn read<'a>(
        &'a self,
        payload: &'a [u8],
        budget: &mut DecodeBudget,
    ) -> ValueResult<Cell<'a>> {
        self.convert(Cell::from_json(payload)?, budget)
    }

    fn absent(&self, budget: &mut DecodeBudget) -> ValueResult<Cell<'_>> {
        match &self.default {
            Some(text) => {
                budget.spend(text.len()).and_then(|()| self.read(text.as_bytes(), budget))
            }
            None if self.is_optional => Ok(Cell::Null),
            None => Err(ValueError::new("is null, but not optional")),
        }
    }

    fn convert<'a>(&'a self, cell: Cell<'a>, budget: &mut DecodeBudget) -> ValueResult<Cell<'a>> {
        budget.spend(2 * Cell::WEIGHT)?;
        match (&self.kind, cell) {
            (_, Cell::Null) if self.default.is_some() && !self.replaces_null => Ok(Cell::Null),
            (_, Cell::Null) => self.absent(budget),
            (ConnectType::Any, cell) => Ok(cell),
            (ConnectType::Scalar(name, Shape::Bytes), cell) => {
                let bytes = cell.to_text().and_then(|text| STANDARD.decode(text).ok());
                bytes.map(|it| Cell::Bytes(it.into())).ok_or_else(|| cell.mistyped(name))
            }
            // JSON's own scalar types are checked when they are pushed to the column.
            (ConnectType::Scalar(..), cell) => Ok(cell),
            (ConnectType::Logical(logical), cell) => {
                logical.read_json(&cell).ok_or_else(|| cell.mistyped(logical.shape()))
            }
            (ConnectType::Array(item), Cell::List(items)) => items
                .into_iter()
                .map(|it| item.convert(it, budget))
                .collect::<ValueResult<_>>()
                .map(Cell::List),
            (ConnectType::Map(entry), cell) => read_map(entry, cell, budget),
            (ConnectType::Struct(fields), Cell::Object(mut members)) => {
                let finder = FieldFinder::new(&members, fields.iter().map(|it| &it.0));
                let field = |(index, (name, schema)): (_, &'a (String, Self))| {
                    let value = match finder.find(&members, index, name) {
                        Some(it) => {
                            schema.convert(mem::replace(&mut members[it].1, Cell::Null), budget)
                        }
                        None => budget.spend(2 * Cell::WEIGHT).and_then(|()| schema.absent(budget)),
                    };
                    Ok((Cell::text(name), value.map_err(|it| it.within(name))?))
                };
                fields.iter().enumerate().map(field).collect::<ValueResult<_>>().map(Cell::Object)
            }
            (ConnectType::Array(_), cell) => Err(cell.mistyped("array")),
            (ConnectType::Struct(_), cell) => Err(cell.mistyped("struct")),
        }
    }
}

fn read_map<'a>(
    [keys, values]: &'a [Schema; 2],
    cell: Cell<'a>,
    budget: &mut DecodeBudget,
) -> ValueResult<Cell<'a>> {
    let pair = |item| match item {
        Cell::List(pair) if pair.len() == 2 => {
            Ok(<[_; 2]>::try_from(pair).expect("there are two").into())
        }
        other => Err(other.mistyped("[key, value]")),
    };
    let pairs = match cell {
        Cell::Object(pairs) => pairs,
        Cell::List(items) => items.into_iter().map(pair).collect::<ValueResult<_>>()?,
        other => return Err(other.mistyped("map")),
    };
    let entries = pairs
        .into_iter()
        .map(|(key, value)| Ok((keys.convert(key, budget)?, values.convert(value, budget)?)));
    if keys.can_be_key() {
        return entries.collect::<ValueResult<_>>().map(Cell::Object);
    }
    let object =
        |(key, value)| Cell::Object(vec![(Cell::text("key"), key), (Cell::text("value"), value)]);
    entries.map(|entry| entry.map(object)).collect::<ValueResult<_>>().map(Cell::List)
}
