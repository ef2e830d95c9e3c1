//! Deciding when to fetch from which broker, and how much.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::Validation;
use super::answer::Answer;
use super::chunk::Claim;
use super::session::{PartitionFetch, Session};
use crate::cluster::{BrokerId, Retry};
use crate::consumer::Settings;
use crate::consumer::calls::{Call, PollContext};
use crate::consumer::state::ConsumerState;
use crate::error::{Error, Result};
use crate::partition::TopicPartition;
use crate::wire::ErrorCode;
use crate::wire::messages::{FetchRequest, FetchResponse};

/// Two responses let the reader decode one while the next is in flight.
const RESPONSES_PER_BROKER: usize = 2;
/// An answer below this size is read in about the time that it takes to send the next fetch.
const FEW_BYTES: usize = 16 << 10;
/// A fetch this late suggests a frozen broker, whose partitions may have new leaders by now.
const OVERDUE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Fetchers {
    fetchers: BTreeMap<BrokerId, Fetcher>,
}

#[derive(Default)]
struct Fetcher {
    session: Session,
    /// The share of the memory budget that the fetch in flight has reserved.
    reserved: Option<usize>,
    sent_at: Option<Instant>,
    /// The responses that are not yet read, and their sizes.
    held: Vec<(Weak<()>, usize)>,
    is_closing: bool,
    /// The positions that the fetch in flight validates.
    validation: Validation,
    retry: Retry,
}

/// What is to be fetched from one broker.
#[derive(Default)]
struct BrokerFetch<'a> {
    wants: Vec<(&'a TopicPartition, PartitionFetch)>,
    /// The entries of `wants` whose positions this leader has yet to validate.
    unvalidated: Vec<(&'a TopicPartition, PartitionFetch)>,
}

impl Fetchers {
    pub fn buffered_bytes(&self) -> usize {
        let held = self.fetchers.values().flat_map(|fetcher| &fetcher.held);
        held.filter(|(claim, _)| claim.strong_count() > 0).map(|(_, size)| size).sum()
    }

    /// Since when fetches from this broker have been failing, or their answer has been overdue.
    pub fn failing_since(
        &self,
        broker: BrokerId,
        settings: &Settings,
        now: Instant,
    ) -> Option<Instant> {
        let fetcher = self.fetchers.get(&broker)?;
        let due_at =
            fetcher.reserved.and(fetcher.sent_at).map(|at| at + settings.fetch.max_wait + OVERDUE);
        fetcher.retry.failing_since().or(due_at.filter(|at| *at <= now))
    }

    pub fn poll(&mut self, context: &mut PollContext, state: &mut ConsumerState) {
        let settings = state.settings.clone();
        for fetcher in self.fetchers.values_mut() {
            fetcher.held.retain(|(claim, _)| claim.strong_count() > 0);
            let sent_at = fetcher.reserved.and(fetcher.sent_at);
            if sent_at.is_some_and(|at| context.reached(at + settings.fetch.max_wait + OVERDUE)) {
                state.topics.refresh_soon();
            }
        }

        let mut wants = Vec::from_iter(self.wants(context, state));
        let budget = settings.fetch.response_budget();
        let share = (budget / (RESPONSES_PER_BROKER * wants.len().max(1)))
            .clamp(1, settings.fetch.max_bytes);
        let mut used = self.buffered_bytes()
            + self.fetchers.values().flat_map(|it| it.reserved).sum::<usize>();
        // The broker that was fetched from longest ago gets its share of the budget first.
        wants.sort_by_key(|(broker, _)| self.fetchers.get(broker).and_then(|it| it.sent_at));
        for (broker, BrokerFetch { wants, unvalidated }) in wants {
            let fetcher = self.fetchers.entry(broker).or_default();
            let is_free = fetcher.reserved.is_none() && fetcher.held.len() < RESPONSES_PER_BROKER;
            if is_free && used + share <= budget && fetcher.retry.is_due(context) {
                used += share;
                (fetcher.reserved, fetcher.sent_at) = (Some(share), Some(context.now));
                let request = fetcher.request(&wants, share, &settings);
                let yields_first = matches!(fetcher.held[..], [(_, ..FEW_BYTES)]);
                let unvalidated = unvalidated.into_iter().map(|(at, want)| (at.clone(), want));
                fetcher.validation = Validation(unvalidated.collect());
                let validation = fetcher.validation.clone();
                context.send(Call::Fetch { broker, request, validation, yields_first });
                context.reached(context.now + settings.fetch.max_wait + OVERDUE);
            }
        }
    }

    /// What is to be fetched now, by the broker to fetch it from.
    fn wants<'a>(
        &self,
        context: &mut PollContext,
        state: &'a mut ConsumerState,
    ) -> BTreeMap<BrokerId, BrokerFetch<'a>> {
        let mut wants: BTreeMap<_, BrokerFetch<'_>> = BTreeMap::new();
        for (at, partition) in &mut state.partitions {
            if !partition.is_fetchable() || !partition.retry.is_due(context) {
                continue;
            }
            let (leader, leader_epoch) = match state.topics.leader_of(at) {
                Ok(leader) => leader,
                Err(error) => {
                    state.inbox.failed(&mut partition.retry, error, context.now);
                    continue;
                }
            };
            let want = partition.want(leader_epoch);
            let needs_validation = (0..leader_epoch).contains(&want.last_epoch)
                && partition.cursor.validated_in != Some(leader_epoch);
            // Only the leader can validate a position.
            partition
                .cursor
                .replica
                .take_if(|(_, until)| needs_validation || context.now >= *until);
            let broker = partition.cursor.replica.map_or(leader, |(replica, _)| replica);
            if partition.log_end.is_none() {
                let answered = self.fetchers.get(&broker).filter(|it| it.reserved.is_none());
                partition.log_end = answered.and_then(|it| it.session.log_end(at, want));
            }
            let of_broker = wants.entry(broker).or_default();
            of_broker.wants.push((at, want));
            if needs_validation {
                of_broker.unvalidated.push((at, want));
            }
        }
        wants
    }

    pub fn handle(
        &mut self,
        broker: BrokerId,
        reply: Result<FetchResponse>,
        state: &mut ConsumerState,
        now: Instant,
    ) {
        let Some(fetcher) = self.fetchers.get_mut(&broker) else { return };
        fetcher.reserved = None;
        let checked = reply.and_then(|response| {
            Error::check(response.error_code, format_args!("fetch from {broker}"))
                .map(|()| response)
        });
        match checked {
            Ok(response) => fetcher.receive(broker, response, state, now),
            Err(error) => {
                fetcher.session.restart();
                for at in fetcher.session.partitions() {
                    if let Some(partition) = state.partitions.get_mut(at) {
                        partition.cursor.replica.take_if(|(replica, _)| *replica == broker);
                    }
                }
                state.topics.refresh_soon();
                state.inbox.failed(&mut fetcher.retry, error, now);
            }
        }
    }

    /// Starts to close the fetch sessions, and gives whether all of them are closed.
    pub fn close_sessions(&mut self, context: &mut PollContext) -> bool {
        for (broker, fetcher) in &mut self.fetchers {
            if let Some(request) = fetcher.session.close() {
                fetcher.is_closing = true;
                context.send(Call::CloseSession(*broker, request));
            }
        }
        self.fetchers.values().all(|fetcher| !fetcher.is_closing)
    }

    pub fn handle_closed(&mut self, broker: BrokerId) {
        self.fetchers.remove(&broker);
    }
}

