//! A worker's background tasks: keeping the status store accurate, and fencing earlier leaders.
//!
//! A status is written whenever the store differs from what its owner knows. So a late write from a
//! former owner is soon put right.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::WorkerState;
use super::worker_state::id_in;
use crate::cluster::WarningLimiter;
use crate::error::Result;
use crate::sync::lock;
use crate::worker::store::{Change, State, Status, Statuses};

const INTERVAL: Duration = Duration::from_millis(200);

pub async fn keep_reporting(worker_state: Arc<WorkerState>) {
    let mut warning_limiter = WarningLimiter::default();
    loop {
        report(&worker_state)
            .await
            .unwrap_or_else(|error| warning_limiter.warn(&error, Instant::now()));
        sleep(INTERVAL).await;
    }
}

/// Fences earlier leaders as soon as this worker becomes the leader, without waiting for its first
/// write.
pub async fn keep_fencing(worker_state: Arc<WorkerState>) {
    let (Some(member), mut warning_limiter, mut fenced) =
        (&worker_state.member, WarningLimiter::default(), None)
    else {
        return;
    };
    loop {
        let term = member.wait_for(|it| it.term().filter(|term| Some(*term) != fenced)).await;
        match worker_state.config_writer.config_lock().await.map(drop) {
            Ok(()) => fenced = Some(term),
            Err(error) => {
                warning_limiter.warn(&error, Instant::now());
                sleep(5 * INTERVAL).await;
            }
        }
    }
}

pub async fn report(worker_state: &WorkerState) -> Result<()> {
    worker_state.statuses.write(&corrections(worker_state)).await
}

fn corrections(worker_state: &WorkerState) -> Vec<Change> {
    let (group_view, local) = (worker_state.group_view(), lock(&worker_state.local).clone());
    // While this worker is outside the group, statuses under its id may be another worker's.
    if group_view.leader_url.is_none() || group_view.is_duplicate {
        return Vec::new();
    }
    let (catalog, stored, mut changes) =
        (worker_state.catalog.read(), worker_state.statuses.read(), Vec::new());
    let report =
        |unit, status: Option<&Status>| Statuses::report(unit, status, group_view.generation);
    for (unit, own) in &local {
        let (status, known) = (own.status(worker_state.id()), stored.units.get(unit));
        // A unit that this worker is only stopping may have a new owner by now.
        let is_owner = if unit.task.is_some() {
            group_view.tasks.contains(unit)
        } else {
            group_view.term.is_some()
        };
        if known != Some(&status)
            && (is_owner || known.is_some_and(|it| it.worker == worker_state.id()))
        {
            changes.push(report(unit, Some(&status)));
        }
        for topic in
            own.metrics.take_topics().iter().filter(|_| worker_state.settings.tracks_topics)
        {
            if catalog.has(unit) && stored.topics_of(&unit.connector).all(|known| known != topic) {
                changes.push(Statuses::note_topic(&unit.connector, topic, unit.task));
            }
        }
    }
    for (unit, status) in stored.units.iter().filter(|(unit, _)| !local.contains_key(unit)) {
        let is_own = status.worker == worker_state.id();
        let is_orphan = || {
            !status.state.is_active()
                || group_view.members.iter().all(|url| id_in(url) != status.worker)
        };
        if !catalog.has(unit) && (is_own || (group_view.term.is_some() && is_orphan())) {
            changes.push(report(unit, None));
        } else if is_own && status.state != State::Unassigned {
            changes.push(report(
                unit,
                Some(&Status { worker: worker_state.id().into(), ..Status::default() }),
            ));
        }
    }
    let forgotten = stored
        .topics
        .iter()
        .filter(|(connector, _)| group_view.term.is_some() && catalog.get(connector).is_none());
    changes
        .extend(forgotten.map(|(connector, topic)| Statuses::note_topic(connector, topic, None)));
    changes
}
