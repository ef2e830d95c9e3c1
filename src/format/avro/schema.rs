//! Parsing a schema into a table of types, in which a type can refer to itself.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::format::cell::{Clock, DAY, MICRO, MILLI, NANO};
use crate::format::logical::Logical;
use crate::format::schema::Document;

/// The index of a type in its schema's table.
pub type Id = usize;

#[derive(Default)]
pub struct Schema {
    /// Each type with the name that a union knows it by: its full name, or else its kind.
    types: Vec<(String, Type)>,
    by_full_name: HashMap<String, Id>,
    aliases: HashMap<Id, Vec<String>>,
    /// The time types that are declared by a Debezium name, and so may lie outside Avro's range.
    pub unbounded_times: HashSet<Id>,
    pub root: Id,
}

pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// A string that stands for any JSON value. Only derived schemas have it.
    Json,
    /// Like `Json`, except that a string value is stored without quotes.
    Mixed,
    /// A time that Debezium writes as a string.
    Zoned(Clock),
    /// Debezium's `VariableScaleDecimal`, a record of a scale and the unscaled value.
    VariableDecimal,
    /// `bytes`, or `fixed` with its size.
    Bytes(Option<usize>),
    Decimal {
        size: Option<usize>,
        precision: u8,
        scale: i8,
    },
    /// A UUID in a `fixed` of 16 bytes. A UUID in a string is just a `String`.
    Uuid,
    Duration,
    Time(Clock, i64),
    Enum {
        symbols: Vec<String>,
        default: Option<String>,
    },
    Array(Id),
    Map(Id),
    Union(Vec<Id>),
    Record(Vec<Field>),
}

pub struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub of: Id,
    pub default: Option<Value>,
}

/// The logical types that are times, with the type that each annotates.
pub const TIMES: [(&str, &str, Clock, i64); 9] = [
    ("date", "int", Clock::Date, DAY),
    ("time-millis", "int", Clock::TimeOfDay, MILLI),
    ("time-micros", "long", Clock::TimeOfDay, MICRO),
    ("timestamp-millis", "long", Clock::Utc, MILLI),
    ("timestamp-micros", "long", Clock::Utc, MICRO),
    ("timestamp-nanos", "long", Clock::Utc, NANO),
    ("local-timestamp-millis", "long", Clock::Local, MILLI),
    ("local-timestamp-micros", "long", Clock::Local, MICRO),
    ("local-timestamp-nanos", "long", Clock::Local, NANO),
];

pub const MIXED: &str = "kafletch.mixed";

pub const DURATION_PARTS: [&str; 3] = ["months", "days", "millis"];

impl Schema {
    /// Parses the document. An error message continues a sentence that starts with "the schema".
    pub fn parse(document: &Document) -> Result<Self, String> {
        let mut schema = Self::default();
        for text in document.imports.iter().map(|it| &it.text).chain([&document.text]) {
            let json =
                serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?;
            schema.root = schema.add(&json, "")?;
        }
        Ok(schema)
    }

    pub fn get(&self, id: Id) -> &Type {
        &self.types[id].1
    }

    pub fn name(&self, id: Id) -> &str {
        &self.types[id].0
    }

    pub fn record_name(&self) -> Option<&str> {
        matches!(self.get(self.root), Type::Record(_)).then(|| self.name(self.root))
    }

    /// The name of a union's branch. The namespace is left out unless another branch has the same
    /// short name.
    pub fn branch_name(&self, branches: &[Id], id: Id) -> &str {
        let short = |id| self.name(id).rsplit('.').next().unwrap_or_default();
        if branches.iter().any(|other| *other != id && short(*other) == short(id)) {
            self.name(id)
        } else {
            short(id)
        }
    }

    /// The name and the aliases by which a reader's record matches a writer's, without namespaces.
    pub fn short_names(&self, id: Id) -> Vec<String> {
        let names =
            self.aliases.get(&id).into_iter().flatten().map(String::as_str).chain([self.name(id)]);
        names.filter_map(|name| name.rsplit('.').next()).map(String::from).collect()
    }

    pub fn is_object(&self, id: Id) -> bool {
        matches!(self.get(id), Type::Record(_) | Type::Map(_) | Type::Duration)
    }

    /// The branches of a union other than null.
    pub fn choices<'a>(&'a self, branches: &'a [Id]) -> impl Iterator<Item = Id> + 'a {
        branches.iter().copied().filter(|id| !matches!(self.get(*id), Type::Null))
    }

