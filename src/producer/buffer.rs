//! The records that the producer has accepted and brokers have not yet acknowledged, by topic and
//! partition.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::time::Instant;

use super::batch::Batch;
use super::queue::Queue;
use super::receipt::Receipt;
use super::settings::RecordLimit;
use super::{Partitioner, Settings};
use crate::cluster::{Metadata, WarningLimiter};
use crate::error::{Error, Result};
use crate::metrics::OutputStats;
use crate::partition::{TopicId, TopicPartition};
use crate::wire::records::{MAX_HEADERS, NewRecord};

/// Keyless records move on to another partition after this many bytes at most. Counting bytes, not
/// batches, keeps a slow broker from getting more than its share (KIP-794).
const STICKY_BYTES: usize = 64 << 10;

pub struct Buffer {
    pub settings: Arc<Settings>,
    pub topics: BTreeMap<Arc<str>, Topic>,
    pub totals: BufferTotals,
    /// Batches up to this serial do not linger.
    pub flush_mark: u64,
    /// Whether a leader is missing or has moved.
    pub wants_metadata: bool,
}

#[derive(Default)]
pub struct BufferTotals {
    /// The memory that the batches take.
    pub weight: usize,
    /// The serial number of the newest batch.
    pub serial: u64,
    /// The first failure in the open transaction, which must then be aborted.
    pub failure: Option<Error>,
    pub stats: OutputStats,
    pub warning_limiter: WarningLimiter,
}

pub struct Topic {
    id: TopicId,
    /// The topic's current number of partitions. There are more queues than this if the topic was
    /// re-created with fewer partitions.
    pub partition_count: usize,
    pub queues: Vec<Queue>,
    /// The size limit for batches: `batch_max_bytes`, or less if the broker has refused a batch of
    /// this topic as too large.
    pub batch_limit: usize,
    /// The partition that keyless records currently go to, and how many bytes it has been given.
    sticky: (usize, usize),
}

impl BufferTotals {
    pub fn fail(&mut self, count: usize, cause: &Error) {
        self.stats.records_failed += count as u64;
        self.failure.get_or_insert_with(|| cause.clone());
    }
}

impl Buffer {
    pub fn new(settings: Arc<Settings>) -> Self {
        let (topics, totals) = Default::default();
        Self { settings, topics, totals, flush_mark: 0, wants_metadata: false }
    }

    pub fn queues(&mut self) -> impl Iterator<Item = &mut Queue> {
        self.topics.values_mut().flat_map(|topic| &mut topic.queues)
    }

    pub fn is_full(&self) -> bool {
        self.totals.weight >= self.settings.buffer_max_bytes
    }

    /// Whether every batch up to this serial is confirmed or has failed.
    pub fn is_done_with(&mut self, serial: u64) -> bool {
        self.queues().all(|queue| queue.oldest().is_none_or(|(oldest, _)| oldest > serial))
    }

    pub fn is_empty(&mut self) -> bool {
        self.is_done_with(u64::MAX)
    }

    pub fn fail_all(&mut self, cause: &Error) {
        for queue in self.topics.values_mut().flat_map(|topic| &mut topic.queues) {
            while let count @ 1.. = queue.fail(cause) {
                self.totals.fail(count, cause);
            }
        }
    }

    /// Updates the partition counts and leaders. It ignores metadata that is older than what is
    /// known, since a broker that lags may report an older state.
    pub fn learn(&mut self, metadata: Metadata) {
        for (name, fresh) in metadata.topics.into_iter().filter(|it| !it.1.partitions.is_empty()) {
            let topic = self.topics.entry(name.clone()).or_insert_with(|| Topic {
                id: fresh.id,
                partition_count: 0,
                queues: Vec::new(),
                batch_limit: self.settings.batch_max_bytes,
                sticky: (fastrand::usize(..fresh.partitions.len()), 0),
            });
            let is_same = fresh.id.known() == Some(topic.id);
            let count = fresh.partitions.len().max(if is_same { topic.partition_count } else { 0 });
            let new_queue = |number| Queue::new(TopicPartition::new(name.clone(), number as i32));
            topic.queues.extend((topic.queues.len()..count).map(new_queue));
            (topic.id, topic.partition_count) = (fresh.id, count);
            for (queue, placement) in topic.queues.iter_mut().zip(fresh.partitions) {
                if !is_same || placement.leader_epoch >= queue.leader_epoch {
                    (queue.leader, queue.leader_epoch) = (placement.leader, placement.leader_epoch);
                }
            }
        }
    }

