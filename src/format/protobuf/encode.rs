//! Cells as messages.
//!
//! prost-reflect's encoder is not used, as it takes a negative zero for a default and leaves it out.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
use prost_reflect::prost::encoding::{WireType, encode_key};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};

use super::shape::{Special, declared_decimal, entry_of, scalar_shape, special};
use super::{Schema, unknown};
use crate::format::cell::{Clock, SECOND, Time, present};
use crate::format::logical::Logical;
use crate::format::{Cell, DecodeBudget, ValueError, ValueResult, write_varint, write_zigzag};

/// The forms of base64 that Protobuf's JSON mapping accepts.
const BASE64_FORMS: [GeneralPurpose; 4] = [STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD];

/// The bytes of each field that is set, by its number. They are written in that order.
type SetFields = BTreeMap<u32, Vec<u8>>;

impl Schema {
    pub fn encode(&self, cell: &Cell<'_>, out: &mut Vec<u8>) -> ValueResult<()> {
        write_message(&self.message, cell, &mut DecodeBudget::new(), out)
    }
}

fn write_message(
    of: &MessageDescriptor,
    cell: &Cell<'_>,
    budget: &mut DecodeBudget,
    out: &mut Vec<u8>,
) -> ValueResult<()> {
    let (mut message, cell) = (SetFields::new(), cell.without_branch());
    let mistyped = || cell.mistyped(of.full_name());
    let mut set_number = |number, cell: &Cell<'_>| {
        set(&mut message, &of.get_field(number).ok_or_else(mistyped)?, cell, budget)
    };
    // Protobuf's JSON mapping writes a decimal as an object of its three fields.
    let special =
        special(of).filter(|it| !matches!((it, cell), (Special::Decimal, Cell::Object(_))));
    match (special, cell) {
        (Some(Special::Decimal), _) => {
            let (digits, scale) = cell.to_own_decimal().ok_or_else(mistyped)?;
            let precision = digits.to_string().trim_start_matches('-').len();
            set_number(1, &Cell::Binary(Cell::decimal_to_bytes(digits).into()))?;
            set_number(2, &Cell::Integer(precision as i128))?;
            set_number(3, &Cell::Integer(scale.into()))?;
        }
        (Some(Special::Time(clock)), _) => {
            let time = match cell {
                Cell::Time(time) if (time.clock == Clock::Span) == (clock == Clock::Span) => {
                    Some(*time)
                }
                _ => cell.to_text().and_then(|text| Time::parse(clock, text)),
            };
            let (nanos, second) = (time.ok_or_else(mistyped)?.nanos, i128::from(SECOND));
            // A duration's seconds and nanoseconds have the same sign, while a timestamp's
            // nanoseconds are never negative.
            let seconds =
                if clock == Clock::Span { nanos / second } else { nanos.div_euclid(second) };
            set_number(1, &Cell::Integer(seconds))?;
            set_number(2, &Cell::Integer(nanos - seconds * second))?;
        }
        (Some(Special::Wrapper | Special::JsonParts), _) => set_number(1, cell)?,
        (Some(Special::JsonValue), Cell::Null) => set_number(1, &Cell::Integer(0))?,
        (Some(Special::JsonValue), Cell::Bytes(_)) => set_number(3, cell)?,
        (Some(Special::JsonValue), Cell::Binary(bytes)) => {
            set_number(3, &Cell::text(STANDARD.encode(bytes)))?
        }
        (Some(Special::JsonValue), Cell::Flag(_)) => set_number(4, cell)?,
        (Some(Special::JsonValue), Cell::Object(_)) => set_number(5, cell)?,
        (Some(Special::JsonValue), Cell::List(_)) => set_number(6, cell)?,
        (Some(Special::JsonValue), _) => set_number(2, cell)?,
        (None, Cell::Object(members)) => {
            for (name, value) in members.iter().filter(|(_, value)| !value.is_null_or_absent()) {
                let name = name.to_text().unwrap_or_default();
                let field = of.get_field_by_name(name).or_else(|| of.get_field_by_json_name(name));
                let outcome = match field {
                    Some(field) => set(&mut message, &field, value, budget),
                    None => set_unknown(&mut message, of, name, value),
                };
                outcome.map_err(|error| error.within(name))?;
            }
            let is_set = |field: &FieldDescriptor| message.contains_key(&field.number());
            if let Some(field) = of.fields().find(|it| it.is_required() && !is_set(it)) {
                return Err(ValueError::new("is required").within(field.name()));
            }
        }
        (None, _) => return Err(mistyped()),
    }
    message.values().for_each(|bytes| out.extend_from_slice(bytes));
    Ok(())
}

