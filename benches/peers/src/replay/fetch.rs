//! Answers a Fetch request for one topic, in whichever version from 11 to 18 the client chose.

use std::{io::Write, mem, net::TcpStream, thread, time::Duration};

use anyhow::{Result, ensure};
use bytes::{Buf, BufMut};

use super::recording::Recording;
use crate::wire::{put_varint, take};

pub fn answer(request: &[u8], recording: &Recording, client: &mut TcpStream) -> Result<()> {
    let request = Request::parse(request)?;
    let version = request.version;

    // Each partition is some fields and then its records.
    let (mut fields, mut parts) = (request.response_head(), Vec::new());
    let mut room = request.max_bytes;
    for wanted in &request.partitions {
        let log = recording.log(wanted.partition)?;
        let span = log.span(wanted.offset, wanted.max_bytes.min(room));
        room -= span.len();
        fields.put_i32(wanted.partition);
        fields.put_i16(0); // No error.
        fields.put_i64(log.end_offset); // The high watermark.
        fields.put_i64(log.end_offset); // The last stable offset.
        fields.put_i64(0); // The start of the log.
        version.put_length(&mut fields, 0); // No aborted transactions.
        fields.put_i32(-1); // No preferred replica.
        version.put_length(&mut fields, span.len());
        parts.push((mem::take(&mut fields), log, span));
        version.put_tags(&mut fields);
    }
    if request.topic.is_some() {
        version.put_tags(&mut fields);
    }
    version.put_tags(&mut fields);

    if room == request.max_bytes {
        thread::sleep(request.max_wait);
    }
    let length: usize = parts.iter().map(|(fields, _, span)| fields.len() + span.len()).sum();
    client.write_all(&((length + fields.len()) as u32).to_be_bytes())?;
    for (fields, log, span) in parts {
        client.write_all(&fields)?;
        log.send(span, client)?;
    }
    Ok(client.write_all(&fields)?)
}

struct Request<'a> {
    version: Version,
    correlation_id: i32,
    max_wait: Duration,
    max_bytes: usize,
    /// Its name or id, still encoded, to be echoed.
    topic: Option<&'a [u8]>,
    partitions: Vec<Wanted>,
}

struct Wanted {
    partition: i32,
    offset: i64,
    max_bytes: usize,
}

impl<'a> Request<'a> {
    fn parse(mut bytes: &'a [u8]) -> Result<Self> {
        let bytes = &mut bytes;
        take(bytes, 2)?; // The API key.
        let version = Version(bytes.try_get_i16()?);
        ensure!((11..=18).contains(&version.0), "version {} of Fetch is unknown", version.0);
        let correlation_id = bytes.try_get_i32()?;
        let client_id = bytes.try_get_i16()?.max(0);
        take(bytes, client_id as usize)?;
        version.skip_tags(bytes)?;

        take(bytes, if version.0 < 15 { 4 } else { 0 })?; // The replica id.
        let max_wait = Duration::from_millis(bytes.try_get_u32()?.into());
        take(bytes, 4)?; // The fewest bytes, which is 1 for every contender.
        let max_bytes = bytes.try_get_u32()? as usize;
        take(bytes, 9)?; // The isolation level and the session.

        let (mut topic, mut partitions) = (None, Vec::new());
        let topics = version.length(bytes)?;
        ensure!(topics <= 1, "a fetch names {topics} topics");
        if topics == 1 {
            topic = Some(version.topic(bytes)?);
            for _ in 0..version.length(bytes)? {
                partitions.push(Wanted::parse(version, bytes)?);
            }
        }
        Ok(Self { version, correlation_id, max_wait, max_bytes, topic, partitions })
    }

    fn response_head(&self) -> Vec<u8> {
        let mut head = Vec::new();
        head.put_i32(self.correlation_id);
        self.version.put_tags(&mut head);
        head.put_bytes(0, 10); // No throttling, no error and no session.
        self.version.put_length(&mut head, self.topic.iter().len());
        if let Some(topic) = self.topic {
            head.put_slice(topic);
            self.version.put_length(&mut head, self.partitions.len());
        }
        head
    }
}

impl Wanted {
    fn parse(version: Version, bytes: &mut &[u8]) -> Result<Self> {
        let partition = bytes.try_get_i32()?;
        take(bytes, 4)?; // The leader's epoch.
        let offset = bytes.try_get_i64()?;
        take(bytes, if version.0 < 12 { 8 } else { 12 })?; // The last epoch, and the log's start.
        let max_bytes = bytes.try_get_u32()? as usize;
        version.skip_tags(bytes)?;
        Ok(Self { partition, offset, max_bytes })
    }
}

#[derive(Clone, Copy)]
struct Version(i16);

impl Version {
    /// Whether lengths are varints, and structures end with tagged fields (KIP-482).
    fn is_flexible(self) -> bool {
        self.0 >= 12
    }

    fn topic<'a>(self, bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
        let mut rest = *bytes;
        let length = match self.0 {
            11 => rest.try_get_u16()?.into(),
            12 => self.length(&mut rest)?,
            _ => 16,
        };
        take(bytes, bytes.len() - rest.len() + length)
    }

    fn length(self, bytes: &mut &[u8]) -> Result<usize> {
        match self.is_flexible() {
            true => Ok(varint(bytes)?.saturating_sub(1)),
            false => Ok(bytes.try_get_u32()? as usize),
        }
    }

    fn skip_tags(self, bytes: &mut &[u8]) -> Result<()> {
        for _ in 0..if self.is_flexible() { varint(bytes)? } else { 0 } {
            let (_tag, length) = (varint(bytes)?, varint(bytes)?);
            take(bytes, length)?;
        }
        Ok(())
    }

    fn put_length(self, out: &mut Vec<u8>, length: usize) {
        match self.is_flexible() {
            true => put_varint(out, length + 1),
            false => out.put_u32(length as u32),
        }
    }

    fn put_tags(self, out: &mut Vec<u8>) {
        out.extend(self.is_flexible().then_some(0));
    }
}

fn varint(bytes: &mut &[u8]) -> Result<usize> {
    let length = bytes.iter().take(4).take_while(|byte| **byte >= 0x80).count() + 1;
    let groups = take(bytes, length)?.iter().rev();
    Ok(groups.fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}
