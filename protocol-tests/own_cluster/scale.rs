//! A topic of 2,000 partitions: what it costs when idle, and when the reader stalls.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

const PARTITIONS: usize = 2000;

async fn idle_partitions_are_not_named_in_fetch_requests(topic: &Topic) {
    let proxy = Proxy::to(&topic.brokers);
    let input = connect(topic.input().brokers([&proxy.address])).await;
    eventually("all are fetched", || {
        input.partitions().iter().filter(|it| it.log_end.is_some()).count() == PARTITIONS
    });
    proxy.forget();
    eventually("a few fetches have passed", || proxy.fetches().len() >= 5);
    let named = || {
        Vec::from_iter(
            proxy
                .fetches()
                .into_iter()
                .flat_map(|it| it.topics)
                .flat_map(|it| it.partitions)
                .map(|it| it.partition),
        )
    };
    assert!(named().is_empty() && proxy.fetches().iter().all(|it| it.session_id != 0));

    Producer::java(topic, json!({})).send(&[Row { partition: 777, ..Row::valued("0 ") }]);
    assert_eq!(take(&input, 1).await[0].partition, 777);
    eventually("the new offset is sent", || !named().is_empty());
    assert_eq!(named(), [777]);
}

/// The topic holds five times the budget, which Kafka's default limits would fetch at once.
fn a_stalled_reader_stays_within_its_budget(topic: &Topic) {
    const BUDGET_MIB: u64 = 32;
    const RECORDS: i64 = 8 * PARTITIONS as i64;
    Producer::java(topic, json!({"batch.size": 16_384, "linger.ms": 5}))
        .fill(0..RECORDS, json!({"size": 10_000, "repeat_byte": true}));
    let mut command = topic
        .consume_in_group(&format!("--set buffer_max_bytes={}", BUDGET_MIB << 20))
        .stdout(Stdio::piped())
        .start();
    let output = BufReader::new(command.0.stdout.take().unwrap());
    let reader = std::thread::spawn(|| {
        let (mut seen, mut lines) = (BTreeSet::new(), output.lines());
        while seen.len() < RECORDS as usize {
            seen.extend(numbers_in(&(lines.next().unwrap().unwrap() + "\n")));
            if seen.len() == 1 {
                std::thread::sleep(millis(3000));
            }
        }
        // Kept open, so that the command lives until it is measured.
        lines
    });
    eventually("every record has come", || reader.is_finished());
    let _open = reader.join().unwrap();
    println!("peak RSS with a budget of {BUDGET_MIB} MiB: {} MiB", command.peak_rss_mib());
    assert!(command.peak_rss_mib() <= BUDGET_MIB + 64);
}

/// The 500 partitions hold twice the default budget of the Parquet output.
fn open_parquet_files_stay_within_their_budget(topic: &Topic) {
    let topic = Topic { partitions: 500, group: unique("group"), ..topic.clone() };
    Producer::java(&topic, json!({"linger.ms": 5}))
        .fill(0..22_000, json!({"size": 10_000, "repeat_byte": true}));
    let (dir, ends) = (tempfile::TempDir::new().unwrap(), topic.ends());
    let input =
        topic.input_block(json!({"partitions": range(0..500), "auto_commit_interval_ms": 100}));
    let file = json!({"input": input, "output": {"type": "parquet", "path": "lake", "roll_interval_ms": 15_000}});
    let command = run_in(&dir, &file, "").start();
    eventually("all has landed", || {
        topic.commits().into_iter().eq(ends.clone().into_iter().take(500))
    });
    println!("peak RSS with 500 open files: {} MiB", command.peak_rss_mib());
    assert!(command.peak_rss_mib() <= 512);
    assert_eq!(places_in(dir.path().join("lake")).len(), 22_000 + 500 * 8);
}

// One test on a broker of its own, since 2,000 logs take long to make.
#[tokio::test(flavor = "multi_thread")]
async fn many_partitions_cost_no_traffic_when_idle_and_no_memory_when_stalled() {
    let cluster = OwnCluster::start(&["--set", "log.index.size.max.bytes=4096"]);
    let topic = Topic::on(&cluster.brokers, PARTITIONS as i32, json!({}));
    idle_partitions_are_not_named_in_fetch_requests(&topic).await;
    a_stalled_reader_stays_within_its_budget(&topic);
    open_parquet_files_stay_within_their_budget(&topic);
}
