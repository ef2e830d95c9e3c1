//! Copies, allocations and the memory budget.

use std::io::Read;
use std::process::Stdio;

use arrow_array::cast::AsArray;

use crate::support::*;

// One thread, so that this thread's allocator sees the connection's allocations too.
#[tokio::test]
async fn values_lie_inside_the_allocation_that_the_response_was_read_into() {
    let topic = Topic::new(1);
    // Header keys that every row repeats would come from a cache.
    let row = |n: usize| Row {
        headers: vec![(format!("a long header key {n}"), blob([b'h'; 50]))],
        ..Row::keyed(&"k".repeat(50), &"v".repeat(1000))
    };
    Producer::java(&topic, json!({})).send(&Vec::from_iter((0..600).map(row)));
    let input = connect(topic.input()).await;
    let before = large_allocations().len();
    let (batch, _) = soon(input.read()).await.unwrap().unwrap();

    // With only one block of that size, there was nothing to copy the records from.
    let [response] = &large_allocations()[before..] else { panic!("{:?}", large_allocations()) };
    let headers = batch["headers"].as_list::<i32>().values().as_struct();
    let header_keys = headers.column(0).as_string_view().iter().map(|key| key.map(str::as_bytes));
    let binaries =
        [&batch["key"], &batch["value"], headers.column(1)].map(|column| column.as_binary_view());
    let all: Vec<_> = binaries.into_iter().flatten().chain(header_keys).flatten().collect();
    assert_eq!(all.len(), 4 * 600);
    assert!(all.iter().all(|bytes| response.contains(&bytes.as_ptr().addr())));
}

#[tokio::test]
async fn nothing_is_allocated_per_record() {
    const RECORDS: usize = 40_960;
    let topic = Topic::new(1);
    // The headers differ from row to row, which is the hardest case for the `meta` layout.
    let row = |n: usize| Row {
        headers: vec![(format!("header {}", n % 3), blob("a value of some length")); n % 3],
        ..Row::keyed("key", "a value of some length")
    };
    Producer::java(&topic, json!({})).send(&Vec::from_iter((0..RECORDS).map(row)));
    for layout in [Layout::Records, Layout::Meta] {
        let input = connect(
            topic.member().consumer_group(unique("group")).layout(layout).batch_max_rows(8192),
        )
        .await;
        let (before, mut rows) = (allocation_count(), 0);
        while rows < RECORDS {
            let (batch, ack) = soon(input.read()).await.unwrap().unwrap();
            rows += batch.num_rows();
            ack.ack();
        }
        let allocations = allocation_count() - before;
        assert!(allocations < RECORDS / 30, "{allocations} allocations in {layout:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_budget_bounds_what_is_buffered_whatever_the_number_of_partitions() {
    const BUDGET: usize = 400_000;
    let topic = Topic::new(30);
    Producer::java(&topic, json!({"batch.size": 10_000})).fill(0..6000, json!({"size": 1000}));
    let input = connect(topic.input().buffer_max_bytes(BUDGET).batch_max_rows(100)).await;
    let (mut rows, mut most) = (0, 0);
    while rows < 6000 {
        tokio::time::sleep(millis(5)).await;
        most = most.max(input.stats().buffered_bytes as usize);
        rows += next(&input).await.0.len();
    }
    assert!((BUDGET / 4..=BUDGET).contains(&most), "{most} bytes were buffered");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_topic_that_compresses_a_thousandfold_does_not_swamp_a_slow_sink() {
    const RECORDS: u64 = 600;
    const SIZE: u64 = 1 << 20;
    let topic = Topic::new(30);
    Producer::java(&topic, json!({"compression.type": "zstd"}))
        .fill(0..RECORDS as i64, json!({"size": SIZE, "repeat_byte": true}));
    let mut command =
        topic.consume("--set buffer_max_bytes=16777216").stdout(Stdio::piped()).start();
    let mut output = command.0.stdout.take().unwrap();
    for _ in 0..10 {
        std::thread::sleep(millis(100));
        let part = RECORDS * (SIZE + 1) / 10;
        assert_eq!(
            std::io::copy(&mut (&mut output).take(part), &mut std::io::sink()).unwrap(),
            part
        );
    }
    assert!(command.peak_rss_mib() <= 16 + 64, "{} MiB", command.peak_rss_mib());
}
