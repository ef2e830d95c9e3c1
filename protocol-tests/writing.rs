//! What kafletch writes, as other clients read it, and what happens when a write goes wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use kafka_protocol::messages::{InitProducerIdResponse, ProduceRequest};

use crate::support::*;

/// The producer id, epoch and sequence of each batch that was sent.
fn stamps(proxy: &Proxy) -> Vec<(i64, i16, i32)> {
    let requests =
        proxy.frames(ApiKey::Produce, true).into_iter().map(|it| it.decode::<ProduceRequest>());
    let batches = requests
        .flat_map(|it| it.topic_data)
        .flat_map(|it| it.partition_data)
        .filter_map(|it| it.records);
    let stamp = |batch: bytes::Bytes| {
        let fields = &mut &batch[43..];
        (bytes::Buf::get_i64(fields), bytes::Buf::get_i16(fields), bytes::Buf::get_i32(fields))
    };
    batches.map(stamp).collect()
}

fn batch_of(columns: &[(&str, Vec<Option<&[u8]>>)]) -> RecordBatch {
    let column = |(name, values): &(&str, Vec<_>)| {
        (name.to_string(), Arc::new(BinaryArray::from(values.clone())) as ArrayRef)
    };
    RecordBatch::try_from_iter(columns.iter().map(column)).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn java_and_librdkafka_read_what_we_write_in_every_codec() {
    use Compression::*;
    let mut rows = awkward_rows();
    // Many blocks of every codec. LZ4's must not be linked.
    let text: String = (0..50_000).map(|n| format!("line {n}\n")).collect();
    rows.push(Row { offset: rows.len() as i64, timestamp: Some(7), ..Row::valued(text) });
    for (id, codec) in (0..).zip([None, Gzip, Snappy, Lz4, Zstd]) {
        let topic = Topic::new(1);
        let output = open(topic.output().compression(codec).linger_ms(60_000)).await;
        for row in &rows {
            output.send(row.to_record()).await.unwrap();
        }
        output.close().await.unwrap();

        assert_eq!(topic.oracle(), rows, "{codec:?}");
        let theirs = LIBRDKAFKA.call(
            "read",
            json!({"brokers": topic.brokers, "topic": topic.name, "count": rows.len()}),
        );
        assert_eq!(Vec::from_iter(items(&theirs).map(Row::from_json)), rows, "{codec:?}");
        let proxy = Proxy::to(&topic.brokers);
        assert_eq!(read_all(topic.input().brokers([&proxy.address])).await, rows);
        assert_eq!(proxy.batches()[0].codec, id);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn batches_of_the_records_layout_copy_a_topic_faithfully_and_meta_keeps_what_it_has() {
    let topic = || Topic::new(3);
    let source = topic();
    let rows = (0..3)
        .flat_map(|partition| awkward_rows().into_iter().map(move |row| Row { partition, ..row }));
    Producer::java(&source, json!({})).send(&Vec::from_iter(rows));
    // Java cannot write a record without a timestamp.
    let timeless = Record::new("timeless").with_timestamp(-1).with_partition(1);
    open(source.output()).await.send(timeless).await.unwrap().await.unwrap();

    let copy = async |input: InputConfigBuilder| {
        let (input, target) = (connect(input.until(Until::End)).await, topic());
        let output = open(target.output()).await;
        while let Some((batch, ack)) = input.read().await.unwrap() {
            output.forward(&batch, ack).await.unwrap();
        }
        output.close().await.unwrap();
        target.oracle()
    };
    let original = source.oracle();
    assert_eq!(original.iter().filter(|row| row.timestamp.is_none()).count(), 1);
    assert_eq!(copy(source.input()).await, original);
    assert_eq!(copy(source.input().contiguous(true)).await, original);

    let through_meta = copy(source.input().layout(Layout::Meta)).await;
    let essence =
        |row: &Row| (row.partition, row.key.clone(), row.value.clone(), row.headers.len());
    assert!(
        through_meta
            .iter()
            .map(essence)
            .eq(original.iter().filter(|it| it.value.is_some()).map(essence))
    );
    let fullest = through_meta.iter().max_by_key(|row| row.headers.len()).unwrap();
    assert!(fullest.headers.iter().map(|(key, _)| key).eq(["a", "a_2", "", "ключ"]));
    assert_eq!(through_meta[0].timestamp, original[1].timestamp);
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_thousand_keys_land_where_java_puts_them() {
    let (ours, theirs, mut rng) = (Topic::new(12), Topic::new(12), fastrand::Rng::with_seed(33));
    let keys: Vec<Vec<u8>> =
        (0..10_000).map(|n| (0..n % 41).map(|_| rng.u8(..)).collect()).collect();
    let records = keys.iter().map(|key| {
        merged(Row { key: blob(key), ..Row::default() }.to_json(), json!({"partition": null}))
    });
    Producer::java(&theirs, json!({})).call("send", json!({"records": Vec::from_iter(records)}));

    let column: Vec<_> = keys.iter().map(|key| Some(&key[..])).collect();
    let batch = batch_of(&[("key", column.clone()), ("value", column)]);
    open(ours.output()).await.send_batch(&batch).await.unwrap().await.unwrap();
    let places = |topic: &Topic| {
        Vec::from_iter(topic.oracle().into_iter().map(|row| (row.partition, row.key)))
    };
    assert_eq!((places(&ours).len(), ours.ends().values().all(|end| *end > 600)), (10_000, true));
    assert!(places(&ours) == places(&theirs));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_too_large_for_the_broker_fails_alone_with_its_size_and_the_limit() {
    let topic = Topic::with(1, json!({"max.message.bytes": 5000}));
    let output = open(topic.output().buffer_max_bytes(100_000)).await;
    let mut values: Vec<_> =
        (0..400).map(|n| format!("{n} of the small ones").into_bytes()).collect();
    values[123] = vec![b'x'; 6000];
    let batch = batch_of(&[("value", values.iter().map(|it| Some(&it[..])).collect())]);
    let delivery = output.send_batch(&batch).await.unwrap();
    // Until someone has heard of it, every flush fails.
    assert!(output.flush().await.is_err() && output.flush().await.is_err());
    let Err(Error::RowsNotWritten { failures, .. }) = delivery.await else { panic!() };
    let [FailedRows { rows, cause, .. }] = &failures[..] else { panic!("{failures:?}") };
    let expected = format!(
        "a record of 6000 bytes is too large for topic {:?}: the topic's max.message.bytes is 5000",
        topic.name
    );
    assert_eq!((&rows[..], cause.to_string()), (&[123][..], expected));
    output.flush().await.unwrap();

    let error = write(&output, &"x".repeat(100_001)).await.unwrap_err();
    assert!(
        error.to_string().contains("100001 bytes")
            && error.to_string().ends_with("`buffer_max_bytes` is 100000")
    );
    assert_eq!(write(&output, "400 goes on").await.unwrap().offset, Some(399));
    assert!(topic.oracle().iter().map(Row::number).eq((0..=400).filter(|n| *n != 123)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_keyless_record_fails_alone_in_a_compacted_topic() {
    let topic = Topic::with(1, json!({"cleanup.policy": "compact"}));
    let some = |text: &'static str| Some(text.as_bytes());
    let batch = batch_of(&[
        ("key", vec![some("a"), None, some("c"), None]),
        ("value", ["0", "1", "2", "3"].map(some).into()),
    ]);
    let outcome = open(topic.output()).await.send_batch(&batch).await.unwrap().await;
    assert!(outcome.as_ref().is_err_and(Error::is_bad_record));
    let Err(Error::RowsNotWritten { failures, .. }) = outcome else { panic!() };
    assert!(failures.iter().flat_map(|it| &it.rows).eq(&[1, 3]));
    assert!(failures[0].cause.to_string().contains("without key"), "{failures:?}");
    assert_eq!(texts(&topic.oracle()), ["0", "2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn lost_answers_write_nothing_twice_unless_idempotence_is_off() {
    for acks in [RequiredAcks::All, RequiredAcks::Leader] {
        let topic = Topic::new(1);
        let (proxy, mut answers) = (Proxy::to(&topic.brokers), 0);
        proxy.rule(move |frame| {
            answers += usize::from(frame.is(ApiKey::Produce, false));
            if frame.is(ApiKey::Produce, false) && answers % 3 == 1 {
                Action::Cut(10)
            } else {
                Action::Pass
            }
        });
        let output =
            open(topic.output().brokers([&proxy.address]).acks(acks).batch_max_bytes(1000)).await;
        for number in 0..300 {
            output.send(Record::new(&format!("{number} is padded a little"))).await.unwrap();
        }
        output.close().await.unwrap();
        let written: Vec<_> = topic.oracle().iter().map(Row::number).collect();
        let mut seen = std::collections::HashSet::new();
        assert!(written.iter().copied().filter(|number| seen.insert(*number)).eq(0..300));
        assert_eq!(written.len() == 300, acks == RequiredAcks::All);
    }
}

/// Until it is switched on again, writes get no answer. `arrive` says whether they reach the broker.
fn outage(proxy: &Proxy, arrive: bool) -> Arc<AtomicBool> {
    let is_up = Arc::new(AtomicBool::new(true));
    let switch = is_up.clone();
    proxy.rule(move |frame| {
        match frame.is(ApiKey::Produce, !arrive) && !is_up.load(Ordering::Relaxed) {
            true => Action::Cut(0),
            false => Action::Pass,
        }
    });
    switch
}

#[tokio::test(flavor = "multi_thread")]
async fn what_follows_a_batch_that_was_given_up_is_neither_refused_nor_taken_for_it() {
    for arrive in [false, true] {
        let topic = Topic::new(1);
        let proxy = Proxy::to(&topic.brokers);
        let is_up = outage(&proxy, arrive);
        let output = open(topic.output().brokers([&proxy.address]).delivery_timeout_ms(3000)).await;
        write(&output, "before").await.unwrap();
        is_up.store(false, Ordering::Relaxed);
        let error = write(&output, "given up").await.unwrap_err();
        assert!(
            matches!(&error, Error::DeliveryTimeout { cause, .. } if cause.contains("closed the connection")),
            "{error}"
        );
        is_up.store(true, Ordering::Relaxed);
        write(&output, "after").await.unwrap();

        let expected: &[_] =
            if arrive { &["before", "given up", "after"] } else { &["before", "after"] };
        assert_eq!(texts(&topic.oracle()), expected);
        let mut stamps: Vec<_> =
            stamps(&proxy).into_iter().map(|(_, epoch, sequence)| (epoch, sequence)).collect();
        stamps.dedup();
        assert_eq!(stamps, [(0, 0), (0, 1), (1, 0)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sequence_wraps_to_zero() {
    let topic = Topic::new(1);
    let proxy = Proxy::to(&topic.brokers);
    let output = open(topic.output().brokers([&proxy.address]).linger_ms(60_000)).await;
    kafletch::testing::start_sequences_at(&output, i32::MAX - 2);
    for pair in [["0", "1"], ["2", "3"], ["4", "5"]] {
        for value in pair {
            output.send(Record::new(value)).await.unwrap();
        }
        output.flush().await.unwrap();
    }
    assert!(stamps(&proxy).iter().map(|it| (it.1, it.2)).eq([
        (0, i32::MAX - 2),
        (0, i32::MAX),
        (0, 1)
    ]));
    assert_eq!(numbers(&topic.oracle()), range(0..6));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spent_epoch_brings_a_new_producer_id() {
    let topic = Topic::with(1, json!({"max.message.bytes": 200}));
    let proxy = Proxy::to(&topic.brokers);
    proxy.rule(|frame| {
        if frame.is(ApiKey::InitProducerId, false) {
            frame.edit(|it: &mut InitProducerIdResponse| it.producer_epoch = i16::MAX - 1);
        }
        Action::Pass
    });
    let output = open(topic.output().brokers([&proxy.address])).await;
    for value in ["0", "1", "2"] {
        write(&output, value).await.unwrap();
        write(&output, &"x".repeat(300)).await.unwrap_err();
    }
    let mut identities: Vec<_> =
        stamps(&proxy).into_iter().map(|(id, epoch, _)| (id, epoch)).collect();
    identities.dedup();
    let [(first, 32766), (same, 32767), (next, 32766)] = identities[..] else {
        panic!("{identities:?}")
    };
    assert!(first == same && first != next);
    assert_eq!(numbers(&topic.oracle()), range(0..3));
}

#[tokio::test(flavor = "multi_thread")]
async fn topics_are_created_and_written_to_at_once_and_new_partitions_are_found() {
    let topic = Topic::new(1);
    let admin = Admin::new(AdminConfig::builder().brokers([&topic.brokers]).build().unwrap());
    let other = Topic { name: unique("created"), ..topic.clone() };
    let new = || NewTopic::new(&other.name).with_partitions(3).with_replicas(1);
    admin.create_topic(new().with_config("max.message.bytes", "200")).await.unwrap();
    let again = admin.create_topic(new()).await.unwrap_err();
    assert!(matches!(again, Error::Refused { code: ErrorCode::TOPIC_ALREADY_EXISTS, .. }));

    let output = open(topic.output()).await;
    let send = async |record| output.send(record).await?.await;
    send(Record::new("0").with_topic(&other.name).with_partition(2)).await.unwrap();
    let large = "x".repeat(300);
    let error = send(Record::new(&large).with_topic(&other.name)).await.unwrap_err();
    assert!(matches!(error, Error::RecordTooLarge { limit: Some(200), .. }));
    assert!(error.is_bad_record());
    let error = send(Record::new("0").with_topic("no-such-topic")).await.unwrap_err();
    assert!(matches!(error, Error::UnknownTopic { .. }));
    assert!(!error.is_bad_record());
    assert!(matches!(
        send(Record::new("0").with_partition(1)).await,
        Err(Error::UnknownPartition { count: 1, .. })
    ));
    topic.admin("add_partitions", json!({"total": 2}));
    send(Record::new("0").with_partition(1)).await.unwrap();
    assert_eq!((other.ends()[&2], topic.ends()[&1]), (1, 1));
}
