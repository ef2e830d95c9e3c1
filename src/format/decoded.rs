//! One batch's keys or values on their way into columns.

use arrow_schema::{ArrowError, Field};

use super::decoder::{Writer, is_same};
use super::{Allowance, Checked, Column, Decoder, Flaw, Format, Framed, Part, Shape};
use crate::batch::Typed;

/// The most rows that room is made for in advance, over all columns.
const RESERVED_CELLS: usize = 1 << 20;

pub struct Decoded<'a> {
    decoder: &'a Decoder,
    column: Column,
    rest: Option<Column>,
    scratch: Vec<u8>,
    /// Neighbours mostly have the same.
    last_writer: Option<(&'a [u8], &'a Writer)>,
}

impl Decoder {
    pub fn begin(&self, rows: usize) -> Decoded<'_> {
        let column =
            Column::new(&self.shape, rows.min(RESERVED_CELLS / self.shape.count_columns()));
        let rest = (self.part.format == Format::Json).then(|| Column::new(&Shape::Json, 0));
        Decoded { decoder: self, column, rest, scratch: Vec::new(), last_writer: None }
    }
}

impl<'a> Decoded<'a> {
    pub fn part(&self) -> &'a Part {
        &self.decoder.part
    }

    /// Gives how much memory the row takes, beyond its own bytes. After a failure, `truncate`.
    #[inline]
    pub fn push(&mut self, record: Option<Framed<'_>>) -> Checked<usize> {
        self.scratch.clear();
        let mut allowance = Allowance::new();
        match record {
            Some(record) => self
                .decode(record, &mut allowance)
                .map_err(|flaw| self.decoder.explain(record, flaw))?,
            None => self.column.push_null(),
        }
        match &mut self.rest {
            Some(rest) if self.scratch.is_empty() => rest.push_null(),
            Some(rest) => rest.push_bytes(&self.scratch),
            None => {}
        }
        Ok(self.column.weight + allowance.spent())
    }

    #[inline]
    fn decode(&mut self, record: Framed<'_>, allowance: &mut Allowance) -> Checked<()> {
        let (label, body) = self.decoder.split(record)?;
        let writer = match self.last_writer {
            Some((last, writer)) if is_same(last, label) => writer,
            _ => {
                let (label, writer) =
                    self.decoder.writers.get_key_value(label).expect("the batch was surveyed");
                self.last_writer.insert((label, writer.as_ref().map_err(Flaw::clone)?)).1
            }
        };
        writer.plan.decode(
            body,
            (&self.decoder.shape, &mut self.column),
            &mut self.scratch,
            allowance,
        )
    }

    /// Has unions that become JSON text written without the names of their types.
    #[cfg(feature = "pipelines")]
    pub fn omit_wrappers(&mut self) {
        self.column.omit_wrappers();
    }

    pub fn truncate(&mut self, rows: usize) {
        [&mut self.column]
            .into_iter()
            .chain(&mut self.rest)
            .for_each(|column| column.truncate(rows));
    }

    pub fn finish(self) -> Result<Typed, ArrowError> {
        let field = self.decoder.shape.field(self.decoder.part.name);
        let rest = self.rest.map(|rest| rest.finish(&rest_field())).transpose()?;
        Ok(Typed { array: self.column.finish(&field)?, field: field.into(), rest })
    }
}

/// That of a column with JSON text.
pub fn rest_field() -> Field {
    Shape::Json.field("")
}
