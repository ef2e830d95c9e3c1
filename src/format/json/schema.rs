//! JSON Schema. Only types are taken from a schema, and no other rule of it is checked.

use serde_json::Value;

use super::{SchemaOrigin, decode, read_logical};
use crate::format::cell::{Clock, DAY, MICRO};
use crate::format::logical::Logical;
use crate::format::schema::Document;
use crate::format::shape::{ColumnLimits, Members};
use crate::format::widen::Growth;
use crate::format::{Cell, Column, DecodeBudget, Member, Shape, ValueError, ValueResult};

#[derive(Clone)]
pub struct Schema {
    /// The shape of the decoded columns.
    pub shape: Shape,
    /// The shape of the records as written, if they have logical types and so differ from the
    /// columns.
    pub logical: Option<Shape>,
    pub origin: SchemaOrigin,
    pub title: Option<String>,
}

impl Schema {
    /// Parses a JSON Schema. An error message continues a sentence that starts with "the schema".
    pub fn parse(document: &Document) -> Result<Self, String> {
        let parse = |text| {
            serde_json::from_str::<Value>(text).map_err(|error| format!("is not JSON: {error}"))
        };
        let imports = document.imports.iter().map(|it| Ok((it.name.as_str(), parse(&it.text)?)));
        let (main, imports) =
            (parse(&document.text)?, imports.collect::<Result<Vec<_>, String>>()?);
        let mut walk = Walk { imports: &imports, ancestors: Vec::new() };
        // Where the schema allows several types, the column is JSON text, which keeps each value's
        // type.
        let written = walk.shape(&main, &main, &mut ColumnLimits::default()).map_leaves(&|leaf| {
            if *leaf == Shape::Mixed { Shape::Json } else { leaf.clone() }
        });
        let shape = written.map_leaves(&|leaf| match leaf {
            Shape::Logical(logical) => logical.shape(),
            _ => leaf.clone(),
        });
        Ok(Self {
            logical: (written != shape).then_some(written),
            shape,
            origin: SchemaOrigin::JsonSchema,
            title: main["title"].as_str().map(String::from),
        })
    }

    /// Fails if a record does not have the schema's types. Unlike the columns, the types of a JSON
    /// Schema do not limit a number's digits.
    pub fn check(&self, record: &[u8]) -> ValueResult<()> {
        let (mut cell, mut shape) = (Cell::from_json(record)?, self.shape.clone());
        if let Some(written) = &self.logical {
            read_logical(&mut cell, written)?;
        }
        if self.origin != SchemaOrigin::Declared {
            shape.widen_for(&cell, Growth::Range);
        }
        let column = &mut Column::new(&shape, 1);
        let (rest, budget) = (&mut Vec::new(), &mut DecodeBudget::new());
        match self.logical {
            Some(_) => column.push_with_rest(&shape, cell, rest, budget),
            None => decode(record, (&shape, column), (self.origin, &[]), rest, budget),
        }
    }

    /// Fails if the record has a field that its object's schema neither names nor allows.
    pub fn check_fields(&self, record: &[u8]) -> ValueResult<()> {
        check_fields(&Cell::from_json(record)?, &self.shape)
    }
}

fn check_fields(cell: &Cell<'_>, shape: &Shape) -> ValueResult<()> {
    match (cell, shape) {
        (Cell::Object(fields), Shape::Struct(members)) => {
            fields.iter().try_for_each(|(name, value)| {
                let name = name.to_text().unwrap_or_default();
                let outcome = match members.find(name, 0) {
                    Some(index) => check_fields(value, &members.list[index].shape),
                    None if members.is_closed => Err(ValueError::new("is not in the schema")),
                    None => Ok(()),
                };
                outcome.map_err(|error| error.within(name))
            })
        }
        (Cell::Object(entries), Shape::Map(entry)) => {
            entries.iter().try_for_each(|(_, value)| check_fields(value, &entry[1]))
        }
        (Cell::List(items), Shape::List(item)) => {
            items.iter().try_for_each(|it| check_fields(it, item))
        }
        _ => Ok(()),
    }
}

struct Walk<'a> {
    imports: &'a [(&'a str, Value)],
    ancestors: Vec<&'a Value>,
}

