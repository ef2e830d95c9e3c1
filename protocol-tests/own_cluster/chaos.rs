//! Three real nodes and a group of consumer processes for each protocol, with something going
//! wrong all the time.
//!
//! The Java producer notes what the brokers acknowledged. Each consumer notes each row before it
//! acks it. The checker compares those notes, and knows nothing else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Instant;

use tempfile::TempDir;

use crate::support::*;

const SESSION_MS: u64 = 6000;

/// What a consumer process is told, in its environment.
const ORDERS: &str = "KAFLETCH_CHAOS_CONSUMER";

/// This test's binary is also the consumer: with orders, the last test becomes one.
async fn obey_orders() {
    let Ok(orders) = std::env::var(ORDERS) else { return };
    let orders: Value = serde_json::from_str(&orders).unwrap();
    let text = |key: &str| orders[key].as_str().unwrap();
    let config = InputConfig::builder()
        .brokers([text("brokers")])
        .topics([text("topic")])
        .consumer_group(text("group"));
    let config = config
        .layout(Layout::Records)
        .session_timeout_ms(SESSION_MS as u32)
        .request_timeout_ms(4000);
    let config = config
        .auto_commit_interval_ms(50)
        .batch_max_rows(50)
        .set(text("key"), text("value"))
        .build()
        .unwrap();
    let input = loop {
        if let Ok(input) = KafkaInput::connect(config.clone()).await {
            break input;
        }
    };
    let (mut notes, mut held) = (File::create(text("notes")).unwrap(), Vec::new());
    loop {
        let event = tokio::time::timeout(millis(100), input.next_event())
            .await
            .map(|it| it.unwrap().unwrap());
        let is_batch = matches!(event, Ok(Event::Batch(..)));
        match event {
            Ok(Event::Batch(batch, ack)) => {
                if orders["acks_early"] == true {
                    ack.ack();
                }
                let lines = rows_of(&batch)
                    .into_iter()
                    .map(|row| format!("{} {} {}\n", row.partition, row.offset, row.number()));
                held.push((String::from_iter(lines), Some(ack)));
            }
            Ok(Event::Assigned(all)) => {
                held.extend(all.iter().map(|at| (format!("{} assigned\n", at.partition()), None)))
            }
            _ => {}
        }
        // Like a real sink, it gathers rows for a while before it writes them.
        if !is_batch || held.len() >= 30 {
            for (lines, ack) in held.drain(..) {
                notes.write_all(lines.as_bytes()).unwrap();
                ack.iter().for_each(Ack::ack);
            }
        }
    }
}

struct Consumers {
    orders: Value,
    dir: TempDir,
    running: Vec<Running>,
}

impl Consumers {
    fn start(topic: &Topic, brokers: &str, count: usize, more: Value) -> Self {
        let orders =
            merged(json!({"brokers": brokers, "topic": topic.name, "group": topic.group}), more);
        let mut consumers = Self { orders, dir: TempDir::new().unwrap(), running: Vec::new() };
        consumers.running = (0..count).map(|_| consumers.spawn()).collect();
        consumers
    }

    fn spawn(&self) -> Running {
        let orders =
            merged(self.orders.clone(), json!({"notes": self.dir.path().join(unique("notes"))}));
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([
            "--exact",
            "own_cluster::chaos::the_checker_catches_an_early_commit",
            "--nocapture",
        ]);
        command.env(ORDERS, orders.to_string()).stdout(Stdio::null()).start()
    }

    /// Kills one, and starts another in its place.
    fn kill(&mut self, index: usize) {
        self.assert_alive();
        self.running[index] = self.spawn();
    }

    fn assert_alive(&mut self) {
        assert!(
            self.running.iter_mut().all(|it| it.0.try_wait().unwrap().is_none()),
            "a consumer has failed"
        );
    }

    /// Waits until the group has committed everything, and checks the notes.
    fn finish(mut self, topic: &Topic, acknowledged: &Acknowledged) -> Report {
        let ends = topic.ends();
        eventually("all is committed", || topic.commits() == ends);
        self.assert_alive();
        self.running.clear();
        check(acknowledged, fs::read_dir(&self.dir).unwrap().map(|entry| entry.unwrap().path()))
    }
}

