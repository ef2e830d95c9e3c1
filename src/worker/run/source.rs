//! A source task on the runtime: its polls on one side, and the topics on the other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use tokio::sync::{Notify, watch};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::WorkerState;
use super::ledger::Ledger;
use super::opening::provide_topic;
use crate::batch::{is_records, names};
use crate::cluster::{Shared, TopicName};
use crate::config::FromNode;
use crate::consumer::Health;
use crate::error::{Error, Result};
use crate::input::{Ack, Event};
use crate::output::{KafkaOutput, OutputConfig};
use crate::producer::Producer;
use crate::runtime::{AnySink, AnySource, Probe, Scope, Task, Watch};
use crate::sync::lock;
use crate::worker::api::{Config, Context, SourceBatch};
use crate::worker::plugin::{AnySourceTask, StartSource};
use crate::worker::settings::SourceClient;
use crate::worker::store::Unit;

/// How long a task waits for those of the plan before, and for its last offsets to be stored.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The least time between two stores of urgent offsets.
const URGENT_INTERVAL: Duration = Duration::from_millis(500);

/// The state that the polling side and the offset-storing side of a source task share.
struct SourceState {
    worker_state: Arc<WorkerState>,
    unit: Unit,
    /// Of the worker in its group, when the task began.
    session: u64,
    ledger: Mutex<Ledger>,
    has_urgent_offsets: Notify,
    data_losses: AtomicU64,
    /// Since when it has been trying to reach Kafka for a new topic.
    connecting_since: Mutex<Option<Instant>>,
    /// That of the batch which passes from one side to the other.
    topic: Mutex<String>,
    failure: watch::Sender<Option<Error>>,
    producers: Mutex<Vec<Arc<Shared<Producer>>>>,
}

struct Polls {
    task: Box<dyn AnySourceTask>,
    state: Arc<SourceState>,
    storing: JoinSet<()>,
}

struct Topics {
    state: Arc<SourceState>,
    client: SourceClient,
    watch: Arc<Watch>,
    outputs: HashMap<String, KafkaOutput>,
    deliveries: JoinSet<()>,
}

pub async fn open(
    worker_state: Arc<WorkerState>,
    context: Context,
    plan: i64,
    (start, client): (StartSource, SourceClient),
    config: Config,
    watch: Arc<Watch>,
) -> Result<Task> {
    // Otherwise a part of the source that the new plan has moved would go on from a stale offset.
    let unit = Unit { connector: context.connector.clone(), task: context.task };
    let session = worker_state.group_view().session;
    worker_state.await_quiet(&unit.connector, plan, TIMEOUT).await;
    worker_state.offsets.store.catch_up().await?;
    let task = start(config, context).await?;

    let (ledger, has_urgent_offsets, data_losses, connecting_since, topic, failure, producers) =
        Default::default();
    let (state, mut storing) = (
        Arc::new(SourceState {
            worker_state,
            unit,
            session,
            ledger,
            has_urgent_offsets,
            data_losses,
            connecting_since,
            topic,
            failure,
            producers,
        }),
        JoinSet::new(),
    );
    storing.spawn(state.clone().keep_storing().in_current_span());
    let topics = Topics {
        state: state.clone(),
        client,
        watch,
        outputs: HashMap::new(),
        deliveries: JoinSet::new(),
    };
    Ok(Task {
        source: Box::new(Polls { task, state, storing }),
        sinks: vec![Box::new(topics)],
        probe: None,
    })
}

impl SourceState {
    async fn keep_storing(self: Arc<Self>) {
        loop {
            let is_urgent = timeout(
                self.worker_state.settings.flush_interval,
                self.has_urgent_offsets.notified(),
            )
            .await
            .is_ok();
            let awaits_more = lock(&self.ledger).awaits_urgent();
            if let Err(error) = self.store().await {
                tracing::warn!("offsets are not stored yet: {error}");
            }
            if awaits_more {
                self.has_urgent_offsets.notify_one();
            }
            if is_urgent {
                sleep(URGENT_INTERVAL.min(self.worker_state.settings.flush_interval)).await;
            }
        }
    }

    /// Has the offsets given so far stored as soon as Kafka has their records.
    fn request_flush(&self) {
        lock(&self.ledger).request_flush();
        self.has_urgent_offsets.notify_one();
    }

    async fn store(&self) -> Result<()> {
        let offsets = lock(&self.ledger).unstored();
        // Another worker may have gone on from the stored offsets by now, or someone have reset them.
        if !offsets.is_empty() && self.worker_state.group_view().session != self.session {
            self.worker_state.statuses.catch_up().await?;
            if self
                .worker_state
                .statuses
                .read()
                .units
                .get(&self.unit)
                .is_none_or(|it| it.worker != self.worker_state.id())
            {
                return Ok(());
            }
        }
        self.worker_state.offsets.put(&self.unit.connector, &offsets).await?;
        lock(&self.ledger).stored(&offsets);
        Ok(())
    }
}

