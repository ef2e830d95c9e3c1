//! From a record to a cell.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::schema::{Kind, Schema};

use crate::format::json::members_of;
use crate::format::{Allowance, Cell, Checked, Flaw, Shape};

/// Gives the schema's text and the payload's.
pub fn split(record: &[u8]) -> Checked<(&[u8], &[u8])> {
    match &members_of(record)?[..] {
        [(first, schema), (second, payload)] | [(second, payload), (first, schema)]
            if first == "schema" && second == "payload" =>
        {
            Ok((schema.as_bytes(), payload.as_bytes()))
        }
        _ => Err(Flaw::new(
            "is not just `schema` and `payload`; plain JSON needs `schemas.enable=false`",
        )),
    }
}

impl Schema {
    pub fn read<'a>(&'a self, payload: &'a [u8], allowance: &mut Allowance) -> Checked<Cell<'a>> {
        self.convert(Cell::from_json(payload)?, allowance)
    }

    fn absent(&self, allowance: &mut Allowance) -> Checked<Cell<'_>> {
        match &self.default {
            Some(text) => {
                allowance.spend(text.len()).and_then(|()| self.read(text.as_bytes(), allowance))
            }
            None if self.is_optional => Ok(Cell::Null),
            None => Err(Flaw::new("is null, but not optional")),
        }
    }

    fn convert<'a>(&'a self, cell: Cell<'a>, allowance: &mut Allowance) -> Checked<Cell<'a>> {
        allowance.spend(2 * Cell::WEIGHT)?;
        match (&self.kind, cell) {
            (_, Cell::Null) if self.default.is_some() && !self.replaces_null => Ok(Cell::Null),
            (_, Cell::Null) => self.absent(allowance),
            (Kind::Any, cell) => Ok(cell),
            (Kind::Scalar(name, Shape::Bytes), cell) => {
                let bytes = cell.to_text().and_then(|text| STANDARD.decode(text).ok());
                bytes.map(|it| Cell::Bytes(it.into())).ok_or_else(|| cell.mistyped(name))
            }
            // The column checks the types that JSON has.
            (Kind::Scalar(..), cell) => Ok(cell),
            (Kind::Logical(logical), cell) => {
                logical.read_json(&cell).ok_or_else(|| cell.mistyped(logical.shape()))
            }
            (Kind::Array(item), Cell::List(items)) => items
                .into_iter()
                .map(|it| item.convert(it, allowance))
                .collect::<Checked<_>>()
                .map(Cell::List),
            (Kind::Map(entry), cell) => read_map(entry, cell, allowance),
            (Kind::Struct(fields), Cell::Object(mut members)) => {
                members.reverse();
                let mut field = |(name, schema): &'a (String, Self)| {
                    let found = members.iter().rposition(|(own, _)| own.is(name));
                    let value = match found {
                        Some(index) => schema.convert(members.remove(index).1, allowance),
                        None => allowance
                            .spend(2 * Cell::WEIGHT)
                            .and_then(|()| schema.absent(allowance)),
                    };
                    Ok((Cell::text(name), value.map_err(|it| it.within(name))?))
                };
                fields.iter().map(&mut field).collect::<Checked<_>>().map(Cell::Object)
            }
            (Kind::Array(_), cell) => Err(cell.mistyped("array")),
            (Kind::Struct(_), cell) => Err(cell.mistyped("struct")),
        }
    }
}

fn read_map<'a>(
    [keys, values]: &'a [Schema; 2],
    cell: Cell<'a>,
    allowance: &mut Allowance,
) -> Checked<Cell<'a>> {
    let pair = |item| match item {
        Cell::List(pair) if pair.len() == 2 => {
            Ok(<[_; 2]>::try_from(pair).expect("there are two").into())
        }
        other => Err(other.mistyped("[key, value]")),
    };
    let pairs = match cell {
        Cell::Object(pairs) => pairs,
        Cell::List(items) => items.into_iter().map(pair).collect::<Checked<_>>()?,
        other => return Err(other.mistyped("map")),
    };
    let entries = pairs
        .into_iter()
        .map(|(key, value)| Ok((keys.convert(key, allowance)?, values.convert(value, allowance)?)));
    if keys.can_be_key() {
        return entries.collect::<Checked<_>>().map(Cell::Object);
    }
    let object =
        |(key, value)| Cell::Object(vec![(Cell::text("key"), key), (Cell::text("value"), value)]);
    entries.map(|entry| entry.map(object)).collect::<Checked<_>>().map(Cell::List)
}