    pub fn appender(
        &mut self,
        topic: &str,
        receipt: Arc<Receipt>,
        now: Instant,
    ) -> Result<Appender<'_>> {
        let unknown = || Error::UnknownTopic { topic: topic.into() };
        let topic = self.topics.get_mut(topic).ok_or_else(unknown)?;
        let Settings { record_limit, partitioner, .. } = *self.settings;
        Ok(Appender { topic, totals: &mut self.totals, receipt, now, record_limit, partitioner })
    }
}

/// Adds the rows of one send call to the batches of one topic.
pub struct Appender<'a> {
    topic: &'a mut Topic,
    totals: &'a mut BufferTotals,
    receipt: Arc<Receipt>,
    now: Instant,
    record_limit: RecordLimit,
    partitioner: Partitioner,
}

impl Appender<'_> {
    pub fn partition_count(&self) -> usize {
        self.topic.partition_count
    }

    /// Appends a record. Without a `partition`, the partitioner chooses one from the key. A row
    /// that cannot be written fails without affecting the others.
    #[inline]
    pub fn push(&mut self, row: usize, partition: Option<i32>, record: &NewRecord<'_>) {
        let (size, count) = (record.size_bound(), self.topic.partition_count);
        let chosen = partition
            .map(i32::cast_unsigned)
            .or_else(|| self.partitioner.partition_of(record.key, count as u32));
        let number = chosen.map_or_else(|| self.topic.sticky_partition(size), |it| it as usize);
        if number >= count
            || record.headers.len() > MAX_HEADERS
            || record.payload_size() + self.record_limit.overhead > self.record_limit.bytes
        {
            return self.refuse(row, number as i32, record);
        }
        let (queue, limit) = (&mut self.topic.queues[number], self.topic.batch_limit);
        if queue.open.as_ref().is_some_and(|batch| !batch.has_room(size, limit)) {
            queue.close_open();
        }
        let batch = queue.open.get_or_insert_with(|| {
            self.totals.serial += 1;
            Batch::open(self.totals.serial, self.now, (queue.last_size + size).min(limit))
        });
        self.totals.weight += batch.push(record, row, &self.receipt);
    }

    #[cold]
    fn refuse(&mut self, row: usize, number: i32, record: &NewRecord<'_>) {
        let (topic, count) = (&self.topic.queues[0].at.topic, self.topic.partition_count);
        let cause = if number as usize >= count {
            Error::UnknownPartition { partition: TopicPartition::new(topic.clone(), number), count }
        } else if record.headers.len() > MAX_HEADERS {
            Error::Unwritable { cause: format!("a record has more than {MAX_HEADERS} headers") }
        } else {
            let RecordLimit { bytes, overhead, setting } = self.record_limit;
            let size = record.payload_size() + overhead;
            Error::RecordTooLarge { topic: topic.to_string(), size, limit: Some(bytes), setting }
        };
        self.fail(row, &cause);
    }

    pub fn fail(&mut self, row: usize, cause: &Error) {
        self.receipt.fail(&[row], cause);
        self.totals.fail(1, cause);
    }
}

impl Topic {
    /// Chooses the partition for a keyless record. Once the current partition has no open batch or
    /// has had `STICKY_BYTES`, it moves on to the next one that has a leader.
    fn sticky_partition(&mut self, size: usize) -> usize {
        let ((number, bytes), count) = (self.sticky, self.partition_count);
        if number >= count || bytes >= STICKY_BYTES || self.queues[number].open.is_none() {
            let mut others = (1..=count).map(|step| (number + step) % count);
            let led = others.find(|other| self.queues[*other].leader.is_some());
            self.sticky = (led.unwrap_or((number + 1) % count), 0);
        }
        self.sticky.1 += size;
        self.sticky.0
    }
}