impl AnySource for Polls {
    /// It is only cancelled at the end, as its sink never asks for a flush.
    fn next_event(&mut self) -> BoxFuture<'_, Result<Option<Event>>> {
        Box::pin(async {
            let mut failure = self.state.failure.subscribe();
            loop {
                let failed = async {
                    failure.wait_for(Option::is_some).await.ok().and_then(|it| it.clone())
                };
                let SourceBatch { rows, offsets, has_urgent_offsets, data_losses } = tokio::select! {
                    biased;
                    Some(error) = failed => return Err(error),
                    batch = self.task.poll() => batch?,
                };
                self.state.data_losses.fetch_add(data_losses, Ordering::Relaxed);
                // A task that always has data would keep its thread from all others.
                yield_now().await;
                let Some((topic, batch)) = rows.filter(|(_, batch)| batch.num_rows() > 0) else {
                    lock(&self.state.ledger).append(offsets);
                    if has_urgent_offsets {
                        self.state.request_flush();
                    }
                    continue;
                };
                if !is_records(names(&batch)) {
                    return Err(Error::Unwritable {
                        cause: format!(
                            "{:?} are not columns of the `records` layout",
                            Vec::from_iter(names(&batch))
                        ),
                    });
                }
                *lock(&self.state.topic) = topic;
                let (number, state) = (lock(&self.state.ledger).send(offsets), self.state.clone());
                if has_urgent_offsets {
                    self.state.request_flush();
                }
                let ack = Ack::from_fn(move |is_acked| {
                    if is_acked {
                        lock(&state.ledger).confirm(number);
                    }
                });
                return Ok(Some(Event::Batch(batch, ack)));
            }
        })
    }

    fn close(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            self.storing.shutdown().await;
            let late = |_| {
                Error::transient(
                    "its last offsets could not be stored in time, so some records will come again",
                )
            };
            timeout(TIMEOUT, self.state.store()).await.map_err(late)?
        })
    }

    fn has_progressed(&self) -> bool {
        lock(&self.state.ledger).has_progressed()
    }
}

impl Topics {
    async fn connect(&mut self, topic: &str) -> Result<()> {
        TopicName::from_text(topic)
            .map_err(|why| Error::Unwritable { cause: format!("the topic {why}") })?;
        provide_topic(&self.state.worker_state, topic, self.client.new_topic(topic)).await?;
        let output = KafkaOutput::connect(OutputConfig {
            topic: topic.into(),
            ..self.client.output.clone()
        })
        .await?;
        lock(&self.state.producers).push(output.client.producer.clone());
        self.outputs.insert(topic.into(), output);
        Ok(())
    }
}

impl AnySink for Topics {
    fn write(&mut self, batch: RecordBatch, ack: Ack) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let topic = std::mem::take(&mut *lock(&self.state.topic));
            if !self.outputs.contains_key(&topic) {
                *lock(&self.state.connecting_since) = Some(Instant::now());
                let outcome = self.connect(&topic).await;
                lock(&self.state.connecting_since)
                    .take_if(|_| !matches!(outcome, Err(Error::Connection { .. })));
                outcome?;
            }
            let delivery = self.outputs[&topic].send_batch(&batch).await?;
            self.watch.note_topic(&topic);
            while self.deliveries.try_join_next().is_some() {}
            let (state, is_tolerant) = (self.state.clone(), self.client.is_tolerant);
            let settle = async move {
                match delivery.await {
                    Ok(()) => ack.ack(),
                    Err(error) if is_tolerant && error.is_bad_record() => {
                        tracing::warn!("{error}; they are skipped");
                        ack.ack();
                    }
                    Err(error) => state.failure.send_modify(|first| _ = first.get_or_insert(error)),
                }
            };
            self.deliveries.spawn(settle.in_current_span());
            Ok(())
        })
    }

    fn flush(&mut self, _: Scope) -> BoxFuture<'_, Result<()>> {
        Box::pin(async {
            self.outputs.values().for_each(|it| _ = it.client.producer.with(Producer::flush));
            while self.deliveries.join_next().await.is_some() {}
            Ok(())
        })
    }

    fn due_at(&self) -> Option<Instant> {
        None
    }

    fn probe(&self) -> Option<Probe> {
        let state = self.state.clone();
        Some(Box::new(move |counters, gauges| {
            counters.data_losses += state.data_losses.load(Ordering::Relaxed);
            gauges.add_health(Health {
                outage_since: *lock(&state.connecting_since),
                ..Health::default()
            });
            lock(&state.producers)
                .iter()
                .for_each(|it| it.with(|it| counters.add_output(it, gauges)));
        }))
    }
}
