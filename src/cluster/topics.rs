//! Finding and creating topics, and reading their settings.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{BrokerId, Cluster, Lane, Metadata, at_startup};
use crate::error::{Error, Result};
use crate::wire::ErrorCode;
use crate::wire::messages::*;

const TOPIC_RESOURCE: i8 = 2;

/// How long a topic may take to reach every broker after it was created.
const NEW_TOPIC_GRACE: Duration = Duration::from_secs(2);

/// Retries a metadata lookup as `at_startup` does. It also retries an unknown topic for a short
/// time, in case the topic was just created.
pub async fn find_topics<F>(mut look_up: impl FnMut() -> F) -> Result<Metadata>
where
    F: Future<Output = Result<Metadata>>,
{
    let give_up_at = Instant::now() + NEW_TOPIC_GRACE;
    loop {
        match at_startup(&mut look_up).await {
            Err(Error::UnknownTopic { .. }) if Instant::now() < give_up_at => {
                sleep(NEW_TOPIC_GRACE / 10).await;
            }
            outcome => return outcome,
        }
    }
}

impl Cluster {
    /// Fetches one topic's metadata. Fails if the broker reports an error for the topic.
    pub async fn topic(&self, name: &str) -> Result<Metadata> {
        let metadata = self.metadata(Some(&[name.into()])).await?;
        metadata.check().map(|()| metadata)
    }

    /// Has the broker create the missing topics, if its `auto.create.topics.enable` is on.
    pub async fn auto_create_topics(&self, names: &[String]) -> Result<()> {
        let topic =
            |name: &String| MetadataRequestTopic { name: name.clone(), ..Default::default() };
        let topics = Some(names.iter().map(topic).collect());
        self.ask(MetadataRequest { topics, allow_auto_topic_creation: true, ..Default::default() })
            .await
            .map(drop)
    }

    pub async fn create_topic(&self, topic: CreatableTopic) -> Result<()> {
        let action = format!("create topic {:?}", topic.name);
        let controller = self.metadata(Some(&[])).await?.controller;
        let controller = controller.ok_or(Error::refused(&action, ErrorCode::NOT_CONTROLLER))?;
        let timeout_ms = self.config.connect_timeout().as_millis() as i32;
        let request = CreateTopicsRequest { topics: vec![topic], timeout_ms, validate_only: false };
        let response = self.ask_broker(controller, Lane::General, request, Duration::ZERO).await?;
        match response.topics.into_iter().next() {
            Some(topic) if topic.error_code == ErrorCode::NONE => Ok(()),
            Some(topic) => Err(Error::refused_as(action, topic.error_code, topic.error_message)),
            None => Err(Error::protocol(controller, "the answer leaves out the topic")),
        }
    }

    /// The largest record batch that the topic accepts, or `None` if that setting cannot be read.
    pub async fn max_message_bytes(&self, broker: BrokerId, topic: &str) -> Option<usize> {
        self.topic_setting(broker, topic, "max.message.bytes").await?.parse().ok()
    }

    /// Reads one setting of a topic with DescribeConfigs. Gives `None` on any failure.
    pub async fn topic_setting(&self, broker: BrokerId, topic: &str, key: &str) -> Option<String> {
        let resource = ConfigResource {
            resource_type: TOPIC_RESOURCE,
            resource_name: topic.into(),
            configuration_keys: Some(vec![key.into()]),
        };
        let request = DescribeConfigsRequest { resources: vec![resource], ..Default::default() };
        let response =
            self.ask_broker(broker, Lane::General, request, Duration::ZERO).await.ok()?;
        let mut configs = response.results.into_iter().flat_map(|result| result.configs);
        configs.find(|config| config.name == key)?.value
    }
}
