//! What each producer's compression library does differently.

use crate::support::*;

/// Sends one batch of 500 KiB, checks that it reads as in Java, and gives its compressed body.
async fn large_batch(peer: &'static Peer, topic: Topic, config: Value) -> bytes::Bytes {
    Producer::new(peer, &topic, config).fill(0..500, json!({"size": 1024}));
    let proxy = Proxy::to(&topic.brokers);
    assert_eq!(read_all(topic.input().brokers([&proxy.address])).await, topic.oracle());
    let largest = proxy.batches().into_iter().max_by_key(|batch| batch.records).unwrap();
    assert!(largest.records > 400);
    largest.body
}

#[tokio::test(flavor = "multi_thread")]
async fn snappy_is_read_framed_and_raw() {
    let framed = large_batch(&JAVA, Topic::new(1), json!({"compression.type": "snappy"})).await;
    let raw = large_batch(&LIBRDKAFKA, Topic::new(1), json!({"compression.codec": "snappy"})).await;
    assert!(framed.starts_with(b"\x82SNAPPY") && !raw.starts_with(b"\x82SNAPPY"));
}

#[tokio::test(flavor = "multi_thread")]
async fn lz4_frames_of_many_blocks_are_read() {
    for (peer, key) in [(&*JAVA, "compression.type"), (&*LIBRDKAFKA, "compression.codec")] {
        assert!(
            large_batch(peer, Topic::new(1), json!({key: "lz4"}))
                .await
                .starts_with(b"\x04\x22\x4d\x18")
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn zstd_frames_need_not_state_their_size() {
    let by_producer = large_batch(&JAVA, Topic::new(1), json!({"compression.type": "zstd"})).await;
    let by_broker =
        large_batch(&JAVA, Topic::with(1, json!({"compression.type": "zstd"})), json!({})).await;
    for frame in [by_producer, by_broker] {
        assert!(frame.starts_with(b"\x28\xb5\x2f\xfd") && frame[4] >> 5 == 0, "the size is stated");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_over_the_decompression_limit_names_its_offset_and_the_setting() {
    const SIZE: usize = 4 << 20;
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let topic = Topic::new(1);
        let producer = Producer::java(&topic, json!({"compression.type": codec}));
        for (n, size) in (0..).zip([10, SIZE, 10]) {
            producer.fill(n..n + 1, json!({"size": size, "repeat_byte": true}));
        }
        // A budget far below the batch does not jam the partition.
        let roomy = topic.input().buffer_max_bytes(10_000).decompress_max_bytes(SIZE + 100);
        assert_eq!(numbers(&read_all(roomy).await), [0, 1, 2], "{codec}");

        let input = connect(topic.input().decompress_max_bytes(SIZE)).await;
        assert_eq!(numbers(&take(&input, 1).await), [0]);
        let error = next_error(&input).await;
        assert!(matches!(error, Error::BatchTooLarge { offset: 1, .. }), "{error}");
        assert!(error.to_string().contains("`decompress_max_bytes`"));
        input.seek(&topic.partition(0), Start::Offset(2)).unwrap();
        assert_eq!(numbers(&take(&input, 1).await), [2]);
    }
}

/// The runtime has one thread, and one response holds every row, so no read has to wait.
#[tokio::test]
async fn heartbeats_go_on_while_a_reader_only_decompresses() {
    const COUNT: i64 = 400;
    let topic = Topic::new(1);
    Producer::java(&topic, json!({"compression.type": "gzip", "batch.size": 1000}))
        .fill(0..COUNT, json!({"size": 500_000, "repeat_byte": true}));
    let proxy = Proxy::to(&topic.brokers);
    let member = topic.member().brokers([&proxy.address]).session_timeout_ms(4000);
    let input = connect(member.decode_threads(3).batch_max_rows(1)).await;
    let mut read = offsets(&take(&input, 1).await);
    assert_eq!(proxy.batches().last().unwrap().offsets.end, COUNT);

    proxy.forget();
    while read.len() < COUNT as usize {
        read.extend(offsets(&take(&input, 1).await));
        // However fast the machine, the whole lasts for five heartbeats.
        std::thread::sleep(millis(5));
    }
    assert_eq!(read, range(0..COUNT));
    assert!(proxy.frames(ApiKey::Heartbeat, true).len() >= 3);
}
