//! Looking at topics and groups without reading or changing anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::cluster::{
    Cluster, ClusterConfig, Isolation, Landmark, MemberInfo, Metadata, at_startup,
};
use crate::error::{Error, Result};
use crate::partition::TopicPartition;

/// Lists topics and groups, with their offsets. Each call gives up after about 12 seconds.
pub struct Inspector {
    cluster: Cluster,
}

/// A topic and its partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TopicInfo {
    /// The topic's name.
    pub name: String,
    /// Whether Kafka keeps it for its own use.
    pub is_internal: bool,
    /// Its partitions, in order.
    pub partitions: Vec<PartitionInfo>,
}

/// Where a partition lives, and which offsets it holds. Without a leader, those are unknown.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionInfo {
    /// The partition's number.
    pub partition: i32,
    /// The leader's broker id.
    pub leader: Option<i32>,
    /// The brokers that hold it.
    pub replicas: Vec<i32>,
    /// Those of them that are in sync.
    pub in_sync: Vec<i32>,
    /// The oldest offset.
    pub start: Option<i64>,
    /// The offset after the newest record.
    pub end: Option<i64>,
}

/// A consumer group.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupInfo {
    /// The group's name.
    pub name: String,
    /// Its state as the coordinator names it, such as `Stable` or `Empty`.
    pub state: String,
    /// Its members.
    pub members: Vec<MemberInfo>,
    /// Each partition that is committed or assigned, in order.
    pub offsets: Vec<GroupOffset>,
}

/// How far a group has come in one partition.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct GroupOffset {
    /// The partition.
    pub partition: TopicPartition,
    /// The committed offset.
    pub committed: Option<i64>,
    /// The offset after the newest record.
    pub end: Option<i64>,
}

impl GroupOffset {
    /// How many offsets lie between the commit and the end.
    pub fn lag(&self) -> Option<u64> {
        Some(self.end?.saturating_sub(self.committed?).try_into().unwrap_or(0))
    }
}

impl Inspector {
    /// Connects to nothing until it is asked something.
    pub fn new(config: ClusterConfig) -> Self {
        Self { cluster: Cluster::new(config) }
    }

    /// Describes the named topics, or all if there are no names.
    pub async fn topics(&self, names: &[String]) -> Result<Vec<TopicInfo>> {
        at_startup(|| self.try_topics(names)).await
    }

    /// Describes the named consumer groups, or all if there are no names.
    pub async fn groups(&self, names: &[String]) -> Result<Vec<GroupInfo>> {
        let mut groups = Vec::new();
        for name in names {
            let group = at_startup(|| self.try_group(name)).await?;
            groups.push(group.ok_or_else(|| Error::UnknownGroup { group: name.clone() })?);
        }
        if names.is_empty() {
            for name in at_startup(|| self.cluster.list_groups()).await? {
                groups.extend(at_startup(|| self.try_group(&name)).await?);
            }
        }
        Ok(groups)
    }

    async fn try_topics(&self, names: &[String]) -> Result<Vec<TopicInfo>> {
        let metadata = self.cluster.metadata(Some(names).filter(|it| !it.is_empty())).await?;
        metadata.check()?;
        let starts = self.offsets(&metadata, Landmark::Earliest).await?;
        let ends = self.offsets(&metadata, Landmark::Latest).await?;
        let topics = metadata.topics.into_iter().map(|(name, topic)| {
            let partitions = (0..).zip(topic.partitions).map(|(partition, placement)| {
                let at = TopicPartition::new(name.clone(), partition);
                PartitionInfo {
                    partition,
                    leader: placement.leader.map(|leader| leader.0),
                    replicas: placement.replicas,
                    in_sync: placement.in_sync,
                    start: starts.get(&at).copied(),
                    end: ends.get(&at).copied(),
                }
            });
            TopicInfo {
                name: name.to_string(),
                is_internal: topic.is_internal,
                partitions: partitions.collect(),
            }
        });
        Ok(topics.collect())
    }

    async fn try_group(&self, name: &str) -> Result<Option<GroupInfo>> {
        let group = self.cluster.describe_group(name).await?;
        if !group.exists() {
            return Ok(None);
        }
        let committed = self.cluster.committed(name).await?;
        let assigned = group.members.iter().flat_map(|member| &member.partitions);
        let partitions: BTreeSet<_> = committed.keys().chain(assigned).collect();
        let topics: BTreeSet<_> = partitions.iter().map(|at| at.topic().to_owned()).collect();
        let metadata = self.cluster.metadata(Some(&Vec::from_iter(topics))).await?;
        let ends = self.offsets(&metadata, Landmark::Latest).await?;

        let offsets = partitions.into_iter().map(|at| GroupOffset {
            partition: at.clone(),
            committed: committed.get(at).copied(),
            end: ends.get(at).copied(),
        });
        let offsets = offsets.collect();
        Ok(Some(GroupInfo {
            name: name.into(),
            state: group.state,
            members: group.members,
            offsets,
        }))
    }

    /// Leaves out partitions without a leader: a listing is wanted most when some have none.
    async fn offsets(
        &self,
        metadata: &Metadata,
        landmark: Landmark,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let has_leader =
            |at: &TopicPartition| metadata.placement(at).is_some_and(|it| it.leader.is_some());
        let led: Vec<_> = metadata.partitions().filter(has_leader).collect();
        self.cluster.list_offsets(metadata, &led, landmark, Isolation::ReadUncommitted).await
    }
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Inspector").field(&self.cluster.config).finish()
    }
}
