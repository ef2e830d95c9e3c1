//! Reading what transactions have written.

use crate::support::*;

/// Commits and aborts of two producers, which overlap.
fn tangled() -> Topic {
    let topic = Topic::new(1);
    let [one, other] = [(); 2].map(|()| Producer::transactional(&JAVA, &topic));
    one.transaction(&["a", "b"], "commit");
    other.call("begin", json!({}));
    other.send_values(&["aborted early"]);
    one.transaction(&["aborted", "aborted too"], "abort");
    one.transaction(&["c"], "commit");
    other.send_values(&["aborted late"]);
    other.call("abort", json!({}));
    Producer::java(&topic, json!({})).send_values(&["plain"]);
    other.transaction(&["d"], "commit");
    drop((one, other));
    topic
}

#[tokio::test(flavor = "multi_thread")]
async fn only_aborted_transactions_are_left_out_at_any_fetch_size() {
    let topic = tangled();
    for limit in [1, 100, 170, 250, 400, 1 << 20] {
        let rows = read_all(topic.input().fetch_max_partition_bytes(limit)).await;
        assert_eq!(texts(&rows), ["a", "b", "c", "plain", "d"], "limit {limit}");
    }
    let everything = read_all(topic.input().isolation_level(IsolationLevel::ReadUncommitted)).await;
    assert_eq!(
        everything,
        Vec::from_iter(
            items(&topic.admin("read", json!({"isolation": "read_uncommitted"})))
                .map(Row::from_json)
        )
    );
    assert_eq!(everything.len(), 9);
}

#[tokio::test(flavor = "multi_thread")]
async fn reading_can_start_at_every_offset_markers_included() {
    let topic = tangled();
    let all = topic.oracle();
    for start in 0..=topic.ends()[&0] {
        let expected: Vec<_> = all.iter().filter(|row| row.offset >= start).cloned().collect();
        assert_eq!(
            read_all(topic.input().start(Start::Offset(start))).await,
            expected,
            "from {start}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_abort_marker_without_data_does_not_uncover_a_later_aborted_transaction() {
    let topic = Topic::with(1, json!({"max.message.bytes": 1000}));
    // librdkafka adds the partition to its transaction before it sends.
    let config = json!({"transactional.id": unique("transaction")});
    let producer = Producer::new(&LIBRDKAFKA, &topic, config.clone());
    producer.call("begin", json!({}));
    assert!(producer.try_send(&[Row::valued([0; 2000])]).is_some());
    producer.call("abort", json!({}));
    // The same transactional id brings the same producer id.
    let producer = Producer::java(&topic, config);
    producer.transaction(&["aborted"], "abort");
    producer.transaction(&["kept"], "commit");
    eventually("the last marker is written", || topic.oracle().len() == 1);

    let uncommitted =
        read_all(topic.input().isolation_level(IsolationLevel::ReadUncommitted)).await;
    assert!(uncommitted[0].offset > 0, "the log does not start with a marker");
    assert_eq!(texts(&read_all(topic.input()).await), ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_marker_at_the_end_leaves_no_lag() {
    let topic = Topic::new(1);
    let producer = Producer::transactional(&JAVA, &topic);
    producer.transaction(&["a"], "commit");
    eventually("the marker is written", || topic.ends()[&0] == 2);
    assert_eq!(texts(&read_all(topic.member()).await), ["a"]);
    assert_eq!(topic.commit(), Some(2));

    // Also when the marker comes later, and nobody reads any more.
    let input = connect(topic.member()).await;
    producer.transaction(&["aborted"], "abort");
    eventually("the lag is 0", || {
        input.partitions().iter().any(|it| it.log_end == Some(4) && it.lag() == Some(0))
    });
    input.commit().await.unwrap();
    assert_eq!(topic.commit(), Some(4));
}

#[tokio::test(flavor = "multi_thread")]
async fn markers_do_not_carry_the_frontier_past_an_unacked_row() {
    let topic = tangled();
    let input = connect(topic.member().until(Until::End).batch_max_rows(2)).await;
    next(&input).await.1.ack();
    let (held, ack) = next(&input).await;
    drain(&input).await;
    input.commit().await.unwrap();
    assert_eq!(topic.commit(), Some(held[0].offset));
    ack.ack();
    input.close().await.unwrap();
    assert_eq!(topic.commits(), topic.ends());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bounded_read_ends_before_an_open_transaction() {
    let topic = Topic::filled(1, 2);
    let producer = Producer::transactional(&JAVA, &topic);
    producer.call("begin", json!({}));
    producer.send_values(&["open"]);
    assert_eq!(numbers(&read_all(topic.input()).await), [0, 1]);
    assert_eq!(
        read_all(topic.input().isolation_level(IsolationLevel::ReadUncommitted)).await.len(),
        3
    );
}
