//! A sink that writes each row to the topic that a column names, through one producer.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow_array::{Array, RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use futures_util::future::{BoxFuture, join_all};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::readings::read_producer;
use crate::batch::as_views;
use crate::cluster::TopicName;
use crate::config::FromNode;
use crate::pipeline::{Flush, Metrics, Sink};
use crate::producer::Producer;
use crate::sync::lock;
use crate::{Ack, AckGuard, Error, KafkaOutput, OutputConfig, Result};

/// How soon the task hears of a failed delivery while its source is idle.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// Makes sure that a topic exists, before its first row is written.
pub type ProvideTopic = Arc<dyn Fn(String) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub struct TopicRouter {
    config: OutputConfig,
    topic_field: String,
    provide_topic: Option<ProvideTopic>,
    skips_bad_records: bool,
    metrics: Metrics,
    /// One for each topic, as each has its own schema subjects. All share the first one's producer.
    outputs: HashMap<String, KafkaOutput>,
    /// A delivery that fails gives its ack back, so that the task hears of the cause first.
    deliveries: JoinSet<Result<(), (Error, AckGuard)>>,
    checked_at: Instant,
    /// Since when it has been trying to reach Kafka for a new topic.
    connecting_since: Arc<Mutex<Option<Instant>>>,
}

impl TopicRouter {
    /// `config` must have a `topic_field`. It connects at its first row.
    pub fn new(mut config: OutputConfig, metrics: &Metrics) -> Self {
        let connecting_since = Arc::<Mutex<Option<Instant>>>::default();
        let shared = connecting_since.clone();
        metrics.probe(move |readings| {
            if let Some(since) = *lock(&shared) {
                readings.outage(since);
            }
        });
        Self {
            topic_field: config.topic_field.take().unwrap_or_default(),
            config,
            provide_topic: None,
            skips_bad_records: false,
            metrics: metrics.clone(),
            outputs: HashMap::new(),
            deliveries: JoinSet::new(),
            checked_at: Instant::now(),
            connecting_since,
        }
    }

    pub fn with_topic_provider(self, provide_topic: ProvideTopic) -> Self {
        Self { provide_topic: Some(provide_topic), ..self }
    }

    /// Has rows that are too large, refused or unfit for their schema logged and left out.
    pub fn skipping_bad_records(self, skips_bad_records: bool) -> Self {
        Self { skips_bad_records, ..self }
    }

    async fn connect(&mut self, topic: &str) -> Result<()> {
        if let Some(provide_topic) = &self.provide_topic {
            provide_topic(topic.into()).await?;
        }
        let config = OutputConfig { topic: topic.into(), ..self.config.clone() };
        let output = match self.outputs.values().next() {
            Some(first) => first.sibling(config).await?,
            None => {
                let output = KafkaOutput::connect(config).await?;
                let producer = output.client.producer.clone();
                self.metrics.probe(move |readings| producer.with(|it| read_producer(it, readings)));
                output
            }
        };
        self.outputs.insert(topic.into(), output);
        Ok(())
    }

    /// Gives the first failure among the deliveries that have ended.
    fn check(&mut self) -> Result<()> {
        self.checked_at = Instant::now();
        while let Some(ended) = self.deliveries.try_join_next() {
            ended.map_err(Error::transient)?.map_err(|(error, _)| error)?;
        }
        Ok(())
    }
}

impl Sink for TopicRouter {
    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        let (guard, mut deliveries) = (AckGuard::new(ack), Vec::new());
        self.check()?;
        for (topic, rows) in split_by_topic(batch, &self.topic_field)? {
            if !self.outputs.contains_key(&topic) {
                *lock(&self.connecting_since) = Some(Instant::now());
                let outcome = self.connect(&topic).await;
                if !matches!(outcome, Err(Error::Connection { .. })) {
                    *lock(&self.connecting_since) = None;
                }
                outcome?;
            }
            deliveries.push(self.outputs[&topic].send_batch(&rows).await?);
            self.metrics.note_topic(&topic);
        }
        let skips_bad_records = self.skips_bad_records;
        let settle = async move {
            for error in join_all(deliveries).await.into_iter().filter_map(Result::err) {
                if !(skips_bad_records && error.is_bad_record()) {
                    return Err((error, guard));
                }
                tracing::warn!("{error}; they are skipped");
            }
            guard.ack();
            Ok(())
        };
        self.deliveries.spawn(settle.in_current_span());
        Ok(())
    }

    async fn flush_for(&mut self, reason: Flush) -> Result<()> {
        if reason == Flush::Due {
            return self.check();
        }
        if let Some(output) = self.outputs.values().next() {
            output.client.producer.with(Producer::flush);
        }
        while let Some(ended) = self.deliveries.join_next().await {
            ended.map_err(Error::transient)?.map_err(|(error, _)| error)?;
        }
        Ok(())
    }

    fn next_deadline(&self, _: Option<Instant>) -> Option<Instant> {
        (!self.deliveries.is_empty()).then(|| self.checked_at + CHECK_INTERVAL)
    }
}

/// Gives each topic's rows in their order, without the column that names the topics.
fn split_by_topic(mut batch: RecordBatch, column: &str) -> Result<Vec<(String, RecordBatch)>> {
    let unwritable = |cause| Error::Unwritable { cause };
    let names = batch.schema_ref().index_of(column).ok().map(|index| batch.remove_column(index));
    let names = names.as_ref().and_then(as_views).ok_or_else(|| {
        unwritable(format!("there is no text column {column:?} that names each row's topic"))
    })?;
    if names.null_count() > 0 {
        return Err(unwritable(format!("a row has a null in {column:?}, and so no topic")));
    }
    let mut rows_by_topic = BTreeMap::<&[u8], Vec<u32>>::new();
    for row in 0..names.len() {
        rows_by_topic.entry(names.value(row)).or_default().push(row as u32);
    }
    let part = |(name, rows): (&[u8], Vec<u32>)| {
        let TopicName(topic) = TopicName::from_text(&String::from_utf8_lossy(name))
            .map_err(|why| unwritable(format!("the topic {why}")))?;
        if rows.len() == batch.num_rows() {
            return Ok((topic, batch.clone()));
        }
        Ok((topic, take_record_batch(&batch, &UInt32Array::from(rows))?))
    };
    rows_by_topic.into_iter().map(part).collect()
}
