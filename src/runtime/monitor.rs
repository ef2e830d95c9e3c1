//! What the tasks are doing, for those who watch from outside.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use crate::consumer::{FAILURE_GRACE, Health};
use crate::error::Error;
use crate::producer::Producer;
use crate::sync::lock;

/// Shows a pipeline's tasks while it runs, and afterwards. Cheap to clone.
#[derive(Clone, Default)]
pub struct Monitor(Arc<Mutex<Vec<Arc<Watch>>>>);

/// A snapshot of one task's state and counts.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The id of its stream.
    pub stream: String,
    /// Its number in the stream, from 0.
    pub task: usize,
    /// What it is doing.
    pub state: TaskState,
    /// How many rows the task has read. A row that was read again counts twice.
    pub rows: u64,
    /// How often it has failed.
    pub failures: u64,
    pub(crate) counters: Counters,
    pub(crate) gauges: Gauges,
}

/// What a task is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum TaskState {
    /// It connects for the first time.
    Starting,
    /// It moves batches, or waits for some.
    Running,
    /// It runs, but Kafka has been out of reach for a while or one of its partitions is stuck. It
    /// is running again once that is over.
    Stalled,
    /// It has failed for this reason, and will start again.
    Restarting(Error),
    /// It has failed for good.
    Failed(Error),
    /// Its source has ended, or it was stopped.
    Finished,
}

/// What a task's Kafka clients count.
#[derive(Debug, Clone, Copy, Default)]
pub struct Counters {
    pub fetched_bytes: u64,
    pub commits: u64,
    pub rebalances: u64,
    pub retries: u64,
    pub data_losses: u64,
    pub tombstones_skipped: u64,
    pub records_skipped: u64,
    pub records_dead_lettered: u64,
    pub records_written: u64,
    pub bytes_written: u64,
    pub aborts: u64,
    pub calls: u64,
    pub calls_failed: u64,
    pub records_delivered: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Gauges {
    pub input_buffer_bytes: u64,
    pub output_buffer_bytes: u64,
    pub health: Health,
}

/// Adds what one attempt's clients have counted so far.
pub type Probe = Box<dyn Fn(&mut Counters, &mut Gauges) + Send>;

/// The status has the counts of earlier attempts, and the probes those of the present one.
pub struct Watch {
    counts: Mutex<(TaskStatus, Vec<Probe>)>,
    attached_at: Mutex<Instant>,
    /// The topics that the task has used since this set was last taken.
    topics: Mutex<BTreeSet<String>>,
}

impl Counters {
    pub fn add_output(&mut self, producer: &mut Producer, gauges: &mut Gauges) {
        let stats = producer.stats();
        gauges.add_health(Health { outage_since: producer.failing_since(), ..Health::default() });
        self.records_written += stats.records;
        self.bytes_written += stats.bytes;
        self.commits += stats.commits;
        self.aborts += stats.aborts;
        self.retries += stats.retries;
        gauges.output_buffer_bytes += stats.buffered_bytes;
    }
}

impl Gauges {
    /// Where two parts of a task report the same trouble, the older counts.
    pub fn add_health(&mut self, Health { outage_since, stuck, lags }: Health) {
        let own = &mut self.health;
        own.outage_since = own.outage_since.into_iter().chain(outage_since).min();
        own.lags.extend(lags);
        for (at, since) in stuck {
            own.stuck.entry(at).and_modify(|it| *it = since.min(*it)).or_insert(since);
        }
    }

    fn is_stalled(&self) -> bool {
        let Health { outage_since, stuck, .. } = &self.health;
        !stuck.is_empty() || outage_since.is_some_and(|since| since.elapsed() >= FAILURE_GRACE)
    }
}

impl Monitor {
    /// Every task of every stream. There are none before the pipeline runs.
    pub fn tasks(&self) -> Vec<TaskStatus> {
        lock(&self.0).iter().map(|watch| watch.status()).collect()
    }

    pub(crate) fn add(&self, stream: &str, task: usize) -> Arc<Watch> {
        let watch = Watch::new(stream, task);
        lock(&self.0).push(watch.clone());
        watch
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.tasks()).finish()
    }
}

impl Watch {
    pub fn new(stream: &str, task: usize) -> Arc<Self> {
        let (stream, state, (counters, gauges)) =
            (stream.into(), TaskState::Starting, Default::default());
        let status = TaskStatus { stream, task, state, rows: 0, failures: 0, counters, gauges };
        Arc::new(Self {
            counts: Mutex::new((status, Vec::new())),
            attached_at: Instant::now().into(),
            topics: Mutex::default(),
        })
    }

    #[cfg(feature = "worker")]
    pub fn state(&self) -> TaskState {
        lock(&self.counts).0.state.clone()
    }

    pub fn set_state(&self, state: TaskState) {
        let (status, _) = &mut *lock(&self.counts);
        status.failures +=
            u64::from(matches!(state, TaskState::Restarting(_) | TaskState::Failed(_)));
        if state == TaskState::Finished {
            status.gauges = Gauges::default();
        }
        status.state = state;
    }

    /// Keeps what the clients of a failed attempt knew. Without them the lag would vanish, and with it
    /// any alert. `cause` is the failure.
    pub fn note_failure(&self, mut health: Health, cause: &Error) {
        let (status, _) = &mut *lock(&self.counts);
        let earlier = &status.gauges.health.stuck;
        if let Some(at) = cause.partition() {
            health
                .stuck
                .entry(at.clone())
                .or_insert(earlier.get(at).copied().unwrap_or_else(Instant::now));
        }
        status.gauges.health = health;
    }

    pub fn count_rows(&self, rows: usize) {
        lock(&self.counts).0.rows += rows as u64;
    }

    pub fn note_topic(&self, topic: &str) {
        let topics = &mut *lock(&self.topics);
        if !topics.contains(topic) {
            topics.insert(topic.into());
        }
    }

    #[cfg(feature = "worker")]
    pub fn take_topics(&self) -> BTreeSet<String> {
        std::mem::take(&mut lock(&self.topics))
    }

    pub fn set_sink_bytes(&self, bytes: usize) {
        lock(&self.counts).0.gauges.output_buffer_bytes = bytes as u64;
    }

    pub fn attach(&self, next: Vec<Probe>) {
        *lock(&self.attached_at) = Instant::now();
        let (status, probes) = &mut *lock(&self.counts);
        status.gauges.output_buffer_bytes = 0;
        for last in std::mem::replace(probes, next) {
            last(&mut status.counters, &mut Gauges::default());
        }
    }

    pub fn status(&self) -> TaskStatus {
        let (status, probes) = &*lock(&self.counts);
        let mut status = status.clone();
        if !probes.is_empty() {
            let (last_known, attached_at) =
                (std::mem::take(&mut status.gauges.health), *lock(&self.attached_at));
            probes.iter().for_each(|probe| probe(&mut status.counters, &mut status.gauges));
            let health = &mut status.gauges.health;
            // A new attempt knows no lag until it has joined its group and fetched.
            if health.lags.is_empty() && attached_at.elapsed() < FAILURE_GRACE {
                health.lags = last_known.lags;
            }
            // An outage that it meets at once is the one that ended the last attempt.
            if health.outage_since.is_some_and(|since| since < attached_at + FAILURE_GRACE) {
                health.outage_since = last_known.outage_since.or(health.outage_since);
            }
        }
        if status.state == TaskState::Running && status.gauges.is_stalled() {
            status.state = TaskState::Stalled;
        }
        status
    }
}