/// Sets a field that was read as unknown. Fails if this schema uses the field's number, as the
/// number may mean something else here.
fn set_unknown(
    message: &mut SetFields,
    of: &MessageDescriptor,
    name: &str,
    cell: &Cell<'_>,
) -> ValueResult<()> {
    let number = unknown::number_of(name).ok_or_else(|| ValueError::new("is not in the schema"))?;
    if let Some(field) = of.get_field(number) {
        return Err(ValueError::new(format_args!(
            "was read as an unknown field, but its number is that of `{}`; read it with this schema",
            field.name()
        )));
    }
    let bytes = message.entry(number).or_default();
    // An extension that the schema declares must have its type.
    let is_readable = |bytes: &[u8]| {
        of.get_extension(number).is_none() || DynamicMessage::decode(of.clone(), bytes).is_ok()
    };
    unknown::write_field(number, cell, bytes)
        .filter(|()| is_readable(bytes))
        .ok_or_else(|| cell.mistyped("of an unknown field"))
}

fn set(
    message: &mut SetFields,
    field: &FieldDescriptor,
    cell: &Cell<'_>,
    budget: &mut DecodeBudget,
) -> ValueResult<()> {
    let is_set = |field: FieldDescriptor| message.contains_key(&field.number());
    if field.containing_oneof().is_some_and(|oneof| oneof.fields().any(is_set)) {
        return Err(ValueError::new("is set beside another field of its oneof"));
    }
    let mut bytes = Vec::new();
    write_field(field, cell, budget, &mut bytes)?;
    message.insert(field.number(), bytes);
    Ok(())
}

/// Appends one field of a message, with its tag.
pub(super) fn write_field(
    field: &FieldDescriptor,
    cell: &Cell<'_>,
    budget: &mut DecodeBudget,
    out: &mut Vec<u8>,
) -> ValueResult<()> {
    match (cell.without_branch(), entry_of(field)) {
        (Cell::Object(entries), Some([keys, values])) => {
            present(entries).try_for_each(|(key, value)| {
                // In JSON, every key is a string.
                let parsed = key
                    .to_text()
                    .filter(|_| keys.kind() != Kind::String)
                    .and_then(|it| Cell::from_json(it.as_bytes()).ok());
                encode_key(field.number(), WireType::LengthDelimited, out);
                write_sized(out, |out| {
                    write_tagged(&keys, parsed.as_ref().unwrap_or(key), budget, out)?;
                    write_tagged(&values, value, budget, out)
                })
            })
        }
        (Cell::List(items), None) if field.is_packed() && !items.is_empty() => {
            let kind = field.kind();
            encode_key(field.number(), WireType::LengthDelimited, out);
            write_sized(out, |out| {
                items.iter().try_for_each(|item| write_value(&kind, item, budget, out))
            })
        }
        (Cell::List(items), None) if field.is_list() => {
            items.iter().try_for_each(|item| write_tagged(field, item, budget, out))
        }
        // Connect refuses a value whose scale is not that of its field.
        (cell, None)
            if let Some(Logical::Decimal(precision, scale)) = declared_decimal(field)
                && !field.is_list()
                && !matches!(cell, Cell::Object(_)) =>
        {
            let digits = cell.to_decimal(precision, scale);
            let digits = digits
                .ok_or_else(|| cell.mistyped(format_args!("decimal({precision},{scale})")))?;
            write_tagged(field, &Cell::Decimal(digits, scale), budget, out)
        }
        (cell, None) if !field.is_list() => write_tagged(field, cell, budget, out),
        (cell, entry) => Err(cell.mistyped(if entry.is_some() { "Map" } else { "List" })),
    }
}

/// Appends one value with its tag, unless it is a default that the field leaves out.
fn write_tagged(
    field: &FieldDescriptor,
    cell: &Cell<'_>,
    budget: &mut DecodeBudget,
    out: &mut Vec<u8>,
) -> ValueResult<()> {
    let (kind, before) = (field.kind(), out.len());
    if let (Kind::Message(of), true) = (&kind, field.is_group()) {
        encode_key(field.number(), WireType::StartGroup, out);
        budget.nested(|it| write_message(of, cell, it, out))?;
        encode_key(field.number(), WireType::EndGroup, out);
        return Ok(());
    }
    encode_key(field.number(), kind.wire_type(), out);
    let start = out.len();
    write_value(&kind, cell, budget, out)?;
    if !field.supports_presence() && !field.is_list() && is_default(&out[start..]) {
        out.truncate(before);
    }
    Ok(())
}

