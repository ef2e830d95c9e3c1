//! The task that makes the consumer's calls, and the handle that shares the consumer with it.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::reading::Access;
use super::startup::{find_everywhere, make_plan};
use super::turn::{Call, GroupCall, GroupReply, Reply, Turn};
use super::{Consumer, Settings};
use crate::cluster::{Cluster, ClusterConfig, Landmark, Lane};
use crate::error::Result;
use crate::sync::lock;
use crate::wire::Request;

/// The consumer, as the reader, the acks and the driving task share it.
pub struct Handle {
    consumer: Mutex<Consumer>,
    stirred: Notify,
    turned: Notify,
}

impl Handle {
    /// Connects, and starts the task. That runs until the consumer is closed.
    pub async fn connect(cluster: ClusterConfig, settings: Arc<Settings>) -> Result<Arc<Self>> {
        let cluster = Cluster::new(cluster);
        // Boxed, so that the depth of this future does not add to the caller's.
        let plan = Box::pin(make_plan(&cluster, &settings)).await?;
        let consumer = Mutex::new(Consumer::new(settings.clone(), plan, Instant::now()));
        let handle = Arc::new(Self { consumer, stirred: Notify::new(), turned: Notify::new() });
        tokio::spawn(Driver { handle: handle.clone(), cluster, settings }.run());
        Ok(handle)
    }

    /// Completes after the next turn that follows this call.
    pub fn next_turn(&self) -> impl Future<Output = ()> {
        self.turned.notified()
    }
}

impl Access for Handle {
    fn with<T>(&self, act: impl FnOnce(&mut Consumer) -> T) -> T {
        let mut consumer = lock(&self.consumer);
        let value = act(&mut consumer);
        if consumer.take_stir() {
            drop(consumer);
            self.stirred.notify_one();
        }
        value
    }
}

struct Driver {
    handle: Arc<Handle>,
    cluster: Cluster,
    settings: Arc<Settings>,
}

impl Driver {
    async fn run(self) {
        let mut calls = FuturesUnordered::new();
        let mut timer = pin!(sleep_until(Instant::now()));
        let mut reply = None;
        loop {
            let mut turn = Turn::new(Instant::now());
            let is_closed = self.handle.with(|consumer| {
                reply.take().into_iter().for_each(|reply| consumer.handle(reply, turn.now));
                consumer.poll(&mut turn);
                consumer.outcome().is_some()
            });
            if is_closed {
                return;
            }
            calls.extend(turn.calls.into_iter().map(|call| self.perform(call)));
            self.handle.turned.notify_waiters();
            if let Some(deadline) = turn.wake_at.filter(|it| *it != timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                Some(next) = calls.next() => reply = Some(next),
                () = self.handle.stirred.notified() => {}
                () = &mut timer, if turn.wake_at.is_some() => {}
            }
        }
    }

    async fn perform(&self, call: Call) -> Reply {
        let Self { cluster, settings, .. } = self;
        match call {
            Call::Metadata(topics) => Reply::Metadata(cluster.metadata(topics.as_deref()).await),
            Call::Group(call) => Reply::Group(self.perform_as_member(call).await),
            Call::Committed(request) => {
                Reply::Committed(cluster.ask_about(self.group(), request).await)
            }
            Call::Commit(request) => Reply::Commit(cluster.ask_about(self.group(), request).await),
            Call::DescribeGroup => Reply::DescribeGroup(cluster.describe_group(self.group()).await),
            Call::ListOffsets(leader, request) => {
                let reply = cluster.ask_broker(leader, Lane::General, request, Duration::ZERO);
                Reply::ListOffsets(leader, reply.await)
            }
            Call::Fetch(broker, request) => {
                let reply =
                    cluster.ask_broker(broker, Lane::Fetch, request, settings.fetch.max_wait);
                Reply::Fetch(broker, reply.await)
            }
            // Not on the fetch lane, where it would wait for the fetch in flight.
            Call::CloseSession(broker, request) => {
                _ = cluster.ask_broker(broker, Lane::General, request, Duration::ZERO).await;
                Reply::CloseSession(broker)
            }
            Call::Ends(time) => {
                let isolation = settings.fetch.isolation;
                Reply::Ends(
                    find_everywhere(cluster, settings, Landmark::Time(time), isolation).await,
                )
            }
        }
    }

    async fn perform_as_member(&self, call: GroupCall) -> GroupReply {
        let settings = &self.settings;
        // The group waits for as long as its slowest member asks. Ours is the best guess at that,
        // and a join that outlasts it is merely sent again.
        let rebalance = settings.rebalance_timeout() + settings.request_timeout;
        // Short enough to try another connection before the session runs out.
        let heartbeat = (settings.membership.session_timeout / 3).min(settings.request_timeout);
        match call {
            GroupCall::Join(request) => GroupReply::Join(self.in_group(request, rebalance).await),
            GroupCall::Sync(request) => GroupReply::Sync(self.in_group(request, rebalance).await),
            GroupCall::Heartbeat(request) => {
                GroupReply::Heartbeat(self.in_group(request, heartbeat).await)
            }
            GroupCall::ConsumerHeartbeat(request) => {
                GroupReply::ConsumerHeartbeat(self.in_group(request, heartbeat).await)
            }
            // Not on the group's lane, where it would wait for a join in flight.
            GroupCall::Leave(request) => {
                GroupReply::Leave(self.cluster.ask_about(self.group(), request).await)
            }
            GroupCall::Describe => {
                GroupReply::Describe(self.cluster.describe_group(self.group()).await)
            }
            GroupCall::Metadata(topics) => {
                GroupReply::Metadata(self.cluster.metadata(Some(&topics)).await)
            }
        }
    }

    async fn in_group<R: Request>(&self, request: R, patience: Duration) -> Result<R::Response> {
        self.cluster.ask_coordinator(self.group(), Lane::Group, request, patience).await
    }

    fn group(&self) -> &str {
        self.settings.group.as_deref().unwrap_or_default()
    }
}

/// Also runs if the runtime shuts down, so that nobody waits for a turn that cannot come.
impl Drop for Driver {
    fn drop(&mut self) {
        self.handle.with(|consumer| consumer.abandon(Instant::now()));
        self.handle.turned.notify_waiters();
    }
}
