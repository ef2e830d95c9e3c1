//! Any message as a cell, by way of prost-reflect.

use prost_reflect::prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, Value,
};

use super::shape::{Special, entry_of, special};
use super::unknown::read_fields;
use crate::format::cell::{SECOND, Time};
use crate::format::framing::Cursor;
use crate::format::{Cell, DecodeBudget, ValueError, ValueResult};

/// How many bytes of memory a decoded message is charged for each of its encoded bytes.
const GROWTH: usize = 8;

pub struct Reader<'a> {
    pub tick: i64,
    pub budget: &'a mut DecodeBudget,
}

impl Reader<'_> {
    pub fn read(&mut self, of: &MessageDescriptor, bytes: &[u8]) -> ValueResult<Cell<'static>> {
        self.budget.spend(bytes.len().saturating_mul(GROWTH))?;
        let message = DynamicMessage::decode(of.clone(), bytes).map_err(|error| {
            let cause = error.to_string().replace("failed to decode Protobuf message: ", "");
            ValueError::new(format_args!("is no valid {}: {cause}", of.full_name()))
        })?;
        self.message(&message)
    }

    fn message(&mut self, message: &DynamicMessage) -> ValueResult<Cell<'static>> {
        let descriptor = message.descriptor();
        let first = descriptor.fields().find(|it| !it.supports_presence() || message.has_field(it));
        match (special(&descriptor), first) {
            (Some(Special::Time(clock)), _) => {
                let seconds =
                    message.get_field_by_number(1).and_then(|it| it.as_i64()).unwrap_or(0);
                let nanos = message.get_field_by_number(2).and_then(|it| it.as_i32()).unwrap_or(0);
                let nanos = i128::from(seconds) * i128::from(SECOND) + i128::from(nanos);
                let nanos = nanos - nanos.rem_euclid(self.tick.into());
                Ok(Cell::Time(Time { clock, nanos, tick: self.tick }))
            }
            (Some(Special::Decimal), _) => {
                let (value, scale) =
                    (message.get_field_by_number(1), message.get_field_by_number(3));
                let decimal = || {
                    let scale = scale?.as_i32()?.try_into().ok()?;
                    Cell::decimal_from_bytes(value?.as_bytes()?, scale)
                };
                decimal().ok_or_else(|| ValueError::new("is a decimal of more than 76 digits"))
            }
            (Some(_), Some(field)) if field.name() != "null_value" => self.field(message, &field),
            (Some(_), _) => Ok(Cell::Null),
            (None, _) => {
                let member = |field: FieldDescriptor| {
                    self.budget.spend(2 * Cell::WEIGHT + field.name().len())?;
                    let value =
                        self.field(message, &field).map_err(|error| error.within(field.name()))?;
                    Ok((Cell::text(field.name().to_owned()), value))
                };
                let mut members =
                    descriptor.fields().map(member).collect::<ValueResult<Vec<_>>>()?;
                members.extend(read_fields(&mut Cursor(&beyond_fields(message)), self.budget)?);
                Ok(Cell::Object(members))
            }
        }
    }

    fn field(
        &mut self,
        message: &DynamicMessage,
        field: &FieldDescriptor,
    ) -> ValueResult<Cell<'static>> {
        if field.supports_presence() && !message.has_field(field) {
            return Ok(Cell::Null);
        }
        match (&*message.get_field(field), entry_of(field)) {
            (Value::Map(entries), Some([keys, values])) => {
                let mut entries = Vec::from_iter(entries);
                entries.sort_by_key(|(key, _)| *key);
                let entry = |(key, value): (&prost_reflect::MapKey, _)| {
                    Ok((
                        self.value(&key.clone().into(), &keys.kind())?,
                        self.value(value, &values.kind())?,
                    ))
                };
                entries.into_iter().map(entry).collect::<ValueResult<_>>().map(Cell::Object)
            }
            (value, _) => self.value(value, &field.kind()),
        }
    }

    fn value(&mut self, value: &Value, kind: &Kind) -> ValueResult<Cell<'static>> {
        self.budget.spend(Cell::WEIGHT)?;
        Ok(match value {
            Value::Bool(flag) => Cell::Flag(*flag),
            Value::I32(number) => Cell::Integer((*number).into()),
            Value::I64(number) => Cell::Integer((*number).into()),
            Value::U32(number) => Cell::Integer((*number).into()),
            Value::U64(number) => Cell::Integer((*number).into()),
            Value::F32(number) => Cell::Single(*number),
            Value::F64(number) => Cell::Double(*number),
            Value::String(text) => Cell::text(text.clone()),
            Value::Bytes(bytes) => Cell::Binary(bytes.to_vec().into()),
            Value::EnumNumber(number) => {
                let name = symbol(kind, *number);
                self.budget.spend(name.len()).map(|()| Cell::text(name))?
            }
            Value::Message(message) => self.message(message)?,
            Value::List(items) => {
                Cell::List(items.iter().map(|it| self.value(it, kind)).collect::<ValueResult<_>>()?)
            }
            Value::Map(_) => Cell::Null,
        })
    }
}

/// Encodes the message's unknown fields and extensions, neither of which have columns.
fn beyond_fields(message: &DynamicMessage) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.unknown_fields().for_each(|field| field.encode(&mut bytes));
    for (extension, value) in message.extensions() {
        let mut alone = DynamicMessage::new(message.descriptor());
        alone.set_extension(&extension, value.clone());
        bytes.extend(alone.encode_to_vec());
    }
    bytes
}

/// The name of an enum value. A number that the enum does not define is returned as its digits.
pub fn symbol(kind: &Kind, number: i32) -> String {
    kind.as_enum()
        .and_then(|it| it.get_value(number))
        .map_or_else(|| number.to_string(), |it| it.name().into())
}
