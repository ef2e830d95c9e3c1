//! Blocks of types, the short form of a schema that names a type for each field.

use super::{Schema, SchemaOrigin};
use crate::config::{self, Node};
use crate::format::cell::{Clock, DAY, MICRO, MILLI};
use crate::format::schema::Document;
use crate::format::{Member, Shape};

const TYPES: [(&str, Shape); 13] = [
    ("string", Shape::Text),
    ("boolean", Shape::Flag),
    ("int32", Shape::Int32),
    ("int64", Shape::Int64),
    ("uint32", Shape::UInt32),
    ("uint64", Shape::UInt64),
    ("float32", Shape::Float32),
    ("float64", Shape::Float64),
    ("date", Shape::Time(Clock::Date, DAY)),
    ("timestamp_ms", Shape::Time(Clock::Utc, MILLI)),
    ("timestamp_us", Shape::Time(Clock::Utc, MICRO)),
    ("bytes", Shape::Bytes),
    ("json", Shape::Json),
];

/// The keywords of JSON Schema's drafts and of OpenAPI. Draft 4's `id` is left out, as it is far more often
/// a field.
const KEYWORDS: &str = "additionalItems additionalProperties allOf anyOf const contains contentEncoding \
    contentMediaType contentSchema default definitions dependencies dependentRequired dependentSchemas \
    deprecated description discriminator else enum example examples exclusiveMaximum exclusiveMinimum \
    externalDocs format if items maxContains maximum maxItems maxLength maxProperties minContains minimum \
    minItems minLength minProperties multipleOf not nullable oneOf pattern patternProperties prefixItems \
    properties propertyNames readOnly required then title type unevaluatedItems unevaluatedProperties \
    uniqueItems writeOnly xml";

/// Returns the block of types that a schema's text holds, or `None` if the text is meant as a JSON Schema.
/// The block may still name a wrong type.
pub fn block_in(text: &str) -> Option<Node> {
    let block = config::parse_yaml(text, "").ok()?;
    let config::Value::Map(fields) = &block.value else { return None };
    let is_container = matches!(
        block.get("type").map(|it| &it.value),
        Some(config::Value::Text(name)) if name == "object" || name == "array"
    );
    if fields.is_empty() || is_container {
        return None;
    }
    let is_json = text.split(':').next().is_some_and(|first_name| first_name.contains('"'));
    if !is_json || !fields.iter().any(|(name, _)| is_keyword(name)) {
        return Some(block);
    }
    if block.get("$schema").or(block.get("$ref")).is_some() {
        return None;
    }
    // Nearly every JSON Schema has some value that is no type of a block.
    let is_valid_block = has_form_of_block(&block) && declared_shape(&block).is_ok();
    if is_valid_block && fields.iter().any(|(name, _)| !is_keyword(name)) {
        return Some(block);
    }
    if ["allOf", "anyOf", "oneOf"].iter().any(|it| block.get(it).is_some()) {
        return None;
    }
    let stated = Schema::parse(&Document::new(text)).map_or(Shape::Json, |it| it.shape);
    let states_fields = match &stated {
        Shape::Struct(members) => members.list.iter().any(|it| it.shape != Shape::Json),
        other => matches!(other, Shape::Map(_) | Shape::List(_)),
    };
    let would_have_no_effect = stated == Shape::Json && has_form_of_block(&block);
    // What is left may be a block with a misspelt type, or one whose names are all keywords.
    let is_field = |(name, node): &(String, Node)| {
        let (is_own, is_type) = (!is_keyword(name), declared_shape(node).is_ok());
        match node.value {
            config::Value::Text(_) if would_have_no_effect => is_own || is_type,
            config::Value::Text(_) => is_own && is_type,
            _ => is_own && is_type && has_form_of_block(node) && !states_fields,
        }
    };
    fields.iter().any(is_field).then_some(block)
}

/// Whether the node is laid out as a block is, whatever names its types have.
fn has_form_of_block(node: &Node) -> bool {
    match &node.value {
        config::Value::Text(_) => true,
        config::Value::List(items) => matches!(&items[..], [item] if has_form_of_block(item)),
        config::Value::Map(fields) => {
            !fields.is_empty() && fields.iter().all(|(_, it)| has_form_of_block(it))
        }
        _ => false,
    }
}

fn is_keyword(name: &str) -> bool {
    KEYWORDS.split(' ').any(|it| it == name)
        || ["$", "x-", "connect.", "confluent:"].iter().any(|it| name.starts_with(it))
}

/// Reads a block of types.
pub fn declared(node: &Node) -> Result<Schema, String> {
    let shape = declared_shape(node)?;
    Ok(Schema { shape, logical: None, origin: SchemaOrigin::Declared, title: None })
}