fn write_value(
    kind: &Kind,
    cell: &Cell<'_>,
    budget: &mut DecodeBudget,
    out: &mut Vec<u8>,
) -> ValueResult<()> {
    let cell = cell.without_branch();
    // Protobuf's JSON mapping writes 64-bit integers as strings.
    let quoted = || cell.to_text().and_then(|text| text.parse().ok()).map(Cell::Integer);
    let signed = || quoted().as_ref().unwrap_or(cell).to_integer::<i64>();
    let unsigned = || quoted().as_ref().unwrap_or(cell).to_integer::<u64>();
    let written = match kind {
        Kind::Message(of) => {
            return write_sized(out, |out| budget.nested(|it| write_message(of, cell, it, out)));
        }
        Kind::Bool => cell.to_flag().map(|it| out.push(it.into())),
        Kind::Int32 => cell.to_integer::<i32>().map(|it| write_varint(i64::from(it) as u64, out)),
        Kind::Sint32 => cell.to_integer::<i32>().map(|it| write_zigzag(it.into(), out)),
        Kind::Sfixed32 => cell.to_integer::<i32>().map(|it| out.extend(it.to_le_bytes())),
        Kind::Uint32 => cell.to_integer::<u32>().map(|it| write_varint(it.into(), out)),
        Kind::Fixed32 => cell.to_integer::<u32>().map(|it| out.extend(it.to_le_bytes())),
        Kind::Int64 => signed().map(|it| write_varint(it as u64, out)),
        Kind::Sint64 => signed().map(|it| write_zigzag(it, out)),
        Kind::Sfixed64 => signed().map(|it| out.extend(it.to_le_bytes())),
        Kind::Uint64 => unsigned().map(|it| write_varint(it, out)),
        Kind::Fixed64 => unsigned().map(|it| out.extend(it.to_le_bytes())),
        Kind::Float => cell.to_single().map(|it| out.extend(it.to_le_bytes())),
        Kind::Double => cell.to_double().map(|it| out.extend(it.to_le_bytes())),
        Kind::String => cell.to_text().map(|text| write_bytes(text.as_bytes(), out)),
        Kind::Bytes if let Cell::Bytes(text) = cell => {
            let bytes = BASE64_FORMS.iter().find_map(|it| it.decode(text).ok());
            let bytes = bytes.ok_or_else(|| {
                ValueError::new("is a string, but not the base64 that JSON has for bytes")
            })?;
            write_bytes(&bytes, out);
            return Ok(());
        }
        Kind::Bytes => cell.to_bytes().map(|bytes| write_bytes(&bytes, out)),
        Kind::Enum(symbols) => {
            let named = cell.to_text().and_then(|name| symbols.get_value_by_name(name));
            let number = named.map(|it| it.number()).or_else(|| signed()?.try_into().ok());
            let number = number.ok_or_else(|| cell.mistyped(symbols.full_name()))?;
            write_varint(i64::from(number) as u64, out);
            return Ok(());
        }
    };
    written.ok_or_else(|| cell.mistyped(scalar_shape(kind)))
}

/// Whether an encoded scalar is its type's default, which is all zeros. A negative zero is not.
pub(super) fn is_default(encoded: &[u8]) -> bool {
    encoded.iter().all(|it| *it == 0)
}

pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_varint(bytes.len() as u64, out);
    out.extend_from_slice(bytes);
}

/// Puts the length before what `write` appends.
pub(super) fn write_sized<T>(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = out.len();
    let outcome = write(out);
    let length = out.len() - start;
    write_varint(length as u64, out);
    out[start..].rotate_left(length);
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::schema::Document;

    #[test]
    fn an_extension_must_have_its_declared_type() {
        let text =
            "syntax = 'proto2'; message M { extensions 9; } extend M { optional int32 e = 9; }";
        let schema = Schema::compile(&Document::new(text), None, &[], 1).unwrap();
        let encode = |json: &str| {
            let mut out = Vec::new();
            schema.encode(&Cell::from_json(json.as_bytes()).unwrap(), &mut out).ok().map(|()| out)
        };
        assert_eq!([r#"{"9":1}"#, r#"{"9":"a"}"#].map(encode), [Some(vec![9 << 3, 1]), None]);
    }
}
