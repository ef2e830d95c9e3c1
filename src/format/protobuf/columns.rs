//! Writing messages straight from their columns, with no tree for the row.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, OffsetSizeTrait};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field};
use prost_reflect::prost::encoding::WireType;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::Schema;
use super::encode::{is_default, write_bytes, write_field, write_sized};
use super::shape::special;
use crate::batch::Typed;
use crate::format::direct::{DirectWriter, each};
use crate::format::shape::{is_json, is_union};
use crate::format::{Cell, DecodeBudget, Shape, write_varint, write_zigzag};

impl Schema {
    /// A writer of the bytes that [`Schema::encode`] would write. `None` unless each column is a
    /// field of the message, and no two of them are in one oneof.
    pub fn direct_writer<'a>(&self, typed: &'a Typed) -> Option<DirectWriter<'a>> {
        fields_writer(self, &self.message, &typed.field, &typed.array)
    }
}

fn fields_writer<'a>(
    schema: &Schema,
    of: &MessageDescriptor,
    field: &Field,
    array: &'a ArrayRef,
) -> Option<DirectWriter<'a>> {
    let columns = array.as_struct_opt().filter(|_| special(of).is_none() && !is_union(field))?;
    let mut members = Vec::new();
    for (field, array) in columns.fields().iter().zip(columns.columns()) {
        let name = field.name();
        members.push((
            of.get_field_by_name(name).or_else(|| of.get_field_by_json_name(name))?,
            field,
            array,
        ));
    }
    members.sort_by_key(|it| it.0.number());
    let has_column = |field: &FieldDescriptor| members.iter().any(|it| it.0 == *field);
    if members.windows(2).any(|it| it[0].0 == it[1].0)
        || of.fields().any(|it| it.is_required())
        || of.oneofs().any(|it| it.fields().filter(has_column).count() > 1)
    {
        return None;
    }
    let writer = |(of, field, array): (FieldDescriptor, &'a _, &'a ArrayRef)| {
        let write = field_writer(schema, &of, field, array)
            .or_else(|| writer_by_cell(schema, of, field, array))?;
        Some((array.logical_nulls(), write))
    };
    let members = members.into_iter().map(|(of, field, array)| writer((of, &**field, array)));
    let writers: Vec<(Option<NullBuffer>, DirectWriter<'a>)> = members.collect::<Option<_>>()?;
    Some(Box::new(move |row, out| {
        let mut present =
            writers.iter().filter(|it| it.0.as_ref().is_none_or(|it| it.is_valid(row)));
        present.try_for_each(|(_, write)| write(row, out))
    }))
}

/// Writes one field through the general encoder, so that the other fields need not.
fn writer_by_cell<'a>(
    schema: &Schema,
    of: FieldDescriptor,
    field: &'a Field,
    array: &'a ArrayRef,
) -> Option<DirectWriter<'a>> {
    let shape = Shape::of(field).ok()?;
    let written = schema.shape_of_field(&of, &mut Vec::new(), &mut Default::default());
    let tells_absent_from_null = written.tells_absent_from_null();
    Some(Box::new(move |row, out| {
        let mut cell = Cell::of(field, array, row).ok()?;
        // Only the general encoder has the original JSON, which shows the record's own nulls.
        if tells_absent_from_null && cell.mark_absent(&shape) {
            return None;
        }
        cell.mark_binary(&shape);
        if cell == Cell::Null {
            Some(())
        } else {
            write_field(&of, &cell, &mut DecodeBudget::new(), out).ok()
        }
    }))
}

