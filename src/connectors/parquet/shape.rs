//! The settings that decide a file's columns. All files of a folder must agree in them.

use arrow_schema::{DataType, Schema};
use parquet::basic::{LogicalType, Type as PhysicalType};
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
    /// The formats of the key and of the value.
    pub formats: [Format; 2],
}

/// What a file shows of the settings that it was written with.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StoredShape {
    Stated(RowShape),
    /// The file's footer does not state the settings, so they are inferred from its columns.
    Inferred {
        layout: Layout,
        kinds: [ColumnKind; 2],
    },
}

/// The kind of column that holds the key or the value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ColumnKind {
    Bytes,
    Text,
    Decoded,
}

impl RowShape {
    pub fn is_decoded(self) -> bool {
        self.formats.into_iter().any(Format::has_typed_columns)
    }

    pub fn of(input: &InputConfig) -> Self {
        Self { layout: input.layout(), formats: [input.key_format(), input.value_format()] }
    }
}

impl StoredShape {
    pub fn layout(self) -> Layout {
        let (Self::Stated(RowShape { layout, .. }) | Self::Inferred { layout, .. }) = self;
        layout
    }

    pub fn infer(columns: &Type) -> Self {
        let find = |name: &str| columns.get_fields().iter().find(|it| it.name() == name);
        let kind = |name: &&str| {
            let column = find(name).filter(|it| it.is_primitive())?;
            match (column.get_physical_type(), column.get_basic_info().logical_type_ref()) {
                (PhysicalType::BYTE_ARRAY, None) => Some(ColumnKind::Bytes),
                (_, Some(LogicalType::String)) => Some(ColumnKind::Text),
                _ => None,
            }
        };
        Self::Inferred {
            layout: if find("__meta_offset").is_some() { Layout::Meta } else { Layout::Records },
            kinds: kinds_by(kind),
        }
    }

    /// An error continues a sentence that starts with the file's name.
    pub fn check(self, now: RowShape) -> Result<(), String> {
        let differs = |setting: &str, then: &str, now: &str| {
            if then == now {
                return Ok(());
            }
            Err(format!(
                "was written with `{setting}: {then}`, but the stream has `{setting}: {now}`; to go \
                 on in this folder, give the input `{setting}: {then}`"
            ))
        };
        differs("layout", self.layout().name(), now.layout.name())?;
        let Self::Stated(then) = self else { return Ok(()) };
        (0..2).try_for_each(|part| {
            differs(PARTS[part].0, then.formats[part].name(), now.formats[part].name())
        })
    }

    /// Compares the column types with those of files whose settings are inferred. The stream's
    /// settings cannot decide this, as a schema may also produce a column of bytes or text.
    pub fn check_columns(self, schema: &Schema) -> Result<(), String> {
        let Self::Inferred { kinds: then, .. } = self else { return Ok(()) };
        let now = kinds_by(|name| match schema.field_with_name(name).ok()?.data_type() {
            DataType::Binary => Some(ColumnKind::Bytes),
            DataType::Utf8 => Some(ColumnKind::Text),
            _ => None,
        });
        match (0..2).find(|part| then[*part] != now[*part]) {
            Some(part) => {
                Err(format!("were written with another `{}` than the stream has", PARTS[part].0))
            }
            None => Ok(()),
        }
    }
}

fn kinds_by(kind: impl Fn(&&str) -> Option<ColumnKind>) -> [ColumnKind; 2] {
    PARTS.map(|(_, names)| names.iter().find_map(&kind).unwrap_or(ColumnKind::Decoded))
}
