//! The group coordinator, which stores committed offsets and routes each member to its protocol.

use std::collections::BTreeMap;

use super::classic::Classic;
use super::incremental::Incremental;
use super::{Context, Model, PendingRequest, code_of};
use crate::partition::{TopicPartition, numbers_by_topic};
use crate::testing::api::Answer;
use crate::wire::ErrorCode;
use crate::wire::messages::*;

/// A consumer group. Only one of the two protocols has members at a time.
#[derive(Default)]
pub struct Group {
    pub classic: Classic,
    pub incremental: Incremental,
    pub commits: BTreeMap<TopicPartition, OffsetCommitPartition>,
}

impl Group {
    fn admit_commit(&self, request: &OffsetCommitRequest) -> Result<(), ErrorCode> {
        let (member, generation) = (&request.member_id, request.generation_id_or_member_epoch);
        match (self.classic.is_empty(), self.incremental.is_empty()) {
            (true, true) if generation < 0 => Ok(()),
            (_, true) => {
                self.classic.admit_commit(member, request.group_instance_id.as_ref(), generation)
            }
            (_, false) => self.incremental.admit_commit(member, generation),
        }
    }
}

impl Model {
    pub fn committed(&self, group: &str, at: &TopicPartition) -> Option<i64> {
        Some(self.groups.get(group)?.commits.get(at)?.committed_offset)
    }

    fn coordinate(&self, context: &Context) -> Result<(), ErrorCode> {
        context.check()?;
        if context.node == self.coordinator { Ok(()) } else { Err(ErrorCode::NOT_COORDINATOR) }
    }

    fn group(&mut self, name: &str, context: &Context) -> Result<&mut Group, ErrorCode> {
        self.coordinate(context)?;
        Ok(self.groups.entry(name.into()).or_default())
    }

    pub(super) fn find_coordinator(&self, context: &Context) -> FindCoordinatorResponse {
        let (node_id, port) = (self.coordinator, self.ports[self.coordinator as usize].into());
        FindCoordinatorResponse {
            error_code: context.refusal,
            node_id,
            host: "127.0.0.1".into(),
            port,
            ..Default::default()
        }
    }

    pub(super) fn join(&mut self, request: JoinGroupRequest, context: &Context) -> PendingRequest {
        let name = request.group_id.clone();
        let outcome =
            self.group(&name, context).and_then(|group| match group.incremental.is_empty() {
                true => group.classic.join(request, context),
                false => Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
            });
        match outcome {
            Ok(member) => PendingRequest::Join { group: name, member },
            Err(error_code) => {
                Answer::JoinGroup(JoinGroupResponse { error_code, ..Default::default() }).into()
            }
        }
    }

    pub(super) fn sync(&mut self, request: SyncGroupRequest, context: &Context) -> PendingRequest {
        match self
            .group(&request.group_id, context)
            .and_then(|group| group.classic.sync(&request, context.now))
        {
            Ok(()) => PendingRequest::Sync {
                group: request.group_id,
                member: request.member_id,
                generation: request.generation_id,
            },
            Err(error_code) => {
                Answer::SyncGroup(SyncGroupResponse { error_code, ..Default::default() }).into()
            }
        }
    }

    pub(super) fn heartbeat(
        &mut self,
        request: &HeartbeatRequest,
        context: &Context,
    ) -> HeartbeatResponse {
        let outcome = self
            .group(&request.group_id, context)
            .and_then(|it| it.classic.heartbeat(request, context.now));
        HeartbeatResponse { error_code: code_of(&outcome), throttle_time_ms: 0 }
    }

    pub(super) fn leave(
        &mut self,
        request: LeaveGroupRequest,
        context: &Context,
    ) -> LeaveGroupResponse {
        let leaving =
            request.members.into_iter().map(|member| member.member_id).chain([request.member_id]);
        let outcome = self
            .group(&request.group_id, context)
            .map(|it| leaving.for_each(|id| it.classic.remove(&id, context.now)));
        LeaveGroupResponse { error_code: code_of(&outcome), ..Default::default() }
    }

