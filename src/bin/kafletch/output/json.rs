//! Rows as JSON lines, with nothing lost and nothing that could steer a terminal.

use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kafletch::arrow_array::RecordBatch;

use super::cell::Cell;
use crate::terminal::is_unsafe;

pub fn write_rows(batch: &RecordBatch, out: &mut Vec<u8>) -> io::Result<()> {
    let fields = batch.schema_ref().fields();
    for row in 0..batch.num_rows() {
        let members = fields.iter().zip(batch.columns());
        object(
            members.map(|(field, column)| {
                (Cell::Bytes(field.name().as_bytes()), Cell::of(column, row))
            }),
            out,
        )?;
        out.push(b'\n');
    }
    Ok(())
}

fn value(cell: Cell<'_>, out: &mut Vec<u8>) -> io::Result<()> {
    match cell {
        Cell::Null => write!(out, "null"),
        Cell::Number(number) => write!(out, "{number}"),
        Cell::Time(number, _) => write!(out, "{number}"),
        Cell::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => string(text, out),
            Err(_) => write!(out, r#"{{"base64":"{}"}}"#, STANDARD.encode(bytes)),
        },
        Cell::Map(entries) => object(entries, out),
        Cell::Headers(headers) => enclose(b"[]", headers, out, |(key, value), out| {
            object([(Cell::Bytes(b"key"), key), (Cell::Bytes(b"value"), value)].into_iter(), out)
        }),
    }
}

fn object<'a>(
    members: impl Iterator<Item = (Cell<'a>, Cell<'a>)>,
    out: &mut Vec<u8>,
) -> io::Result<()> {
    enclose(b"{}", members, out, |(name, cell), out| {
        value(name, out)?;
        out.push(b':');
        value(cell, out)
    })
}

fn enclose<T>(
    [open, close]: &[u8; 2],
    items: impl Iterator<Item = T>,
    out: &mut Vec<u8>,
    write: fn(T, &mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    out.push(*open);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out)?;
    }
    out.push(*close);
    Ok(())
}

fn string(text: &str, out: &mut Vec<u8>) -> io::Result<()> {
    out.push(b'"');
    let mut written = 0;
    for (at, c) in text.char_indices().filter(|(_, c)| matches!(c, '"' | '\\') || is_unsafe(*c)) {
        out.extend_from_slice(&text.as_bytes()[written..at]);
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => write!(out, "{}", c.escape_default())?,
            _ => write!(out, "\\u{:04x}", u32::from(c))?,
        }
        written = at + c.len_utf8();
    }
    out.extend_from_slice(&text.as_bytes()[written..]);
    out.push(b'"');
    Ok(())
}
