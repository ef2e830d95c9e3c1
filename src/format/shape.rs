//! The type of a decoded value, whatever its format, and the Arrow field that holds it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, TimeUnit};

use super::cell::{Clock, DAY, MICRO, MILLI, NANO, SECOND};
use super::json::Label;
use super::logical::Logical;
use super::{Cell, ValueError, ValueResult};

/// Values nested deeper than `MAX_LEVELS`, or beyond `MAX_COLUMNS` columns, are kept as JSON text.
/// Arrow's readers stop at 64 levels, and a map takes two.
pub const MAX_LEVELS: usize = 30;
pub const MAX_COLUMNS: usize = 10_000;

/// An always-null field, which lets a Parquet folder store an object without fields as a struct.
pub const PLACEHOLDER: &str = "__empty";

/// The keys of a field's metadata that give a name and a version to the schema derived from it.
pub const SCHEMA_NAME: &str = "kafletch.schema_name";
pub const SCHEMA_VERSION: &str = "kafletch.schema_version";

const EXTENSION: &str = "ARROW:extension:name";
const JSON: &str = "arrow.json";
const UNION: &str = "kafletch.union";
const MIXED: &str = "kafletch.mixed";
const BASE64: &str = "kafletch.base64";
const EMPTY_STRUCT: &str = "kafletch.empty_struct";

