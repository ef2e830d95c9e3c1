//! `on_error`: what becomes of a record that cannot be decoded.

use std::sync::Arc;

use tokio::time::Instant;

use super::Ack;
use crate::batch::Raw;
use crate::cluster::{ClusterConfig, TopicName};
use crate::config::{Node, Section, named_values};
use crate::consumer::Topics;
use crate::error::{Error, Result};
use crate::partition::TopicPartition;
use crate::producer::{self, Appender, Client, Delivery};
use crate::wire::records::{NewRecord, now_millis};

/// How many bad records of one batch get a warning of their own.
const WARNINGS: usize = 10;

/// What becomes of a record that cannot be decoded. Its neighbours are delivered in any case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Its partition stops before it, with [`Error::BadRecord`].
    #[default]
    Fail,
    /// It is logged, counted and left out.
    Skip,
    /// Likewise, once `dead_letter_topic` has it.
    DeadLetter,
}

named_values!(OnError { Fail = "fail", Skip = "skip", DeadLetter = "dead_letter" });

#[derive(Debug, Clone)]
pub struct RejectSettings {
    action: OnError,
    topic: Option<String>,
}

pub struct Reject {
    pub partition: TopicPartition,
    pub offset: i64,
    /// In the batch as it was fetched.
    pub row: usize,
    pub cause: String,
}

pub enum Rejects {
    Fail,
    Skip,
    DeadLetter { client: Client, topic: String },
}

impl RejectSettings {
    pub fn read(section: &mut Section<'_>, topics: &Topics) -> Self {
        let action = section.get("on_error").unwrap_or_default();
        let topic = section.get("dead_letter_topic").map(|TopicName(name)| name);
        match (action == OnError::DeadLetter, &topic) {
            (true, None) if !section.has("dead_letter_topic") => {
                section.reject("on_error", "needs `dead_letter_topic`")
            }
            (false, Some(_)) => {
                section.reject("dead_letter_topic", "needs `on_error: dead_letter`")
            }
            (_, Some(topic)) if topics.overlaps(&Topics::Named(vec![topic.clone()])) => {
                section.reject(
                    "dead_letter_topic",
                    "is among the topics that are read, so its records would go round for ever",
                );
            }
            _ => {}
        }
        Self { action, topic }
    }
}

impl Rejects {
    pub async fn connect(settings: &RejectSettings, cluster: &ClusterConfig) -> Result<Self> {
        let Some(topic) = settings.topic.clone() else {
            return Ok(if settings.action == OnError::Skip { Self::Skip } else { Self::Fail });
        };
        let defaults = Section::read(&Node::default(), producer::Settings::read)?;
        let client = Box::pin(Client::connect(cluster.clone(), Arc::new(defaults), &topic)).await?;
        Ok(Self::DeadLetter { client, topic })
    }

    /// Whether a partition's later records must wait.
    pub fn stops(&self) -> bool {
        matches!(self, Self::Fail)
    }

    /// Once this has succeeded, their offsets may be committed.
    pub async fn dispose(&self, rejects: &[Reject], raw: &Raw) -> Result<()> {
        let (Self::DeadLetter { client, topic }, [first, ..]) = (self, rejects) else {
            return Ok(());
        };
        let (delivery, receipt) = Delivery::of_rows(rejects.len(), &Arc::default());
        let fill = |appender: &mut Appender<'_>| {
            rejects.iter().enumerate().for_each(|(index, it)| it.append(index, raw, appender))
        };
        client.producer.wait_for(|producer| producer.append(topic, &receipt, fill)).await?;
        drop(receipt);
        client.flush().await?;
        delivery.await.map_err(|error| {
            let (reject, cause) = match error {
                Error::RowsNotWritten { mut failures } => {
                    (&rejects[failures[0].rows[0]], failures.swap_remove(0).cause)
                }
                other => (first, other),
            };
            Error::DeadLetterFailed {
                partition: reject.partition.clone(),
                offset: reject.offset,
                cause: cause.into(),
            }
        })
    }

    /// `withheld` counts the rows that were fetched and are not delivered.
    pub fn report(&self, rejects: Vec<Reject>, withheld: usize, ack: &Ack) {
        let count = rejects.len() as u64;
        let errors = rejects.into_iter().map(|Reject { partition, offset, cause, .. }| {
            Error::BadRecord { partition, offset, cause }
        });
        let Some(consumer) = ack.consumer() else { return };
        let (skipped, dead_lettered, fate) = match self {
            Self::Fail => (0, 0, ""),
            Self::Skip => (count, 0, "skipped"),
            Self::DeadLetter { .. } => (0, count, "sent to the dead-letter topic"),
        };
        consumer.with(|consumer| consumer.count_rejects(withheld as u64, skipped, dead_lettered));
        if self.stops() {
            return errors
                .for_each(|error| consumer.with(|consumer| consumer.halt(error, Instant::now())));
        }
        errors.take(WARNINGS).for_each(|error| tracing::warn!("{error}; it is {fate}"));
        if count > WARNINGS as u64 {
            tracing::warn!("{} more records are {fate}", count - WARNINGS as u64);
        }
    }
}

impl Reject {
    /// It is stamped anew, so that retention counts from now.
    fn append(&self, index: usize, raw: &Raw, appender: &mut Appender<'_>) {
        let context = [
            ("kafletch.error.cause", self.cause.clone()),
            ("kafletch.error.topic", self.partition.topic().into()),
            ("kafletch.error.partition", self.partition.partition.to_string()),
            ("kafletch.error.offset", self.offset.to_string()),
            ("kafletch.error.timestamp", raw.timestamp(self.row).to_string()),
        ];
        let ours = context.iter().map(|(key, value)| (key.as_bytes(), Some(value.as_bytes())));
        let headers = Vec::from_iter(raw.headers(self.row).chain(ours));
        let (key, value) = (raw.key(self.row), raw.value(self.row));
        appender.push(
            index,
            None,
            &NewRecord { timestamp: now_millis(), key, value, headers: &headers },
        );
    }
}
