//! The stream between the socket and rskafka's `Messenger`.
//!
//! It makes up for three things. The messenger trusts frame lengths, so they are checked here. It
//! cannot be interrupted, so the stream can be cut. And it zeroes a new buffer for each answer, so
//! answers are read into pooled buffers here, and the messenger is shown only their correlation id.

#[cfg(any(test, feature = "internals"))]
pub mod harness;

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

use super::buffers::{Buffer, Pool};
use super::socket::{MOST_BUFFERED_BYTES, Socket};
use crate::security::tls::refusal_in;
use crate::sync::lock;

/// The largest `fetch_max_bytes` or record batch, plus room for the message around the records.
const MAX_FRAME_BYTES: usize = (1 << 30) + (64 << 20);
/// The first answer only lists API versions, so any other protocol is told by its length.
const MAX_FIRST_FRAME_BYTES: usize = 1 << 20;

/// While much of an answer is still to come, the socket wakes us only for this much of it. That
/// spares two system calls for every few packets.
const WAKE_BYTES: usize = 256 << 10;

pub type CorrelationId = [u8; 4];

/// The way to a [`Frames`] stream from outside, once the messenger owns it.
#[derive(Default)]
pub struct FramesHandle {
    /// The answers that are awaited, and those that have come.
    bodies: Mutex<HashMap<CorrelationId, Option<Bytes>>>,
    end: OnceLock<End>,
    reader: AtomicWaker,
    writer: AtomicWaker,
}

/// Why a stream has ended.
pub enum End {
    Broken(String),
    /// Under TLS 1.3 a client certificate is refused only after the handshake.
    Refused(String),
    /// In this way, and with no reason given.
    HungUp(&'static str),
}

impl From<&io::Error> for End {
    fn from(error: &io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
        match (refusal_in(error), error.kind()) {
            (Some(cause), _) => Self::Refused(cause),
            (None, UnexpectedEof | ConnectionReset | BrokenPipe) => {
                Self::HungUp("the broker closed the connection")
            }
            // How the alerts of older brokers come across.
            (None, InvalidData) => Self::HungUp("the broker's TLS broke off"),
            (None, _) => Self::Broken(error.to_string()),
        }
    }
}

impl FramesHandle {
    pub fn expect(&self, id: CorrelationId) {
        lock(&self.bodies).insert(id, None);
    }

    pub fn take(&self, id: CorrelationId) -> Option<Bytes> {
        lock(&self.bodies).remove(&id)?
    }

    /// Ends the stream. Gives the first cause, which may be an earlier one.
    pub fn cut(&self, cause: End) -> &End {
        let cause = self.end.get_or_init(|| cause);
        self.reader.wake();
        self.writer.wake();
        cause
    }

    pub fn is_cut(&self) -> bool {
        self.end.get().is_some()
    }

    fn deliver(&self, mut frame: Bytes) -> io::Result<CorrelationId> {
        let id = frame.get_u32().to_be_bytes();
        match lock(&self.bodies).get_mut(&id) {
            Some(slot @ None) => *slot = Some(frame),
            _ => return Err(io::Error::other("the broker answered a request that was not made")),
        }
        Ok(id)
    }

    fn guard<T>(
        &self,
        waker: &AtomicWaker,
        cx: &mut Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        waker.register(cx.waker());
        if self.is_cut() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let outcome = ready!(poll(cx));
        if let Err(error) = &outcome {
            _ = self.cut(error.into());
        }
        Poll::Ready(outcome)
    }
}

pub struct Frames {
    /// Buffered, so that a frame's length and body leave in one packet.
    socket: BufWriter<Box<dyn Socket>>,
    incoming: Incoming,
    /// What the messenger has yet to read of a frame that holds just a correlation id.
    stub: Bytes,
    frames_handle: Arc<FramesHandle>,
}

impl Frames {
    pub fn new(socket: Box<dyn Socket>, frames_handle: Arc<FramesHandle>, pool: Pool) -> Self {
        Self {
            socket: BufWriter::new(socket),
            incoming: Incoming { pool, ..Incoming::default() },
            stub: Bytes::new(),
            frames_handle,
        }
    }
}

impl AsyncRead for Frames {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, incoming, stub, frames_handle } = self.get_mut();
        frames_handle.guard(&frames_handle.reader, cx, |cx| {
            if stub.is_empty() {
                let id =
                    frames_handle.deliver(ready!(incoming.poll_frame(socket.get_mut(), cx))?)?;
                *stub = [(id.len() as u32).to_be_bytes(), id].concat().into();
            }
            buf.put_slice(&stub.split_to(stub.len().min(buf.remaining())));
            Poll::Ready(Ok(()))
        })
    }
}

impl AsyncWrite for Frames {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, frames_handle, .. } = self.get_mut();
        frames_handle.guard(&frames_handle.writer, cx, |cx| Pin::new(socket).poll_write(cx, buf))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, frames_handle, .. } = self.get_mut();
        frames_handle.guard(&frames_handle.writer, cx, |cx| Pin::new(socket).poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().socket).poll_shutdown(cx)
    }
}

