//! Values as lines.

use arrow_array::RecordBatch;

use crate::batch::Typed;
use crate::format::shape::is_json;
use crate::format::{Cell, escape};

/// A tombstone, which only the `records` layout has, makes an empty line. A decoded value is JSON.
pub fn write_text(batch: &RecordBatch, escapes: bool, out: &mut Vec<u8>) -> Result<(), String> {
    write_values(batch, b"", escapes, out)
}

/// Likewise, with this line for a tombstone.
pub fn write_values(
    batch: &RecordBatch,
    tombstone: &[u8],
    escapes: bool,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let values = Typed::value_of(batch);
    let is_json = is_json(&values.field);
    for row in 0..batch.num_rows() {
        match values.cell(row).map_err(|flaw| flaw.to_string())? {
            None => out.extend(tombstone),
            Some(Cell::Bytes(value)) if is_json => Cell::Bytes(value).write_json(out),
            Some(Cell::Bytes(value)) if !escapes => out.extend_from_slice(&value),
            Some(Cell::Bytes(value)) => out.extend(escape(&value).into_bytes()),
            Some(other) => other.write_json(out),
        }
        out.push(b'\n');
    }
    Ok(())
}