    fn add(&mut self, json: &Value, namespace: &str) -> Result<Id, String> {
        let kind = match json {
            Value::Array(branches) => return self.add_union(branches, namespace),
            Value::String(kind) => kind.as_str(),
            _ => match json.get("type").ok_or("has something that is not a type")? {
                Value::String(kind) => kind,
                inner => return self.add(inner, namespace),
            },
        };
        let logical = json["logicalType"].as_str().unwrap_or_default();
        let time = TIMES.iter().find(|(name, base, ..)| (*name, *base) == (logical, kind));
        let parsed = match kind {
            _ if let Some((_, _, clock, tick)) = time => Type::Time(*clock, *tick),
            "int" | "long" if let Some(Logical::Ticks(clock, tick)) = connect_type(json) => {
                self.unbounded_times.insert(self.types.len());
                Type::Time(clock, tick)
            }
            "string" if let Some(Logical::Zoned(clock)) = connect_type(json) => Type::Zoned(clock),
            "null" => Type::Null,
            "boolean" => Type::Boolean,
            "int" => Type::Int,
            "long" => Type::Long,
            "float" => Type::Float,
            "double" => Type::Double,
            "string" if logical == "json" => Type::Json,
            "string" if logical == MIXED => Type::Mixed,
            "string" => Type::String,
            "bytes" => bytes(json, None),
            "array" if json.is_object() => Type::Array(self.add(&json["items"], namespace)?),
            "map" if json.is_object() => Type::Map(self.add(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => {
                return self.add_named(json, kind, namespace);
            }
            name => {
                let found = self
                    .by_full_name
                    .get(&full_name(name, namespace))
                    .or(self.by_full_name.get(name));
                return found
                    .copied()
                    .ok_or_else(|| format!("uses the type {name:?} without defining it"));
            }
        };
        Ok(self.push(kind, parsed))
    }

    fn add_union(&mut self, branches: &[Value], namespace: &str) -> Result<Id, String> {
        const MAX_BRANCHES: usize = 1000;
        let ids: Vec<_> =
            branches.iter().map(|it| self.add(it, namespace)).collect::<Result<_, _>>()?;
        let names: HashSet<_> = ids.iter().map(|id| self.name(*id)).collect();
        if names.len() < ids.len()
            || ids.len() > MAX_BRANCHES
            || ids.iter().any(|id| matches!(self.get(*id), Type::Union(_)))
        {
            return Err(format!(
                "has a union with a type twice, with a union in it, or with more than {MAX_BRANCHES} types"
            ));
        }
        Ok(self.push("union", Type::Union(ids)))
    }

    fn add_named(&mut self, json: &Value, kind: &str, namespace: &str) -> Result<Id, String> {
        let name = json["name"].as_str().ok_or_else(|| format!("has a {kind} without a name"))?;
        let name = full_name(name, json["namespace"].as_str().unwrap_or(namespace));
        let id = self.push(&name, Type::Record(Vec::new()));
        self.by_full_name.insert(name.clone(), id);
        self.aliases.extend(texts(&json["aliases"]).map(|aliases| (id, aliases)));
        let lacks = |what| format!("lacks the {what} of {name:?}");
        self.types[id].1 = match kind {
            "enum" => Type::Enum {
                symbols: texts(&json["symbols"]).ok_or_else(|| lacks("symbols"))?,
                default: json["default"].as_str().map(String::from),
            },
            "fixed" => {
                let size = json["size"].as_u64().and_then(|it| u32::try_from(it).ok());
                bytes(json, Some(size.ok_or_else(|| lacks("size"))? as usize))
            }
            _ => {
                let fields = json["fields"].as_array().ok_or_else(|| lacks("fields"))?;
                let fields =
                    self.fields(fields, name.rsplit_once('.').map_or("", |(space, _)| space))?;
                let is_decimal = Logical::named(&name, &Value::Null)
                    == Some(Logical::VariableDecimal)
                    && matches!(
                        Vec::from_iter(fields.iter().map(|it| self.get(it.of)))[..],
                        [Type::Int, Type::Bytes(None)]
                    );
                if is_decimal { Type::VariableDecimal } else { Type::Record(fields) }
            }
        };
        Ok(id)
    }

    fn fields(&mut self, fields: &[Value], namespace: &str) -> Result<Vec<Field>, String> {
        let (mut parsed, mut names) = (Vec::new(), HashSet::new());
        for field in fields {
            let name = field["name"].as_str().filter(|name| names.insert(*name));
            parsed.push(Field {
                name: name.ok_or("has a field with a missing or duplicate name")?.into(),
                aliases: texts(&field["aliases"]).unwrap_or_default(),
                of: self.add(&field["type"], namespace)?,
                default: field.get("default").cloned(),
            });
        }
        Ok(parsed)
    }

    fn push(&mut self, name: &str, parsed: Type) -> Id {
        self.types.push((name.into(), parsed));
        self.types.len() - 1
    }
}

/// The Connect logical type in `connect.name`, where Confluent's converter notes one that Avro
/// lacks.
fn connect_type(json: &Value) -> Option<Logical> {
    Logical::named(json["connect.name"].as_str()?, &json["connect.parameters"])
}

/// The type of a `bytes` or `fixed`. An unknown or wrongly declared logical type is ignored, as the
/// specification says. The specification also forbids a decimal without a precision, or with a
/// scale below 0 or above the precision, but those are accepted because databases have them.
fn bytes(json: &Value, size: Option<usize>) -> Type {
    let number = |key| json[key].as_i64().or_else(|| json[key].as_str()?.parse().ok());
    let logical = match json["logicalType"].as_str() {
        Some("decimal") => Logical::decimal(number("precision"), number("scale").unwrap_or(0)),
        _ => connect_type(json),
    };
    match (json["logicalType"].as_str(), size) {
        _ if let Some(Logical::Decimal(precision, scale)) = logical => {
            Type::Decimal { size, precision, scale }
        }
        (Some("uuid"), Some(16)) => Type::Uuid,
        (Some("duration"), Some(12)) => Type::Duration,
        _ => Type::Bytes(size),
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.into()
    } else {
        format!("{namespace}.{name}")
    }
}

fn texts(json: &Value) -> Option<Vec<String>> {
    json.as_array()?.iter().map(|it| it.as_str().map(String::from)).collect()
}
