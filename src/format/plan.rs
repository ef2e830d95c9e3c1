//! How the records of one writer become the columns that all writers share.

use std::sync::Arc;

use super::json::Rigour;
use super::schema::Schema;
use super::{Allowance, Checked, Column, Format, Shape, avro, connect, json, protobuf};

pub enum Plan {
    String,
    /// With the shape that the writer's schema promises, if it has one.
    Json(Option<(Shape, Rigour)>),
    Avro(avro::Plan),
    Protobuf(protobuf::Plan),
    Connect(Arc<connect::Schema>),
}

/// What a plan leads to.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub format: Format,
    pub shape: &'a Shape,
    /// Whether the shape is that of a reader's schema, and not of all writers together.
    pub has_reader: bool,
}

impl Plan {
    pub fn new(
        writer: Option<&Schema>,
        is_framed: bool,
        Target { format, shape, has_reader }: Target<'_>,
    ) -> Self {
        match writer {
            Some(Schema::Avro(it)) => {
                Self::Avro(avro::Plan::new(it.clone(), shape, has_reader, is_framed))
            }
            Some(Schema::Protobuf(it)) => Self::Protobuf(protobuf::Plan::new(it, shape)),
            Some(Schema::Connect(it)) => Self::Connect(it.clone()),
            Some(Schema::Json(own, rigour)) => Self::Json(Some((own.clone(), *rigour))),
            None if format == Format::Json => Self::Json(None),
            None => Self::String,
        }
    }

    /// `rest` is empty, and gets the JSON that has no column.
    #[inline]
    pub fn decode(
        &self,
        body: &[u8],
        (shape, column): (&Shape, &mut Column),
        rest: &mut Vec<u8>,
        allowance: &mut Allowance,
    ) -> Checked<()> {
        match self {
            Self::String => column.push_text(body),
            Self::Json(own) => {
                let (row, rigour) =
                    (column.len(), own.as_ref().map_or(Rigour::Inferred, |it| it.1));
                match (json::decode(body, (shape, column), rigour, rest, allowance), own) {
                    // What another version says of a field does not bind this one.
                    (Err(_), Some((own, _))) if own != shape => {
                        json::decode(
                            body,
                            (own, &mut Column::new(own, 1)),
                            rigour,
                            rest,
                            allowance,
                        )?;
                        column.truncate(row);
                        rest.clear();
                        json::decode(body, (shape, column), Rigour::Inferred, rest, allowance)
                    }
                    (outcome, _) => outcome,
                }
            }
            Self::Connect(schema) => {
                column.push_cell(shape, &schema.read(body, allowance)?, allowance)
            }
            Self::Protobuf(plan) => plan.decode(body, (shape, column), allowance),
            Self::Avro(plan) => plan.decode(body, (shape, column), allowance),
        }
    }
}
