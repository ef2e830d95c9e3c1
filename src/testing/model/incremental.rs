//! The coordinator's side of the consumer protocol (KIP-848). It assigns partitions round-robin,
//! and treats static members like any other.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::topics::Topic;
use super::{Context, after};
use crate::partition::TopicId;
use crate::wire::ErrorCode;
use crate::wire::messages::*;

const HEARTBEAT_INTERVAL_MS: i32 = 1000;
const SESSION_TIMEOUT_MS: i32 = 10_000;

type Partitions = BTreeSet<(TopicId, i32)>;

#[derive(Default)]
pub struct Incremental {
    epoch: i32,
    /// The members, in the order in which they joined.
    members: Vec<Member>,
}

struct Member {
    id: String,
    client_id: String,
    topics: Vec<String>,
    epoch: i32,
    previous_epoch: i32,
    target: Partitions,
    assigned: Partitions,
    /// The partitions that the member has been told to revoke, and the deadline for that.
    revoking: Option<(Partitions, Instant)>,
    rebalance_timeout_ms: i32,
    heard_at: Instant,
}

impl Incremental {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn tick(&mut self, now: Instant) {
        let is_late = |member: &Member| {
            member.revoking.as_ref().is_some_and(|(_, deadline)| now >= *deadline)
        };
        self.members
            .retain(|member| now < after(member.heard_at, SESSION_TIMEOUT_MS) && !is_late(member));
    }

    pub fn admit_commit(&self, id: &str, epoch: i32) -> Result<(), ErrorCode> {
        let member = &self.members[self.index_of(id)?];
        if member.epoch == epoch { Ok(()) } else { Err(ErrorCode::STALE_MEMBER_EPOCH) }
    }

    pub fn heartbeat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
        topics: &BTreeMap<String, Topic>,
        context: &Context,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        let (id, member_epoch) = (request.member_id, request.member_epoch);
        if member_epoch < 0 {
            self.members.retain(|member| member.id != id);
        }
        match member_epoch {
            ..0 => {
                return Ok(ConsumerGroupHeartbeatResponse {
                    member_id: Some(id),
                    member_epoch,
                    ..Default::default()
                });
            }
            // A member that is still known has its epoch checked, even if it rejoins with epoch 0.
            0 if self.index_of(&id).is_err() => {
                self.add(&id, request.rebalance_timeout_ms, context)
            }
            _ => {}
        }
        let index = self.index_of(&id)?;
        let flatten = |topic: PartitionsById| {
            topic.partitions.into_iter().map(move |number| (topic.topic_id, number))
        };
        let owned = request
            .topic_partitions
            .map(|topics| Partitions::from_iter(topics.into_iter().flat_map(flatten)));
        let member = &mut self.members[index];
        // The answer that brought the new epoch may have been lost.
        let may_lag = member_epoch == member.previous_epoch
            && owned.as_ref().is_some_and(|it| it.is_subset(&member.assigned));
        if member_epoch != member.epoch && !may_lag {
            return Err(ErrorCode::FENCED_MEMBER_EPOCH);
        }
        member.heard_at = context.now;
        member.revoking.take_if(|(revoking, _)| {
            owned.as_ref().is_some_and(|owned| owned.is_disjoint(revoking))
        });
        if let Some(names) = request.subscribed_topic_names {
            member.topics = names;
        }
        self.retarget(topics);
        self.reconcile(index, context.now);

        let member = &self.members[index];
        let topic_partitions = by_id(&member.assigned)
            .map(|(topic_id, partitions)| PartitionsById { topic_id, partitions });
        Ok(ConsumerGroupHeartbeatResponse {
            member_id: Some(id),
            member_epoch: member.epoch,
            heartbeat_interval_ms: HEARTBEAT_INTERVAL_MS,
            assignment: Some(AssignmentById { topic_partitions: topic_partitions.collect() }),
            ..Default::default()
        })
    }

    pub fn describe(&self, topics: &BTreeMap<String, Topic>) -> ConsumerGroup {
        let name = |id| {
            topics
                .iter()
                .find(|(_, topic)| topic.id == id)
                .map(|(name, _)| name.clone())
                .unwrap_or_default()
        };
        let list =
            |partitions| {
                let described = by_id(partitions).map(|(topic_id, partitions)| {
                    DescribedPartitions { topic_id, topic_name: name(topic_id), partitions }
                });
                DescribedAssignment { topic_partitions: described.collect() }
            };
        let members = self.members.iter().map(|member| ConsumerGroupMember {
            member_id: member.id.clone(),
            member_epoch: member.epoch,
            client_id: member.client_id.clone(),
            client_host: "/127.0.0.1".into(),
            assignment: list(&member.assigned),
            target_assignment: list(&member.target),
            ..Default::default()
        });
        let is_stable =
            self.members.iter().all(|it| it.epoch == self.epoch && it.assigned == it.target);
        let group_state = if is_stable { "Stable" } else { "Reconciling" }.into();
        ConsumerGroup {
            group_state,
            group_epoch: self.epoch,
            members: members.collect(),
            ..Default::default()
        }
    }

    fn index_of(&self, id: &str) -> Result<usize, ErrorCode> {
        self.members.iter().position(|member| member.id == id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    fn add(&mut self, id: &str, rebalance_timeout_ms: i32, context: &Context) {
        self.epoch += 1;
        let (topics, target, assigned) = Default::default();
        let (id, client_id, heard_at) = (id.into(), context.client_id.clone(), context.now);
        self.members.push(Member {
            id,
            client_id,
            topics,
            epoch: 0,
            previous_epoch: 0,
            target,
            assigned,
            revoking: None,
            rebalance_timeout_ms,
            heard_at,
        });
    }

    fn retarget(&mut self, topics: &BTreeMap<String, Topic>) {
        let mut targets = vec![Partitions::new(); self.members.len()];
        for (name, topic) in topics {
            let readers = Vec::from_iter(
                (0..targets.len()).filter(|it| self.members[*it].topics.contains(name)),
            );
            for (number, reader) in (0..topic.logs.len() as i32).zip(readers.into_iter().cycle()) {
                targets[reader].insert((topic.id, number));
            }
        }
        self.epoch += i32::from(!self.members.iter().map(|member| &member.target).eq(&targets));
        self.members.iter_mut().zip(targets).for_each(|(member, target)| member.target = target);
    }

    /// Moves a member towards its target assignment. The member first revokes its surplus
    /// partitions. Only then does it get the new epoch, and the target partitions that no other
    /// member still holds.
    fn reconcile(&mut self, index: usize, now: Instant) {
        let holdings = self
            .members
            .iter()
            .flat_map(|it| it.assigned.iter().chain(it.revoking.iter().flat_map(|it| &it.0)));
        let taken: Partitions = holdings.copied().collect();
        let member = &mut self.members[index];
        if member.revoking.is_some() {
            return;
        }
        let surplus = &member.assigned - &member.target;
        if surplus.is_empty() {
            member.assigned.extend(&member.target - &taken);
            if member.epoch != self.epoch {
                (member.previous_epoch, member.epoch) = (member.epoch, self.epoch);
            }
        } else {
            member.assigned = &member.assigned - &surplus;
            member.revoking = Some((surplus, after(now, member.rebalance_timeout_ms)));
        }
    }
}

fn by_id(partitions: &Partitions) -> impl Iterator<Item = (TopicId, Vec<i32>)> + use<> {
    let mut topics: BTreeMap<_, Vec<_>> = BTreeMap::new();
    partitions.iter().for_each(|(id, number)| topics.entry(*id).or_default().push(*number));
    topics.into_iter()
}
