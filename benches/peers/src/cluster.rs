//! The untimed work on the broker: filling topics, and checking and deleting groups.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
    message::{Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer},
};
use tokio::runtime::{self, Runtime};

use crate::workload::{Contents, PARTITIONS, Workload};

const TIMEOUT: Duration = Duration::from_secs(60);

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
            runtime: runtime::Builder::new_current_thread().build()?,
            config,
        })
    }

    /// Writes whatever the workload's topic still lacks: all of it, the rest of an interrupted
    /// fill, or nothing.
    pub fn fill(&self, workload: &Workload) -> Result<()> {
        let topic = workload.topic();
        let is_new = self.create_topic(&topic)?;
        let producer = self.producer(workload)?;
        let mut contents = Contents::new(workload)?;

        for partition in 0..PARTITIONS {
            let watermarks = || producer.client().fetch_watermarks(&topic, partition, TIMEOUT);
            let end = workload.end_offset(partition);
            // A topic made a moment ago may have no leaders to ask yet.
            let written = if is_new { 0 } else { watermarks()?.1 };

            for _ in written..end {
                let (key, value) = contents.next_key_and_value();
                let mut record =
                    BaseRecord::to(&topic).partition(partition).key(&key[..]).payload(value);
                record.headers = headers(workload);
                send(&producer, record)?;
            }
            producer.flush(TIMEOUT)?;

            let found = watermarks()?;
            ensure!(
                found == (0, end),
                "partition {partition} of {topic} spans the offsets {found:?}, not (0, {end})"
            );
        }
        Ok(())
    }

    /// Fails unless the group has committed the end of every partition.
    pub fn check_commits(&self, group: &str, workload: &Workload) -> Result<()> {
        let observer: BaseConsumer = self.config.clone().set("group.id", group).create()?;
        let mut partitions = TopicPartitionList::new();
        partitions.add_partition_range(&workload.topic(), 0, PARTITIONS - 1);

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
        for outcome in self.runtime.block_on(deletion)? {
            if let Err((_, code)) = outcome {
                bail!("cannot delete the group {group}: {code}");
            }
        }
        Ok(())
    }

    pub fn delete_topic(&self, name: &str) -> Result<()> {
        self.runtime.block_on(self.admin.delete_topics(&[name], &AdminOptions::new()))?;
        Ok(())
    }

    /// Returns false if the topic was there already.
    pub fn create_topic(&self, name: &str) -> Result<bool> {
        let topic = NewTopic::new(name, PARTITIONS, TopicReplication::Fixed(1))
            .set("retention.ms", "-1")
            .set("file.delete.delay.ms", "0");
        let creation = self.admin.create_topics([&topic], &AdminOptions::new());
        match self.runtime.block_on(creation)?.pop().context("the broker gave no verdict")? {
            Ok(_) => self.await_topic(name).map(|()| true),
            Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(false),
            Err((_, code)) => bail!("cannot create the topic {name}: {code}"),
        }
    }

    /// A broker that is busy deleting the last one can take long to know of it.
    fn await_topic(&self, name: &str) -> Result<()> {
        let started = Instant::now();
        let is_there = || {
            let metadata = self.admin.inner().fetch_metadata(Some(name), TIMEOUT);
            metadata.is_ok_and(|it| it.topics().iter().any(|topic| !topic.partitions().is_empty()))
        };
        while !is_there() {
            ensure!(started.elapsed() < 5 * TIMEOUT, "the topic {name} does not appear");
            thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn producer(&self, workload: &Workload) -> Result<BaseProducer> {
        Ok(self
            .config
            .clone()
            .set("compression.codec", workload.codec)
            // A fetch cuts its last record batch short, and the client throws that piece away.
            // With 16 batches to a partition's 1 MiB, little is lost.
            .set("batch.size", "65536")
            .set("linger.ms", "100")
            .set("enable.idempotence", "true")
            .create()?)
    }
}

fn headers(workload: &Workload) -> Option<OwnedHeaders> {
    let insert = |headers: OwnedHeaders, &(key, value): &(&str, &str)| {
        headers.insert(Header { key, value: Some(value) })
    };
    (!workload.headers.is_empty())
        .then(|| workload.headers.iter().fold(OwnedHeaders::new(), insert))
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
