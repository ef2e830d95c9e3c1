//! Calls on their way to the model and back, in place of the driver and the sockets.

use std::time::Duration;

use tokio::time::Instant;

use super::Script;
use super::checker::{Checker, MemberId};
use crate::cluster::{BrokerId, GroupState, Metadata};
use crate::consumer::{Call, GroupCall, GroupReply, Reply};
use crate::error::Error;
use crate::partition::TopicPartition;
use crate::testing::api::{Answer, BrokerRequest};
use crate::testing::model::{Context, Model, PendingRequest};
use crate::wire::ErrorCode;
use crate::wire::messages::*;

pub const TOPIC: &str = "t";
pub const GROUP: &str = "g";

pub struct Exchange {
    pub member: MemberId,
    stage: Stage,
    node: BrokerId,
    sent_at: Instant,
    refusal: ErrorCode,
    /// How long the answer takes to come back.
    way_back: Duration,
    loses_answer: bool,
    reply: ToReply,
}

enum Stage {
    Going(Instant, Box<BrokerRequest>),
    PendingRequest(PendingRequest),
    /// `None` is a lost request or answer, which the member learns of by a timeout.
    Returning(Instant, Option<Box<Answer>>),
}

type ToReply = Box<dyn FnOnce(Option<Answer>) -> Reply>;

impl Exchange {
    pub fn new(
        member: MemberId,
        call: Call,
        (is_classic, coordinator): (bool, BrokerId),
        script: &mut Script<'_>,
        now: Instant,
    ) -> Self {
        let (ask, node, reply) = route(call, is_classic);
        let (mut way_there, mut way_back) = (Duration::from_millis(2), Duration::from_millis(2));
        let (mut refusal, mut loses_answer, mut loses_request) = (ErrorCode::NONE, false, false);
        let (fate, delay) =
            (script.below(200), Duration::from_millis(10 * script.below(200) as u64));
        match fate {
            1..=8 => way_there = delay,
            9..=16 => way_back = delay,
            17..=20 => loses_request = true,
            21..=24 => (loses_answer, way_back) = (true, delay),
            25..=27 if node.is_some() => refusal = ErrorCode::NOT_LEADER_OR_FOLLOWER,
            25..=27 if !matches!(ask, BrokerRequest::Metadata(_)) => {
                refusal = ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
            }
            28 if matches!(ask, BrokerRequest::Fetch(_)) => {
                refusal = ErrorCode::FETCH_SESSION_ID_NOT_FOUND
            }
            _ => {}
        }
        let stage = match loses_request {
            true => Stage::Returning(now + delay, None),
            false => Stage::Going(now + way_there, ask.into()),
        };
        Self {
            member,
            stage,
            node: node.unwrap_or(coordinator),
            sent_at: now,
            refusal,
            way_back,
            loses_answer,
            reply,
        }
    }

    /// When the exchange reaches its next stage. `None` while the model holds the request.
    pub fn due_at(&self) -> Option<Instant> {
        match self.stage {
            Stage::Going(at, _) | Stage::Returning(at, _) => Some(at),
            Stage::PendingRequest(_) => None,
        }
    }

    pub fn is_returning(&self) -> bool {
        matches!(self.stage, Stage::Returning(..))
    }

    pub fn into_reply(self) -> Reply {
        let Stage::Returning(_, answer) = self.stage else { unreachable!("it has not returned") };
        (self.reply)(answer.map(|answer| *answer))
    }

    /// Hands the request to the model if it has arrived, and takes the answer if that is due.
    pub fn advance(mut self, model: &mut Model, checker: &mut Checker, now: Instant) -> Self {
        let held = match self.stage {
            Stage::Going(at, ask) if at <= now => {
                let commit = if let BrokerRequest::OffsetCommit(request) = &*ask {
                    Some(request.topics.clone())
                } else {
                    None
                };
                let node = self.node.0;
                let context = Context {
                    node,
                    version: i16::MAX,
                    client_id: "c".into(),
                    refusal: self.refusal,
                    now,
                };
                let held = model.begin(*ask, &context);
                if let (Some(topics), PendingRequest::Ready(answer)) = (commit, &held) {
                    observe_commit(&topics, answer, (self.member, self.sent_at), model, checker);
                }
                held
            }
            Stage::PendingRequest(held) => held,
            stage => return Self { stage, ..self },
        };
        self.stage = match model.finish(held, now) {
            PendingRequest::Ready(answer) => {
                assigned_in(&answer)
                    .into_iter()
                    .for_each(|partition| checker.assigned(self.member, partition));
                Stage::Returning(now + self.way_back, Some(answer).filter(|_| !self.loses_answer))
            }
            held => Stage::PendingRequest(held),
        };
        self
    }
}