impl<'a> Walk<'a> {
    /// `root` is the document that `schema` lies in.
    fn shape(&mut self, root: &'a Value, schema: &'a Value, extent: &mut ColumnLimits) -> Shape {
        if self.ancestors.iter().any(|it| std::ptr::eq(*it, schema)) {
            return Shape::Json;
        }
        self.ancestors.push(schema);
        let shape = self.composed(root, schema, extent);
        self.ancestors.pop();
        shape
    }

    fn composed(&mut self, root: &'a Value, schema: &'a Value, extent: &mut ColumnLimits) -> Shape {
        let target = schema["$ref"].as_str().map(|reference| self.resolve(root, reference));
        if let Some(None) = target {
            return Shape::Json;
        }
        let choices = ["oneOf", "anyOf", "allOf"]
            .into_iter()
            .filter_map(|key| schema[key].as_array())
            .flatten();
        let parts: Vec<_> = choices.map(|it| (root, it)).chain(target.flatten()).collect();
        let own = self.typed(root, schema, extent);
        if parts.is_empty() {
            return own;
        }
        extent.enter(parts.len(), |extent| {
            let shapes = parts.into_iter().map(|(root, part)| self.shape(root, part, extent));
            // If the schema has a type of its own, a subschema without a type only adds
            // constraints.
            match own {
                Shape::Json => shapes.fold(Shape::Null, |all, one| all.merge(&one)),
                own => shapes.filter(|it| *it != Shape::Json).fold(own, |all, one| all.merge(&one)),
            }
        })
    }

    fn resolve(&self, root: &'a Value, reference: &str) -> Option<(&'a Value, &'a Value)> {
        let (name, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let imported = || {
            self.imports
                .iter()
                .find(|(own, it)| *own == name || it["$id"] == name)
                .map(|(_, it)| it)
        };
        let root = if name.is_empty() || root["$id"] == name { root } else { imported()? };
        Some((root, root.pointer(pointer)?))
    }

    fn typed(&mut self, root: &'a Value, schema: &'a Value, extent: &mut ColumnLimits) -> Shape {
        let names = match &schema["type"] {
            Value::Array(names) => {
                names.iter().filter_map(Value::as_str).filter(|it| *it != "null").collect()
            }
            Value::Null if schema["properties"].is_object() => vec!["object"],
            Value::Null
                if schema["enum"].as_array().is_some_and(|it| it.iter().all(Value::is_string)) =>
            {
                vec!["string"]
            }
            name => Vec::from_iter(name.as_str()),
        };
        let logical = schema["title"]
            .as_str()
            .and_then(|title| Logical::named(title, &schema["connect.parameters"]));
        match (&names[..], schema["format"].as_str()) {
            ([_], _) if let Some(logical) = logical => Shape::Logical(logical),
            (["null"], _) => Shape::Null,
            (["boolean"], _) => Shape::Flag,
            (["integer"], Some("uint64")) => Shape::UInt64,
            (["integer"], _) => Shape::Int64,
            (["number"] | ["number", "integer"] | ["integer", "number"], _) => Shape::Float64,
            (["string"], Some("date-time")) => Shape::Time(Clock::Utc, MICRO),
            (["string"], Some("date")) => Shape::Time(Clock::Date, DAY),
            (["string"], _) => Shape::Text,
            (["array"], _) => {
                extent.enter(1, |it| Shape::List(self.shape(root, &schema["items"], it).into()))
            }
            (["object"], _) => self.object(root, schema, extent),
            _ => Shape::Json,
        }
    }

    fn object(&mut self, root: &'a Value, schema: &'a Value, extent: &mut ColumnLimits) -> Shape {
        let values = &schema["additionalProperties"];
        match schema["properties"].as_object().filter(|it| !it.is_empty()) {
            Some(properties) => extent.enter(properties.len(), |extent| {
                let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
                let member = |(name, property): (&String, _)| Member {
                    default: (!required.iter().any(|it| it == name)).then_some(Cell::Null),
                    ..Member::new(name, self.shape(root, property, extent))
                };
                let mut members = Members::from_iter(properties.iter().map(member));
                members.is_closed = *values == false && schema["patternProperties"].is_null();
                Shape::Struct(members.into())
            }),
            None if values.is_object() => {
                extent.enter(2, |it| Shape::Map([Shape::Text, self.shape(root, values, it)].into()))
            }
            None => Shape::Json,
        }
    }
}
