//! Fetches, and the sessions that remember them.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{Context, Model, PendingRequest, after};
use crate::partition::TopicId;
use crate::testing::api::Answer;
use crate::wire::ErrorCode;
use crate::wire::messages::*;

/// Kafka's default limit on fetch sessions. Beyond it, the oldest session is evicted.
const MAX_SESSIONS: usize = 1000;

#[derive(Default)]
pub struct Sessions {
    by_id: BTreeMap<i32, Session>,
    last_id: i32,
}

#[derive(Clone)]
struct Session {
    node: i32,
    next_epoch: i32,
    /// The session's partitions, in the order in which they are served.
    entries: Vec<SessionPartition>,
}

#[derive(Clone)]
struct SessionPartition {
    topic: (String, TopicId),
    wanted: FetchPartition,
    /// The high watermark that the client was last told.
    sent_high_watermark: Option<i64>,
}

pub struct HeldFetch {
    /// The fetch session's id, or 0 for a fetch without a session.
    session_id: i32,
    session: Session,
    max_bytes: usize,
    refusal: ErrorCode,
    deadline: Instant,
}

impl Sessions {
    /// Applies the request's changes, and gives the session's id and a copy of it.
    fn update(&mut self, request: FetchRequest, node: i32) -> Result<(i32, Session), ErrorCode> {
        let (id, mut session) = match request.session_epoch {
            ..=0 => {
                self.by_id.remove(&request.session_id);
                self.last_id = self.last_id.checked_add(1).unwrap_or(1);
                (
                    if request.session_epoch == 0 { self.last_id } else { 0 },
                    Session { node, next_epoch: 0, entries: Vec::new() },
                )
            }
            epoch => {
                match self.by_id.get(&request.session_id).filter(|session| session.node == node) {
                    Some(session) if session.next_epoch == epoch => {
                        (request.session_id, session.clone())
                    }
                    Some(_) => return Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH),
                    None => return Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND),
                }
            }
        };
        session.next_epoch = session.next_epoch.checked_add(1).unwrap_or(1);
        for FetchTopic { topic, topic_id, partitions } in request.topics {
            let topic = (topic, topic_id);
            for wanted in partitions {
                match session
                    .entries
                    .iter_mut()
                    .find(|it| it.wanted.partition == wanted.partition && it.topic == topic)
                {
                    Some(entry) => entry.wanted = wanted,
                    None => session.entries.push(SessionPartition {
                        topic: topic.clone(),
                        wanted,
                        sent_high_watermark: None,
                    }),
                }
            }
        }
        for ForgottenTopic { topic, topic_id, partitions } in request.forgotten_topics_data {
            let topic = (topic, topic_id);
            session
                .entries
                .retain(|it| it.topic != topic || !partitions.contains(&it.wanted.partition));
        }
        if id != 0
            && self.by_id.insert(id, session.clone()).is_none()
            && self.by_id.len() > MAX_SESSIONS
        {
            self.by_id.pop_first();
        }
        Ok((id, session))
    }
}

impl Model {
    pub(super) fn fetch(&mut self, request: FetchRequest, context: &Context) -> PendingRequest {
        use ErrorCode as E;
        let (max_bytes, deadline) =
            (request.max_bytes.max(0) as usize, after(context.now, request.max_wait_ms));
        let updated = match context.refusal {
            E::FETCH_SESSION_ID_NOT_FOUND
            | E::INVALID_FETCH_SESSION_EPOCH
            | E::FETCH_SESSION_TOPIC_ID_ERROR => Err(context.refusal),
            _ => self.sessions.update(request, context.node),
        };
        match updated {
            Ok((session_id, session)) => PendingRequest::Fetch(HeldFetch {
                session_id,
                session,
                max_bytes,
                refusal: context.refusal,
                deadline,
            }),
            Err(error_code) => {
                Answer::Fetch(FetchResponse { error_code, ..Default::default() }).into()
            }
        }
    }

    /// The response, if it is due. One byte of records is enough, whatever `min_bytes` says.
    pub(super) fn fetch_answer(
        &mut self,
        fetch: &HeldFetch,
        now: Instant,
    ) -> Option<FetchResponse> {
        let (mut size, mut is_due) = (0, now >= fetch.deadline || fetch.session.entries.is_empty());
        let (mut responses, mut entries) = (Vec::<FetchedTopic>::new(), Vec::new());
        for entry in &fetch.session.entries {
            let room = fetch.max_bytes.saturating_sub(size);
            let data = self.read(entry, fetch, room, size == 0).unwrap_or_else(|error_code| {
                FetchedPartition {
                    partition_index: entry.wanted.partition,
                    error_code,
                    high_watermark: -1,
                    ..Default::default()
                }
            });
            let has_news = !data.records.is_empty()
                || data.error_code != ErrorCode::NONE
                || data.diverging_epoch.end_offset >= 0;
            (size, is_due) = (size + data.records.len(), is_due || has_news);
            entries.push((!data.records.is_empty(), entry, Some(data.high_watermark)));
            if has_news || entry.sent_high_watermark != Some(data.high_watermark) {
                let (topic, topic_id) = entry.topic.clone();
                match responses
                    .last_mut()
                    .filter(|last| last.topic == topic && last.topic_id == topic_id)
                {
                    Some(last) => last.partitions.push(data),
                    None => {
                        responses.push(FetchedTopic { topic, topic_id, partitions: vec![data] })
                    }
                }
            }
        }
        if !is_due {
            return None;
        }
        let session = self.sessions.by_id.get_mut(&fetch.session_id);
        if let Some(session) =
            session.filter(|session| session.next_epoch == fetch.session.next_epoch)
        {
            // Partitions that returned records move to the back of the order.
            entries.sort_by_key(|(was_served, ..)| *was_served);
            session.entries = entries
                .into_iter()
                .map(|(_, entry, sent_high_watermark)| SessionPartition {
                    sent_high_watermark,
                    ..entry.clone()
                })
                .collect();
        }
        Some(FetchResponse { session_id: fetch.session_id, responses, ..Default::default() })
    }

    fn read(
        &mut self,
        entry: &SessionPartition,
        fetch: &HeldFetch,
        room: usize,
        is_first: bool,
    ) -> Result<FetchedPartition, ErrorCode> {
        let FetchPartition {
            partition,
            current_leader_epoch,
            fetch_offset,
            last_fetched_epoch,
            ..
        } = entry.wanted;
        if fetch.refusal != ErrorCode::NONE {
            return Err(fetch.refusal);
        }
        let at = self.resolve(&entry.topic.0, entry.topic.1, partition)?;
        let log = self.led(&at, fetch.session.node, current_leader_epoch)?;
        let (high_watermark, log_start_offset) = (log.end(), log.start);
        let data = FetchedPartition {
            partition_index: partition,
            high_watermark,
            last_stable_offset: high_watermark,
            log_start_offset,
            ..Default::default()
        };
        if last_fetched_epoch >= 0 && fetch_offset >= log.start {
            let end = log.end_of(last_fetched_epoch).ok_or(ErrorCode::OFFSET_OUT_OF_RANGE)?;
            if end.epoch < last_fetched_epoch || end.end_offset < fetch_offset {
                return Ok(FetchedPartition { diverging_epoch: end, ..data });
            }
        }
        if !(log.start..=log.end()).contains(&fetch_offset) {
            return Err(ErrorCode::OFFSET_OUT_OF_RANGE);
        }
        let limit = room.min(entry.wanted.partition_max_bytes.max(0) as usize);
        Ok(FetchedPartition { records: log.read(fetch_offset, limit, is_first), ..data })
    }
}
