//! Values as lines.

use arrow_array::RecordBatch;
use serde_json::value::RawValue;

use crate::batch::Typed;
use crate::format::shape::is_json;
use crate::format::terminal::is_unsafe;
use crate::format::{Cell, DecodeBudget, OriginalJson, ValueResult, escape};

/// Writes each value as a line. A tombstone makes an empty line. A decoded value is written as
/// JSON, taken from `original` if that is given.
///
/// With `is_for_connect`, the lines match Connect's FileStreamSink: a tombstone is `null`, and a
/// string never has quotes.
pub fn write_values(
    batch: &RecordBatch,
    original: Option<&OriginalJson>,
    is_for_connect: bool,
    escapes: bool,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let values = Typed::value_of(batch);
    let is_json = is_json(&values.field) && !is_for_connect;
    for row in 0..batch.num_rows() {
        let text = original.and_then(|it| it.text(row));
        if let Some(text) =
            text.filter(|it| !(is_for_connect && it.trim_ascii().starts_with(b"\"")))
        {
            write_one_line(text, escapes, out).map_err(|error| error.to_string())?;
            out.push(b'\n');
            continue;
        }
        match values.cell(row).map_err(|error| error.to_string())? {
            None if is_for_connect => out.extend(b"null"),
            None => {}
            Some(Cell::Bytes(value)) if is_json => Cell::Bytes(value).write_json(out),
            Some(Cell::Bytes(value)) if !escapes => out.extend_from_slice(&value),
            Some(Cell::Bytes(value)) => out.extend(escape(&value).into_bytes()),
            Some(other) => other.write_json(out),
        }
        out.push(b'\n');
    }
    Ok(())
}

/// Writes JSON unchanged, or re-encodes it if it has a line break. With `is_strict`, it is also
/// re-encoded if it could control a terminal, or if only lenient parsers would accept it.
pub fn write_one_line(json: &[u8], is_strict: bool, out: &mut Vec<u8>) -> ValueResult<()> {
    let is_fit = match is_strict {
        true => str::from_utf8(json).is_ok_and(|text| {
            !text.contains(is_unsafe) && serde_json::from_str::<&RawValue>(text).is_ok()
        }),
        false => !json.contains(&b'\n') && !json.contains(&b'\r'),
    };
    match is_fit {
        true => out.extend_from_slice(json),
        false => Cell::from_json_within(json, DecodeBudget::for_decoded_value())?.write_json(out),
    }
    Ok(())
}
