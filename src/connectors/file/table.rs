//! Text in aligned columns.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use unicode_width::UnicodeWidthStr;

use crate::format::{Cell, escape};

/// A longer cell pushes the rest of its own row aside, and no other.
const WIDEST: usize = 60;

/// Writes text in aligned columns, for people. Columns only widen, so that later rows mostly line up
/// with those already written.
#[derive(Debug, Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    /// Writes the rows of a batch, after the names of its columns if `has_heading`.
    pub fn write_batch(
        &mut self,
        batch: &RecordBatch,
        has_heading: bool,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let fields = batch.schema_ref().fields();
        let heading = has_heading.then(|| Ok(fields.iter().map(|it| it.name().clone()).collect()));
        let cells = |row| {
            let columns = fields.iter().zip(batch.columns());
            columns.map(|(field, column)| Cell::show(field, column, row)).collect()
        };
        let rows = heading.into_iter().chain((0..batch.num_rows()).map(cells));
        self.write(&rows.collect::<Result<Vec<_>, String>>().map_err(io::Error::other)?, out)
    }

    /// Writes rows of cells. Characters that could steer a terminal are escaped.
    pub fn write(&mut self, rows: &[Vec<String>], out: &mut impl Write) -> io::Result<()> {
        let escape_row =
            |row: &Vec<String>| row.iter().map(|cell| escape(cell.as_bytes())).collect();
        let rows: Vec<Vec<String>> = rows.iter().map(escape_row).collect();
        for row in &rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.width().min(WIDEST).max(*width);
            }
        }
        for row in rows {
            let pad = |(cell, width): (&String, &usize)| {
                format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())))
            };
            let cells: Vec<_> = row.iter().zip(&self.widths).map(pad).collect();
            writeln!(out, "{}", cells.join("  ").trim_end_matches(' '))?;
        }
        Ok(())
    }
}
