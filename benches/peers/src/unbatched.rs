//! Writes each record as a batch of its own, to every partition with each request.
//!
//! librdkafka would send a request for each record, which makes filling a topic take minutes.

use std::{io::Write, net::TcpStream};

use anyhow::Result;
use bytes::BufMut;

use crate::wire::{framed, put_varint, read_frame, request_header};

const PRODUCE: i16 = 0;
const API_VERSIONS: i16 = 18;

/// For a broker that leads the whole topic. A refused write shows later, in the end offsets.
pub struct UnbatchedProducer {
    socket: TcpStream,
    topic: String,
    /// The batches that wait for each partition.
    queues: Vec<Vec<Vec<u8>>>,
}

impl UnbatchedProducer {
    pub fn connect(broker: &str, topic: &str, partitions: i32) -> Result<Self> {
        let queues = vec![Vec::new(); partitions as usize];
        Ok(Self { socket: TcpStream::connect(broker)?, topic: topic.to_owned(), queues })
    }

    pub fn queue(&mut self, partition: i32, timestamp: i64, key: &[u8], value: &[u8]) {
        self.queues[partition as usize].push(batch(timestamp, key, value));
    }

    pub fn flush(&mut self) -> Result<()> {
        for index in 0..self.queues.iter().map(Vec::len).max().unwrap_or(0) {
            self.socket.write_all(&framed(&self.request(index)))?;
        }
        self.queues.iter_mut().for_each(Vec::clear);
        // A broker takes requests in order, so this answer comes after the last write.
        self.socket.write_all(&framed(&request_header(API_VERSIONS, 0)))?;
        read_frame(&mut self.socket, &mut Vec::new()).map(drop)
    }

    fn request(&self, index: usize) -> Vec<u8> {
        let mut request = request_header(PRODUCE, 7);
        request.put_i16(-1); // No transaction.
        request.put_i16(0); // No acks.
        request.put_i32(60_000); // The timeout.
        request.put_i32(1);
        request.put_i16(self.topic.len() as i16);
        request.put_slice(self.topic.as_bytes());

        let batches = (0..).zip(&self.queues).filter_map(|(id, it)| Some((id, it.get(index)?)));
        request.put_i32(batches.clone().count() as i32);
        for (partition, batch) in batches {
            request.put_i32(partition);
            request.extend(framed(batch));
        }
        request
    }
}

fn batch(timestamp: i64, key: &[u8], value: &[u8]) -> Vec<u8> {
    let mut record = vec![0; 3]; // No attributes, and both deltas are zero.
    put_with_length(&mut record, key);
    put_with_length(&mut record, value);
    record.push(0); // No headers.

    let mut checked = vec![0; 6]; // No attributes, and the last offset is the first.
    checked.put_i64(timestamp);
    checked.put_i64(timestamp);
    checked.put_bytes(0xff, 14); // No producer id, epoch or sequence.
    checked.put_i32(1);
    put_with_length(&mut checked, &record);

    let mut batch = vec![0; 8]; // The broker sets the offset.
    batch.put_u32(checked.len() as u32 + 9);
    batch.put_i32(-1); // No leader epoch.
    batch.put_i8(2); // The format.
    batch.put_u32(crc_fast::crc32_iscsi(&checked));
    batch.extend(checked);
    batch
}

fn put_with_length(out: &mut Vec<u8>, bytes: &[u8]) {
    // Zigzag doubles a number that is not negative.
    put_varint(out, 2 * bytes.len());
    out.put_slice(bytes);
}