/// The frame that is being read: first its length, and then its body.
#[derive(Default)]
struct Incoming {
    length: [u8; 4],
    body: Option<Buffer>,
    filled: usize,
    /// Whether the socket is set to wait for [`WAKE_BYTES`].
    is_long: bool,
    has_seen_frame: bool,
    pool: Pool,
}

impl Incoming {
    fn poll_frame(
        &mut self,
        socket: &mut Box<dyn Socket>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<Bytes>> {
        loop {
            let part = self.body.as_mut().map_or(&mut self.length[..], Buffer::as_mut);
            while self.filled < part.len() {
                let mut rest = ReadBuf::new(&mut part[self.filled..]);
                let is_long = rest.remaining() >= WAKE_BYTES + MOST_BUFFERED_BYTES;
                if std::mem::replace(&mut self.is_long, is_long) != is_long {
                    socket.wake_for(if is_long { WAKE_BYTES } else { 1 });
                }
                ready!(Pin::new(&mut *socket).poll_read(cx, &mut rest))?;
                if rest.filled().is_empty() {
                    return Poll::Ready(Err(io::ErrorKind::UnexpectedEof.into()));
                }
                self.filled += rest.filled().len();
            }
            self.filled = 0;
            if let Some(body) = self.body.take() {
                self.has_seen_frame = true;
                return Poll::Ready(Ok(body.freeze()));
            }
            self.body = Some(self.pool.take(self.checked_length().map_err(io::Error::other)?));
        }
    }

    fn checked_length(&self) -> Result<usize, String> {
        let limit = if self.has_seen_frame { MAX_FRAME_BYTES } else { MAX_FIRST_FRAME_BYTES };
        match (u32::from_be_bytes(self.length) as usize, &self.length) {
            (length, _) if (size_of::<CorrelationId>()..=limit).contains(&length) => Ok(length),
            (length, _) if self.has_seen_frame => {
                Err(format!("the broker announced an answer of {length} bytes, which cannot be"))
            }
            (_, [0x15 | 0x16, 3, ..]) => {
                Err("the port speaks TLS; set `security.protocol` to ssl or sasl_ssl".into())
            }
            (_, b"HTTP") => Err("the port speaks HTTP, not Kafka; check the port".into()),
            _ => Err("the port does not speak Kafka; check the port".into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    /// Feeds the bytes one by one, with ids 0 and 1 awaited. Gives what the messenger would see,
    /// and why the stream ended.
    async fn feed(bytes: &'static [u8]) -> (Vec<u8>, Arc<FramesHandle>, String) {
        let (mut broker, client) = duplex(1);
        tokio::spawn(async move { broker.write_all(bytes).await });
        let (mut seen, frames_handle) = (Vec::new(), Arc::<FramesHandle>::default());
        [0u32, 1].into_iter().for_each(|id| frames_handle.expect(id.to_be_bytes()));
        let error = Frames::new(Box::new(client), frames_handle.clone(), Pool::default())
            .read_to_end(&mut seen)
            .await
            .unwrap_err();
        (seen, frames_handle, error.to_string())
    }

    #[tokio::test]
    async fn bodies_go_through_the_handle_and_ids_to_the_messenger() {
        let (seen, frames_handle, error) =
            feed(b"\0\0\0\x06\0\0\0\0hi\0\0\0\x04\0\0\0\x01\x7f\0\0\0").await;
        assert_eq!(seen, b"\0\0\0\x04\0\0\0\0\0\0\0\x04\0\0\0\x01");
        assert_eq!(frames_handle.take([0; 4]).unwrap(), "hi");
        assert!(error.contains("2130706432 bytes"));
    }

    #[tokio::test]
    async fn the_last_bytes_of_a_long_answer_and_a_short_one_after_it_wake_the_reader() {
        let sizes = [4, 3 << 20, 5, WAKE_BYTES + MOST_BUFFERED_BYTES, 6];
        harness::exercise(&sizes.map(|size| harness::Answer { size, piece: 100_000 })).await;
    }

    #[tokio::test]
    async fn what_is_not_an_awaited_answer_ends_the_stream_with_its_name() {
        for (bytes, expected) in [
            (&b"HTTP/1.1 400"[..], "speaks HTTP"),
            (b"\x15\x03\x03\0\x02", "speaks TLS"),
            (b"SSH-2.0", "does not speak Kafka"),
            (b"\0\0\0\0", "does not speak Kafka"),
            (b"\0\0\0\x09\0\0", "unexpected end"),
            (b"\0\0\0\x04\0\0\0\x07", "was not made"),
            (b"\0\0\0\x04\0\0\0\0\0\0\0\x04\0\0\0\0", "was not made"),
        ] {
            assert!(feed(bytes).await.2.contains(expected), "{expected}");
        }
    }
}
