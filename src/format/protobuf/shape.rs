//! The columns of a message type.

use prost_reflect::{FieldDescriptor, Kind, MapKey, MessageDescriptor};

use super::Schema;
use crate::format::cell::Clock;
use crate::format::logical::Logical;
use crate::format::shape::ColumnLimits;
use crate::format::{Member, Shape};

/// The well-known types that are not decoded as a struct of their fields.
#[derive(Clone, Copy)]
pub enum Special {
    Time(Clock),
    /// A scalar that can be absent.
    Wrapper,
    /// `Struct` and `ListValue`, which are decoded as their only field.
    JsonParts,
    JsonValue,
    /// Confluent's `Decimal`, in which each value has its own scale.
    Decimal,
}

pub fn special(message: &MessageDescriptor) -> Option<Special> {
    if message.full_name() == "confluent.type.Decimal" {
        return Some(Special::Decimal);
    }
    Some(match message.full_name().strip_prefix("google.protobuf.")? {
        "Timestamp" => Special::Time(Clock::Utc),
        "Duration" => Special::Time(Clock::Span),
        "Struct" | "ListValue" => Special::JsonParts,
        "Value" => Special::JsonValue,
        _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => Special::Wrapper,
        _ => return None,
    })
}

/// The precision and the scale that Confluent's converter notes on a field of decimals.
pub fn declared_decimal(field: &FieldDescriptor) -> Option<Logical> {
    let Special::Decimal = special(field.kind().as_message()?)? else { return None };
    let options = field.options();
    let (_, meta) = options.extensions().find(|it| it.0.full_name() == "confluent.field_meta")?;
    let parameters = meta.as_message()?.get_field_by_name("params")?;
    let parameter = |key: &str| {
        parameters.as_map()?.get(&MapKey::String(key.into()))?.as_str()?.parse::<i64>().ok()
    };
    Logical::decimal(parameter("precision"), parameter("scale")?)
}

/// The key field and the value field of a map. `None` if the field is not a map.
pub fn entry_of(field: &FieldDescriptor) -> Option<[FieldDescriptor; 2]> {
    let entry = field.kind().as_message().filter(|_| field.is_map())?.clone();
    Some([entry.get_field(1)?, entry.get_field(2)?])
}

impl Schema {
    pub fn shape(&self) -> Shape {
        self.shape_of(
            &Kind::Message(self.message.clone()),
            &mut Vec::new(),
            &mut ColumnLimits::default(),
        )
    }

    fn shape_of(
        &self,
        kind: &Kind,
        ancestors: &mut Vec<MessageDescriptor>,
        extent: &mut ColumnLimits,
    ) -> Shape {
        let Kind::Message(message) = kind else { return scalar_shape(kind) };
        match special(message) {
            Some(Special::Time(clock)) => Shape::Time(clock, self.tick),
            Some(Special::Decimal) => Logical::VariableDecimal.shape(),
            Some(Special::Wrapper) => {
                message.get_field(1).map_or(Shape::Json, |it| scalar_shape(&it.kind()))
            }
            None if !ancestors.contains(message) => {
                extent.enter(message.fields().len(), |extent| {
                    ancestors.push(message.clone());
                    let members = message
                        .fields()
                        .map(|it| {
                            Member::new(it.name(), self.shape_of_field(&it, ancestors, extent))
                        })
                        .collect();
                    ancestors.pop();
                    Shape::Struct(members)
                })
            }
            _ => Shape::Json,
        }
    }

    pub(super) fn shape_of_field(
        &self,
        field: &FieldDescriptor,
        ancestors: &mut Vec<MessageDescriptor>,
        extent: &mut ColumnLimits,
    ) -> Shape {
        match entry_of(field) {
            Some(entry) => extent.enter(2, |extent| {
                Shape::Map(entry.map(|it| self.shape_of(&it.kind(), ancestors, extent)).into())
            }),
            None if field.is_list() => extent
                .enter(1, |it| Shape::List(self.shape_of(&field.kind(), ancestors, it).into())),
            None if let Some(decimal) = declared_decimal(field) => decimal.shape(),
            None => self.shape_of(&field.kind(), ancestors, extent),
        }
    }
}

pub fn scalar_shape(kind: &Kind) -> Shape {
    match kind {
        Kind::Bool => Shape::Flag,
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Shape::Int32,
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 => Shape::Int64,
        Kind::Uint32 | Kind::Fixed32 => Shape::UInt32,
        Kind::Uint64 | Kind::Fixed64 => Shape::UInt64,
        Kind::Float => Shape::Float32,
        Kind::Double => Shape::Float64,
        Kind::String | Kind::Enum(_) => Shape::Text,
        Kind::Bytes => Shape::Base64,
        Kind::Message(_) => Shape::Json,
    }
}
