//! The settings that decide a file's columns. All files of a folder must agree in them.

use arrow_schema::{DataType, Schema};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::Type;

use crate::batch::Layout;
use crate::format::Format;
use crate::input::InputConfig;

/// The settings, and the columns of the key and of the value in each layout.
const PARTS: [(&str, [&str; 2]); 2] =
    [("key_format", ["key", "__meta_key"]), ("value_format", ["value", "__value__"])];

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct RowShape {
    pub layout: Layout,
    /// Of the key and of the value.
    pub formats: [Format; 2],
}

/// What a file shows of the settings that it was written with.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StoredShape {
    Stated(RowShape),
    /// Its footer does not state them, so only its columns tell.
    Inferred {
        layout: Layout,
        are_bytes: [bool; 2],
    },
}

impl RowShape {
    pub fn of(input: &InputConfig) -> Self {
        Self {
            layout: input.layout(),
            formats: [input.formats.key.format, input.formats.value.format],
        }
    }
}

impl StoredShape {
    pub fn infer(columns: &Type) -> Self {
        let find = |name: &str| columns.get_fields().iter().find(|it| it.name() == name);
        let is_bytes = |name: &&str| {
            find(name).is_some_and(|it| {
                it.is_primitive()
                    && it.get_physical_type() == PhysicalType::BYTE_ARRAY
                    && it.get_basic_info().logical_type_ref().is_none()
            })
        };
        Self::Inferred {
            layout: if find("__meta_offset").is_some() { Layout::Meta } else { Layout::Records },
            are_bytes: PARTS.map(|(_, names)| names.iter().any(is_bytes)),
        }
    }

    /// An error continues a sentence that starts with the file's name.
    pub fn check(self, now: RowShape) -> Result<(), String> {
        let differs = |setting: &str, then: &str, now: &str| {
            if then == now {
                return Ok(());
            }
            Err(format!(
                "was written with `{setting}: {then}`, but the stream has `{setting}: {now}`"
            ))
        };
        let (Self::Stated(RowShape { layout, .. }) | Self::Inferred { layout, .. }) = self;
        differs("layout", layout.name(), now.layout.name())?;
        let Self::Stated(then) = self else { return Ok(()) };
        (0..2).try_for_each(|part| {
            differs(PARTS[part].0, then.formats[part].name(), now.formats[part].name())
        })
    }

    /// Checks what only the columns can tell. A schema may make a column of bytes too, so the
    /// stream's settings do not.
    pub fn check_columns(self, schema: &Schema) -> Result<(), String> {
        let Self::Inferred { are_bytes, .. } = self else { return Ok(()) };
        let is_bytes = |name: &&str| {
            schema.field_with_name(name).is_ok_and(|it| *it.data_type() == DataType::Binary)
        };
        match PARTS
            .iter()
            .zip(are_bytes)
            .find(|((_, names), then)| names.iter().any(is_bytes) != *then)
        {
            Some(((setting, _), _)) => {
                Err(format!("were written with another `{setting}` than the stream has"))
            }
            None => Ok(()),
        }
    }
}