#[derive(Debug, Default)]
struct Report {
    acknowledged: usize,
    lost: usize,
    /// Rows that did not follow the one before them in their ownership.
    out_of_order: usize,
    duplicates: usize,
    ownerships: usize,
}

fn check(acknowledged: &Acknowledged, notes: impl Iterator<Item = PathBuf>) -> Report {
    let mut report = Report { acknowledged: acknowledged.len(), ..Report::default() };
    let mut delivered = BTreeMap::new();
    for text in notes.map(|path| fs::read_to_string(path).unwrap()) {
        let mut last_offsets = BTreeMap::new();
        // A kill may have cut the last line short.
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let fields: Vec<_> = line.split(' ').map(|field| field.parse::<i64>().ok()).collect();
            let [Some(partition), Some(offset), Some(number)] = fields[..] else {
                report.ownerships += 1;
                last_offsets.remove(&fields[0].unwrap());
                continue;
            };
            report.out_of_order += usize::from(
                last_offsets.insert(partition, offset).is_some_and(|last| last + 1 != offset),
            );
            report.duplicates +=
                usize::from(delivered.insert((partition as i32, offset), number).is_some());
        }
    }
    report.lost =
        acknowledged.iter().filter(|(place, number)| delivered.get(place) != Some(number)).count();
    report
}

struct Chaos<'a> {
    cluster: &'a OwnCluster,
    topics: &'a [Topic],
    groups: Vec<Consumers>,
    /// How many more requests and answers the proxy cuts in the middle.
    cuts: Arc<AtomicUsize>,
    rng: fastrand::Rng,
}

impl Chaos<'_> {
    const FAULTS: [fn(&mut Self); 7] = [
        Self::kill_a_broker,
        Self::cut_connections,
        Self::kill_consumers,
        Self::freeze_a_broker,
        Self::reassign_partitions,
        Self::freeze_consumers,
        Self::move_the_coordinator,
    ];

    fn kill_a_broker(&mut self) {
        let node = self.rng.i32(1..=3);
        self.take_down(node, "kill", "restart");
    }

    fn freeze_a_broker(&mut self) {
        let node = self.rng.i32(1..=3);
        self.take_down(node, "freeze", "thaw");
    }

    fn move_the_coordinator(&mut self) {
        let topic = &self.topics[self.rng.usize(..self.topics.len())];
        let coordinator =
            || number::<i32>(&topic.admin("describe_group", json!({}))["coordinator"]);
        let before = coordinator();
        self.take_down(before, "term", "restart");
        assert_ne!(coordinator(), before);
    }

    fn take_down(&self, node: i32, down: &str, up: &str) {
        self.cluster.node(down, node);
        sleep(millis(5000));
        self.cluster.node(up, node);
        // With two replicas down, the brokers themselves could lose records.
        eventually("the replicas are in sync again", || {
            self.topics.iter().map(|it| it.name.as_str()).chain(["__consumer_offsets"]).all(
                |name| {
                    let partitions = JAVA.try_call(
                        "describe_topic",
                        json!({"brokers": self.cluster.brokers, "topic": name}),
                    );
                    partitions.is_ok_and(|all| {
                        items(&all)
                            .all(|it| items(&it["isr"]).count() == items(&it["replicas"]).count())
                    })
                },
            )
        });
    }

    /// A replica is dropped and copied back, and the partition gets another leader.
    fn reassign_partitions(&mut self) {
        for topic in self.topics {
            let (partition, mut nodes) = (self.rng.i32(0..topic.partitions), [1, 2, 3]);
            self.rng.shuffle(&mut nodes);
            topic.admin("reassign", json!({"partition": partition, "replicas": nodes[1..]}));
            topic.admin("reassign", json!({"partition": partition, "replicas": nodes}));
            topic.admin("elect", json!({"partition": partition}));
        }
    }

    fn cut_connections(&mut self) {
        self.cuts.store(30, Ordering::Relaxed);
        eventually("the connections are cut", || self.cuts.load(Ordering::Relaxed) == 0);
    }

    fn kill_consumers(&mut self) {
        self.groups.iter_mut().for_each(|group| group.kill(self.rng.usize(..group.running.len())));
    }

    fn freeze_consumers(&mut self) {
        let index = self.rng.usize(..2);
        self.groups.iter().for_each(|group| group.running[index].signal("STOP"));
        sleep(millis(SESSION_MS + 2000));
        self.groups.iter().for_each(|group| group.running[index].signal("CONT"));
    }
}

