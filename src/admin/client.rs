//! The admin client.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{AdminConfig, GroupInfo, GroupOffset, NewTopic, PartitionInfo, TopicInfo};
use crate::cluster::{Cluster, IsolationLevel, Metadata, OffsetSpec, at_startup, find_topics};
use crate::error::{Error, Result};
use crate::partition::TopicPartition;

/// Lists topics and groups with their offsets, and creates topics. Each call gives up after about
/// 12 seconds.
///
/// ```no_run
/// use kafletch::{Admin, AdminConfig, NewTopic};
///
/// # async fn example() -> kafletch::Result<()> {
/// let admin = Admin::new(AdminConfig::builder().brokers(["localhost:9092"]).build()?);
/// admin.create_topic(NewTopic::new("events").with_partitions(6)).await
/// # }
/// ```
pub struct Admin {
    pub(crate) cluster: Cluster,
}

impl Admin {
    /// Makes an admin client. It connects with its first request.
    pub fn new(config: AdminConfig) -> Self {
        Self { cluster: Cluster::new(config.0) }
    }

    /// Describes every topic.
    pub async fn topics(&self) -> Result<Vec<TopicInfo>> {
        at_startup(|| self.try_topics(None)).await
    }

    pub(crate) async fn check_connection(&self) -> Result<()> {
        at_startup(|| self.try_topics(Some(&[]))).await.map(drop)
    }

    /// Describes one topic. It is an error if there is none of that name.
    pub async fn topic(&self, name: &str) -> Result<TopicInfo> {
        let names = [name.to_owned()];
        let topic = at_startup(|| self.try_topics(Some(&names))).await?.pop();
        topic.ok_or_else(|| Error::UnknownTopic { topic: name.into() })
    }

    /// Describes every consumer group.
    pub async fn groups(&self) -> Result<Vec<GroupInfo>> {
        let mut groups = Vec::new();
        for name in at_startup(|| self.cluster.list_groups()).await? {
            groups.extend(at_startup(|| self.try_group(&name)).await?);
        }
        Ok(groups)
    }

    /// Describes one consumer group. It is an error if there is none of that name.
    pub async fn group(&self, name: &str) -> Result<GroupInfo> {
        let group = at_startup(|| self.try_group(name)).await?;
        group.ok_or_else(|| Error::UnknownGroup { group: name.into() })
    }

    /// Creates a topic, and waits until its partitions have leaders. One that exists is refused
    /// with [`ErrorCode::TOPIC_ALREADY_EXISTS`](crate::ErrorCode::TOPIC_ALREADY_EXISTS).
    pub async fn create_topic(&self, topic: NewTopic) -> Result<()> {
        topic.check()?;
        at_startup(|| self.cluster.create_topic(topic.0.clone())).await?;
        let served = || async {
            let metadata = self.cluster.topic(&topic.0.name).await?;
            let (all, isolation) =
                (Vec::from_iter(metadata.partitions()), IsolationLevel::default());
            self.cluster.list_offsets(&metadata, &all, OffsetSpec::Latest, isolation).await?;
            Ok(metadata)
        };
        // The topic exists by now, but the caller may lack the permission to describe it.
        _ = find_topics(served).await.inspect_err(|error| tracing::debug!("{error}"));
        Ok(())
    }

    /// Creates a topic, and succeeds also if the topic already exists.
    pub(crate) async fn ensure_topic(&self, topic: NewTopic) -> Result<()> {
        match self.create_topic(topic).await {
            Err(error) if error.code() == Some(crate::ErrorCode::TOPIC_ALREADY_EXISTS) => Ok(()),
            outcome => outcome,
        }
    }

    async fn try_topics(&self, names: Option<&[String]>) -> Result<Vec<TopicInfo>> {
        let metadata = self.cluster.metadata(names).await?;
        metadata.check()?;
        let starts = self.offsets(&metadata, OffsetSpec::Earliest).await?;
        let ends = self.offsets(&metadata, OffsetSpec::Latest).await?;
        let topics = metadata.topics.into_iter().map(|(name, topic)| {
            let partitions = (0..).zip(topic.partitions).map(|(partition, placement)| {
                let at = TopicPartition::new(name.clone(), partition);
                PartitionInfo {
                    partition,
                    leader: placement.leader.map(|leader| leader.0),
                    replicas: placement.replicas,
                    in_sync: placement.in_sync,
                    log_start: starts.get(&at).copied(),
                    log_end: ends.get(&at).copied(),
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
        let ends = self.offsets(&metadata, OffsetSpec::Latest).await?;

        let offsets = partitions.into_iter().map(|at| GroupOffset {
            partition: at.clone(),
            committed: committed.get(at).copied(),
            log_end: ends.get(at).copied(),
        });
        let offsets = offsets.collect();
        Ok(Some(GroupInfo {
            name: name.into(),
            state: group.state,
            members: group.members,
            offsets,
        }))
    }

    /// Lists offsets, skipping partitions without a leader: a listing is needed most during such an
    /// outage.
    async fn offsets(
        &self,
        metadata: &Metadata,
        spec: OffsetSpec,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let has_leader =
            |at: &TopicPartition| metadata.placement(at).is_some_and(|it| it.leader.is_some());
        let led: Vec<_> = metadata.partitions().filter(has_leader).collect();
        self.cluster.list_offsets(metadata, &led, spec, IsolationLevel::ReadUncommitted).await
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admin").field(&self.cluster.config).finish()
    }
}