fn field_writer<'a>(
    schema: &Schema,
    of: &FieldDescriptor,
    field: &'a Field,
    array: &'a ArrayRef,
) -> Option<DirectWriter<'a>> {
    match array.data_type() {
        _ if of.is_map() || of.is_group() || is_json(field) => None,
        DataType::List(item) => {
            let list = array.as_list::<i32>();
            list_writer(schema, of, list.offsets(), item, list.values())
        }
        DataType::LargeList(item) => {
            let list = array.as_list::<i64>();
            list_writer(schema, of, list.offsets(), item, list.values())
        }
        _ if of.is_list() => None,
        _ => {
            let write = value_writer(schema, &of.kind(), field, array)?;
            let (tag, keeps_zero) = (tag(of, of.kind().wire_type()), of.supports_presence());
            Some(Box::new(move |row, out| {
                let before = out.len();
                write_varint(tag, out);
                let start = out.len();
                write(row, out)?;
                if !keeps_zero && is_default(&out[start..]) {
                    out.truncate(before);
                }
                Some(())
            }))
        }
    }
}

fn list_writer<'a, T: OffsetSizeTrait>(
    schema: &Schema,
    of: &FieldDescriptor,
    offsets: &'a [T],
    field: &'a Field,
    items: &'a ArrayRef,
) -> Option<DirectWriter<'a>> {
    let is_plain = of.is_list() && items.logical_null_count() == 0 && !is_json(field);
    let write = value_writer(schema, &of.kind(), field, items).filter(|_| is_plain)?;
    let items_of = |row: usize| offsets[row].as_usize()..offsets[row + 1].as_usize();
    let is_packed = of.is_packed();
    let tag = tag(of, if is_packed { WireType::LengthDelimited } else { of.kind().wire_type() });
    Some(Box::new(move |row, out| {
        if is_packed && !items_of(row).is_empty() {
            write_varint(tag, out);
            return write_sized(out, |out| items_of(row).try_for_each(|item| write(item, out)));
        }
        items_of(row).try_for_each(|item| {
            write_varint(tag, out);
            write(item, out)
        })
    }))
}

/// Writes values without their tag.
fn value_writer<'a>(
    schema: &Schema,
    kind: &Kind,
    field: &'a Field,
    array: &'a ArrayRef,
) -> Option<DirectWriter<'a>> {
    Some(match (kind, array.data_type()) {
        (Kind::Message(of), _) => {
            let write = fields_writer(schema, of, field, array)?;
            Box::new(move |row, out| write_sized(out, |out| write(row, out)))
        }
        (Kind::Bool, DataType::Boolean) => {
            let flags = array.as_boolean();
            each(|row, out| out.push(flags.value(row).into()))
        }
        (Kind::Int32 | Kind::Int64, DataType::Int32) => {
            let numbers = array.as_primitive::<Int32Type>().values();
            each(|row, out| write_varint(i64::from(numbers[row]) as u64, out))
        }
        (Kind::Int64, DataType::Int64) => {
            let numbers = array.as_primitive::<Int64Type>().values();
            each(|row, out| write_varint(numbers[row] as u64, out))
        }
        (Kind::Sint64, DataType::Int64) => {
            let numbers = array.as_primitive::<Int64Type>().values();
            each(|row, out| write_zigzag(numbers[row], out))
        }
        (Kind::Double, DataType::Float64) => {
            let numbers = array.as_primitive::<Float64Type>().values();
            each(|row, out| out.extend(numbers[row].to_le_bytes()))
        }
        (Kind::Float, DataType::Float32) => {
            let numbers = array.as_primitive::<Float32Type>().values();
            each(|row, out| out.extend(numbers[row].to_le_bytes()))
        }
        (Kind::String, DataType::Utf8) => {
            let array = array.as_string::<i32>();
            each(|row, out| write_bytes(array.value(row).as_bytes(), out))
        }
        (Kind::String, DataType::LargeUtf8) => {
            let array = array.as_string::<i64>();
            each(|row, out| write_bytes(array.value(row).as_bytes(), out))
        }
        (Kind::String, DataType::Utf8View) => {
            let array = array.as_string_view();
            each(|row, out| write_bytes(array.value(row).as_bytes(), out))
        }
        _ => return None,
    })
}

