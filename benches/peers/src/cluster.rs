//! The untimed work on the broker: filling topics, and checking and deleting groups.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use kafletch::Format;
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
    message::{Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer},
};
use tokio::{
    runtime::{self, Runtime},
    time::timeout,
};

use crate::{
    contents::{self, Contents},
    digest::Digest,
    unbatched::UnbatchedProducer,
    workload::Workload,
};

const TIMEOUT: Duration = Duration::from_secs(60);

/// The times of the records are made up, so that every fill gives the same bytes.
const FIRST_TIMESTAMP: i64 = 1_000_000_000_000;
/// Later than the first by more than any `segment.ms`.
const SECOND_TIMESTAMP: i64 = 1_700_000_000_000;
const RECORDS_PER_MILLISECOND: i64 = 100;

pub struct Cluster {
    config: ClientConfig,
    admin: AdminClient<DefaultClientContext>,
    runtime: Runtime,
}

impl Cluster {
    pub fn new(brokers: &str) -> Result<Self> {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", brokers);
        Ok(Self {
            admin: config.create()?,
            runtime: runtime::Builder::new_current_thread().enable_time().build()?,
            config,
        })
    }

    /// Writes whatever the workload's topic still lacks: all of it, the rest of an interrupted
    /// fill, or nothing. Returns the digest of the edges, unless they depend on decoding.
    ///
    /// Each partition starts with a record so old that the broker ends the log segment after it.
    /// No fetch reads across segments, so a client's first response is tiny, and it cannot have
    /// done much of its work before its first batch starts the clock.
    pub fn fill(&self, workload: &Workload) -> Result<Option<Digest>> {
        let topic = workload.topic();
        self.create_topic(&topic, workload.partitions)?;
        let mut filler = self.filler(workload)?;
        let written = self.end_offsets(&topic, workload.partitions)?;
        let mut contents = Contents::new(workload)?;
        let mut digest = Digest::default();

        for is_first in [true, false] {
            for (partition, &written) in (0..).zip(&written) {
                for offset in if is_first { 0..1 } else { 1..workload.end_offset(partition) } {
                    let (key, value) = contents.next_key_and_value();
                    digest.add_record(partition, offset, &key, value);
                    if offset >= written {
                        let later = SECOND_TIMESTAMP + offset / RECORDS_PER_MILLISECOND;
                        let record = BaseRecord::to(&topic).partition(partition);
                        let mut record = record.key(&key[..]).payload(value);
                        record.timestamp = Some(if is_first { FIRST_TIMESTAMP } else { later });
                        record.headers = workload.has_headers.then(|| headers(key));
                        filler.send(record)?;
                    }
                }
            }
            filler.flush()?;
        }
        for (partition, found) in (0..).zip(self.end_offsets(&topic, workload.partitions)?) {
            let end = workload.end_offset(partition);
            ensure!(found == end, "partition {partition} of {topic} ends at {found}, not at {end}");
        }
        // Or the kernel would write the topic out during the timed runs.
        nix::unistd::sync();
        Ok((workload.format() == Format::Bytes).then_some(digest))
    }

    /// Fails unless the group has committed the end of every partition.
    pub fn check_commits(&self, group: &str, workload: &Workload) -> Result<()> {
        let observer: BaseConsumer = self.config.clone().set("group.id", group).create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&workload.topic(), 0, workload.partitions - 1);