fn observe_commit(
    topics: &[OffsetCommitTopic],
    answer: &Answer,
    (member, sent_at): (MemberId, Instant),
    model: &mut Model,
    checker: &mut Checker,
) {
    let Answer::OffsetCommit(response) = answer else { return };
    let verdicts = response.topics.iter().flat_map(|topic| &topic.partitions);
    for (commit, verdict) in topics.iter().flat_map(|topic| &topic.partitions).zip(verdicts) {
        if let (ErrorCode::NONE, Some(log)) =
            (verdict.error_code, model.log(&TopicPartition::new(TOPIC, commit.partition_index)))
        {
            checker.committed(member, commit, sent_at, log);
        }
    }
}

fn assigned_in(answer: &Answer) -> Vec<i32> {
    match answer {
        Answer::SyncGroup(it) => Assignment::decode(it.assignment.clone())
            .iter()
            .flatten()
            .map(|at| at.partition)
            .collect(),
        Answer::ConsumerGroupHeartbeat(it) => it
            .assignment
            .iter()
            .flat_map(|it| &it.topic_partitions)
            .flat_map(|it| it.partitions.clone())
            .collect(),
        _ => Vec::new(),
    }
}

/// Turns a call into a request, its node and a function that makes the reply. A request without a
/// node goes to the coordinator.
fn route(call: Call, is_classic: bool) -> (BrokerRequest, Option<BrokerId>, ToReply) {
    macro_rules! via {
        ($api:ident($request:expr), $node:expr, $reply:expr) => {
            (
                BrokerRequest::$api($request),
                $node,
                Box::new(move |answer| {
                    $reply(match answer {
                        Some(Answer::$api(response)) => Ok(response),
                        _ => Err(Error::connection("the model", "it was lost")),
                    })
                }) as ToReply,
            )
        };
    }
    let metadata = |it: Result<MetadataResponse, _>| it.map(Metadata::from);
    let describe = |reply: fn(Result<GroupState, Error>) -> Reply| match is_classic {
        true => via!(
            DescribeGroups(DescribeGroupsRequest {
                groups: vec![GROUP.into()],
                ..Default::default()
            }),
            None,
            |it: Result<DescribeGroupsResponse, _>| {
                reply(it.map(|mut it| it.groups.remove(0).into()))
            }
        ),
        false => via!(
            ConsumerGroupDescribe(ConsumerGroupDescribeRequest {
                group_ids: vec![GROUP.into()],
                ..Default::default()
            }),
            None,
            |it: Result<ConsumerGroupDescribeResponse, _>| {
                reply(it.map(|mut it| it.groups.remove(0).into()))
            }
        ),
    };
    match call {
        Call::Metadata(_) => {
            via!(Metadata(MetadataRequest::default()), None, |it| Reply::Metadata(metadata(it)))
        }
        Call::Committed(request) => via!(OffsetFetch(request), None, Reply::Committed),
        Call::Commit(request) => via!(OffsetCommit(request), None, Reply::Commit),
        Call::ListOffsets(node, request) => {
            via!(ListOffsets(request), Some(node), |it| Reply::ListOffsets(node, it))
        }
        Call::Fetch { broker: node, request, .. } => {
            via!(Fetch(request), Some(node), |it| Reply::Fetch(node, it))
        }
        Call::CloseSession(node, request) => {
            via!(Fetch(request), Some(node), |_| Reply::CloseSession(node))
        }
        Call::DescribeGroup => describe(Reply::DescribeGroup),
        Call::Ends(_) => unreachable!("no read here is bounded by time"),
        Call::Group(call) => match call {
            GroupCall::Describe => describe(|it| Reply::Group(GroupReply::Describe(it))),
            GroupCall::Metadata(_) => {
                via!(Metadata(MetadataRequest::default()), None, |it| Reply::Group(
                    GroupReply::Metadata(metadata(it))
                ))
            }
            GroupCall::Join(request) => {
                via!(JoinGroup(request), None, |it| Reply::Group(GroupReply::Join(it)))
            }
            GroupCall::Sync(request) => {
                via!(SyncGroup(request), None, |it| Reply::Group(GroupReply::Sync(it)))
            }
            GroupCall::Heartbeat(request) => {
                via!(Heartbeat(request), None, |it| Reply::Group(GroupReply::Heartbeat(it)))
            }
            GroupCall::Leave(request) => {
                via!(LeaveGroup(request), None, |it| Reply::Group(GroupReply::Leave(it)))
            }
            GroupCall::ConsumerHeartbeat(request) => {
                via!(ConsumerGroupHeartbeat(request), None, |it| Reply::Group(
                    GroupReply::ConsumerHeartbeat(it)
                ))
            }
        },
    }
}
