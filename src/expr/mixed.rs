//! Giving rows their own types back, where a field's column has become text because its types conflict.
//!
//! One record with `"a": ""` must not make the numbers of all others compare as text. So the rows are
//! grouped by the types that they have in such fields, and each group gets columns of those types.

use std::collections::BTreeMap;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;

use crate::batch::{Extras, Typed, contiguous_batch, nested, with_typed_part};
use crate::format::{Cell, Shape, Store, TypedBuilder, ValueError, Widest};

type Result<T> = std::result::Result<T, ValueError>;

/// A field whose column is mixed, as the key's or the value's column and the names that lead from it.
#[derive(Clone, PartialEq)]
pub struct MixedField {
    pub column: String,
    pub path: Vec<String>,
}

/// Gives the numbers of each group's rows, and those rows with the fields in their own types.
pub fn split(batch: &RecordBatch, fields: &[MixedField]) -> Result<Vec<(Vec<u32>, RecordBatch)>> {
    let (column, mut groups) = (&fields[0].column, BTreeMap::<Vec<u8>, Vec<u32>>::new());
    let paths =
        Vec::from_iter(fields.iter().filter(|it| it.column == *column).map(|it| &it.path[..]));
    let extras = Extras::of_column(column).expect("only keys and values are mixed");
    let typed = Typed::named(batch, column, extras).expect("the plan has found it");
    let cells = (0..batch.num_rows()).map(|row| typed.cell(row)).collect::<Result<Vec<_>>>()?;
    for (row, cell) in cells.iter().enumerate() {
        let kinds =
            paths.iter().map(|path| kind_of(cell.as_ref().and_then(|it| descend(it, path))));
        groups.entry(kinds.collect()).or_default().push(row as u32);
    }
    let retype = |rows: Vec<u32>| {
        let own = || rows.iter().map(|row| cells[*row as usize].as_ref());
        let mut shape = Shape::of(&typed.field)?;
        for path in &paths {
            shape.infer_anew(path, own().flatten().filter_map(|it| descend(it, path)));
        }
        let mut builder = TypedBuilder::new(shape.clone(), rows.len());
        for (cell, row) in own().zip(&rows) {
            builder.push_row(cell.cloned(), (&typed, *row as usize))?;
        }
        let part = take_record_batch(batch, &UInt32Array::from(rows.clone()));
        let part =
            part.and_then(|it| with_typed_part(&it, column, &builder.finish(shape.field(""))?));
        Ok((rows, part.map_err(ValueError::new)?))
    };
    groups.into_values().map(retype).collect()
}

/// Joins the groups' results, in columns that hold them all. Each comes with the numbers of its rows.
pub fn join(parts: Vec<(Vec<u32>, RecordBatch)>) -> Result<RecordBatch> {
    let (mut widest, mut batches) = (Widest::new(Store::Arrow), Vec::new());
    let rows = parts.iter().map(|it| contiguous_batch(&nested(&it.1)));
    let rows = rows.collect::<std::result::Result<Vec<_>, _>>().map_err(ValueError::new)?;
    rows.iter().try_for_each(|it| widest.admit(it))?;
    for part in rows.iter().flat_map(|it| widest.conform(it)) {
        batches.push(part?);
    }
    let mut order = Vec::from_iter(parts.iter().flat_map(|it| &it.0).zip(0..));
    order.sort_unstable();
    let order = UInt32Array::from_iter_values(order.into_iter().map(|it| it.1));
    let all = concat_batches(&widest.schema(), &batches);
    all.and_then(|it| take_record_batch(&it, &order)).map_err(ValueError::new)
}

fn descend<'a, 'b>(cell: &'a Cell<'b>, path: &[String]) -> Option<&'a Cell<'b>> {
    path.iter().try_fold(cell, |cell, step| match cell {
        Cell::Object(members) => members.iter().rfind(|it| it.0.is(step)).map(|it| &it.1),
        _ => None,
    })
}

fn kind_of(cell: Option<&Cell<'_>>) -> u8 {
    match cell {
        None | Some(Cell::Null) => 0,
        Some(Cell::Flag(_)) => 1,
        Some(Cell::Integer(_)) => 2,
        Some(Cell::Numeral(_) | Cell::Double(_)) => 3,
        Some(Cell::List(_)) => 4,
        Some(Cell::Object(_)) => 5,
        Some(_) => 6,
    }
}