/// The key that prost's `encode_key` writes, as a number, so that it is worked out once for a column.
fn tag(field: &FieldDescriptor, wire_type: WireType) -> u64 {
    u64::from(field.number()) << 3 | wire_type as u64
}

#[cfg(test)]
mod tests {
    use prost_reflect::DynamicMessage;
    use prost_reflect::prost::Message;

    use super::*;
    use crate::format::Format;
    use crate::format::harness::FormatHarness;
    use crate::format::schema::Document;

    #[test]
    fn a_row_gets_the_bytes_of_the_general_encoder_or_is_left_to_it() {
        let long = format!("{:?}", "é".repeat(100));
        let nested = format!(r#"[{{"b": {long}}}, {{"b": ""}}, {{}}]"#);
        let columns = [
            "[0, -1, 300, 4294967296]",
            "[0.0, 0.1]",
            "[true, false]",
            r#"["", "YQ==", "\u0000"]"#,
            &nested,
        ];
        let kinds = "bool int32 sint32 uint32 fixed32 sfixed32 int64 sint64 uint64 fixed64 sfixed64 \
                     float double string bytes Inner";
        let mut written = 0;
        for (kind, label) in
            kinds.split(' ').flat_map(|it| ["", "optional", "repeated"].map(|label| (it, label)))
        {
            let text = format!(
                "syntax = 'proto3'; message M {{ {label} {kind} a = 300; int64 z = 1; }} message Inner {{ string b = 1; }}"
            );
            let schema = Schema::compile(&Document::new(text), None, &[], 1).unwrap();
            for column in columns {
                let scalars: Vec<serde_json::Value> = serde_json::from_str(column).unwrap();
                let scalars = Vec::from_iter(scalars.iter().map(ToString::to_string));
                for values in [
                    scalars,
                    vec![column.into(), "[]".into()],
                    vec![column.replace(']', ", null]")],
                ] {
                    let records = values.iter().map(String::as_str).chain(["null"]);
                    let records =
                        Vec::from_iter(records.map(|it| format!(r#"{{"a": {it}, "z": 5}}"#)));
                    let typed = FormatHarness::new(Format::Json, &[]).decode(&records).0;
                    let writer = schema.direct_writer(&typed).unwrap();
                    for (row, record) in records.iter().enumerate() {
                        let (mut bytes, mut general) = (Vec::new(), Vec::new());
                        let outcome =
                            schema.encode(&typed.cell(row).unwrap().unwrap(), &mut general);
                        if outcome.is_ok() {
                            let parsed =
                                DynamicMessage::decode(schema.message.clone(), &general[..]);
                            assert_eq!(parsed.unwrap().encode_to_vec(), general, "{kind} {record}");
                        }
                        let direct = typed.is_in_columns(row).then(|| writer(row, &mut bytes));
                        let direct = direct.flatten().map(|()| bytes);
                        written += usize::from(direct.is_some());
                        assert_eq!(
                            direct,
                            outcome.ok().map(|()| general),
                            "{label} {kind} {record}"
                        );
                    }
                }
            }
        }
        assert!(written > 500);
    }

    #[test]
    fn a_negative_zero_is_no_default() {
        let text = "syntax = 'proto3'; message M { float a = 1; }";
        let schema = Schema::compile(&Document::new(text), None, &[], 1).unwrap();
        let column: ArrayRef =
            std::sync::Arc::new(arrow_array::Float32Array::from(vec![0.0, -0.0]));
        let typed =
            Typed::value_of(&arrow_array::RecordBatch::try_from_iter([("a", column)]).unwrap());
        let (write, mut direct, mut general) =
            (schema.direct_writer(&typed).unwrap(), Vec::new(), Vec::new());
        for row in 0..2 {
            write(row, &mut direct).unwrap();
            schema.encode(&typed.cell(row).unwrap().unwrap(), &mut general).unwrap();
        }
        assert_eq!([direct, general], [[1 << 3 | 5, 0, 0, 0, 0x80]; 2]);
    }
}
