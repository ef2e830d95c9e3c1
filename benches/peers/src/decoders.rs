//! Typed columns for the peers, from the usual crate of each format. Like kafletch, they learn the
//! schema at run time. Each is set up once, and reserves its room for a whole batch.

use std::sync::Arc;

use anyhow::{Result, bail};
use apache_avro::{reader::datum::GenericDatumReader, types::Value as Avro};
use arrow_array::{
    ArrayRef, StructArray,
    builder::{BooleanBuilder, Float64Builder, Int32Builder, Int64Builder, StringBuilder},
};
use arrow_schema::{Fields, Schema};
use kafletch::Format;
use prost_reflect::{DynamicMessage, FieldDescriptor, MessageDescriptor, Value as Proto};

use crate::{
    columns::BATCH_ROWS,
    event::{self, FIELDS, Kind},
};

pub struct Decoder {
    fields: Fields,
    builders: [Builder; FIELDS.len()],
    reader: Reader,
}

enum Reader {
    Avro(GenericDatumReader<'static>),
    Protobuf(MessageDescriptor, Vec<FieldDescriptor>),
    Json(arrow_json::reader::Decoder),
}

enum Builder {
    Long(Int64Builder),
    Int(Int32Builder),
    Double(Float64Builder),
    Flag(BooleanBuilder),
    Text(StringBuilder),
}

impl Decoder {
    pub fn new(format: Format) -> Result<Self> {
        let fields = event::columns(format);
        let reader = match format {
            Format::Avro => Reader::Avro(
                GenericDatumReader::builder(Box::leak(Box::new(event::avro_schema()?))).build()?,
            ),
            Format::Protobuf => {
                event::descriptor().map(|it| Reader::Protobuf(it.clone(), it.fields().collect()))?
            }
            _ => {
                let builder = arrow_json::ReaderBuilder::new(Schema::new(fields.clone()).into());
                Reader::Json(builder.with_batch_size(BATCH_ROWS).build_decoder()?)
            }
        };
        Ok(Self { fields, builders: builders(), reader })
    }

    pub fn push(&mut self, mut bytes: &[u8]) -> Result<()> {
        match &mut self.reader {
            Reader::Avro(reader) => {
                let Avro::Record(values) = reader.read_value(&mut bytes)? else {
                    bail!("it is no record")
                };
                self.builders
                    .iter_mut()
                    .zip(&values)
                    .try_for_each(|(builder, (_, value))| builder.push_avro(value))
            }
            Reader::Protobuf(descriptor, fields) => {
                let message = DynamicMessage::decode(descriptor.clone(), bytes)?;
                self.builders
                    .iter_mut()
                    .zip(fields)
                    .try_for_each(|(builder, field)| builder.push_proto(&message, field))
            }
            Reader::Json(decoder) => Ok(decoder.decode(bytes).map(drop)?),
        }
    }

    pub fn seal(&mut self) -> Result<ArrayRef> {
        let columns = match &mut self.reader {
            Reader::Json(decoder) => {
                decoder.flush()?.map(|batch| batch.into_parts().1).unwrap_or_default()
            }
            _ => std::mem::replace(&mut self.builders, builders()).map(Builder::finish).into(),
        };
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), columns, None)?))
    }
}

fn builders() -> [Builder; FIELDS.len()] {
    FIELDS.map(|(_, kind)| match kind {
        Kind::Long(_) => Builder::Long(Int64Builder::with_capacity(BATCH_ROWS)),
        Kind::Int(_) => Builder::Int(Int32Builder::with_capacity(BATCH_ROWS)),
        Kind::Double => Builder::Double(Float64Builder::with_capacity(BATCH_ROWS)),
        Kind::Flag => Builder::Flag(BooleanBuilder::with_capacity(BATCH_ROWS)),
        Kind::Text(usual) | Kind::MaybeText(usual) => {
            Builder::Text(StringBuilder::with_capacity(BATCH_ROWS, BATCH_ROWS * (usual + 1)))
        }
    })
}

impl Builder {
    fn push_avro(&mut self, value: &Avro) -> Result<()> {
        match (self, if let Avro::Union(_, inner) = value { inner } else { value }) {
            (Self::Long(builder), Avro::Long(number)) => builder.append_value(*number),
            (Self::Int(builder), Avro::Int(number)) => builder.append_value(*number),
            (Self::Double(builder), Avro::Double(number)) => builder.append_value(*number),
            (Self::Flag(builder), Avro::Boolean(flag)) => builder.append_value(*flag),
            (Self::Text(builder), Avro::String(text)) => builder.append_value(text),
            (Self::Text(builder), Avro::Null) => builder.append_null(),
            _ => bail!("a field has another type than its column"),
        }
        Ok(())
    }

    fn push_proto(&mut self, message: &DynamicMessage, field: &FieldDescriptor) -> Result<()> {
        match (self, &*message.get_field(field)) {
            (Self::Long(builder), Proto::I64(number)) => builder.append_value(*number),
            (Self::Int(builder), Proto::I32(number)) => builder.append_value(*number),
            (Self::Double(builder), Proto::F64(number)) => builder.append_value(*number),
            (Self::Flag(builder), Proto::Bool(flag)) => builder.append_value(*flag),
            (Self::Text(builder), Proto::String(text))
                if text.is_empty() && field.supports_presence() && !message.has_field(field) =>
            {
                builder.append_null()
            }
            (Self::Text(builder), Proto::String(text)) => builder.append_value(text),
            _ => bail!("a field has another type than its column"),
        }
        Ok(())
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Long(mut builder) => Arc::new(builder.finish()),
            Self::Int(mut builder) => Arc::new(builder.finish()),
            Self::Double(mut builder) => Arc::new(builder.finish()),
            Self::Flag(mut builder) => Arc::new(builder.finish()),
            Self::Text(mut builder) => Arc::new(builder.finish()),
        }
    }
}
