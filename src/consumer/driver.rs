//! The task that makes the consumer's calls.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::Instrument;

use super::calls::{Call, GroupCall, GroupReply, Reply};
use super::fetch::Validation;
use super::reading::Access;
use super::startup::{find_everywhere, make_plan};
use super::{Consumer, Settings};
use crate::cluster::{
    BrokerId, Cluster, ClusterConfig, CoordinatorType, DriverGuard, Lane, OffsetSpec, Shared,
};
use crate::error::{Error, Result};
use crate::wire::Request;
use crate::wire::messages::{FetchRequest, FetchResponse};

/// The consumer, as the reader, the acks and the driving task share it.
pub type Handle = Shared<Consumer>;

/// Connects, and starts the driving task, which runs until the consumer is closed.
pub async fn connect(cluster: ClusterConfig, settings: Arc<Settings>) -> Result<Arc<Handle>> {
    let cluster = Cluster::new(cluster);
    // The future is boxed, so that its depth does not add to the depth of the caller's future.
    let plan = Box::pin(make_plan(&cluster, &settings)).await?;
    let handle = Shared::new(Consumer::new(settings.clone(), plan, Instant::now()));
    let (driver_guard, driver) = (DriverGuard(handle.clone()), Driver { cluster, settings });
    tokio::spawn(
        async move { driver_guard.0.drive(|call| driver.perform(call)).await }.in_current_span(),
    );
    Ok(handle)
}

impl Access for Handle {
    fn with<T>(&self, act: impl FnOnce(&mut Consumer) -> T) -> T {
        Shared::with(self, act)
    }
}

struct Driver {
    cluster: Cluster,
    settings: Arc<Settings>,
}

impl Driver {
    async fn perform(&self, call: Call) -> Reply {
        let Self { cluster, settings } = self;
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
            Call::Fetch { broker, request, validation, yields_first } => {
                if yields_first {
                    tokio::task::yield_now().await;
                }
                Reply::Fetch(broker, self.fetch(broker, request, validation).await)
            }
            // This avoids the fetch connection, where it would wait behind the fetch in flight.
            Call::CloseSession(broker, request) => {
                _ = cluster.ask_broker(broker, Lane::General, request, Duration::ZERO).await;
                Reply::CloseSession(broker)
            }
            Call::Ends(time) => {
                let isolation = settings.fetch.isolation;
                Reply::Ends(
                    find_everywhere(cluster, settings, OffsetSpec::Time(time), isolation).await,
                )
            }
        }
    }

    async fn fetch(
        &self,
        broker: BrokerId,
        request: FetchRequest,
        validation: Validation,
    ) -> Result<FetchResponse> {
        let (cluster, lane) = (&self.cluster, Lane::Records);
        let mut epoch_ends = None;
        if !validation.is_empty()
            && Box::pin(cluster.version_for(broker, lane, &request)).await?
                < Validation::FETCH_VERSION
        {
            match Box::pin(cluster.ask_broker(broker, lane, validation.request(), Duration::ZERO))
                .await
            {
                Err(Error::Unsupported { .. }) => {}
                answer => epoch_ends = Some(answer?),
            }
        }
        let mut response =
            cluster.ask_broker(broker, lane, request, self.settings.fetch.max_wait).await?;
        if let Some(epoch_ends) = epoch_ends {
            validation.apply(epoch_ends, &mut response);
        }
        Ok(response)
    }

    async fn perform_as_member(&self, call: GroupCall) -> GroupReply {
        let settings = &self.settings;
        // A rebalance may last as long as the largest rebalance timeout of any member. Our own is
        // the best guess at that, and a JoinGroup that times out is simply sent again.
        let rebalance = settings.rebalance_timeout() + settings.request_timeout;
        // A heartbeat times out early enough to try another connection before the session expires.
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
            // This avoids the group connection, where it would wait behind a JoinGroup in flight.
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

    async fn in_group<R: Request>(&self, request: R, time_limit: Duration) -> Result<R::Response> {
        self.cluster
            .ask_coordinator(
                (CoordinatorType::Group, self.group()),
                Lane::Group,
                request,
                time_limit,
            )
            .await
    }

    fn group(&self) -> &str {
        self.settings.group.as_deref().unwrap_or_default()
    }
}