impl Fetcher {
    fn request(
        &mut self,
        wants: &[(&TopicPartition, PartitionFetch)],
        max_bytes: usize,
        settings: &Settings,
    ) -> FetchRequest {
        // Settings validation keeps all of these values within 32 bits.
        let fetch = &settings.fetch;
        FetchRequest {
            max_wait_ms: fetch.max_wait.as_millis() as i32,
            min_bytes: fetch.min_bytes.min(max_bytes) as i32,
            max_bytes: max_bytes as i32,
            isolation_level: fetch.isolation as i8,
            rack_id: settings.rack.clone().unwrap_or_default(),
            ..self.session.request(wants, fetch.max_partition_bytes as i32)
        }
    }

    /// Marks positions as validated unless the response reports an error or a divergence. An
    /// incremental fetch response omits unchanged partitions, so an omitted one counts as valid.
    fn note_validated(&mut self, response: &FetchResponse, state: &mut ConsumerState) {
        let Validation(mut accepted) = std::mem::take(&mut self.validation);
        if accepted.is_empty() {
            return;
        }
        for topic in &response.responses {
            let Some(name) = self.session.name_of(topic) else { continue };
            for data in &topic.partitions {
                if data.error_code != ErrorCode::NONE || data.diverging_epoch.end_offset >= 0 {
                    accepted.remove(&TopicPartition::new(name.clone(), data.partition_index));
                }
            }
        }
        for (at, want) in accepted {
            if let Some(partition) = state.partitions.get_mut(&at)
                && partition.want(want.leader_epoch) == want
            {
                partition.cursor.validated_in = Some(want.leader_epoch);
            }
        }
    }

    fn receive(
        &mut self,
        broker: BrokerId,
        response: FetchResponse,
        state: &mut ConsumerState,
        now: Instant,
    ) {
        self.retry.reset();
        self.session.advance(response.session_id);
        self.note_validated(&response, state);
        let claim = Claim::default();
        let mut size = 0;
        for topic in response.responses {
            let name = self.session.name_of(&topic);
            for data in topic.partitions {
                let is_first = size == 0;
                size += data.records.len();
                let Some(name) = &name else { continue };
                let at = TopicPartition::new(name.clone(), data.partition_index);
                if data.diverging_epoch.end_offset >= 0 {
                    // This response's log end offset is discarded, and an incremental fetch would
                    // not repeat it. So the next fetch must be a full one.
                    self.session.restart();
                }
                if let Some(entry) = self.session.answered(&at, !data.records.is_empty()) {
                    Answer { at, broker, data, is_first, claim: &claim }.apply(entry, state, now);
                }
            }
        }
        self.held.push((Arc::downgrade(&claim), size));
        state.inbox.stats.fetches += 1;
        state.inbox.stats.fetched_bytes += size as u64;
    }
}
