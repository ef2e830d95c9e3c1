//! `MaskField`.

use arrow_buffer::i256;
use arrow_schema::Field;

use super::{Configurable, classes, items_of, list, text};
use crate::format::{Cell, Time, ValueError};
use crate::pipeline::{Config, Objection, Setting};
use crate::processors::record::fields::{Object, children};
use crate::processors::record::{Applied, Edit, Part, Record, Transform};

pub struct MaskField {
    part: Part,
    fields: Vec<String>,
    replacement: Option<String>,
}

impl Configurable for MaskField {
    const CLASSES: [&'static str; 2] = classes!("MaskField", for each part);

    fn settings() -> Vec<Setting> {
        vec![
            list("fields", "The fields to mask.").required(),
            text(
                "replacement",
                "What takes the place of a number or a text. By default, zero or nothing.",
            ),
        ]
    }

    fn new(config: &Config, part: Part) -> Result<Self, Objection> {
        let replacement = config.get("replacement").map(String::from);
        Ok(Self { part, fields: items_of(config, "fields")?, replacement })
    }
}

impl Transform for MaskField {
    fn parts(&self) -> Option<[Part; 2]> {
        Some([self.part; 2])
    }

    fn schema(&self, field: &Field) -> Option<Field> {
        children(field).map(|_| field.clone())
    }

    fn apply<'a>(&mut self, record: Record<'a>) -> Applied<Option<Edit<'a>>> {
        let mut object = match record.data(self.part)? {
            Cell::Null => return Ok(Some(Edit::data(Cell::Null))),
            data => Object::of(data)?,
        };
        for name in &self.fields {
            object.change(name, record.has_schema(self.part), |it| self.mask(it))?;
        }
        Ok(Some(Edit::data(object.into_cell())))
    }
}

impl MaskField {
    fn mask<'a>(&self, cell: &Cell<'a>) -> Applied<Cell<'a>> {
        if let Cell::Branch { name, value, is_ambiguous } = cell {
            let value = self.mask(value)?.into();
            return Ok(Cell::Branch { name, value, is_ambiguous: *is_ambiguous });
        }
        let Some(text) = &self.replacement else { return Ok(zero_of(cell)) };
        let replacement = match cell {
            Cell::Bytes(_) => Some(Cell::text(text.clone())),
            Cell::Integer(_) => text.parse().ok().map(Cell::Integer),
            Cell::Single(_) => text.parse().ok().map(Cell::Single),
            Cell::Double(_) | Cell::Numeral(_) => text.parse().ok().map(Cell::Double),
            Cell::Decimal(..) => Cell::text(text)
                .to_own_decimal()
                .map(|(digits, scale)| Cell::Decimal(digits, scale)),
            _ => None,
        };
        replacement.ok_or_else(|| ValueError::new("has a type that `replacement` does not fit"))
    }
}

fn zero_of(cell: &Cell<'_>) -> Cell<'static> {
    match cell {
        Cell::Null | Cell::Absent | Cell::Branch { .. } => Cell::Null,
        Cell::Flag(_) => Cell::Flag(false),
        Cell::Integer(_) => Cell::Integer(0),
        Cell::Single(_) => Cell::Single(0.0),
        Cell::Double(_) | Cell::Numeral(_) => Cell::Double(0.0),
        Cell::Decimal(_, scale) => Cell::Decimal(i256::ZERO, *scale),
        Cell::Time(time) => Cell::Time(Time { nanos: 0, ..*time }),
        Cell::Bytes(_) => Cell::text(""),
        Cell::Binary(_) => Cell::Binary(Vec::new().into()),
        Cell::List(_) => Cell::List(Vec::new()),
        Cell::Object(_) => Cell::Object(Vec::new()),
    }
}
