//! An incremental fetch session (KIP-227): the broker remembers what is wanted, and each request
//! names only the changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::partition::{TopicId, TopicPartition, by_topic};
use crate::wire::messages::{
    FetchPartition, FetchRequest, FetchTopic, FetchedTopic, ForgottenTopic,
};

const NO_SESSION: i32 = 0;
/// The session epoch of a full fetch, which lists every partition and replaces the old session.
const FULL: i32 = 0;
const FINAL: i32 = -1;

/// The parameters of a fetch for one partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PartitionFetch {
    pub topic_id: TopicId,
    pub offset: i64,
    pub last_epoch: i32,
    pub leader_epoch: i32,
}

#[derive(Debug, Default)]
pub struct Session {
    id: i32,
    epoch: i32,
    entries: BTreeMap<TopicPartition, SessionPartition>,
    names: BTreeMap<TopicId, Arc<str>>,
    servings: u64,
}

#[derive(Debug)]
pub struct SessionPartition {
    pub want: PartitionFetch,
    /// The last log end offset that the broker reported. The broker repeats it only when it
    /// changes, so it is kept in case the partition is revoked and assigned again.
    pub log_end: Option<i64>,
    last_served: u64,
}

impl Session {
    /// Builds the next request, without its overall size and wait limits. `wants` must be sorted by
    /// partition.
    pub fn request(
        &mut self,
        wants: &[(&TopicPartition, PartitionFetch)],
        partition_max_bytes: i32,
    ) -> FetchRequest {
        let had_ids = self.has_ids();
        let is_wanted =
            |at: &TopicPartition| wants.binary_search_by(|(it, _)| (*it).cmp(at)).is_ok();
        let forgotten: Vec<_> = self.entries.extract_if(.., |at, _| !is_wanted(at)).collect();
        let mut named = self.update(wants);
        if had_ids != self.has_ids() {
            self.restart();
        }
        if self.epoch == FULL {
            // The broker fills its response in request order, so the partitions that were served
            // longest ago go first. Within a session, the broker rotates them by itself.
            named = wants.to_vec();
            named.sort_by_key(|(at, _)| self.entries[at].last_served);
        }
        let forgotten = forgotten.iter().filter(|_| self.epoch != FULL);
        let named = named.into_iter().map(|(at, want)| (at, (at.partition, want)));
        FetchRequest {
            session_id: self.id,
            session_epoch: self.epoch,
            topics: by_topic(named)
                .map(|(name, wants)| topic(name, &wants, partition_max_bytes))
                .collect(),
            forgotten_topics_data: by_topic(
                forgotten.map(|(at, it)| (at, (it.want.topic_id, at.partition))),
            )
            .map(|(name, numbers)| ForgottenTopic {
                topic: name.into(),
                topic_id: numbers[0].0,
                partitions: numbers.iter().map(|(_, number)| *number).collect(),
            })
            .collect(),
            without_topic_ids: !self.has_ids(),
            ..FetchRequest::default()
        }
    }

    /// Records `wants` in the session, and gives the entries that are new or changed.
    fn update<'a>(
        &mut self,
        wants: &[(&'a TopicPartition, PartitionFetch)],
    ) -> Vec<(&'a TopicPartition, PartitionFetch)> {
        let mut changed = Vec::new();
        for &(at, want) in wants {
            match self.entries.get_mut(at) {
                Some(entry) if entry.want == want => continue,
                Some(entry) if entry.want.topic_id == want.topic_id => entry.want = want,
                replaced => {
                    if replaced.is_some() {
                        self.restart();
                    }
                    self.entries.insert(
                        at.clone(),
                        SessionPartition { want, log_end: None, last_served: 0 },
                    );
                    self.names.insert(want.topic_id, at.topic.clone());
                }
            }
            changed.push((at, want));
        }
        changed
    }

    fn has_ids(&self) -> bool {
        self.entries.values().all(|entry| entry.want.topic_id.known().is_some())
    }

    /// Moves to the next session epoch after a response with this session id. The id is 0 if the
    /// broker has no room for another session.
    pub fn advance(&mut self, id: i32) {
        self.id = id;
        self.epoch = if id == NO_SESSION { FULL } else { self.epoch.checked_add(1).unwrap_or(1) };
    }

    /// Makes the next fetch a full one. After any failure, the broker's session state is unknown.
    pub fn restart(&mut self) {
        self.epoch = FULL;
    }

    /// Gives the request that closes the session on the broker, if there is a session.
    pub fn close(&mut self) -> Option<FetchRequest> {
        let id = std::mem::take(self).id;
        (id != NO_SESSION).then(|| FetchRequest {
            session_id: id,
            session_epoch: FINAL,
            ..Default::default()
        })
    }

    pub fn name_of(&self, topic: &FetchedTopic) -> Option<Arc<str>> {
        match topic.topic_id.known() {
            Some(id) => self.names.get(&id).cloned(),
            None => Some(topic.topic.as_str().into()),
        }
    }

    pub fn partitions(&self) -> impl Iterator<Item = &TopicPartition> {
        self.entries.keys()
    }

    /// The cached log end offset, if the last request asked for exactly `want` and got no error.
    pub fn log_end(&self, at: &TopicPartition, want: PartitionFetch) -> Option<i64> {
        self.entries.get(at).filter(|entry| entry.want == want && self.epoch != FULL)?.log_end
    }

    /// Gives the session's entry for a partition in a response. A partition that got records moves
    /// to the end of the next full fetch.
    pub fn answered(
        &mut self,
        at: &TopicPartition,
        has_records: bool,
    ) -> Option<&mut SessionPartition> {
        let entry = self.entries.get_mut(at)?;
        if has_records {
            self.servings += 1;
            entry.last_served = self.servings;
        }
        Some(entry)
    }
}

fn topic(name: &str, wants: &[(i32, PartitionFetch)], partition_max_bytes: i32) -> FetchTopic {
    let partition = |&(partition, want): &(i32, PartitionFetch)| FetchPartition {
        partition,
        current_leader_epoch: want.leader_epoch,
        fetch_offset: want.offset,
        last_fetched_epoch: want.last_epoch,
        partition_max_bytes,
        ..FetchPartition::default()
    };
    let (topic, topic_id) = (name.into(), wants[0].1.topic_id);
    FetchTopic { topic, topic_id, partitions: wants.iter().map(partition).collect() }
}
