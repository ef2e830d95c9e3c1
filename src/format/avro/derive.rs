//! Deriving an Avro schema for columns that come without one.

use serde_json::{Value, json};

use super::schema::{MIXED, TIMES};
use crate::format::cell::MILLI;
use crate::format::{Member, Shape, ValueError, ValueResult};

/// Every field is optional, so that a schema with more or fewer columns is compatible.
pub fn derive(shape: &Shape, full_name: &str) -> ValueResult<Value> {
    required(shape, full_name)
}

/// `path` is the full name that a record would have here.
fn required(shape: &Shape, path: &str) -> ValueResult<Value> {
    Ok(match shape {
        Shape::Null => "null".into(),
        Shape::Flag => "boolean".into(),
        Shape::Int32 => "int".into(),
        Shape::Int64 | Shape::UInt32 => "long".into(),
        Shape::UInt64 => required(&Shape::Decimal(20, 0), path)?,
        Shape::Float32 => "float".into(),
        Shape::Float64 => "double".into(),
        Shape::Text | Shape::Symbol(_) => "string".into(),
        Shape::Json => json!({"type": "string", "logicalType": "json"}),
        _ if shape.is_empty_struct() => required(&Shape::Json, path)?,
        Shape::Mixed => json!({"type": "string", "logicalType": MIXED}),
        Shape::Logical(logical) => required(&logical.shape(), path)?,
        Shape::Bytes | Shape::Base64 => "bytes".into(),
        Shape::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Shape::Time(clock, tick) => {
            let mut times = TIMES.iter().filter(|(_, _, own, _)| own == clock);
            let fine_enough =
                times.find(|(name, _, _, own)| *name == "date" || *own <= MILLI.min(*tick));
            fine_enough.map_or(
                "long".into(),
                |(name, base, ..)| json!({"type": base, "logicalType": name}),
            )
        }
        Shape::List(item) => json!({"type": "array", "items": optional(item, path)?}),
        Shape::Map(entry) => json!({"type": "map", "values": optional(&entry[1], path)?}),
        Shape::Struct(members) => {
            let field = |it: &Member| {
                Ok(
                    json!({"name": it.name, "type": optional(&it.shape, &path_of(it, path)?)?, "default": null}),
                )
            };
            json!({"type": "record", "name": path, "fields": members.list.iter().map(field).collect::<ValueResult<Value>>()?})
        }
        Shape::Union(_) => optional(shape, path)?,
    })
}

fn optional(shape: &Shape, path: &str) -> ValueResult<Value> {
    let choices = match shape {
        Shape::Union(members) => members
            .list
            .iter()
            .map(|it| required(&it.shape, &path_of(it, path)?))
            .collect::<ValueResult<_>>()?,
        _ => vec![required(shape, path)?],
    };
    // A union may have each unnamed type only once.
    let kind = |it: &Value| it.get("name").or(it.get("type")).unwrap_or(it).clone();
    let mut branches = vec![Value::from("null")];
    for choice in choices {
        if branches.iter().all(|branch| kind(branch) != kind(&choice)) {
            branches.push(choice);
        }
    }
    Ok(branches.into())
}

fn path_of(Member { name, .. }: &Member, parent: &str) -> ValueResult<String> {
    const RESERVED: [&str; 8] =
        ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];
    let is_word = |word: &str| {
        word.starts_with(|c: char| !c.is_ascii_digit())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match is_word(name) {
        true => Ok(format!(
            "{parent}.{name}{}",
            if RESERVED.contains(&name.as_str()) { "_" } else { "" }
        )),
        false => Err(ValueError::new("has a name that Avro does not allow").within(name)),
    }
}
