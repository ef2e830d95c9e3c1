//! From a cell to a record.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::schema::{ConnectType, Schema};
use crate::format::{Cell, Shape, ValueError, ValueResult};

impl Schema {
    /// The bytes that start each record of this schema, up to the payload.
    pub fn opening(&self) -> Vec<u8> {
        format!(r#"{{"schema":{},"payload":"#, self.to_json()).into()
    }

    /// Writes the payload and the closing brace, which follow the opening.
    pub fn write(&self, cell: Cell<'_>, out: &mut Vec<u8>) -> ValueResult<()> {
        self.lower(cell)?.write_json(out);
        out.push(b'}');
        Ok(())
    }

    /// Converts the cell to the types that JSON has.
    fn lower<'a>(&self, cell: Cell<'a>) -> ValueResult<Cell<'a>> {
        Ok(match (&self.kind, cell) {
            (ConnectType::Any, cell) | (_, cell @ Cell::Null) => cell,
            (ConnectType::Scalar(name, shape), cell) => scalar(name, shape, cell)?,
            (ConnectType::Array(item), Cell::List(items)) => {
                Cell::List(items.into_iter().map(|it| item.lower(it)).collect::<ValueResult<_>>()?)
            }
            (ConnectType::Map(entry), Cell::Object(pairs)) => {
                let pairs = pairs
                    .into_iter()
                    .map(|(key, value)| Ok((entry[0].lower(key)?, entry[1].lower(value)?)));
                match entry[0].is_string() {
                    true => Cell::Object(pairs.collect::<ValueResult<_>>()?),
                    false => Cell::List(
                        pairs
                            .map(|it| it.map(|(key, value)| Cell::List(vec![key, value])))
                            .collect::<ValueResult<_>>()?,
                    ),
                }
            }
            (ConnectType::Struct(fields), Cell::Object(members))
                if fields.len() == members.len() =>
            {
                let member = |((name, schema), (key, value)): (&(String, Self), _)| {
                    Ok((key, schema.lower(value).map_err(|it| it.within(name))?))
                };
                Cell::Object(fields.iter().zip(members).map(member).collect::<ValueResult<_>>()?)
            }
            _ => {
                return Err(ValueError::new(
                    "has fields without a column, which a Connect schema made from the columns cannot describe",
                ));
            }
        })
    }
}

fn scalar<'a>(name: &str, shape: &Shape, cell: Cell<'a>) -> ValueResult<Cell<'a>> {
    let base64 = |bytes: &[u8]| Cell::text(STANDARD.encode(bytes));
    let lowered = match (name, shape, &cell) {
        (_, Shape::Bytes, _) => cell.to_bytes().map(|it| base64(&it)),
        (_, Shape::Decimal(precision, scale), _) => cell
            .to_decimal(*precision, *scale)
            .map(|digits| base64(&Cell::decimal_to_bytes(digits))),
        ("string", Shape::Json | Shape::Union(_), _) => {
            let mut json = Vec::new();
            cell.write_json(&mut json);
            Some(Cell::Bytes(json.into()))
        }
        ("string", Shape::Mixed, _) => {
            let mut text = Vec::new();
            cell.write_bare(&mut text);
            Some(Cell::Bytes(text.into()))
        }
        ("string", _, Cell::Time(time)) => Some(Cell::text(time.to_string())),
        (_, Shape::Time(clock, tick), _) => {
            cell.to_ticks(*clock, *tick).map(|ticks| Cell::Integer(ticks.into()))
        }
        ("string", _, Cell::Bytes(_))
        | ("boolean", _, Cell::Flag(_))
        | ("float" | "double", _, Cell::Single(_) | Cell::Double(_))
        | (_, Shape::Int32 | Shape::Int64, Cell::Integer(_)) => return Ok(cell),
        _ => None,
    };
    lowered.ok_or_else(|| cell.mistyped(name))
}
