//! The logical types of Kafka Connect and Debezium, which every converter marks with the same
//! names.

use arrow_buffer::i256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::cell::{Clock, DAY, MICRO, MILLI, NANO, Time};
use super::{Cell, Shape};

pub const CONNECT: &str = "org.apache.kafka.connect.data.";
pub const PRECISION: &str = "connect.decimal.precision";
/// The precision of a decimal whose schema states none. A value with more digits widens its column.
pub const DEFAULT_PRECISION: u8 = 38;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Logical {
    /// An integer that counts ticks of this many nanoseconds.
    Ticks(Clock, i64),
    /// A string in ISO 8601 that ends in its offset.
    Zoned(Clock),
    /// A decimal's unscaled value in bytes, with this precision and scale.
    Decimal(u8, i8),
    /// A struct of `scale` and `value`.
    VariableDecimal,
}

const DEBEZIUM_TIMES: [(&str, Logical); 13] = [
    ("Date", Logical::Ticks(Clock::Date, DAY)),
    ("Time", Logical::Ticks(Clock::TimeOfDay, MILLI)),
    ("MicroTime", Logical::Ticks(Clock::TimeOfDay, MICRO)),
    ("NanoTime", Logical::Ticks(Clock::TimeOfDay, NANO)),
    ("Timestamp", Logical::Ticks(Clock::Local, MILLI)),
    ("MicroTimestamp", Logical::Ticks(Clock::Local, MICRO)),
    ("NanoTimestamp", Logical::Ticks(Clock::Local, NANO)),
    ("MicroDuration", Logical::Ticks(Clock::Span, MICRO)),
    ("ZonedTimestamp", Logical::Zoned(Clock::Utc)),
    ("ZonedTime", Logical::Zoned(Clock::TimeOfDay)),
    ("IsoDate", Logical::Zoned(Clock::Date)),
    ("IsoTime", Logical::Zoned(Clock::TimeOfDay)),
    ("IsoTimestamp", Logical::Zoned(Clock::Local)),
];

impl Logical {
    /// The logical type of this name, if it is known. `parameters` are the Connect schema's
    /// parameters, as a JSON object of strings.
    pub fn named(name: &str, parameters: &serde_json::Value) -> Option<Self> {
        if let Some(name) = name.strip_prefix("io.debezium.time.") {
            return DEBEZIUM_TIMES.iter().find(|it| it.0 == name).map(|it| it.1);
        }
        let parameter = |key| parameters[key].as_str()?.parse::<i64>().ok();
        Some(match name.strip_prefix(CONNECT).unwrap_or(name) {
            "io.debezium.data.VariableScaleDecimal" => Self::VariableDecimal,
            _ if !name.starts_with(CONNECT) => return None,
            "Date" => Self::Ticks(Clock::Date, DAY),
            "Time" => Self::Ticks(Clock::TimeOfDay, MILLI),
            "Timestamp" => Self::Ticks(Clock::Utc, MILLI),
            "Decimal" => Self::decimal(parameter(PRECISION), parameter("scale")?)?,
            _ => return None,
        })
    }

    /// A decimal type. `None` if the scale does not fit the `i8` that a cell has for it.
    pub fn decimal(precision: Option<i64>, scale: i64) -> Option<Self> {
        // The zeros that a negative scale appends count towards the column's precision.
        let zeros = scale.clamp(-75, 0).abs();
        let precision = precision.unwrap_or(i64::from(DEFAULT_PRECISION) - zeros);
        Some(Self::Decimal(precision.clamp(1, 76 - zeros) as u8, scale.try_into().ok()?))
    }

    pub fn shape(self) -> Shape {
        match self {
            Self::Ticks(clock, tick) => Shape::Time(clock, tick),
            Self::Zoned(Clock::Date) => Shape::Time(Clock::Date, DAY),
            Self::Zoned(clock) => Shape::Time(clock, MICRO),
            Self::Decimal(precision, scale) => {
                Shape::decimal(precision, scale).unwrap_or(Shape::Mixed)
            }
            Self::VariableDecimal => Shape::Decimal(DEFAULT_PRECISION, 0),
        }
    }

    /// Converts this type's JSON form to its value. `None` if the cell is not in that form.
    pub fn read_json<'a>(self, cell: &Cell<'a>) -> Option<Cell<'a>> {
        let decimal = |base64: &Cell<'_>, scale| {
            Cell::decimal_from_bytes(&STANDARD.decode(base64.to_text()?).ok()?, scale)
        };
        match (self, cell) {
            (Self::Ticks(clock, tick), _) => Some(Cell::of_ticks(clock, cell.to_integer()?, tick)),
            (Self::Zoned(clock), _) => {
                Some(read_zoned(clock, cell.to_text()?).unwrap_or(cell.clone()))
            }
            (Self::Decimal(_, scale), Cell::Bytes(_)) => decimal(cell, scale),
            // With `decimal.format=NUMERIC`, a decimal is a JSON number.
            (Self::Decimal(..), _) => {
                cell.to_own_decimal().map(|(digits, scale)| Cell::Decimal(digits, scale))
            }
            (Self::VariableDecimal, Cell::Object(members)) => {
                let member = |name| members.iter().find(|it| it.0.is(name)).map(|it| &it.1);
                decimal(member("value")?, member("scale")?.to_integer()?)
            }
            (Self::VariableDecimal, _) => None,
        }
    }

    /// The reverse of [`Self::read_json`].
    pub fn write_json(self, cell: &Cell<'_>) -> Option<Cell<'static>> {
        let base64 = |digits: i256| Cell::text(STANDARD.encode(Cell::decimal_to_bytes(digits)));
        Some(match self {
            Self::Ticks(clock, tick) => Cell::Integer(cell.to_ticks(clock, tick)?.into()),
            Self::Zoned(clock) => Cell::text(write_zoned(clock, cell)?),
            Self::Decimal(precision, scale) => base64(cell.to_decimal(precision, scale)?),
            Self::VariableDecimal => {
                let (digits, scale) = cell.to_own_decimal()?;
                Cell::Object(vec![
                    (Cell::text("scale"), Cell::Integer(scale.into())),
                    (Cell::text("value"), base64(digits)),
                ])
            }
        })
    }
}

/// Parses a time that Debezium writes as a string. `None` for text that is not a time, such as
/// PostgreSQL's `infinity`.
pub fn read_zoned(clock: Clock, text: &str) -> Option<Cell<'static>> {
    let time = match clock {
        Clock::Utc | Clock::Local => Time::parse(clock, text)?,
        Clock::TimeOfDay
            if let Some(utc) = Time::parse(Clock::Utc, &format!("1970-01-01T{text}")) =>
        {
            Time { clock, nanos: utc.nanos.rem_euclid(DAY.into()), ..utc }
        }
        _ => Time::parse(clock, text.strip_suffix('Z').unwrap_or(text))?,
    };
    Some(Cell::Time(time))
}

pub fn write_zoned(clock: Clock, cell: &Cell<'_>) -> Option<String> {
    let time = match cell {
        Cell::Time(time) => *time,
        _ => match read_zoned(clock, cell.to_text()?) {
            Some(Cell::Time(time)) => time,
            _ => return cell.to_text().map(String::from),
        },
    };
    Some(format!("{}Z", time.text()?.trim_end_matches('Z')))
}
