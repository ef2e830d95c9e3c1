//! Rows as JSON lines, with nothing lost and nothing that could steer a terminal.

use std::fmt::Display;
use std::io::Write;

use arrow_array::RecordBatch;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Cell;
use super::terminal::is_unsafe;

pub fn write_jsonl(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<(), String> {
    for row in 0..batch.num_rows() {
        value(Cell::object(batch.schema_ref().fields(), batch.columns(), row)?, out);
        out.push(b'\n');
    }
    Ok(())
}

fn value(cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => plain("null", out),
        Cell::Flag(flag) => plain(flag, out),
        Cell::Number(number) => plain(number, out),
        Cell::Float(number) if number.is_finite() => plain(format_args!("{number:?}"), out),
        Cell::Float(number) => string(&number.to_string(), out),
        Cell::Time(number, _) => plain(number, out),
        Cell::Bytes(bytes) => match str::from_utf8(bytes) {
            Ok(text) => string(text, out),
            Err(_) => plain(format_args!(r#"{{"base64":"{}"}}"#, STANDARD.encode(bytes)), out),
        },
        Cell::List(items) => enclose(b"[]", items, out, value),
        Cell::Object(members) => enclose(b"{}", members, out, |(name, cell), out| {
            match name {
                Cell::Bytes(name) => string(&String::from_utf8_lossy(name), out),
                other => string(&other.to_string(), out),
            }
            out.push(b':');
            value(cell, out);
        }),
    }
}

fn enclose<T>(
    [open, close]: &[u8; 2],
    items: Vec<T>,
    out: &mut Vec<u8>,
    write: fn(T, &mut Vec<u8>),
) {
    out.push(*open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(*close);
}

fn string(text: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    let mut written = 0;
    for (at, c) in text.char_indices().filter(|(_, c)| matches!(c, '"' | '\\') || is_unsafe(*c)) {
        out.extend_from_slice(&text.as_bytes()[written..at]);
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => plain(c.escape_default(), out),
            _ => plain(format_args!("\\u{:04x}", u32::from(c)), out),
        }
        written = at + c.len_utf8();
    }
    out.extend_from_slice(&text.as_bytes()[written..]);
    out.push(b'"');
}

fn plain(text: impl Display, out: &mut Vec<u8>) {
    write!(out, "{text}").expect("writing to memory does not fail");
}
