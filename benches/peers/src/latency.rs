//! How long a record takes from one producer to a reader, at a rate that strains neither.

use std::{
    env,
    process::Command,
    thread,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail, ensure};
use arrow_array::{
    cast::AsArray,
    types::{Int32Type, Int64Type},
};
use clap::Args;
use kafletch::{InputConfig, KafkaInput, Layout};
use rdkafka::{
    ClientConfig, Message,
    producer::{BaseProducer, BaseRecord},
};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Cluster, send},
    contender::{self, Contender, Task, on_this_thread},
    process::Process,
    workload::{PARTITIONS, Workload},
};

pub const READERS: [Contender; 2] = [Contender::Kafletch, Contender::Rdkafka];
pub const RECORDS_PER_SECOND: u32 = 1000;
pub const SAMPLES: i64 = 10 * RECORDS_PER_SECOND as i64;

/// What was sent before the reader's first record, or this soon after, is not counted.
const SETTLING: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Latency {
    pub p50_us: f64,
    pub p99_us: f64,
    pub max_us: f64,
}

/// Writes to a new topic for as long as the reader, in a process of its own, wants more.
pub fn measure(
    cluster: &Cluster,
    brokers: &str,
    reader: Contender,
    samples: i64,
) -> Result<Latency> {
    let topic = format!("peers-latency-{:016x}", fastrand::u64(..));
    cluster.create_topic(&topic, PARTITIONS)?;
    let mut command = Command::new(env::current_exe()?);
    command.args(["probe", &reader.to_string(), brokers, &topic, &samples.to_string()]);
    let mut probe = Process::start(&mut command)?;
    let limit = Duration::from_secs(60 + samples as u64 / u64::from(RECORDS_PER_SECOND));

    let answer = thread::spawn(move || probe.answer(limit));
    produce(brokers, &topic, || answer.is_finished())?;
    cluster.delete_topic(&topic)?;
    answer.join().expect("waiting for an answer does not panic")
}

/// Each value is 100 B, and starts with the time at which it is handed to the producer.
fn produce(brokers: &str, topic: &str, is_enough: impl Fn() -> bool) -> Result<()> {
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("linger.ms", "0")
        // With few requests in flight, a broker that falls behind gets batches and catches up.
        .set("enable.idempotence", "true")
        .set("socket.nagle.disable", "true")
        .create()?;
    let (mut due, mut value) = (Instant::now(), [0; 100]);
    for partition in (0..PARTITIONS).cycle().take_while(|_| !is_enough()) {
        due += Duration::from_secs(1) / RECORDS_PER_SECOND;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        value[..8].copy_from_slice(&(now()?.as_nanos() as u64).to_le_bytes());
        send(&producer, BaseRecord::to(topic).partition(partition).payload(&value[..]))?;
        producer.poll(Duration::ZERO);
    }
    Ok(())
}

/// The reader's side. Its group has the name of the topic.
#[derive(Args)]
pub struct Probe {
    reader: Contender,
    brokers: String,
    topic: String,
    samples: i64,
}

impl Probe {
    pub fn run_here(&self) -> Result<Latency> {
        let mut delays = Delays::default();
        match self.reader {
            Contender::Kafletch => on_this_thread(self.read_with_kafletch(&mut delays))?,
            Contender::Rdkafka => self.read_with_rdkafka(&mut delays)?,
            other => bail!("the latency of {other} is not measured"),
        }
        Ok(delays.summary())
    }

    async fn read_with_kafletch(&self, delays: &mut Delays) -> Result<()> {
        let config = InputConfig::builder()
            .brokers([&self.brokers])
            .topics([&self.topic])
            .consumer_group(&self.topic)
            .layout(Layout::Records);
        let input = KafkaInput::connect(config.build()?).await?;
        while delays.count() < self.samples {
            let (batch, ack) = input.read().await?.context("the input ended")?;
            let arrived = now()?;
            let partitions = batch["partition"].as_primitive::<Int32Type>();
            let offsets = batch["offset"].as_primitive::<Int64Type>();
            for (row, value) in batch["value"].as_binary_view().iter().enumerate() {
                delays.add(arrived, partitions.value(row), offsets.value(row), value)?;
            }
            ack.ack();
        }
        Ok(input.close().await?)
    }

    /// It has the record as soon as `poll` returns, with no Arrow step.
    fn read_with_rdkafka(&self, delays: &mut Delays) -> Result<()> {
        let consumer = contender::rdkafka::subscribe(&Task {
            workload: *Workload::all().next().expect("there are workloads"),
            group: self.topic.clone(),
            brokers: self.brokers.clone(),
            topic: self.topic.clone(),
            records: self.samples,
            ca: None,
        })?;
        while delays.count() < self.samples {
            if let Some(message) = consumer.poll(Duration::from_secs(1)).transpose()? {
                delays.add(now()?, message.partition(), message.offset(), message.payload())?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Delays {
    counted_from: Option<Duration>,
    next_offsets: [i64; PARTITIONS as usize],
    delays: Vec<Duration>,
}

impl Delays {
    fn add(
        &mut self,
        arrived: Duration,
        partition: i32,
        offset: i64,
        value: Option<&[u8]>,
    ) -> Result<()> {
        let next = &mut self.next_offsets[partition as usize];
        ensure!(offset == *next, "partition {partition} gave offset {offset} in place of {next}");
        *next += 1;

        let stamp = value.and_then(<[u8]>::first_chunk).context("a record has no time")?;
        let sent = Duration::from_nanos(u64::from_le_bytes(*stamp));
        if sent >= *self.counted_from.get_or_insert(arrived + SETTLING) {
            self.delays.push(arrived.checked_sub(sent).context("the clock was set back")?);
        }
        Ok(())
    }

    fn count(&self) -> i64 {
        self.delays.len() as i64
    }

    fn summary(mut self) -> Latency {
        self.delays.sort();
        let rank = |percent: usize| (self.delays.len() * percent).div_ceil(100) - 1;
        let [p50_us, p99_us, max_us] =
            [50, 99, 100].map(|percent| self.delays[rank(percent)].as_secs_f64() * 1e6);
        Latency { p50_us, p99_us, max_us }
    }
}

/// The one clock that two processes can compare.
fn now() -> Result<Duration> {
    Ok(SystemTime::now().duration_since(UNIX_EPOCH)?)
}
