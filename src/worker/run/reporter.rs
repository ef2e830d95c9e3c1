//! A worker's chores: keeping the status store true, and fencing earlier leaders.
//!
//! A status is written whenever the store differs from what its owner knows. So a late write from a
//! former owner is soon put right.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Hub;
use super::hub::id_in;
use crate::cluster::Complaints;
use crate::error::Result;
use crate::sync::lock;
use crate::worker::store::{Change, State, Status, Statuses};

const INTERVAL: Duration = Duration::from_millis(200);

pub async fn keep_reporting(hub: Arc<Hub>) {
    let mut complaints = Complaints::default();
    loop {
        report(&hub).await.unwrap_or_else(|error| complaints.warn(&error, Instant::now()));
        sleep(INTERVAL).await;
    }
}

/// A new leader does not wait with that until it has something to write.
pub async fn keep_fencing(hub: Arc<Hub>) {
    let (Some(member), mut complaints, mut fenced) = (&hub.member, Complaints::default(), None)
    else {
        return;
    };
    loop {
        let term = member.wait_for(|it| it.term().filter(|term| Some(*term) != fenced)).await;
        match hub.scribe.pen().await.map(drop) {
            Ok(()) => fenced = Some(term),
            Err(error) => {
                complaints.warn(&error, Instant::now());
                sleep(5 * INTERVAL).await;
            }
        }
    }
}

pub async fn report(hub: &Hub) -> Result<()> {
    hub.statuses.write(&corrections(hub)).await
}

fn corrections(hub: &Hub) -> Vec<Change> {
    let (standing, local) = (hub.standing(), lock(&hub.local).clone());
    // Outside the group, statuses under its id may be those of another worker.
    if standing.leader_url.is_none() || standing.is_duplicate {
        return Vec::new();
    }
    let (catalog, stored, mut changes) = (hub.catalog.read(), hub.statuses.read(), Vec::new());
    let report =
        |unit, status: Option<&Status>| Statuses::report(unit, status, standing.generation);
    for (unit, own) in &local {
        let (status, known) = (own.status(hub.id()), stored.units.get(unit));
        // One that it is only stopping may have a new owner by now.
        let is_owner = if unit.task.is_some() {
            standing.tasks.contains(unit)
        } else {
            standing.term.is_some()
        };
        if known != Some(&status) && (is_owner || known.is_some_and(|it| it.worker == hub.id())) {
            changes.push(report(unit, Some(&status)));
        }
        for topic in own.watch.take_topics().iter().filter(|_| hub.settings.tracks_topics) {
            if catalog.has(unit) && stored.topics_of(&unit.connector).all(|known| known != topic) {
                changes.push(Statuses::note_topic(&unit.connector, topic, unit.task));
            }
        }
    }
    for (unit, status) in stored.units.iter().filter(|(unit, _)| !local.contains_key(unit)) {
        let is_own = status.worker == hub.id();
        let is_orphan = || {
            !status.state.is_active()
                || standing.members.iter().all(|url| id_in(url) != status.worker)
        };
        if !catalog.has(unit) && (is_own || (standing.term.is_some() && is_orphan())) {
            changes.push(report(unit, None));
        } else if is_own && status.state != State::Unassigned {
            changes
                .push(report(unit, Some(&Status { worker: hub.id().into(), ..Status::default() })));
        }
    }
    let forgotten = stored
        .topics
        .iter()
        .filter(|(connector, _)| standing.term.is_some() && catalog.get(connector).is_none());
    changes
        .extend(forgotten.map(|(connector, topic)| Statuses::note_topic(connector, topic, None)));
    changes
}
