//! Columns that are the same in batch after batch, made once and then sliced.

use std::collections::HashMap;
use std::iter;
use std::sync::Arc;

use arrow_array::{Array, StringViewArray};
use arrow_buffer::{Buffer, OffsetBuffer};
use arrow_schema::ArrowError;

use super::Run;
use super::views::view;
use crate::wire::records::Span;

/// The cache of constant string columns is cleared when it reaches this many entries.
const MAX_TEXTS: usize = 256;

pub struct Constants {
    texts: HashMap<Box<str>, StringViewArray>,
    /// The offset buffers for a column of empty lists, and for a column of one-item lists.
    lists: [OffsetBuffer<i32>; 2],
}

impl Constants {
    pub fn new() -> Self {
        Self {
            texts: HashMap::new(),
            lists: [OffsetBuffer::new_empty(), OffsetBuffer::new_empty()],
        }
    }

    pub fn text(&mut self, text: &str, rows: usize) -> Result<StringViewArray, ArrowError> {
        if let Some(column) = self.texts.get(text).filter(|column| column.len() >= rows) {
            return Ok(column.slice(0, rows));
        }
        if self.texts.len() >= MAX_TEXTS {
            self.texts.clear();
        }
        let column = repeated([(text, rows.next_power_of_two())])?;
        self.texts.insert(text.into(), column.clone());
        Ok(column.slice(0, rows))
    }

    pub fn topics(&mut self, runs: &[Run<'_>], rows: usize) -> Result<StringViewArray, ArrowError> {
        match runs {
            [first, rest @ ..]
                if rest.iter().all(|run| run.partition.topic == first.partition.topic) =>
            {
                self.text(first.partition.topic(), rows)
            }
            _ => repeated(runs.iter().map(|run| (run.partition.topic(), run.rows))),
        }
    }

    pub fn lists_of_none(&mut self, rows: usize) -> OffsetBuffer<i32> {
        self.lists_of(0, rows)
    }

    pub fn lists_of_one(&mut self, rows: usize) -> OffsetBuffer<i32> {
        self.lists_of(1, rows)
    }

    fn lists_of(&mut self, items: usize, rows: usize) -> OffsetBuffer<i32> {
        let offsets = &mut self.lists[items];
        if offsets.len() <= rows {
            *offsets = OffsetBuffer::from_lengths(iter::repeat_n(items, rows.next_power_of_two()));
        }
        offsets.slice(0, rows)
    }
}

/// Builds a column that repeats each string the given number of times, storing its bytes once.
fn repeated<'a>(
    runs: impl IntoIterator<Item = (&'a str, usize)>,
) -> Result<StringViewArray, ArrowError> {
    let (mut views, mut bytes) = (Vec::new(), Vec::new());
    for (text, rows) in runs {
        let span = Span::new(bytes.len(), text.len());
        bytes.extend_from_slice(text.as_bytes());
        views.extend(iter::repeat_n(view(&bytes, 0, span), rows));
    }
    StringViewArray::try_new(views.into(), Arc::from([Buffer::from_vec(bytes)]), None)
}
