//! Keeping the metadata of the topics fresh, and never going back to an older state of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Settings;
use super::calls::{Call, PollContext};
use super::inbox::Inbox;
use crate::cluster::{BrokerId, Metadata, Retry, Topic};
use crate::error::{Error, Result};
use crate::partition::{TopicId, TopicPartition};
use crate::wire::ErrorCode;

/// After this long without a metadata refresh, the backoff between refreshes is reset.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(3);

/// How long a topic must be missing from the metadata before it counts as deleted. A broker that
/// has just started may not know the topic yet, so one response proves nothing.
const MISSING_TOPIC_GRACE: Duration = Duration::from_secs(3);
/// How long the old id of a re-created topic is ignored. It is not ignored for ever, because the
/// last response may have come from a lagging broker, so that the live id was taken for the old
/// one.
const OLD_TOPIC_ID_TTL: Duration = Duration::from_secs(30);

pub struct TopicWatch {
    settings: Arc<Settings>,
    pub metadata: Metadata,
    /// The names of the topics that this input reads, sorted.
    pub subscribed: Vec<String>,
    /// A counter that grows with each Metadata response.
    pub version: u64,
    /// The other members' topics, which a group's leader must watch.
    pub of_others: BTreeSet<String>,
    /// The old ids of re-created topics, and when each was replaced. A broker that lags may still
    /// report them.
    retired: BTreeMap<TopicId, Instant>,
    /// The known topics that Metadata responses now leave out, and since when.
    absent: BTreeMap<Arc<str>, Instant>,
    is_wanted: bool,
    is_asked: bool,
    refreshed_at: Instant,
    pace: Retry,
}

impl TopicWatch {
    pub fn new(settings: Arc<Settings>, metadata: Metadata, now: Instant) -> Self {
        let mut watch = Self {
            settings,
            metadata,
            subscribed: Vec::new(),
            version: 0,
            of_others: BTreeSet::new(),
            retired: BTreeMap::new(),
            absent: BTreeMap::new(),
            is_wanted: false,
            is_asked: false,
            refreshed_at: now,
            pace: Retry::default(),
        };
        watch.subscribe();
        watch
    }

    pub fn refresh_soon(&mut self) {
        self.is_wanted = true;
    }

    /// Gives the partition's leader and leader epoch. If there is no leader, a refresh is
    /// requested.
    pub fn leader_of(&mut self, at: &TopicPartition) -> Result<(BrokerId, i32)> {
        // An absent topic may come back with a new id, which a fetch by name would not notice.
        let placement =
            self.metadata.placement(at).filter(|_| !self.absent.contains_key(&at.topic));
        placement.and_then(|it| Some((it.leader?, it.leader_epoch))).ok_or_else(|| {
            self.is_wanted = true;
            Error::refused(format_args!("read {at}"), ErrorCode::LEADER_NOT_AVAILABLE)
        })
    }

    /// Whether every topic that the settings name is there.
    pub fn is_complete(&self) -> bool {
        self.missing().is_none()
    }

    pub fn poll(&mut self, context: &mut PollContext) {
        let is_due =
            self.is_wanted || context.reached(self.refreshed_at + self.settings.metadata_max_age);
        if is_due && !self.is_asked && self.pace.is_due(context) {
            (self.is_asked, self.is_wanted) = (true, false);
            let topics = self.settings.topics.names().map(|names| {
                let all: BTreeSet<_> = names.iter().chain(&self.of_others).cloned().collect();
                Vec::from_iter(all)
            });
            context.send(Call::Metadata(topics));
        }
    }

    pub fn handle(&mut self, reply: Result<Metadata>, inbox: &mut Inbox, now: Instant) {
        self.is_asked = false;
        match reply {
            Ok(metadata) => {
                if now >= self.refreshed_at + BACKOFF_RESET_AFTER {
                    self.pace.reset();
                }
                self.pace.back_off(now);
                self.refreshed_at = now;
                self.update(metadata, now);
                self.report_missing(inbox, now);
            }
            Err(error) => {
                self.is_wanted = true;
                inbox.failed(&mut self.pace, error, now);
            }
        }
    }

    fn update(&mut self, mut fresh: Metadata, now: Instant) {
        self.retired.retain(|_, since| now < *since + OLD_TOPIC_ID_TTL);
        let mut absent = std::mem::take(&mut self.absent);
        fresh.topics.retain(|name, topic| {
            self.settings.topics.includes(name, topic) || self.of_others.contains(&**name)
        });
        for (name, old) in std::mem::take(&mut self.metadata.topics) {
            match fresh.topics.get_mut(&name) {
                None => {
                    let since = absent.remove(&name).unwrap_or(now);
                    if now < since + MISSING_TOPIC_GRACE
                        && self.settings.topics.includes(&name, &old)
                    {
                        self.absent.insert(name.clone(), since);
                        self.is_wanted = true;
                        fresh.topics.insert(name, old);
                    }
                }
                Some(new) if self.retired.contains_key(&new.id) => *new = old,
                Some(new) if old.id.is_replaced_by(new.id) => _ = self.retired.insert(old.id, now),
                Some(new) => keep_newer(new, old),
            }
        }
        self.metadata = fresh;
        self.subscribe();
    }

    fn subscribe(&mut self) {
        self.version += 1;
        self.subscribed = match self.settings.topics.names() {
            Some(names) => names.to_vec(),
            None => (self.metadata.topics.iter())
                .filter(|(name, topic)| self.settings.topics.includes(name, topic))
                .map(|(name, _)| name.to_string())
                .collect(),
        };
    }

    fn missing(&self) -> Option<Error> {
        let topic = self
            .subscribed
            .iter()
            .find(|name| !self.metadata.topics.contains_key(name.as_str()))?;
        Some(match self.metadata.refused.get(topic.as_str()) {
            Some(code) => Metadata::refusal(topic, *code),
            None => Error::UnknownTopic { topic: topic.clone() },
        })
    }

    fn report_missing(&mut self, inbox: &mut Inbox, now: Instant) {
        let Some(error) = self.missing() else { return };
        self.is_wanted = true;
        let may_return =
            matches!(error, Error::UnknownTopic { .. }) && self.settings.until.is_none();
        if may_return || error.is_retriable() {
            inbox.warning_limiter.warn(&error, now)
        } else {
            inbox.report(error)
        }
    }
}

/// Keeps what `old` has that is newer. Partitions are never removed and leader epochs never fall,
/// so a response that shows either is stale.
fn keep_newer(new: &mut Topic, old: Topic) {
    // Without topic ids, a lower epoch could also belong to a re-created topic.
    if old.id.known().is_none() || new.id.known().is_none() {
        return;
    }
    for (number, old) in old.partitions.into_iter().enumerate() {
        match new.partitions.get_mut(number) {
            Some(new) if new.leader_epoch >= old.leader_epoch => {}
            Some(new) => *new = old,
            None => new.partitions.push(old),
        }
    }
}