        for commit in observer.committed_offsets(partitions, TIMEOUT)?.elements() {
            let (partition, offset) = (commit.partition(), commit.offset());
            let end = workload.end_offset(partition);
            ensure!(
                offset == Offset::Offset(end),
                "{group} committed {offset:?} on partition {partition}, which ends at {end}"
            );
        }
        Ok(())
    }

    /// Fails if a member is still in the group.
    pub fn delete_group(&self, group: &str) -> Result<()> {
        let deletion = self.admin.delete_groups(&[group], &AdminOptions::new());
        for outcome in self.answer(deletion)? {
            if let Err((_, code)) = outcome {
                bail!("cannot delete the group {group}: {code}");
            }
        }
        Ok(())
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.answer(self.admin.delete_topics(&[name], &AdminOptions::new()))?;
        Ok(())
    }

    /// The topic may be there already.
    pub fn create_topic(&self, name: &str, partitions: i32) -> Result<()> {
        let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1))
            .set("retention.ms", "-1")
            .set("file.delete.delay.ms", "0");
        let creation = self.admin.create_topics([&topic], &AdminOptions::new());
        match self.answer(creation)?.pop().context("the broker gave no verdict")? {
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {
                self.await_topic(name, partitions)
            }
            Err((_, code)) => bail!("cannot create the topic {name}: {code}"),
        }
    }

    /// After a broker has stalled, librdkafka can leave a request unanswered for good.
    fn answer<T>(&self, request: impl Future<Output = KafkaResult<T>>) -> Result<T> {
        let answer = self.runtime.block_on(async { timeout(2 * TIMEOUT, request).await });
        Ok(answer.context("the broker does not answer")??)
    }

    /// A broker that is busy deleting the last one can take long to know of it, and to lead it.
    fn await_topic(&self, name: &str, partitions: i32) -> Result<()> {
        let started = Instant::now();
        let is_there = || {
            let metadata = self.admin.inner().fetch_metadata(Some(name), TIMEOUT);
            metadata.is_ok_and(|it| it.topics().iter().any(|topic| !topic.partitions().is_empty()))
        };
        while !is_there() || self.end_offsets(name, partitions).is_err() {
            ensure!(started.elapsed() < 5 * TIMEOUT, "the topic {name} does not appear");
            thread::sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    /// With a new client, as an old one may remember that there is no such topic.
    fn end_offsets(&self, topic: &str, partitions: i32) -> Result<Vec<i64>> {
        let observer: BaseConsumer = self.config.create()?;
        let end = |partition| Ok(observer.fetch_watermarks(topic, partition, TIMEOUT)?.1);
        (0..partitions).map(end).collect()
    }

    fn filler(&self, workload: &Workload) -> Result<Filler> {
        if !workload.is_batched {
            let broker = self.config.get("bootstrap.servers").expect("it is set in `new`");
            let producer =
                UnbatchedProducer::connect(broker, &workload.topic(), workload.partitions);
            return producer.map(Filler::Unbatched);
        }
        let producer = self
            .config
            .clone()
            .set("compression.codec", workload.codec)
            // A fetch cuts its last record batch short, and the client throws that piece away.
            // With 16 batches to a partition's 1 MiB, little is lost.
            .set("batch.size", "65536")
            .set("linger.ms", "100")
            .set("queue.buffering.max.kbytes", "65536")
            .set("delivery.report.only.error", "true")
            .set("enable.idempotence", "true")
            .create()?;
        Ok(Filler::Batched(producer))
    }
}

enum Filler {
    Batched(BaseProducer),
    Unbatched(UnbatchedProducer),
}

impl Filler {
    fn send(&mut self, record: BaseRecord<'_, [u8], [u8]>) -> Result<()> {
        match self {
            Self::Batched(producer) => send(producer, record)?,
            Self::Unbatched(producer) => producer.queue(
                record.partition.unwrap_or_default(),
                record.timestamp.unwrap_or_default(),
                record.key.unwrap_or_default(),
                record.payload.unwrap_or_default(),
            ),
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        match self {
            Self::Batched(producer) => Ok(producer.flush(5 * TIMEOUT)?),
            Self::Unbatched(producer) => producer.flush(),
        }
    }
}

fn headers(key: [u8; 8]) -> OwnedHeaders {
    let insert = |headers: OwnedHeaders, (key, value): &(&str, String)| {
        headers.insert(Header { key, value: Some(value) })
    };
    contents::headers(key).iter().fold(OwnedHeaders::new(), insert)
}

/// Queues a record, waiting for room. A failed delivery shows later, in the end offsets.
pub fn send(producer: &BaseProducer, mut record: BaseRecord<'_, [u8], [u8]>) -> Result<()> {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => {
                record = refused;
                producer.poll(Duration::from_millis(10));
            }
            Err((error, _)) => return Err(error.into()),
        }
    }
}
