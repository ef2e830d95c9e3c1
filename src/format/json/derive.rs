//! Deriving a JSON Schema for columns that come without one.
//!
//! Under BACKWARD compatibility, a registry lets an object gain a property only if the object
//! allowed no additional properties before, and then never lets it lose a property.

use serde_json::{Map, Value, json};

use crate::format::Shape;
use crate::format::cell::Clock;

pub fn derive(shape: &Shape) -> Value {
    let of_type = |name: &str| json!({"type": [name, "null"]});
    let with = |name, key: &str, value: Value| {
        let mut schema = of_type(name);
        schema[key] = value;
        schema
    };
    match shape {
        Shape::Null => json!({"type": "null"}),
        Shape::Flag => of_type("boolean"),
        Shape::Int32 | Shape::Int64 | Shape::UInt32 => of_type("integer"),
        Shape::UInt64 => with("integer", "format", "uint64".into()),
        Shape::Float32 | Shape::Float64 => of_type("number"),
        Shape::Time(Clock::Utc, _) => with("string", "format", "date-time".into()),
        Shape::Time(Clock::Date, _) => with("string", "format", "date".into()),
        Shape::Time(..) | Shape::Text | Shape::Symbol(_) | Shape::Base64 => of_type("string"),
        Shape::List(item) => with("array", "items", derive(item)),
        Shape::Map(entry) => with("object", "additionalProperties", derive(&entry[1])),
        Shape::Struct(members) => {
            let properties = members.list.iter().map(|it| (it.name.clone(), derive(&it.shape)));
            let mut schema = with("object", "properties", Map::from_iter(properties).into());
            schema["additionalProperties"] = false.into();
            schema
        }
        // A decimal gets a schema that allows anything, as a `number` would be read as a float.
        Shape::Decimal(..) | Shape::Logical(_) => json!({}),
        Shape::Bytes | Shape::Json | Shape::Mixed | Shape::Union(_) => json!({}),
    }
}

/// Whether a schema has only the keywords that [`derive`] writes, so that [`extend`] can take it.
pub fn is_derived(schema: &Value) -> bool {
    let is_known = |(key, value): (&String, &Value)| match key.as_str() {
        "format" | "title" | "description" => true,
        "type" => match value.as_array().map(Vec::as_slice) {
            Some([name, null]) if null == "null" && name == "array" => schema["items"].is_object(),
            Some([_, null]) => null == "null",
            _ => value == "null",
        },
        "items" => is_derived(value),
        "additionalProperties" => *value == false || is_derived(value),
        "properties" => value.as_object().is_some_and(|it| it.values().all(is_derived)),
        _ => false,
    };
    schema.as_object().is_some_and(|keywords| keywords.iter().all(is_known))
}

/// Gives a schema that allows all that the subject's `latest` does, and all that `derived` does.
pub fn extend(latest: &Value, derived: &Value) -> Value {
    let type_of = |schema: &Value| match &schema["type"] {
        Value::Array(names) => names.iter().find(|it| *it != "null").cloned(),
        name => name.is_string().then(|| name.clone()),
    };
    let (Some(before), Some(now)) = (type_of(latest), type_of(derived)) else {
        return if latest["type"].is_null() { latest.clone() } else { json!({}) };
    };
    let mut extended = latest.clone();
    match (before.as_str().unwrap_or_default(), now.as_str().unwrap_or_default()) {
        (_, "null") | ("number", "integer") => {}
        ("null", _) | ("integer", "number") => return derived.clone(),
        ("array", "array") => extended["items"] = extend(&latest["items"], &derived["items"]),
        ("object", "object") => extend_object(&mut extended, derived),
        _ if before != now => return json!({}),
        _ if latest["format"] != derived["format"] => {
            if let Some(object) = extended.as_object_mut() {
                object.shift_remove("format");
            }
        }
        _ => {}
    }
    extended
}

fn extend_object(schema: &mut Value, derived: &Value) {
    const OTHERS: &str = "additionalProperties";
    if schema[OTHERS].is_object() && derived[OTHERS].is_object() {
        schema[OTHERS] = extend(&schema[OTHERS], &derived[OTHERS]);
    }
    let is_closed = schema[OTHERS] == false;
    let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) else {
        return;
    };
    for (name, property) in derived["properties"].as_object().into_iter().flatten() {
        match properties.get_mut(name) {
            Some(known) => *known = extend(known, property),
            None if is_closed => _ = properties.insert(name.clone(), property.clone()),
            None => {}
        }
    }
}
