//! Text in aligned columns.

use std::io::{self, Write};

use kafletch::cli_support::escape;
use unicode_width::UnicodeWidthStr;

/// A longer cell pushes the rest of its own row aside, and no other.
const WIDEST: usize = 60;

/// Columns only widen, so that rows which come later mostly line up with those already written.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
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