/// Each fault once, or for `KAFLETCH_CHAOS_SECONDS` if that is longer.
#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_lost_whatever_fails() {
    let seconds: u64 = std::env::var("KAFLETCH_CHAOS_SECONDS").map_or(0, |it| it.parse().unwrap());
    let cluster = OwnCluster::start(&["--nodes", "3"]);
    let (proxy, cuts) = (Proxy::to(&cluster.brokers), Arc::<AtomicUsize>::default());
    proxy.keep_no_log();
    proxy.rule({
        let cuts = cuts.clone();
        let take_one = move || {
            cuts.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
                .is_ok()
        };
        move |frame| {
            if fastrand::u8(..8) == 0 && take_one() {
                Action::Cut(4 + frame.bytes.len() / 2)
            } else {
                Action::Pass
            }
        }
    });
    let mut settings = vec![("assignors", "range"), ("assignors", "cooperative-sticky")];
    settings.extend(broker_is_from(4, 0).then_some(("group_protocol", "consumer")));
    let topics: Vec<_> =
        settings.iter().map(|_| Topic::on(&cluster.brokers, 4, json!({"replicas": 3}))).collect();
    let start = |(topic, (key, value))| {
        Consumers::start(topic, &proxy.address, 2, json!({"key": key, "value": value}))
    };
    let groups = topics.iter().zip(settings.clone()).map(start).collect();
    let loads: Vec<_> = topics.iter().map(|topic| Load::start(topic, 300)).collect();
    eventually("every group commits", || {
        topics.iter().all(|topic| topic.commits().values().any(|offset| *offset > 0))
    });

    let mut chaos = Chaos {
        cluster: &cluster,
        topics: &topics,
        groups,
        cuts,
        rng: fastrand::Rng::with_seed(seconds),
    };
    let (end, mut faults) = (Instant::now() + millis(seconds * 1000), 0);
    while faults < Chaos::FAULTS.len() || Instant::now() < end {
        let fault = if faults < Chaos::FAULTS.len() {
            faults
        } else {
            chaos.rng.usize(..Chaos::FAULTS.len())
        };
        Chaos::FAULTS[fault](&mut chaos);
        faults += 1;
        sleep(millis(chaos.rng.u64(..2000)));
    }
    let written: Vec<_> = loads.into_iter().map(Load::stop).collect();
    for (index, group) in chaos.groups.into_iter().enumerate() {
        let report = group.finish(&topics[index], &written[index]);
        println!("{faults} faults, {}: {report:?}", settings[index].1);
        assert!(
            report.acknowledged > 1000 && report.lost == 0 && report.out_of_order == 0,
            "{report:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_checker_catches_an_early_commit() {
    obey_orders().await;
    let topic = Topic::new(2);
    let load = Load::start(&topic, 300);
    let mut consumers = Consumers::start(
        &topic,
        &topic.brokers,
        1,
        json!({"key": "assignors", "value": "range", "acks_early": true}),
    );
    let written = |dir: &TempDir| {
        fs::read_dir(dir)
            .unwrap()
            .map(|it| fs::read_to_string(it.unwrap().path()).unwrap().matches("\n").count())
            .sum::<usize>()
    };
    // Stopped at a moment when it has committed rows that it has not written, and then killed.
    eventually("it has committed early", || {
        consumers.running[0].signal("CONT");
        sleep(millis(300));
        consumers.running[0].signal("STOP");
        topic.commits().values().sum::<i64>() as usize > written(&consumers.dir)
    });
    consumers.kill(0);
    let report = consumers.finish(&topic, &load.stop());
    assert!(report.lost > 0, "{report:?}");
}
