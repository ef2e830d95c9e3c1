//! Rows as JSON lines.

use std::sync::Arc;

use arrow_array::RecordBatch;

use super::text::write_one_line;
use crate::batch::{Extras, is_meta, names};
use crate::format::{Cell, Flaw, OriginalJson, write_string};

/// `originals` are those of the key and of the value. They stand in for the columns and their rest.
pub fn write_jsonl(
    batch: &RecordBatch,
    originals: &[Option<Arc<OriginalJson>>; 2],
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let fields = batch.schema_ref().fields();
    let mut verbatim = vec![None; fields.len()];
    let mut blank = Vec::new();
    for (extras, original) in [Extras::KEY, Extras::VALUE].iter().zip(originals) {
        // The `meta` layout has no column for an object as a whole.
        let column = fields.find(extras.part).filter(|_| !is_meta(names(batch)));
        if let Some(((column, _), original)) = column.zip(original.as_ref()) {
            verbatim[column] = Some(original);
            blank.extend(fields.find(extras.rest).map(|(index, _)| index));
        }
    }
    let own_times: &[_] = if is_meta(names(batch)) {
        &["__meta_timestamp", "__meta_ingest_time"]
    } else {
        &["timestamp"]
    };
    let own_times = Vec::from_iter(own_times.iter().filter_map(|name| Some(fields.find(name)?.0)));
    for row in 0..batch.num_rows() {
        for (index, (field, column)) in fields.iter().zip(batch.columns()).enumerate() {
            out.push(if index == 0 { b'{' } else { b',' });
            write_string(field.name(), out);
            out.push(b':');
            let within = |flaw: Flaw| flaw.within(field.name()).to_string();
            match verbatim[index].map(|original| original.text(row)) {
                Some(Some(text)) => write_one_line(text, true, out).map_err(within)?,
                Some(None) => out.extend(b"null"),
                None if blank.contains(&index) => out.extend(b"null"),
                None => match Cell::of(field, column, row).map_err(within)? {
                    // A record's own times stay numbers, as Kafka has them.
                    Cell::Time(time) if own_times.contains(&index) => {
                        Cell::Integer(time.ticks()).write_json(out)
                    }
                    cell => cell.write_json(out),
                },
            }
        }
        out.extend(if fields.is_empty() { &b"{}\n"[..] } else { b"}\n" });
    }
    Ok(())
}
