//! What workers tell each other through the coordinator, as JSON.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::worker::store::Unit;

/// Apache's workers use the protocol type `connect`, so the coordinator never lets the two kinds of
/// worker into one group.
pub const PROTOCOL_TYPE: &str = "kafletch-connect";
pub const PROTOCOL: &str = "sticky-1";

/// The metadata that a worker sends in JoinGroup.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WorkerSubscription {
    pub url: String,
    pub assigned: BTreeSet<Unit>,
    /// The tasks that are no longer assigned to the worker, but have not stopped yet.
    pub stopping: BTreeSet<Unit>,
}

/// The assignment that the leader sends to a worker through SyncGroup.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct WorkerAssignment {
    pub leader_url: String,
    pub tasks: BTreeSet<Unit>,
    /// Whether the worker must rejoin once its revoked tasks have stopped, because another worker
    /// is waiting for them.
    pub owes_rejoin: bool,
    /// Whether another member advertises the same URL. The worker then gets no tasks.
    pub is_duplicate: bool,
}

impl WorkerSubscription {
    pub fn encode(&self) -> Bytes {
        json!({"url": self.url, "assigned": list(&self.assigned), "stopping": list(&self.stopping)})
            .to_string()
            .into()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let it: Value = serde_json::from_slice(bytes).unwrap_or_default();
        Self {
            url: it["url"].as_str().unwrap_or_default().into(),
            assigned: units(&it["assigned"]),
            stopping: units(&it["stopping"]),
        }
    }
}

impl WorkerAssignment {
    pub fn encode(&self) -> Bytes {
        json!({"leader": self.leader_url, "tasks": list(&self.tasks), "rejoin": self.owes_rejoin, "duplicate": self.is_duplicate})
            .to_string()
            .into()
    }

    pub fn decode(bytes: &[u8]) -> Self {
        let it: Value = serde_json::from_slice(bytes).unwrap_or_default();
        Self {
            leader_url: it["leader"].as_str().unwrap_or_default().into(),
            tasks: units(&it["tasks"]),
            owes_rejoin: it["rejoin"] == true,
            is_duplicate: it["duplicate"] == true,
        }
    }
}

fn list(units: &BTreeSet<Unit>) -> Value {
    units.iter().map(Unit::key).collect()
}

fn units(list: &Value) -> BTreeSet<Unit> {
    list.as_array().into_iter().flatten().filter_map(|key| Unit::from_key(key.as_str()?)).collect()
}
