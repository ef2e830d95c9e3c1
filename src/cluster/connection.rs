//! A connection to one broker, with the task that puts its requests on the wire in order.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::{mpsc, oneshot};
use tokio::task::unconstrained;
use tokio::time::{sleep_until, timeout};

use super::buffers::Pool;
use super::channel::Channel;
use super::messenger::Messenger;
use super::race::race;
use super::{Address, ClusterConfig};
use crate::error::{Error, Result};
use crate::wire::Request;

/// One request, from its first byte to the delivery of its answer.
type Job = BoxFuture<'static, ()>;

/// Dropping it closes the socket.
pub struct Connection {
    channel: Arc<Channel>,
    jobs: mpsc::UnboundedSender<Job>,
}

impl Connection {
    pub async fn open(address: &Address, config: &ClusterConfig, pool: Pool) -> Result<Self> {
        let patience = config.connect_timeout();
        let socket = timeout(patience, connect(address))
            .await
            .map_err(|_| Error::connection(address, format_args!("no answer in {patience:.0?}")))?
            .map_err(|error| Error::connection(address, error))?;
        let messenger = Messenger::new(Box::new(socket), config.client_id.clone(), pool);
        let channel = Channel::negotiate(messenger, address.clone(), patience);
        let channel = Arc::new(channel.await?);
        tracing::debug!("connected to {address}");

        let (jobs, queue) = mpsc::unbounded_channel();
        tokio::spawn(issue_in_order(queue, channel.clone()));
        Ok(Self { channel, jobs })
    }

    /// `patience` counts from when the request is sent, which throttling can delay.
    pub async fn call<R: Request>(&self, request: R, patience: Duration) -> Result<R::Response> {
        let (reply, answer) = oneshot::channel();
        let channel = self.channel.clone();
        let job = async move {
            if !reply.is_closed() {
                _ = reply.send(channel.call(&request, patience).await);
            }
        };
        // Unconstrained, or tokio could suspend a job before it has queued for the socket.
        _ = self.jobs.send(unconstrained(job).boxed());
        answer.await.unwrap_or(Err(Error::Closed))
    }

    pub fn is_closed(&self) -> bool {
        self.channel.is_closed()
    }
}

/// Tries every address of the host.
async fn connect(address: &Address) -> io::Result<TcpStream> {
    let candidates: Vec<_> = lookup_host((address.host.as_str(), address.port)).await?.collect();
    let socket = race(candidates.into_iter().map(TcpStream::connect)).await.map_err(|errors| {
        errors.into_iter().next().unwrap_or_else(|| io::Error::other("the host has no address"))
    })?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

async fn issue_in_order(mut queue: mpsc::UnboundedReceiver<Job>, channel: Arc<Channel>) {
    let mut in_flight = FuturesUnordered::new();
    loop {
        let mut job = tokio::select! {
            job = queue.recv() => match job {
                Some(job) => job,
                None => return,
            },
            Some(()) = in_flight.next() => continue,
        };
        if let Some(until) = channel.take_throttle() {
            tokio::join!(sleep_until(until), (&mut in_flight).count());
        }
        // The first poll takes the job's place in the queue for the socket.
        if (&mut job).now_or_never().is_none() {
            in_flight.push(job);
        }
    }
}