fn declared_shape(node: &Node) -> Result<Shape, String> {
    let decimal = |text: &str| {
        let (precision, scale) =
            text.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
        let (precision, scale): (u8, u8) =
            (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
        (scale <= precision && (1..=76).contains(&precision))
            .then_some(Shape::Decimal(precision, scale as i8))
    };
    match &node.value {
        config::Value::Text(text) => {
            let named = TYPES.into_iter().find(|(name, _)| name == text).map(|(_, shape)| shape);
            named.or_else(|| decimal(text)).ok_or_else(|| {
                let names = TYPES.map(|(name, _)| name).join(", ");
                format!("has the type {text:?}, which is none of {names} or \"decimal(P,S)\"; a JSON Schema must be quoted, and state a type")
            })
        }
        config::Value::List(items) if items.len() == 1 => {
            Ok(Shape::List(declared_shape(&items[0])?.into()))
        }
        config::Value::Map(fields) => {
            let members =
                fields.iter().map(|(name, node)| Ok(Member::new(name, declared_shape(node)?)));
            members.collect::<Result<_, String>>().map(Shape::Struct)
        }
        _ => Err(
            "needs one type for each field and for each list, as in {id: int64, tags: [string]}"
                .into(),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_told_from_a_json_schema_also_when_it_has_a_wrong_type() {
        let read = |text| block_in(text).map(|it| declared(&it).is_ok());
        for block in [
            "{type: string}",
            "id: int64\nprice: decimal(5,2)\n",
            r#"{"id": "int64", "type": "string"}"#,
            r#"{"id": "int64", "properties": {"a": "string"}}"#,
            r#"{"user": {"id": "int64"}, "type": "string"}"#,
            r#"{"title": "string", "description": "string"}"#,
            r#"{"id": "int64", "$type": "string"}"#,
            r#"{id: int64, total: "decimal(12,2)", $ref: string}"#,
            r#"{"title": "string", "items": [{"sku": "string"}]}"#,
            r#"{"id": "int64", "properties": {"color": {"type": "string"}}}"#,
            r#"{"user": {"id": "int64"}, "properties": {"color": {"type": "string"}}}"#,
            r#"{"tags": ["string"], "type": "string"}"#,
            r#"{"event": {"type": "string"}, "type": "string"}"#,
            r#"{"event": {"type": "string"}, "items": [{"qty": "int32"}]}"#,
            r#"{"book": {"title": "string"}, "properties": {"price": "decimal(9,2)"}}"#,
        ] {
            assert_eq!(read(block), Some(true), "{block}");
        }
        for faulty in [
            r#"{"id": "int"}"#,
            r#"{"id": "int64", "at": "timestamp", "type": "string"}"#,
            r#"{"id": "long", "title": "string"}"#,
            r#"{"id": "int", "default": "boolean", "user": {"a": "int"}}"#,
            r#"{"id": "int", "title": "string", "link": {"$ref": "string"}}"#,
            "{id: int, type: string}",
            "{id:int64}",
            "{amount: decimal(12,2)}",
        ] {
            assert_eq!(read(faulty), Some(false), "{faulty}");
        }
        for schema in [
            "{}",
            "true",
            r#"{"type": "string"}"#,
            r#"{"type": "string", "format": "date", "title": "date"}"#,
            r#"{"type": "integer", "connect.type": "int32", "minimum": 0}"#,
            r#"{"type": "object", "encoding": "json"}"#,
            r#"{"type": "object", "properties": {},}"#,
            r#"{"properties": {"a": {"type": "string"}}, "x-kind": "json"}"#,
            r#"{"anyOf": [{"type": "string"}]}"#,
            r#"{"description": "Anything."}"#,
            r#"{"const": 1}"#,
            r#"{"title": "Order", "properties": {"a": {}}, "meta": {}}"#,
            r#"{"not": {"type": "string"}}"#,
            r#"{"patternProperties": {"^a": {"type": "string"}}}"#,
            r#"{"type": "string", "example": "string", "default": "json"}"#,
            r#"{"type": ["object", "null"], "default": {}, "connect.parameters": {}}"#,
            r#"{"properties": {"a": {"type": "integer"}}, "shared": {"type": "string"}}"#,
            r#"{"oneOf": [{"type": "string"}, {"type": "integer"}], "javaType": "Id"}"#,
            r#"{"oneOf": [{"type": "object"}, {"type": "string"}], "meta": {"type": "string"}}"#,
            r##"{"allOf": [{"$ref": "#/definitions/a"}], "definitions": {"a": {"type": "object"}}, "id": "urn:x"}"##,
            r#"{"properties": {"a": {"type": "integer"}}, "example": {"a": "string"}}"#,
            r#"{"properties": {"a": {"type": "integer"}}, "meta": {"encoding": "json"}}"#,
            r##"{"$ref": "#/components/a", "components": {"a": {"type": "string"}}}"##,
            r##"{"$ref": "#/$defs/a", "$defs": {"a": {"type": "string"}}}"##,
        ] {
            assert_eq!(read(schema), None, "{schema}");
        }
    }
}
