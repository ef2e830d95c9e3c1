//! Asking the coordinator and the leaders for the offsets that partitions wait for.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::start::{OffsetLookup, OutputOffsets, Purpose};
use crate::cluster::{
    BrokerId, OffsetSpec, committed_request, list_offsets_request, read_committed, read_listed,
};
use crate::consumer::Until;
use crate::consumer::calls::{Call, PollContext};
use crate::consumer::partition::{Partition, Ticket};
use crate::consumer::plan::Ends;
use crate::consumer::state::ConsumerState;
use crate::error::{Error, Result};
use crate::partition::TopicPartition;
use crate::wire::ErrorCode;
use crate::wire::messages::{ListOffsetsResponse, OffsetFetchResponse};

/// Looks up offsets, with at most one request in flight to the coordinator and one to each leader.
#[derive(Default)]
pub struct Locator {
    asked_coordinator: Vec<(TopicPartition, Ticket)>,
    asked_leaders: BTreeMap<BrokerId, Vec<PendingLookup>>,
}

struct PendingLookup {
    at: TopicPartition,
    ticket: Ticket,
    spec: OffsetSpec,
    purpose: Purpose,
}

impl Locator {
    pub fn poll(&mut self, context: &mut PollContext, state: &mut ConsumerState) {
        if self.asked_coordinator.is_empty() {
            self.ask_coordinator(context, state);
        }
        // An end that was found in the log can be lost to a truncation, so it is checked again. An
        // explicit end offset may simply not be written yet, so the read waits for it.
        if matches!(state.plan.ends, Ends::Known(_))
            && !matches!(state.settings.until, Some(Until::Offset(_)))
        {
            state.partitions.values_mut().for_each(Partition::check_end_if_short);
        }
        self.ask_leaders(context, state);
    }

    fn ask_coordinator(&mut self, context: &mut PollContext, state: &mut ConsumerState) {
        let waiting: Vec<_> = (state.partitions.iter())
            .filter(|(_, it)| {
                matches!(it.lookup, Some(OffsetLookup::Commit))
                    && it.output_offsets != OutputOffsets::Awaited
                    && it.retry.is_due(context)
            })
            .map(|(at, it)| (at.clone(), it.ticket.clone()))
            .collect();
        match &state.settings.group {
            _ if waiting.is_empty() => {}
            None => waiting.iter().for_each(|(at, _)| state.begin(at, None, context.now)),
            Some(group) => {
                // Require stable offsets: a transaction that is about to commit may hold newer
                // ones.
                let request =
                    committed_request(group, Some(waiting.iter().map(|(at, _)| at)), true);
                context.send(Call::Committed(request));
                self.asked_coordinator = waiting;
            }
        }
    }

    fn ask_leaders(&mut self, context: &mut PollContext, state: &mut ConsumerState) {
        let mut questions: BTreeMap<BrokerId, Vec<PendingLookup>> = BTreeMap::new();
        for (at, partition) in &mut state.partitions {
            let Some(OffsetLookup::Offset(spec, purpose)) = partition.lookup else { continue };
            if !partition.retry.is_due(context) {
                continue;
            }
            match state.topics.leader_of(at) {
                Ok((leader, _)) if self.asked_leaders.contains_key(&leader) => {}
                Ok((leader, _)) => {
                    let (at, ticket) = (at.clone(), partition.ticket.clone());
                    questions.entry(leader).or_default().push(PendingLookup {
                        at,
                        ticket,
                        spec,
                        purpose,
                    });
                }
                Err(error) => state.inbox.failed(&mut partition.retry, error, context.now),
            }
        }
        for (leader, questions) in questions {
            let wanted = questions.iter().map(|question| (&question.at, question.spec));
            let isolation = state.settings.fetch.isolation;
            let request = list_offsets_request(&state.topics.metadata, isolation, wanted);
            context.send(Call::ListOffsets(leader, request));
            self.asked_leaders.insert(leader, questions);
        }
    }

    /// Handles an OffsetFetch response. A failed lookup is retried, and is never treated as "no
    /// committed offset".
    pub fn handle_committed(
        &mut self,
        reply: Result<OffsetFetchResponse>,
        state: &mut ConsumerState,
        now: Instant,
    ) {
        let group = state.settings.group.clone().unwrap_or_default();
        let mut answers = reply.and_then(|response| read_committed(&group, response));
        for (at, ticket) in std::mem::take(&mut self.asked_coordinator) {
            let Some(partition) = state.partitions.get_mut(&at).filter(|it| it.ticket == ticket)
            else {
                continue;
            };
            let answer = answers.as_mut().map_err(|error| error.clone()).and_then(|answers| {
                let code = ErrorCode::UNKNOWN_SERVER_ERROR;
                let left_out =
                    || Err(Error::refused(format_args!("read the commit of {at}"), code));
                answers.remove(&at).unwrap_or_else(left_out)
            });
            match answer {
                Ok(committed) => state.begin(&at, committed, now),
                Err(error) => state.inbox.failed(&mut partition.retry, error, now),
            }
        }
    }

    pub fn handle_listed(
        &mut self,
        leader: BrokerId,
        reply: Result<ListOffsetsResponse>,
        state: &mut ConsumerState,
        now: Instant,
    ) {
        let find = reply.as_ref().map(read_listed);
        for PendingLookup { at, ticket, spec, purpose } in
            self.asked_leaders.remove(&leader).unwrap_or_default()
        {
            let Some(partition) = state.partitions.get_mut(&at).filter(|it| it.ticket == ticket)
            else {
                continue;
            };
            match find.as_ref().map_err(|error| (*error).clone()).and_then(|find| find(&at, spec)) {
                Ok(found) => state.arrive(&at, purpose, found, now),
                Err(error) => {
                    state.topics.refresh_soon();
                    state.inbox.failed(&mut partition.retry, error, now);
                }
            }
        }
    }
}
