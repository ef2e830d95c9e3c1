//! Values as lines.

use arrow_array::RecordBatch;

use crate::batch::Typed;
use crate::format::shape::is_json;
use crate::format::{Cell, escape};

/// A tombstone, which only the `records` layout has, makes an empty line. A decoded value is JSON.
pub fn write_text(batch: &RecordBatch, escapes: bool, out: &mut Vec<u8>) -> Result<(), String> {
    write_values(batch, false, escapes, out)
}

/// As Connect's FileStreamSink has them, a tombstone is `null`, and a string never has quotes.
pub fn write_values(
    batch: &RecordBatch,
    is_for_connect: bool,
    escapes: bool,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let values = Typed::value_of(batch);
    let is_json = is_json(&values.field) && !is_for_connect;
    for row in 0..batch.num_rows() {
        match values.cell(row).map_err(|flaw| flaw.to_string())? {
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
