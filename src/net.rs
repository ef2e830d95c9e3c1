//! Connecting to one of several addresses, without waiting for each unresponsive one to time out.

use std::io;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

const HEAD_START: Duration = Duration::from_millis(500);

/// Tries every address of the host.
pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let candidates: Vec<_> = lookup_host((host, port)).await?.collect();
    let socket = race(candidates.into_iter().map(TcpStream::connect)).await.map_err(|errors| {
        errors.into_iter().next().unwrap_or_else(|| io::Error::other("the host has no address"))
    })?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// Gives the first success, or every error. Each attempt starts when the one before it has failed
/// or has had its head start.
pub async fn race<T, E>(
    attempts: impl IntoIterator<Item: Future<Output = Result<T, E>>>,
) -> Result<T, Vec<E>> {
    let mut waiting = attempts.into_iter();
    let mut running = FuturesUnordered::new();
    let mut errors = Vec::new();
    loop {
        running.extend(waiting.next());
        match timeout(HEAD_START, running.next()).await {
            Ok(Some(Ok(value))) => return Ok(value),
            Ok(Some(Err(error))) => errors.push(error),
            Ok(None) => return Err(errors),
            Err(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_candidate_delays_the_next_only_by_its_head_start() {
        let attempt = async |(seconds, outcome): (u64, Result<u8, u8>)| {
            sleep(Duration::from_secs(seconds)).await;
            outcome
        };
        let start = Instant::now();
        assert_eq!(race([(0, Err(1)), (60, Ok(2)), (0, Ok(3))].map(attempt)).await, Ok(3));
        assert_eq!(start.elapsed(), HEAD_START);
        assert_eq!(race([(9, Err(1)), (0, Err(2))].map(attempt)).await, Err(vec![2, 1]));
    }
}
