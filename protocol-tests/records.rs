//! Record batches in all the shapes that producers and the log cleaner give them.

use kafka_protocol::messages::FetchResponse;

use crate::support::*;

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

fn compacted() -> Topic {
    Topic::with(
        1,
        json!({"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0.01}),
    )
}

/// Rolls segments until the cleaner has left a batch of the given shape. Then reads one batch to
/// a fetch, so that a reader which cannot get past that batch never ends.
async fn read_once_cleaned(topic: &Topic, is_cleaned: impl Fn(&BatchShape) -> bool) -> Vec<Row> {
    let (proxy, roller) = (Proxy::to(&topic.brokers), Producer::java(topic, json!({})));
    soon(async {
        loop {
            tokio::time::sleep(millis(200)).await;
            roller.send(&[Row::keyed(&unique("roll"), "roll")]);
            let mut rows =
                read_all(topic.input().brokers([&proxy.address]).fetch_max_partition_bytes(1))
                    .await;
            if proxy.batches().iter().any(&is_cleaned) {
                rows.retain(|row| row.value != blob("roll"));
                return rows;
            }
        }
    })
    .await
}

async fn arrive_equal_in_every_codec(peer: &'static Peer, codec_key: &str) {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut sent = awkward_rows();
    for size in [1, 13, 127, 128, 70_000, 10 << 20] {
        let value: Vec<_> = (0..size).map(|_| rng.u8(..16)).collect();
        sent.push(Row { offset: sent.len() as i64, timestamp: Some(size), ..Row::valued(value) });
    }
    for (id, codec) in (0..).zip(CODECS) {
        let topic = Topic::new(1);
        Producer::new(peer, &topic, json!({codec_key: codec})).send(&sent);
        let proxy = Proxy::to(&topic.brokers);
        assert_eq!(read_all(topic.input().brokers([&proxy.address])).await, sent, "{codec}");
        assert!(proxy.batches().iter().any(|batch| batch.codec == id), "no batch was {codec}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_java_producers_records_arrive_equal_in_every_codec() {
    arrive_equal_in_every_codec(&JAVA, "compression.type").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn librdkafkas_records_arrive_equal_in_every_codec() {
    arrive_equal_in_every_codec(&LIBRDKAFKA, "compression.codec").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn reading_goes_on_after_a_batch_whose_last_records_were_compacted_away() {
    let topic = compacted();
    let producer = Producer::java(&topic, json!({}));
    producer.send(&["a", "b", "c"].map(|key| Row::keyed(key, "old")));
    producer.send(&["b", "c"].map(|key| Row::keyed(key, "new")));
    let rows =
        read_once_cleaned(&topic, |batch| batch.offsets == (0..3) && batch.records == 1).await;
    assert_eq!((offsets(&rows), texts(&rows)), (vec![0, 3, 4], vec!["old", "new", "new"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_with_no_records_is_not_the_end() {
    let topic = compacted();
    for value in ["old", "new"] {
        Producer::java(&topic, json!({"enable.idempotence": true}))
            .send(&["a", "b"].map(|key| Row::keyed(key, value)));
    }
    let rows = read_once_cleaned(&topic, |batch| batch.records == 0).await;
    assert_eq!((offsets(&rows), texts(&rows)), (vec![2, 3], vec!["new", "new"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_or_an_end_inside_a_batch_cuts_every_column() {
    for codec in CODECS {
        let topic = Topic::new(1);
        let row = |n: usize| Row {
            headers: vec![("n".into(), blob(n.to_string()))],
            ..Row::keyed(&format!("key {n}"), &format!("value {n}"))
        };
        Producer::java(&topic, json!({"compression.type": codec}))
            .send(&Vec::from_iter((0..100).map(row)));
        let proxy = Proxy::to(&topic.brokers);
        let rows = read_until(
            topic.input().brokers([&proxy.address]).start(Start::Offset(37)),
            Until::Offset(61),
        )
        .await;
        assert_eq!(proxy.batches()[0].offsets, 0..100);
        assert_eq!(rows, topic.oracle()[37..61], "{codec}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_cut_off_by_the_size_limit_is_fetched_again() {
    let topic = Topic::new(2);
    let producer = Producer::java(&topic, json!({}));
    (0..5).for_each(|n| producer.fill(n * 4..n * 4 + 4, json!({"size": 480})));
    let (expected, proxy) = (topic.oracle(), Proxy::to(&topic.brokers));
    let batch = 61 + 2 * 490;
    let edges = (1..3).flat_map(|whole| {
        [-1, 0, 1, 2, 3, 4, 11, 12, 16, 17, 18, 60, 61, 62]
            .map(|rest| (whole * batch + rest) as usize)
    });
    for limit in (1..3000).step_by(97).chain(edges) {
        let input = topic.input().brokers([&proxy.address]).fetch_max_partition_bytes(limit);
        assert_eq!(read_all(input).await, expected, "limit {limit}");
    }
    let fetched =
        proxy.fetched().into_iter().flat_map(|it| it.responses).flat_map(|it| it.partitions);
    assert!(
        fetched.filter_map(|it| it.records).any(|records| records.len() == 1 + 97 * 15),
        "nothing was cut off"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_crc_is_an_error_after_the_rows_before_it_until_the_bytes_are_good() {
    let topic = Topic::new(1);
    let producer = Producer::java(&topic, json!({}));
    [["a", "b"], ["c", "victim"]].iter().for_each(|values| producer.send_values(values));
    let proxy = Proxy::to(&topic.brokers);
    proxy.rule(|frame| {
        if let Some(at) = frame.bytes.windows(6).position(|it| it == b"victim") {
            frame.bytes[at] = b'V';
        }
        Action::Pass
    });
    let through = || topic.input().brokers([&proxy.address]);
    assert_eq!(texts(&read_all(through().check_crcs(false)).await), ["a", "b", "c", "Victim"]);

    let input = connect(through()).await;
    assert_eq!(texts(&take(&input, 2).await), ["a", "b"]);
    let error = next_error(&input).await;
    assert!(matches!(error, Error::Unreadable { offset: 2, .. }), "{error}");
    assert!(
        error.to_string().contains("CRC") && error.to_string().ends_with("starts at offset 4"),
        "{error}"
    );
    proxy.pass_all();
    assert_eq!(texts(&take(&input, 2).await), ["c", "victim"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn older_message_formats_get_a_clear_error() {
    let topic = Topic::filled(1, 1);
    let proxy = Proxy::to(&topic.brokers);
    proxy.rule(|frame| {
        if frame.is(ApiKey::Fetch, false) {
            frame.edit(|response: &mut FetchResponse| {
                for records in
                    response.responses.iter_mut().flat_map(|it| &mut it.partitions[0].records)
                {
                    *records = [&records[..16], &[1], &records[17..]].concat().into();
                }
            });
        }
        Action::Pass
    });
    let error = next_error(&connect(topic.input().brokers([&proxy.address])).await).await;
    assert!(error.to_string().contains("message format 1 is not supported"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn timestamps_of_one_batch_may_lie_decades_apart_also_after_cleaning() {
    let topic = compacted();
    let stamped = |key, timestamp| Row { timestamp: Some(timestamp), ..Row::keyed(key, "v") };
    let tombstone = Row { value: None, ..stamped("gone", 5) };
    let sent = [
        stamped("a", 1_700_000_000_000),
        stamped("b", 0),
        tombstone,
        stamped("c", 1_700_000_000_000),
    ];
    let producer = Producer::java(&topic, json!({}));
    producer.send(&sent);
    let times = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| row.timestamp));
    assert_eq!(times(&read_all(topic.input()).await), times(&sent));

    // The cleaner counts the deltas of a batch with a tombstone from the day it will delete it.
    producer.send(&[stamped("a", 7)]);
    let rows =
        read_once_cleaned(&topic, |batch| batch.offsets == (0..4) && batch.records < 4).await;
    assert_eq!(rows, topic.oracle()[..rows.len()]);
    assert_eq!(rows[0].timestamp, Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_brokers_time_overrules_the_producers() {
    let topic = Topic::with(1, json!({"message.timestamp.type": "LogAppendTime"}));
    let in_2001 = |n: i64| Row { timestamp: Some(1_000_000_000_000 + n), ..Row::valued("v") };
    for codec in ["none", "lz4"] {
        Producer::java(&topic, json!({"compression.type": codec})).send(&[0, 1, 2].map(in_2001));
    }
    let rows = read_all(topic.input()).await;
    assert_eq!(rows, topic.oracle());
    assert!(rows.iter().all(|row| row.timestamp > Some(1_600_000_000_000)));
}
