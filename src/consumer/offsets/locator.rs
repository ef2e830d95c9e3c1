//! Asking the coordinator and the leaders for the offsets that partitions wait for.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::start::{Cue, Purpose, Quest};
use crate::cluster::{
    BrokerId, Landmark, committed_request, list_offsets_request, read_committed, read_listed,
};
use crate::consumer::Until;
use crate::consumer::holdings::Holdings;
use crate::consumer::partition::{Partition, Ticket};
use crate::consumer::plan::Ends;
use crate::consumer::turn::{Call, Turn};
use crate::error::{Error, Result};
use crate::partition::TopicPartition;
use crate::wire::ErrorCode;
use crate::wire::messages::{ListOffsetsResponse, OffsetFetchResponse};

/// Has one request at a time out to the coordinator, and one to each leader.
#[derive(Default)]
pub struct Locator {
    asked_coordinator: Vec<(TopicPartition, Ticket)>,
    asked_leaders: BTreeMap<BrokerId, Vec<Question>>,
}

struct Question {
    at: TopicPartition,
    ticket: Ticket,
    landmark: Landmark,
    purpose: Purpose,
}

impl Locator {
    pub fn poll(&mut self, turn: &mut Turn, holdings: &mut Holdings) {
        if self.asked_coordinator.is_empty() {
            self.ask_coordinator(turn, holdings);
        }
        // An offset is waited for, but other ends were in the log once.
        if matches!(holdings.plan.ends, Ends::Known(_))
            && !matches!(holdings.settings.until, Some(Until::Offset(_)))
        {
            holdings.partitions.values_mut().for_each(Partition::check_end_if_short);
        }
        self.ask_leaders(turn, holdings);
    }

    fn ask_coordinator(&mut self, turn: &mut Turn, holdings: &mut Holdings) {
        let waiting: Vec<_> = (holdings.partitions.iter())
            .filter(|(_, it)| {
                matches!(it.quest, Some(Quest::Commit))
                    && it.cue != Cue::Awaited
                    && it.retry.is_due(turn)
            })
            .map(|(at, it)| (at.clone(), it.ticket.clone()))
            .collect();
        match &holdings.settings.group {
            _ if waiting.is_empty() => {}
            None => waiting.iter().for_each(|(at, _)| holdings.begin(at, None, turn.now)),
            Some(group) => {
                // Stable offsets only: a transaction that is about to commit may hold newer ones.
                let request =
                    committed_request(group, Some(waiting.iter().map(|(at, _)| at)), true);
                turn.send(Call::Committed(request));
                self.asked_coordinator = waiting;
            }
        }
    }

    fn ask_leaders(&mut self, turn: &mut Turn, holdings: &mut Holdings) {
        let mut questions: BTreeMap<BrokerId, Vec<Question>> = BTreeMap::new();
        for (at, partition) in &mut holdings.partitions {
            let Some(Quest::Offset(landmark, purpose)) = partition.quest else { continue };
            if !partition.retry.is_due(turn) {
                continue;
            }
            match holdings.topics.leader_of(at) {
                Ok((leader, _)) if self.asked_leaders.contains_key(&leader) => {}
                Ok((leader, _)) => {
                    let (at, ticket) = (at.clone(), partition.ticket.clone());
                    questions.entry(leader).or_default().push(Question {
                        at,
                        ticket,
                        landmark,
                        purpose,
                    });
                }
                Err(error) => holdings.inbox.failed(&mut partition.retry, error, turn.now),
            }
        }
        for (leader, questions) in questions {
            let wanted = questions.iter().map(|question| (&question.at, question.landmark));
            let isolation = holdings.settings.fetch.isolation;
            let request = list_offsets_request(&holdings.topics.metadata, isolation, wanted);
            turn.send(Call::ListOffsets(leader, request));
            self.asked_leaders.insert(leader, questions);
        }
    }

    /// A failed look-up is tried again. It is never taken for "no offset".
    pub fn handle_committed(
        &mut self,
        reply: Result<OffsetFetchResponse>,
        holdings: &mut Holdings,
        now: Instant,
    ) {
        let group = holdings.settings.group.clone().unwrap_or_default();
        let mut answers = reply.and_then(|response| read_committed(&group, response));
        for (at, ticket) in std::mem::take(&mut self.asked_coordinator) {
            let Some(partition) = holdings.partitions.get_mut(&at).filter(|it| it.ticket == ticket)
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
                Ok(committed) => holdings.begin(&at, committed, now),
                Err(error) => holdings.inbox.failed(&mut partition.retry, error, now),
            }
        }
    }

    pub fn handle_listed(
        &mut self,
        leader: BrokerId,
        reply: Result<ListOffsetsResponse>,
        holdings: &mut Holdings,
        now: Instant,
    ) {
        let find = reply.as_ref().map(read_listed);
        for Question { at, ticket, landmark, purpose } in
            self.asked_leaders.remove(&leader).unwrap_or_default()
        {
            let Some(partition) = holdings.partitions.get_mut(&at).filter(|it| it.ticket == ticket)
            else {
                continue;
            };
            match find
                .as_ref()
                .map_err(|error| (*error).clone())
                .and_then(|find| find(&at, landmark))
            {
                Ok(found) => holdings.arrive(&at, purpose, found, now),
                Err(error) => {
                    holdings.topics.refresh_soon();
                    holdings.inbox.failed(&mut partition.retry, error, now);
                }
            }
        }
    }
}
