//! A connection to one broker, with the task that puts its requests on the wire in order.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::unconstrained;
use tokio::time::{Instant, sleep_until, timeout};

use super::buffers::Pool;
use super::channel::Channel;
use super::login::log_in;
use super::messenger::Messenger;
use super::{Address, ClusterConfig, socket};
use crate::error::{Error, Result};
use crate::security::sasl::Sasl;
use crate::wire::Request;
use crate::wire::messages::ApiVersionsRequest;

/// A broker refuses a re-authentication within this time of the last one, even if the SASL session
/// has expired. A token that is about to expire can give a session that short.
const LEAST_TIME_BETWEEN_LOGINS: Duration = Duration::from_secs(1);

/// A future that sends one request and delivers its response.
type Job = BoxFuture<'static, ()>;

/// A connection to one broker. Dropping it closes the socket.
pub struct Connection {
    channel: Arc<Channel>,
    jobs: mpsc::UnboundedSender<Job>,
}

impl Connection {
    pub fn open<'a>(
        address: &'a Address,
        config: &'a ClusterConfig,
        pool: Pool,
    ) -> BoxFuture<'a, Result<Self>> {
        // As a trait object, TLS and the logins are compiled once, and not again in each user's crate.
        Box::pin(Self::connect(address, config, pool))
    }

    async fn connect(address: &Address, config: &ClusterConfig, pool: Pool) -> Result<Self> {
        let time_limit = config.connect_timeout();
        let connect = async || {
            let too_slow =
                |_| Error::connection(address, format_args!("no answer in {time_limit:.0?}"));
            let socket =
                timeout(time_limit, socket::open(address, config)).await.map_err(too_slow)??;
            Ok::<_, Error>(Messenger::new(socket, config.client_id.clone(), pool.clone()))
        };
        let negotiate = |messenger, version| {
            Channel::negotiate(messenger, address.clone(), version, time_limit)
        };
        let messenger = connect().await?;
        let greeted_at = Instant::now();
        let channel = match negotiate(messenger, *ApiVersionsRequest::VERSIONS.end()).await {
            // Some brokers close the connection on an ApiVersions version that they do not know,
            // whereas Apache Kafka answers with an error.
            Err(error @ Error::Connection { .. }) if greeted_at.elapsed() < time_limit => {
                negotiate(connect().await?, 0).await.map_err(|_| error)?
            }
            outcome => outcome?,
        };
        let channel = Arc::new(channel);
        tracing::debug!("connected to {address}");

        let mut issuer = Issuer {
            channel: channel.clone(),
            sasl: config.security.sasl.clone(),
            time_limit,
            logged_in_at: Instant::now(),
            renew_at: None,
        };
        issuer.log_in().await?;
        let (jobs, queue) = mpsc::unbounded_channel();
        tokio::spawn(issuer.issue_in_order(queue));
        Ok(Self { channel, jobs })
    }

    /// `time_limit` counts from when the request is sent, which throttling or a login can delay.
    pub async fn call<R: Request>(&self, request: R, time_limit: Duration) -> Result<R::Response> {
        let (reply, answer) = oneshot::channel();
        let channel = self.channel.clone();
        let job = async move {
            if !reply.is_closed() {
                _ = reply.send(channel.call(&request, time_limit).await);
            }
        };
        // Without `unconstrained`, tokio could suspend a job before it has queued for the socket.
        _ = self.jobs.send(unconstrained(job).boxed());
        answer.await.unwrap_or(Err(Error::Closed))
    }

    pub fn version_for(&self, request: &impl Request) -> Result<i16> {
        self.channel.version_for(request)
    }

    pub fn is_closed(&self) -> bool {
        self.channel.is_closed()
    }
}

struct Issuer {
    channel: Arc<Channel>,
    sasl: Option<Arc<Sasl>>,
    time_limit: Duration,
    logged_in_at: Instant,
    renew_at: Option<Instant>,
}

impl Issuer {
    async fn issue_in_order(mut self, mut queue: mpsc::UnboundedReceiver<Job>) {
        let mut in_flight = FuturesUnordered::new();
        loop {
            let mut job = tokio::select! {
                job = queue.recv() => match job {
                    Some(job) => job,
                    None => return,
                },
                Some(()) = in_flight.next() => continue,
            };
            if let Some(until) = self.channel.take_throttle() {
                tokio::join!(sleep_until(until), (&mut in_flight).count());
            }
            // A broker only checks for an expired SASL session when the next request arrives. So a
            // connection that is idle, or waits on a slow JoinGroup, need not re-authenticate
            // sooner.
            if self.renew_at.is_some_and(|deadline| Instant::now() >= deadline) {
                let allowed_at = self.logged_in_at + LEAST_TIME_BETWEEN_LOGINS;
                if Instant::now() < allowed_at {
                    tracing::debug!("the login to {} ends too soon to renew", self.channel.address);
                }
                tokio::join!(sleep_until(allowed_at), (&mut in_flight).count());
                // If this login fails, the job fails with a retriable connection error. The login
                // on the next connection then reports the real cause.
                if let Err(error) = self.log_in().await {
                    _ = self.channel.close(error);
                }
            }
            // Polling the job once reserves its place in the queue for the socket.
            if (&mut job).now_or_never().is_none() {
                in_flight.push(job);
            }
        }
    }

    async fn log_in(&mut self) -> Result<()> {
        self.renew_at = None;
        if let Some(sasl) = &self.sasl {
            self.renew_at = log_in(&self.channel, sasl, self.time_limit).await?;
            self.logged_in_at = Instant::now();
        }
        Ok(())
    }
}
