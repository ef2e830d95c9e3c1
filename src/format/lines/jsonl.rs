//! Rows as JSON lines.

use arrow_array::RecordBatch;

use crate::batch::{is_meta, names};
use crate::format::Cell;

pub fn write_jsonl(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String> {
    let fields = batch.schema_ref().fields();
    let own_times: &[_] = if is_meta(names(batch)) {
        &["__meta_timestamp", "__meta_ingest_time"]
    } else {
        &["timestamp"]
    };
    let own_times = Vec::from_iter(own_times.iter().filter_map(|name| Some(fields.find(name)?.0)));
    for row in 0..batch.num_rows() {
        let mut object =
            Cell::object(fields, batch.columns(), row).map_err(|flaw| flaw.to_string())?;
        // A record's own times stay numbers, as Kafka has them.
        for index in &own_times {
            if let Cell::Object(members) = &mut object
                && let Cell::Time(time) = members[*index].1
            {
                members[*index].1 = Cell::Integer(time.ticks());
            }
        }
        object.write_json(out);
        out.push(b'\n');
    }
    Ok(())
}