    pub(super) fn consumer_heartbeat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
        context: &Context,
    ) -> ConsumerGroupHeartbeatResponse {
        let outcome = self.coordinate(context).and_then(|()| {
            let group = self.groups.entry(request.group_id.clone()).or_default();
            match group.classic.is_empty() {
                true => group.incremental.heartbeat(request, &self.topics, context),
                false => Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
            }
        });
        outcome.unwrap_or_else(|error_code| ConsumerGroupHeartbeatResponse {
            error_code,
            ..Default::default()
        })
    }

    pub(super) fn commit(
        &mut self,
        request: OffsetCommitRequest,
        context: &Context,
    ) -> OffsetCommitResponse {
        let admission =
            self.group(&request.group_id, context).and_then(|group| group.admit_commit(&request));
        let mut store = |topic: &OffsetCommitTopic, commit: &OffsetCommitPartition| {
            let outcome = admission.and_then(|()| {
                let at = self.resolve(&topic.name, topic.topic_id, commit.partition_index)?;
                Ok(self.group(&request.group_id, context)?.commits.insert(at, commit.clone()))
            });
            CommitPartitionResult {
                partition_index: commit.partition_index,
                error_code: code_of(&outcome),
            }
        };
        let topics = request.topics.iter().map(|topic| CommitTopicResult {
            name: topic.name.clone(),
            topic_id: topic.topic_id,
            partitions: topic.partitions.iter().map(|commit| store(topic, commit)).collect(),
        });
        OffsetCommitResponse { topics: topics.collect(), throttle_time_ms: 0 }
    }

    /// Answers OffsetFetch, filling in both the layout before version 8 and the one from version 8
    /// on.
    pub(super) fn commits(
        &self,
        request: OffsetFetchRequest,
        context: &Context,
    ) -> OffsetFetchResponse {
        let error_code = code_of(&self.coordinate(context));
        let answer = |group_id: String, topics| {
            let topics = if error_code == ErrorCode::NONE {
                self.commits_of(&group_id, topics)
            } else {
                Vec::new()
            };
            CommittedGroup { group_id, topics, error_code }
        };
        OffsetFetchResponse {
            topics: answer(request.group_id, request.topics).topics,
            groups: request
                .groups
                .into_iter()
                .map(|group| answer(group.group_id, group.topics))
                .collect(),
            error_code,
            throttle_time_ms: 0,
        }
    }

    fn commits_of(
        &self,
        group: &str,
        topics: Option<Vec<OffsetFetchTopic>>,
    ) -> Vec<CommittedTopic> {
        let commits = self.groups.get(group).map(|group| &group.commits);
        let all = numbers_by_topic(commits.into_iter().flat_map(BTreeMap::keys));
        let topics = topics.unwrap_or_else(|| {
            all.map(|(name, partition_indexes)| OffsetFetchTopic {
                name: name.into(),
                partition_indexes,
            })
            .collect()
        });
        let find = |name: &str, partition_index| match commits
            .and_then(|it| it.get(&TopicPartition::new(name, partition_index)))
        {
            Some(commit) => CommittedPartition {
                partition_index,
                committed_offset: commit.committed_offset,
                committed_leader_epoch: commit.committed_leader_epoch,
                metadata: commit.committed_metadata.clone(),
                error_code: ErrorCode::NONE,
            },
            None => CommittedPartition { partition_index, ..Default::default() },
        };
        let answer = |OffsetFetchTopic { name, partition_indexes }| CommittedTopic {
            partitions: partition_indexes.into_iter().map(|number| find(&name, number)).collect(),
            name,
        };
        topics.into_iter().map(answer).collect()
    }

    pub(super) fn list_groups(&self, context: &Context) -> ListGroupsResponse {
        let listed = |name: &String| ListedGroup {
            group_id: name.clone(),
            protocol_type: CONSUMER_PROTOCOL.into(),
            ..Default::default()
        };
        let groups =
            self.groups.keys().filter(|_| self.coordinate(context).is_ok()).map(listed).collect();
        ListGroupsResponse { error_code: context.refusal, groups, throttle_time_ms: 0 }
    }

    pub(super) fn describe_classic(
        &self,
        request: DescribeGroupsRequest,
        context: &Context,
    ) -> DescribeGroupsResponse {
        let describe = |group_id: String| {
            let group = self.groups.get(&group_id).filter(|group| group.incremental.is_empty());
            let dead = || ClassicGroup { group_state: "Dead".into(), ..Default::default() };
            let description = group.map_or_else(dead, |group| group.classic.describe());
            ClassicGroup { error_code: code_of(&self.coordinate(context)), group_id, ..description }
        };
        DescribeGroupsResponse {
            groups: request.groups.into_iter().map(describe).collect(),
            throttle_time_ms: 0,
        }
    }

    pub(super) fn describe_incremental(
        &self,
        request: ConsumerGroupDescribeRequest,
        context: &Context,
    ) -> ConsumerGroupDescribeResponse {
        let describe = |group_id: String| {
            let group = self.groups.get(&group_id).filter(|group| !group.incremental.is_empty());
            let group = self.coordinate(context).and(group.ok_or(ErrorCode::GROUP_ID_NOT_FOUND));
            let description = group.map(|group| group.incremental.describe(&self.topics));
            ConsumerGroup {
                error_code: code_of(&description),
                group_id,
                ..description.unwrap_or_default()
            }
        };
        ConsumerGroupDescribeResponse {
            groups: request.group_ids.into_iter().map(describe).collect(),
            throttle_time_ms: 0,
        }
    }
}
