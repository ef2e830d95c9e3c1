//! Just enough of Kafka's protocol for the harness itself, sharing no code with a client.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};

pub const FETCH: i16 = 1;

/// Reads a topic from its start, one request at a time, from a broker that leads all of it.
pub struct Fetcher {
    socket: TcpStream,
    topic: String,
    partitions: Vec<Progress>,
    buffer: Vec<u8>,
}

#[derive(Clone)]
struct Progress {
    next: i64,
    end: i64,
}

/// A whole record batch.
pub struct Batch<'a> {
    pub bytes: &'a [u8],
}

impl Fetcher {
    /// The last version with fields of a fixed size.
    const VERSION: i16 = 11;

    pub fn connect(broker: &str, topic: &str, partitions: i32) -> Result<Self> {
        let socket = TcpStream::connect(broker)?;
        socket.set_nodelay(true)?;
        let partitions = vec![Progress { next: 0, end: i64::MAX }; partitions as usize];
        Ok(Self { socket, topic: topic.to_owned(), partitions, buffer: Vec::new() })
    }

    /// Shows each batch of the next response with its partition, and counts their records.
    pub fn fetch(&mut self, mut visit: impl FnMut(usize, Batch<'_>) -> Result<()>) -> Result<i64> {
        self.socket.write_all(&framed(&self.request()))?;
        let mut response = read_frame(&mut self.socket, &mut self.buffer)?;
        take(&mut response, 8)?; // The correlation id and the throttle time.
        let error = response.try_get_i16()?;
        ensure!(error == 0, "the fetch failed with error {error}");
        take(&mut response, 10 + self.topic.len())?; // The session, and the name of the one topic.

        let mut rows = 0;
        for _ in 0..response.try_get_i32()? {
            let (partition, error) = (response.try_get_u32()? as usize, response.try_get_i16()?);
            ensure!(error == 0, "partition {partition} failed with error {error}");
            let progress = self.partitions.get_mut(partition).context("no such partition")?;
            progress.end = response.try_get_i64()?;
            take(&mut response, 16)?; // The last stable offset and the start of the log.
            ensure!(response.try_get_i32()? <= 0, "the topic has aborted transactions");
            take(&mut response, 4)?; // The preferred replica.
            let length = response.try_get_i32()?.max(0) as usize;
            let mut records = take(&mut response, length)?;

            while let Some(batch) = Batch::split_from(&mut records) {
                ensure!(batch.base_offset() == progress.next, "partition {partition} has a gap");
                progress.next += batch.rows();
                rows += batch.rows();
                visit(partition, batch)?;
            }
        }
        Ok(rows)
    }

    /// With the sizes that the contenders use, for the partitions that have more.
    fn request(&self) -> Vec<u8> {
        let mut request = request_header(FETCH, Self::VERSION);
        request.put_i32(-1); // Not a replica.
        request.put_i32(500); // The longest wait.
        request.put_i32(1); // The fewest bytes.
        request.put_i32(50 << 20); // The most.
        request.put_i8(1); // read_committed.
        request.put_i32(0); // No session,
        request.put_i32(-1); // and none wanted.
        request.put_i32(1);
        request.put_i16(self.topic.len() as i16);
        request.put_slice(self.topic.as_bytes());

        let unfinished = (0..).zip(&self.partitions).filter(|(_, it)| it.next < it.end);
        request.put_i32(unfinished.clone().count() as i32);
        for (partition, progress) in unfinished {
            request.put_i32(partition);
            request.put_i32(-1); // Any leader epoch.
            request.put_i64(progress.next);
            request.put_i64(-1); // The start of a follower's log.
            request.put_i32(1 << 20);
        }
        request.put_i32(0); // No topics to forget.
        request.put_i16(0); // No rack.
        request
    }
}

impl<'a> Batch<'a> {
    const LENGTH_AT: usize = 8;
    const CRC_AT: usize = 17;
    const COUNT_AT: usize = 57;

    pub fn base_offset(&self) -> i64 {
        (&self.bytes[..]).get_i64()
    }

    pub fn rows(&self) -> i64 {
        (&self.bytes[Self::COUNT_AT..]).get_i32().into()
    }

    pub fn check_crc(&self) -> Result<()> {
        let mut rest = &self.bytes[Self::CRC_AT..];
        let stated = rest.get_u32();
        ensure!(stated == crc_fast::crc32_iscsi(rest), "a batch has the wrong CRC");
        Ok(())
    }

    /// A response may end a partition with part of a batch, which is left.
    fn split_from(records: &mut &'a [u8]) -> Option<Self> {
        let length = records.get(Self::LENGTH_AT..)?.try_get_u32().ok()? as usize;
        records.split_off(..Self::LENGTH_AT + 4 + length).map(|bytes| Self { bytes })
    }
}

pub fn request_header(api: i16, version: i16) -> Vec<u8> {
    let mut header = Vec::new();
    header.put_i16(api);
    header.put_i16(version);
    header.put_i32(0); // The correlation id.
    header.put_i16(0); // An empty client id.
    header
}

pub fn put_varint(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// The buffer only grows, so that it is not zeroed again.
pub fn read_frame<'a>(socket: &mut TcpStream, buffer: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    ensure!(length <= 64 << 20, "a frame claims {length} bytes");
    buffer.resize(length.max(buffer.len()), 0);
    socket.read_exact(&mut buffer[..length])?;
    Ok(&buffer[..length])
}

pub fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u32).to_be_bytes(), message].concat()
}

pub fn take<'a>(bytes: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    bytes.split_off(..length).context("the message ends early")
}
