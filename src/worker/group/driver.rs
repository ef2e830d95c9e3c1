//! The task that makes a member's calls.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Member;
use super::member::{Call, Reply, foreign_group};
use super::protocol::PROTOCOL_TYPE;
use crate::cluster::{
    Cluster, ClusterConfig, CoordinatorType, DriverGuard, Lane, Shared, at_startup,
};
use crate::error::Result;
use crate::wire::Request;
use crate::worker::settings::Distributed;
use crate::worker::store::{Catalog, Store};

/// Fails if the group has members that are not kafletch workers. This is checked before any of
/// their topics is touched.
pub async fn check_group(cluster: &Cluster, group: &str) -> Result<()> {
    let state = at_startup(|| cluster.describe_group(group)).await?;
    if state.members.is_empty() || state.protocol_type == PROTOCOL_TYPE {
        Ok(())
    } else {
        Err(foreign_group())
    }
}

pub fn join(
    cluster: ClusterConfig,
    settings: Distributed,
    url: String,
    catalog: Arc<Store<Catalog>>,
) -> Arc<Shared<Member>> {
    let member = Shared::new(Member::new(settings.clone(), url, Instant::now()));
    // The member gets its own connections, so that no other request delays a heartbeat.
    let (driver_guard, driver) =
        (DriverGuard(member.clone()), Driver { cluster: Cluster::new(cluster), settings, catalog });
    tokio::spawn(async move { driver_guard.0.drive(|call| driver.perform(call)).await });
    member
}

struct Driver {
    cluster: Cluster,
    settings: Distributed,
    catalog: Arc<Store<Catalog>>,
}

impl Driver {
    async fn perform(&self, call: Call) -> Reply {
        let rebalance = self.settings.rebalance_timeout + self.settings.session_timeout;
        let brief = self.settings.session_timeout / 3;
        match call {
            Call::Join(request) => Reply::Join(self.ask(Lane::Group, request, rebalance).await),
            Call::Sync(request) => Reply::Sync(self.ask(Lane::Group, request, rebalance).await),
            Call::ListTasks => Reply::ListTasks(
                self.catalog.catch_up().await.map(|()| self.catalog.read().tasks()),
            ),
            Call::Heartbeat(request) => Reply::Heartbeat(
                request.generation_id,
                self.ask(Lane::General, request, brief).await,
            ),
            Call::Leave(request) => {
                _ = self.ask(Lane::General, request, brief).await;
                Reply::Leave
            }
        }
    }

    async fn ask<R: Request>(
        &self,
        lane: Lane,
        request: R,
        time_limit: Duration,
    ) -> Result<R::Response> {
        self.cluster
            .ask_coordinator(
                (CoordinatorType::Group, &self.settings.group),
                lane,
                request,
                time_limit,
            )
            .await
    }
}
