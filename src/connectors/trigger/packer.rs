//! From records as they were fetched to the entries of an envelope.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::Write;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::TriggerConfig;
use super::charset::Charset;
use super::envelope::OVERHEAD;
use super::run::{Fault, FaultKind, Item, Run};
use crate::batch::Raw;
use crate::error::Result;
use crate::format::{Registry, Transcriber, ValueError, write_string};
use crate::input::{AckGuard, InputConfig};
use crate::partition::TopicPartition;

/// A batch is packed in steps of about this size, as decoding can make it far larger.
const STEP_BYTES: usize = 16 << 20;

pub struct Packer {
    config: Arc<TriggerConfig>,
    /// Of the key and of the value.
    transcribers: [Transcriber; 2],
    registry: Option<Registry>,
    sends_undecodable: bool,
}

/// A key or a value as text.
type Text = Result<Option<String>, ValueError>;

impl Packer {
    pub async fn connect(config: Arc<TriggerConfig>, input: &InputConfig) -> Result<Self> {
        let registry = Registry::connect(input.formats.registry.as_ref()).await?;
        let connect = |part| Transcriber::connect(part, registry.as_ref(), input.first_topic());
        let transcribers =
            [connect(&input.formats.key).await?, connect(&input.formats.value).await?];
        Ok(Self { config, transcribers, registry, sends_undecodable: !input.on_error.is_stated })
    }

    /// Packs the rows of one step, and gives the ack of those that are left.
    pub async fn pack(
        &mut self,
        raw: &Raw,
        guard: AckGuard,
    ) -> Result<(Vec<Run>, Option<AckGuard>)> {
        let (mut runs, mut rest, mut room) = (Vec::new(), guard, STEP_BYTES);
        while let Some(segment) = rest.get().segments().first().cloned() {
            if room == 0 {
                return Ok((runs, Some(rest)));
            }
            let (mut json, mut items, mut rows) = (Vec::new(), VecDeque::new(), segment.rows());
            while let Some(row) = (json.len() < room).then(|| rows.next()).flatten() {
                let [key, value] = &mut self.transcribers;
                let source = (segment.partition().topic(), row, rows.end);
                let key = key.text(raw, source, self.registry.as_ref()).await?;
                let value = value.text(raw, source, self.registry.as_ref()).await?;
                if raw.value(row).is_some() || self.config.include_tombstones {
                    let place = (segment.partition(), rest.get().offsets()[row]);
                    items.push_back(self.item(raw, row, place, [key, value], &mut json));
                }
            }
            room = room.saturating_sub(json.len());
            let ack;
            (ack, rest) = rest.split_at(rows.start);
            if items.is_empty() {
                ack.ack();
                continue;
            }
            let (partition, json) = (segment.partition().clone(), json.into_boxed_slice().into());
            runs.push(Run { partition, json, items, ack: Some(ack), raw: None });
        }
        Ok((runs, None))
    }

    fn item(
        &self,
        raw: &Raw,
        row: usize,
        (at, offset): (&TopicPartition, i64),
        texts: [Text; 2],
        json: &mut Vec<u8>,
    ) -> Item {
        let errors = self.transcribers.iter().zip(&texts).filter_map(|(transcriber, text)| {
            let value_error = text.as_ref().err()?;
            let kind =
                if value_error.halts() { FaultKind::Unsupported } else { FaultKind::Undecodable };
            Some(Fault {
                cause: transcriber.part().blame(value_error),
                kind,
                part: Some(transcriber.part().name),
            })
        });
        let value_error = errors.min_by_key(|fault| fault.kind != FaultKind::Unsupported);
        let [key, data] = match value_error {
            None => texts.map(Result::unwrap_or_default),
            Some(_) => [raw.key(row), raw.value(row)].map(|bytes| Some(STANDARD.encode(bytes?))),
        };
        let (start, is_success) = (json.len(), value_error.is_none());
        write_member(r#"{"data":"#, data.as_deref(), json);
        write_member(r#","topic":"#, Some(at.topic()), json);
        _ = write!(
            json,
            r#","offset":{offset},"partition":{},"success":{is_success}"#,
            at.partition
        );
        key.iter().for_each(|key| write_member(r#","key":"#, Some(key), json));
        self.config.headers.iter().for_each(|charset| write_headers(raw, row, *charset, json));
        value_error
            .iter()
            .for_each(|value_error| write_member(r#","error":"#, Some(&value_error.cause), json));
        json.extend(b"},");

        let (needed, limit) = (json.len() - start + OVERHEAD, self.config.max_request_bytes);
        let fault = value_error.filter(|_| !self.sends_undecodable).or_else(|| {
            (needed > limit).then(|| Fault {
                cause: format!(
                    "it makes a body of {needed} bytes, and `max_request_bytes` is {limit}"
                ),
                kind: FaultKind::Undeliverable,
                part: None,
            })
        });
        if fault.is_some() {
            json.truncate(start);
        }
        let size = json.len() - start;
        let weight = size + size_of::<Item>() + fault.as_ref().map_or(0, |it| it.cause.len());
        Item { row, offset, size, weight, is_success, fault: fault.map(Box::new) }
    }
}

fn write_member(opening: &str, text: Option<&str>, json: &mut Vec<u8>) {
    json.extend(opening.as_bytes());
    match text {
        Some(text) => write_string(text, json),
        None => json.extend(b"null"),
    }
}

/// A name that is taken gets the next free suffix, from `_2`.
fn write_headers(raw: &Raw, row: usize, charset: Charset, json: &mut Vec<u8>) {
    let (mut taken, mut counts) = (HashSet::new(), HashMap::new());
    json.extend(br#","headers":{"#);
    for (index, (key, value)) in raw.headers(row).enumerate() {
        let key = String::from_utf8_lossy(key);
        let (mut name, count) = (key.clone(), counts.entry(key.clone()).or_insert(1));
        while !taken.insert(name.clone()) {
            *count += 1;
            name = format!("{key}_{count}").into();
        }
        write_member(if index == 0 { "" } else { "," }, Some(&name), json);
        write_member(":", value.map(|it| charset.decode(it)).as_deref(), json);
    }
    json.push(b'}');
}
