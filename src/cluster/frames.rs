//! A stream that checks the length of each frame before anyone trusts it, and can be cut.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use futures_util::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

/// The largest `fetch_max_bytes` or record batch, plus room for the message around the records.
pub const MAX_FRAME_BYTES: usize = (1 << 30) + (64 << 20);
/// The first answer only lists API versions, so any other protocol is told by its length.
const MAX_FIRST_FRAME_BYTES: usize = 1 << 20;
const CORRELATION_ID_BYTES: usize = 4;

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Socket for T {}

/// Ends a [`Frames`] stream from outside, and remembers why it ended.
#[derive(Default)]
pub struct Switch {
    cause: OnceLock<String>,
    reader: AtomicWaker,
    writer: AtomicWaker,
}

impl Switch {
    /// Gives the first cause, which may be an earlier one.
    pub fn cut(&self, cause: impl ToString) -> &str {
        let cause = self.cause.get_or_init(|| cause.to_string());
        self.reader.wake();
        self.writer.wake();
        cause
    }

    pub fn is_cut(&self) -> bool {
        self.cause.get().is_some()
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
        Poll::Ready(ready!(poll(cx)).inspect_err(|error| _ = self.cut(error)))
    }
}

pub struct Frames {
    /// Buffered, so that a frame's length and body leave in one packet.
    socket: BufWriter<Box<dyn Socket>>,
    lengths: Lengths,
    switch: Arc<Switch>,
}

impl Frames {
    pub fn new(socket: Box<dyn Socket>, switch: Arc<Switch>) -> Self {
        Self { socket: BufWriter::new(socket), lengths: Lengths::default(), switch }
    }
}

impl AsyncRead for Frames {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, lengths, switch } = self.get_mut();
        switch.guard(&switch.reader, cx, |cx| {
            let before = buf.filled().len();
            ready!(Pin::new(socket).poll_read(cx, buf))?;
            Poll::Ready(lengths.follow(&buf.filled()[before..]).map_err(io::Error::other))
        })
    }
}

impl AsyncWrite for Frames {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, switch, .. } = self.get_mut();
        switch.guard(&switch.writer, cx, |cx| Pin::new(socket).poll_write(cx, buf))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { socket, switch, .. } = self.get_mut();
        switch.guard(&switch.writer, cx, |cx| Pin::new(socket).poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.get_mut().socket).poll_shutdown(cx)
    }
}

/// Follows the incoming bytes from one frame's length to the next.
#[derive(Default)]
struct Lengths {
    prefix: Vec<u8>,
    body_left: usize,
    has_seen_frame: bool,
}

impl Lengths {
    /// No bytes mean the end of the stream.
    fn follow(&mut self, mut bytes: &[u8]) -> Result<(), String> {
        if bytes.is_empty() {
            return Err("the broker closed the connection".into());
        }
        while let Some((byte, rest)) = bytes.get(self.body_left..).and_then(<[u8]>::split_first) {
            (bytes, self.body_left) = (rest, 0);
            self.prefix.push(*byte);
            if let Ok(prefix) = self.prefix[..].try_into() {
                self.body_left = self.check(prefix)?;
                self.has_seen_frame = true;
                self.prefix.clear();
            }
        }
        self.body_left -= bytes.len();
        Ok(())
    }

    fn check(&self, prefix: [u8; 4]) -> Result<usize, String> {
        let limit = if self.has_seen_frame { MAX_FRAME_BYTES } else { MAX_FIRST_FRAME_BYTES };
        match (u32::from_be_bytes(prefix) as usize, &prefix) {
            (length @ CORRELATION_ID_BYTES.., _) if length <= limit => Ok(length),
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
    use super::*;

    #[test]
    fn lengths_are_found_however_the_bytes_are_split() {
        let stream = b"\0\0\0\x05hello\0\0\0\x04\xff\xff\xff\xff\x7f\0\0\0";
        for size in 1..stream.len() {
            let mut lengths = Lengths::default();
            let (good, last) = stream.split_at(stream.len() - 1);
            good.chunks(size).for_each(|bytes| lengths.follow(bytes).unwrap());
            assert!(lengths.follow(last).unwrap_err().contains("2130706432 bytes"));
        }
    }

    #[test]
    fn other_protocols_are_named() {
        let error = |bytes: &[u8]| Lengths::default().follow(bytes).unwrap_err();
        assert!(error(b"HTTP/1.1 400").contains("speaks HTTP"));
        assert!(error(b"\x15\x03\x03\0\x02").contains("speaks TLS"));
        assert!(error(b"SSH-2.0").contains("does not speak Kafka"));
        assert!(error(b"\0\0\0\0").contains("does not speak Kafka"));
    }
}
