//! Converting keys or values to text: strings stay as they are, and decoded formats become plain
//! JSON.

use std::collections::{BTreeMap, VecDeque};

use super::{Decoder, Format, Framed, Part, Registry, ValueError, ValueResult};
use crate::batch::{Raw, Typed};
use crate::error::Result;

/// Beyond this many schemas, all are forgotten and looked up again.
const MAX_DECODERS: usize = 1000;
/// Decoding ahead stops once the decoded rows take this much memory.
const AHEAD_BYTES: usize = 4 << 20;

pub struct Transcriber {
    blank: Decoder,
    /// One decoder for each subject and schema label. A shared decoder would give a record the
    /// fields of the other schemas.
    decoders: BTreeMap<(String, Vec<u8>), Decoder>,
    ahead: VecDeque<ValueResult<String>>,
}

impl Transcriber {
    /// `topic` names the subject, should the settings ask for its latest schema.
    pub async fn connect(part: &Part, registry: Option<&Registry>, topic: &str) -> Result<Self> {
        let blank = Decoder::connect(part.clone(), registry, topic).await?;
        Ok(Self { blank, decoders: BTreeMap::new(), ahead: VecDeque::new() })
    }

    pub fn part(&self) -> &Part {
        self.blank.part()
    }

    /// Returns the text of one row. Call this for each row of a batch, in order. The rows from
    /// `row` to `end` belong to `topic`.
    pub async fn text(
        &mut self,
        raw: &Raw,
        (topic, row, end): (&str, usize, usize),
        registry: Option<&Registry>,
    ) -> Result<ValueResult<Option<String>>> {
        if row == 0 {
            self.ahead.clear();
        }
        let Some((bytes, _)) = self.part().framed(raw, row) else { return Ok(Ok(None)) };
        if let Format::Bytes | Format::String = self.part().format {
            return Ok(utf8(bytes).map(Some));
        }
        if self.ahead.is_empty() {
            self.decode_from(raw, (topic, row, end), registry).await?;
        }
        Ok(self.ahead.pop_front().transpose())
    }

    /// Decodes a record, and those after it that have its schema.
    async fn decode_from(
        &mut self,
        raw: &Raw,
        (topic, row, end): (&str, usize, usize),
        registry: Option<&Registry>,
    ) -> Result<()> {
        let Self { blank, decoders, ahead } = self;
        let mut records = (row..end).filter_map(|row| blank.part().framed(raw, row)).peekable();
        let label = match records.peek().map(|first| blank.split(*first)).transpose() {
            Ok(first) => first.unwrap_or_default().0,
            Err(error) => {
                ahead.extend(records.next().map(|first| Err(blank.explain(first, error))));
                return Ok(());
            }
        };
        let records = Vec::from_iter(
            records.take_while(|it| blank.split(*it).is_ok_and(|(own, _)| own == label)),
        );
        if decoders.len() > MAX_DECODERS {
            decoders.clear();
        }
        let subject = blank.part().subject(topic);
        let decoder =
            decoders.entry((subject.clone(), label.into())).or_insert_with(|| blank.blank());
        for (label, id) in decoder.find_unknown_schemas(records.iter().copied()) {
            let entry =
                registry.expect("only a decoder with a registry asks").find(id, &subject).await?;
            decoder.learn(label, entry, records.iter().copied());
        }

        let (typed, outcomes) = loop {
            let (typed, outcomes) = decode_some(decoder, &records)?;
            let tried = records[..outcomes.len()].iter().copied();
            if outcomes.iter().all(Result::is_ok) || !decoder.widen_for(tried) {
                break (typed, outcomes);
            }
        };
        let text = |row: usize| {
            // JSON is passed through, as decoded columns would change its numbers, field order and
            // nulls.
            if blank.part().format == Format::Json {
                return utf8(blank.split(records[row])?.1);
            }
            let (mut cell, mut json) = (typed.cell(row)?.unwrap_or(super::Cell::Null), Vec::new());
            cell.omit_wrappers();
            cell.write_json(&mut json);
            utf8(&json)
        };
        ahead.extend(outcomes.into_iter().enumerate().map(|(row, it)| it.and_then(|()| text(row))));
        Ok(())
    }
}

/// Stops early once the rows take much memory. A record that fails is null.
fn decode_some(decoder: &Decoder, records: &[Framed<'_>]) -> Result<(Typed, Vec<ValueResult<()>>)> {
    let (mut decoded, mut outcomes, mut size) = (decoder.begin(records.len()), Vec::new(), 0);
    decoded.omit_wrappers();
    for record in records {
        let outcome = decoded.push(Some(*record)).map(|bytes| size += bytes);
        if outcome.is_err() {
            decoded.truncate(outcomes.len());
            _ = decoded.push(None);
        }
        outcomes.push(outcome);
        if size > AHEAD_BYTES {
            break;
        }
    }
    Ok((decoded.finish()?, outcomes))
}

fn utf8(bytes: &[u8]) -> ValueResult<String> {
    str::from_utf8(bytes).map(String::from).map_err(|_| ValueError::new("is not UTF-8"))
}