#[derive(Debug, Clone, PartialEq)]
pub enum Shape {
    Null,
    Flag,
    Int32,
    Int64,
    UInt32,
    UInt64,
    Float32,
    Float64,
    /// The precision and the scale.
    Decimal(u8, i8),
    /// A time, with the length of its tick in nanoseconds.
    Time(Clock, i64),
    Text,
    /// An Avro enum as text, with the reader's symbols and the default that replaces unknown
    /// symbols.
    Symbol(Arc<(Vec<String>, String)>),
    Bytes,
    /// Bytes that are written to JSON in base64, as Protobuf's JSON mapping does.
    Base64,
    /// Any value, as JSON text.
    Json,
    /// Values whose types conflict, as JSON text in which a string has no quotes.
    Mixed,
    /// A logical type, as written in records that have a JSON Schema. No column has this shape.
    Logical(Logical),
    List(Arc<Self>),
    /// The shapes of a map's keys and of its values.
    Map(Arc<[Self; 2]>),
    Struct(Arc<Members>),
    /// A union, stored as a struct in which one member has a value, because Parquet has no unions.
    Union(Arc<Members>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Members {
    pub list: Vec<Member>,
    indices: foldhash::HashMap<String, usize>,
    /// How each member begins in JSON.
    pub labels: Vec<Label>,
    /// The name and the aliases of an Avro record.
    pub type_names: Vec<String>,
    /// Whether a JSON Schema forbids additional properties in this object.
    pub is_closed: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub name: String,
    pub shape: Shape,
    pub aliases: Vec<String>,
    /// The value for a record that lacks this field. `None` if the schema requires the field.
    pub default: Option<Cell<'static>>,
}

/// Keeps the columns of a schema within bounds while it is walked.
#[derive(Default)]
pub struct ColumnLimits {
    columns: usize,
    level: usize,
}

impl ColumnLimits {
    /// Runs `walk` on a nested type with this many children. Returns `Shape::Json` instead if the
    /// type would exceed the limit on depth or on columns.
    pub fn enter(&mut self, parts: usize, walk: impl FnOnce(&mut Self) -> Shape) -> Shape {
        if self.level >= MAX_LEVELS || self.columns + parts > MAX_COLUMNS {
            return Shape::Json;
        }
        (self.level, self.columns) = (self.level + 1, self.columns + parts);
        let shape = walk(self);
        self.level -= 1;
        shape
    }
}

impl Member {
    pub fn new(name: impl Into<String>, shape: Shape) -> Self {
        Self { name: name.into(), shape, aliases: Vec::new(), default: Some(Cell::Null) }
    }
}

impl Members {
    /// Returns the index of the member with this name. `guess` is the index to try first.
    #[inline]
    pub fn find(&self, name: &str, guess: usize) -> Option<usize> {
        match self.list.get(guess) {
            Some(member) if member.name == name => Some(guess),
            _ => self.indices.get(name).copied(),
        }
    }

    /// Adds a member, and returns its index. No other member may have the same name.
    pub fn add(&mut self, member: Member) -> usize {
        self.indices.insert(member.name.clone(), self.list.len());
        self.labels.push(Label::new(&member.name));
        self.list.push(member);
        self.list.len() - 1
    }

    fn fields(&self) -> Fields {
        self.list.iter().map(|member| member.shape.field(&member.name)).collect()
    }
}

impl FromIterator<Member> for Arc<Members> {
    fn from_iter<T: IntoIterator<Item = Member>>(members: T) -> Self {
        Members::from_iter(members).into()
    }
}

/// Members with the same name are merged into one.
impl FromIterator<Member> for Members {
    fn from_iter<T: IntoIterator<Item = Member>>(members: T) -> Self {
        let mut all = Members::default();
        for member in members {
            match all.indices.get(&member.name).map(|index| &mut all.list[*index]) {
                Some(earlier) => earlier.shape = earlier.shape.merge(&member.shape),
                None => _ = all.add(member),
            }
        }
        all
    }
}

impl Shape {
    /// The column for a database's decimal, whose scale may be negative or exceed its precision.
    /// Parquet allows neither. `None` if it needs more than 76 digits.
    pub fn decimal(precision: u8, scale: i8) -> Option<Self> {
        let digits = match scale {
            ..0 => precision.checked_add(scale.unsigned_abs())?,
            _ => precision.max(scale.unsigned_abs()),
        };
        (precision > 0 && digits <= 76).then_some(Self::Decimal(digits, scale.max(0)))
    }

    /// Applies `change` to each shape that has no child columns.
    pub fn map_leaves(&self, change: &impl Fn(&Self) -> Self) -> Self {
        let each = |members: &Members| {
            let mut members = members.clone();
            members.list.iter_mut().for_each(|it| it.shape = it.shape.map_leaves(change));
            Arc::new(members)
        };
        match self {
            _ if self.is_empty_struct() => change(self),
            Self::List(item) => Self::List(item.map_leaves(change).into()),
            Self::Map(entry) => Self::Map(entry.each_ref().map(|it| it.map_leaves(change)).into()),
            Self::Struct(members) => Self::Struct(each(members)),
            Self::Union(members) => Self::Union(each(members)),
            leaf => change(leaf),
        }
    }

    /// The shapes of the child columns.
    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::List(item) => vec![item],
            Self::Map(entry) => entry.iter().collect(),
            Self::Struct(members) | Self::Union(members) => {
                members.list.iter().map(|it| &it.shape).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether a schema of this shape may write an absent field differently from a null. A map does,
    /// and so does a union whose value is wrapped in an object. `Json` may stand for either, as in a
    /// recursive type.
    pub fn tells_absent_from_null(&self) -> bool {
        matches!(self, Self::Map(_) | Self::Union(_) | Self::Json)
            || self.children().into_iter().any(Self::tells_absent_from_null)
    }

    /// The width in bytes of a number or a time.
    pub fn width(&self) -> usize {
        match self {
            Self::Time(Clock::Date, _) | Self::Time(Clock::TimeOfDay, MILLI..) => size_of::<i32>(),
            Self::Time(..) => size_of::<i64>(),
            _ => self.data_type().primitive_width().unwrap_or(0),
        }
    }

    pub fn count_columns(&self) -> usize {
        1 + self.children().into_iter().map(Self::count_columns).sum::<usize>()
    }

    /// Whether this is a struct without members. Parquet cannot hold one, so it is stored as the
    /// JSON text `{}`.
    pub fn is_empty_struct(&self) -> bool {
        matches!(self, Self::Struct(members) if members.list.is_empty())
    }

    /// The Arrow field for this shape. Every field is nullable, so that a schema which lacks the
    /// field needs no change to the column.
    pub fn field(&self, name: &str) -> Field {
        let marks: &[_] = match self {
            Self::Union(_) => &[(UNION, "true")],
            Self::Mixed => &[(MIXED, "true")],
            Self::Base64 => &[(BASE64, "true")],
            Self::Json => &[(EXTENSION, JSON)],
            _ if self.is_empty_struct() => &[(EXTENSION, JSON), (EMPTY_STRUCT, "true")],
            _ => &[],
        };
        let metadata: HashMap<_, _> =
            marks.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Field::new(name, self.data_type(), true).with_metadata(metadata)
    }

    fn data_type(&self) -> DataType {
        let unit =
            |tick| UNITS.iter().find(|(_, own)| *own == tick).map_or(TimeUnit::Second, |it| it.0);
        match *self {
            _ if self.is_empty_struct() => DataType::Utf8,
            Self::Null => DataType::Null,
            Self::Flag => DataType::Boolean,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::UInt32 => DataType::UInt32,
            Self::UInt64 => DataType::UInt64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal(precision @ ..=38, scale) => DataType::Decimal128(precision, scale),
            Self::Decimal(precision, scale) => DataType::Decimal256(precision, scale),
            Self::Time(Clock::Date, _) => DataType::Date32,
            Self::Time(Clock::TimeOfDay, tick @ MILLI..) => DataType::Time32(unit(tick)),
            Self::Time(Clock::TimeOfDay, tick) => DataType::Time64(unit(tick)),
            Self::Time(Clock::Utc, tick) => DataType::Timestamp(unit(tick), Some("UTC".into())),
            Self::Time(Clock::Local, tick) => DataType::Timestamp(unit(tick), None),
            Self::Time(Clock::Span, tick) => DataType::Duration(unit(tick)),
            Self::Text | Self::Symbol(_) | Self::Json | Self::Mixed => DataType::Utf8,
            Self::Bytes | Self::Base64 => DataType::Binary,
            Self::Logical(logical) => logical.shape().data_type(),
            Self::List(ref item) => DataType::List(item.field("item").into()),
            Self::Map(ref entry) => {
                let pair =
                    vec![entry[0].field("key").with_nullable(false), entry[1].field("value")];
                DataType::Map(Field::new_struct("entries", pair, false).into(), false)
            }
            Self::Struct(ref members) | Self::Union(ref members) => {
                DataType::Struct(members.fields())
            }
        }
    }

    /// The shape of a column that is to be written.
    pub fn of(field: &Field) -> ValueResult<Self> {
        use DataType::*;
        let member = |field: &Arc<Field>| {
            Ok(Member::new(field.name(), Self::of(field).map_err(|it| it.within(field.name()))?))
        };
        let unknown = || {
            ValueError::new(format_args!(
                "has the type {}, which cannot be written",
                field.data_type()
            ))
        };
        Ok(match field.data_type() {
            Utf8 if is_empty_struct(field) => Self::Struct(Arc::default()),
            _ if is_json(field) => Self::Json,
            Utf8 if has_mark(field, MIXED) => Self::Mixed,
            Binary if is_base64(field) => Self::Base64,
            _ if is_uuid(field) => Self::Text,
            Null => Self::Null,
            Boolean => Self::Flag,
            Int8 | Int16 | Int32 | UInt8 | UInt16 => Self::Int32,
            Int64 => Self::Int64,
            UInt32 => Self::UInt32,
            UInt64 => Self::UInt64,
            Float16 | Float32 => Self::Float32,
            Float64 => Self::Float64,
            Decimal32(precision, scale @ 0..)
            | Decimal64(precision, scale @ 0..)
            | Decimal128(precision, scale @ 0..)
            | Decimal256(precision, scale @ 0..) => Self::Decimal(*precision, *scale),
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Dictionary(_, values) => Self::of(&Field::new("", (**values).clone(), true))?,
            List(item)
            | LargeList(item)
            | FixedSizeList(item, _)
            | ListView(item)
            | LargeListView(item) => Self::List(Self::of(item)?.into()),
            Map(entries, _) => match Self::of(entries)?.children()[..] {
                [key, value] => Self::Map([key.clone(), value.clone()].into()),
                _ => return Err(unknown()),
            },
            Struct(fields) if is_union(field) => {
                Self::Union(fields.iter().map(member).collect::<ValueResult<_>>()?)
            }
            Struct(fields) => Self::Struct(fields.iter().map(member).collect::<ValueResult<_>>()?),
            other => {
                clock_of(other).map(|(clock, tick)| Self::Time(clock, tick)).ok_or_else(unknown)?
            }
        })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(_) => f.write_str("List"),
            Self::Map(_) => f.write_str("Map"),
            Self::Struct(_) => f.write_str("Struct"),
            Self::Union(_) => f.write_str("Union"),
            _ => write!(f, "{}", self.data_type()),
        }
    }
}

const UNITS: [(TimeUnit, i64); 4] = [
    (TimeUnit::Second, SECOND),
    (TimeUnit::Millisecond, MILLI),
    (TimeUnit::Microsecond, MICRO),
    (TimeUnit::Nanosecond, NANO),
];

pub fn clock_of(data_type: &DataType) -> Option<(Clock, i64)> {
    let (clock, unit) = match data_type {
        DataType::Date32 => return Some((Clock::Date, DAY)),
        DataType::Date64 => return Some((Clock::Date, MILLI)),
        DataType::Time32(unit) | DataType::Time64(unit) => (Clock::TimeOfDay, unit),
        DataType::Timestamp(unit, Some(_)) => (Clock::Utc, unit),
        DataType::Timestamp(unit, None) => (Clock::Local, unit),
        DataType::Duration(unit) => (Clock::Span, unit),
        _ => return None,
    };
    UNITS.iter().find(|(own, _)| own == unit).map(|(_, tick)| (clock, *tick))
}

pub fn is_json(field: &Field) -> bool {
    field.extension_type_name() == Some(JSON)
}

pub fn is_uuid(field: &Field) -> bool {
    *field.data_type() == DataType::FixedSizeBinary(16)
        && field.extension_type_name() == Some("arrow.uuid")
}

pub fn is_union(field: &Field) -> bool {
    has_mark(field, UNION)
}

pub fn is_mixed(field: &Field) -> bool {
    has_mark(field, MIXED)
}

pub fn is_placeholder(field: &Field) -> bool {
    field.data_type().is_null() && field.name() == PLACEHOLDER
}

pub fn is_base64(field: &Field) -> bool {
    has_mark(field, BASE64)
}

/// Whether the column stands for a struct without fields, which is kept as the text `{}`.
pub fn is_empty_struct(field: &Field) -> bool {
    has_mark(field, EMPTY_STRUCT)
}

fn has_mark(field: &Field, mark: &str) -> bool {
    field.metadata().get(mark).is_some()
}
