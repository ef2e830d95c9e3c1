//! A harness that reads frames from a real socket, whose `SO_RCVLOWAT` is set by `unsafe` code.

use std::future::poll_fn;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::yield_now;
use tokio::time::timeout;

use super::{Incoming, Socket};

const TIMEOUT: Duration = Duration::from_secs(15);

/// A frame of `size` bytes. It is written `piece` bytes at a time, and its last byte separately.
pub struct Answer {
    pub size: usize,
    pub piece: usize,
}

/// Panics unless each frame arrives intact. A frame is written only after the one before it has
/// arrived, so nothing but its own bytes can wake the reader.
pub async fn exercise(answers: &[Answer]) {
    let (mut broker, client) = connected_pair().await.expect("loopback works");
    let (mut incoming, mut socket) = (Incoming::default(), Box::new(client) as Box<dyn Socket>);
    for &Answer { size, piece } in answers {
        let mut frame = Vec::from((size as u32).to_be_bytes());
        frame.resize(4 + size, 0);
        fastrand::Rng::with_seed(size as u64).fill(&mut frame[4..]);
        let write = async {
            let (most, last) = frame.split_at(frame.len() - 1);
            for piece in most.chunks(piece).chain([last]) {
                broker.write_all(piece).await.expect("the reader is there");
                yield_now().await;
            }
        };
        let read = poll_fn(|cx| incoming.poll_frame(&mut socket, cx));
        // The reader goes first, so that it has taken each piece before the next is written.
        let both = timeout(TIMEOUT, async { tokio::join!(biased; read, write) });
        let (body, ()) = both.await.expect("the reader is woken");
        assert!(body.expect("the length is allowed") == frame[4..], "the bytes have changed");
    }
}

async fn connected_pair() -> std::io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = TcpStream::connect(listener.local_addr()?).await?;
    let (broker, _) = listener.accept().await?;
    broker.set_nodelay(true)?;
    // Closed sockets would otherwise hold their ports, until a fuzzer has used them all.
    broker.set_zero_linger()?;
    client.set_zero_linger()?;
    Ok((broker, client))
}
