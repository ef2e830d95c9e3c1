//! Values as lines.

use arrow_array::RecordBatch;

use super::{Cell, escape};

/// A tombstone, which only the `records` layout has, makes an empty line.
pub fn write_text(batch: &RecordBatch, escapes: bool, out: &mut Vec<u8>) -> Result<(), String> {
    let values = batch.column_by_name("__value__").or(batch.column_by_name("value"));
    let values = values.ok_or("text needs a column called `__value__` or `value`")?;
    for row in 0..batch.num_rows() {
        match Cell::of(values, row)? {
            Cell::Bytes(value) if !escapes => out.extend_from_slice(value),
            Cell::Bytes(value) => out.extend(escape(value).into_bytes()),
            Cell::Null => {}
            other => out.extend(other.to_string().into_bytes()),
        }
        out.push(b'\n');
    }
    Ok(())
}
