//! What the tasks are doing, for those who watch from outside.

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::error::Error;
use crate::partition::TopicPartition;
use crate::sync::lock;

/// Shows a pipeline's tasks while it runs, and afterwards. Cheap to clone.
#[derive(Clone, Default)]
pub struct Monitor(Arc<Mutex<Vec<Arc<Watch>>>>);

/// One task at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The id of its stream.
    pub stream: String,
    /// Its number in the stream, from 0.
    pub task: usize,
    /// What it is doing.
    pub state: TaskState,
    /// The rows that it has read, counting those read again.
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
    pub lags: Vec<(TopicPartition, u64)>,
}

/// Adds what one attempt's clients have counted so far.
pub type Probe = Box<dyn Fn(&mut Counters, &mut Gauges) + Send>;

/// The status has the counts of earlier attempts, and the probes those of the present one.
pub struct Watch(Mutex<(TaskStatus, Vec<Probe>)>);

impl Monitor {
    /// Every task of every stream. There are none before the pipeline runs.
    pub fn tasks(&self) -> Vec<TaskStatus> {
        lock(&self.0).iter().map(|watch| watch.status()).collect()
    }

    pub(crate) fn add(&self, stream: &str, task: usize) -> Arc<Watch> {
        let (stream, state, (counters, gauges)) =
            (stream.into(), TaskState::Starting, Default::default());
        let status = TaskStatus { stream, task, state, rows: 0, failures: 0, counters, gauges };
        let watch = Arc::new(Watch(Mutex::new((status, Vec::new()))));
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
    pub fn set_state(&self, state: TaskState) {
        let (status, _) = &mut *lock(&self.0);
        status.failures +=
            u64::from(matches!(state, TaskState::Restarting(_) | TaskState::Failed(_)));
        status.state = state;
    }

    pub fn count_rows(&self, rows: usize) {
        lock(&self.0).0.rows += rows as u64;
    }

    pub fn set_sink_bytes(&self, bytes: usize) {
        lock(&self.0).0.gauges.output_buffer_bytes = bytes as u64;
    }

    pub fn attach(&self, next: Vec<Probe>) {
        let (status, probes) = &mut *lock(&self.0);
        status.gauges = Gauges::default();
        for last in std::mem::replace(probes, next) {
            last(&mut status.counters, &mut Gauges::default());
        }
    }

    fn status(&self) -> TaskStatus {
        let (status, probes) = &*lock(&self.0);
        let mut status = status.clone();
        probes.iter().for_each(|probe| probe(&mut status.counters, &mut status.gauges));
        status
    }
}
