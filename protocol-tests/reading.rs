//! Batches, acks and the frontier.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use futures_util::{FutureExt, StreamExt};

use crate::support::*;

async fn committed(input: &KafkaInput, topic: &Topic) -> i64 {
    input.commit().await.unwrap();
    topic.commit().unwrap()
}

/// A member on 30 records, with three open acks of ten rows each.
async fn three_open_acks() -> (Topic, KafkaInput, [Ack; 3]) {
    let topic = Topic::filled(1, 30);
    let input = connect(topic.member().batch_max_rows(10)).await;
    let acks = [next(&input).await.1, next(&input).await.1, next(&input).await.1];
    (topic, input, acks)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_read_loses_nothing() {
    let topic = Topic::filled(3, 3000);
    let input =
        connect(topic.input().batch_max_rows(7).fetch_max_partition_bytes(1).until(Until::End))
            .await;
    let (mut rows, mut cancelled) = (Vec::new(), 0);
    loop {
        match input.read().now_or_never().map(Result::unwrap) {
            Some(Some((batch, _))) => rows.extend(rows_of(&batch)),
            Some(None) => break,
            None => cancelled += 1,
        }
    }
    assert_eq!(numbers(&rows), range(0..3000));
    assert!(cancelled > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_spans_topics_and_partitions_with_one_segment_for_each() {
    let (one, other) = (Topic::filled(2, 6), Topic::filled(1, 2));
    let input = connect(one.input().topics([&one.name, &other.name])).await;
    eventually("all is buffered", || {
        input.partitions().iter().filter(|it| it.log_end.is_some()).count() == 3
    });
    let (batch, ack) = soon(input.read()).await.unwrap().unwrap();
    let (rows, topics) = (rows_of(&batch), batch["topic"].as_string_view());
    assert_eq!((rows.len(), ack.segments().len()), (8, 3));
    for segment in ack.segments() {
        assert_eq!(offsets(&rows[segment.rows()]), range(segment.offsets()));
        let at = |row: usize| TopicPartition::new(topics.value(row), rows[row].partition);
        assert!(segment.rows().all(|row| at(row) == *segment.partition()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_are_a_hard_bound_and_bytes_a_soft_one() {
    let topic = Topic::new(1);
    Producer::java(&topic, json!({})).send_values(&["ten bytes."; 9]);
    for (max_rows, max_bytes, expected) in
        [(4, 999, 4), (0, 999, 1), (99, 0, 1), (99, 20, 2), (99, 21, 3), (99, 999, 9)]
    {
        let input =
            connect(topic.input().batch_max_rows(max_rows).batch_max_bytes(max_bytes)).await;
        assert_eq!(next(&input).await.0.len(), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_acked_prefix_is_committed_with_its_leader_epoch() {
    let (topic, input, [first, second, third]) = three_open_acks().await;
    third.ack();
    assert_eq!(committed(&input, &topic).await, 0);
    std::thread::spawn(move || first.ack()).join().unwrap();
    assert_eq!(committed(&input, &topic).await, 10);
    let status = &input.partitions()[0];
    assert_eq!((status.position, status.frontier, status.lag()), (Some(30), Some(10), Some(20)));
    second.ack();
    assert_eq!((committed(&input, &topic).await, input.partitions()[0].lag()), (30, Some(0)));
    assert_eq!(topic.admin("committed", json!({}))[0]["leader_epoch"], 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_frontier_is_committed_periodically() {
    let topic = Topic::filled(1, 10);
    let input = connect(topic.member().auto_commit_interval_ms(50)).await;
    take(&input, 10).await;
    eventually("it is committed", || topic.commit() == Some(10));
}

#[tokio::test(flavor = "multi_thread")]
async fn undo_lowers_the_frontier_even_after_ack_and_voids_later_acks() {
    let (topic, input, [first, second, third]) = three_open_acks().await;
    [&first, &second].into_iter().for_each(Ack::ack);
    assert_eq!(committed(&input, &topic).await, 20);
    second.undo();
    eventually("the commit is taken back unasked", || topic.commit() == Some(10));

    let (rows, again) = next(&input).await;
    let (_, rest) = next(&input).await;
    assert_eq!(offsets(&rows), range(10..20));
    again.ack();
    third.ack();
    second.undo();
    assert_eq!(committed(&input, &topic).await, 20);
    rest.ack();
    assert_eq!(committed(&input, &topic).await, 30);
}

#[tokio::test(flavor = "multi_thread")]
async fn undo_never_raises_the_frontier() {
    let (topic, input, [_first, _second, third]) = three_open_acks().await;
    third.undo();
    assert_eq!(committed(&input, &topic).await, 0);
    assert_eq!(offsets(&next(&input).await.0), range(20..30));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_ack_holds_the_frontier_but_not_the_close() {
    let (topic, input, [first, second, third]) = three_open_acks().await;
    [first, third].iter().for_each(Ack::ack);
    drop(second);
    soon(input.close()).await.unwrap();
    assert_eq!(topic.commit(), Some(10));
    assert_eq!(input.read().await.unwrap_err(), Error::Closed);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ack_splits_by_partition_and_by_rows() {
    let topic = Topic::filled(2, 20);
    let input = connect(topic.member()).await;
    eventually("all is buffered", || {
        input.partitions().iter().filter(|it| it.log_end.is_some()).count() == 2
    });
    let (rows, ack) = next(&input).await;
    let [whole, rest] = ack.split_by_partition().try_into().unwrap();
    let (head, tail) = rest.split_at(14);
    assert_eq!((head.segments()[0].offsets(), tail.segments()[0].rows()), (0..4, 14..20));
    [whole, head].iter().for_each(Ack::ack);
    input.commit().await.unwrap();
    assert_eq!(topic.commits(), [(rows[0].partition, 10), (rows[19].partition, 4)].into());
    tail.undo();
    assert_eq!(next(&input).await.0, rows[14..]);
}

#[tokio::test(flavor = "multi_thread")]
async fn tombstones_make_no_row_in_the_meta_layout_but_are_counted_and_committed() {
    let topic = Topic::new(1);
    let tombstone = Row { key: blob("k"), ..Row::default() };
    Producer::java(&topic, json!({})).send(&[
        tombstone.clone(),
        Row::valued("v"),
        tombstone.clone(),
        tombstone,
    ]);
    let input =
        connect(topic.member().layout(Layout::Meta).batch_max_rows(1).until(Until::End)).await;
    let (batch, ack) = soon(input.read()).await.unwrap().unwrap();
    assert!(soon(input.read()).await.unwrap().is_none());
    assert_eq!(
        (batch.num_rows(), input.stats().tombstones_skipped, committed(&input, &topic).await),
        (1, 3, 1)
    );
    ack.ack();
    assert_eq!(committed(&input, &topic).await, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn close_waits_for_open_acks_commits_and_leaves() {
    let (topic, input, acks) = three_open_acks().await;
    let ack_later = async {
        tokio::time::sleep(millis(300)).await;
        acks.iter().for_each(Ack::ack);
    };
    tokio::join!(input.close(), ack_later).0.unwrap();
    assert_eq!((topic.commit(), topic.member_count()), (Some(30), 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_the_input_commits_and_leaves_in_the_background() {
    let (topic, input, acks) = three_open_acks().await;
    acks.iter().for_each(Ack::ack);
    drop(input);
    eventually("it has left", || topic.commit() == Some(30) && topic.member_count() == 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stream_ends_with_a_bounded_read_or_a_close_from_another_task() {
    let topic = Topic::filled(2, 100);
    let count = async |input: &KafkaInput| {
        input.stream().fold(0, async |sum, item| sum + item.unwrap().0.num_rows()).await
    };
    assert_eq!(soon(count(&connect(topic.input().until(Until::End)).await)).await, 100);

    let input = Arc::new(connect(topic.input()).await);
    let reader = tokio::spawn({
        let input = input.clone();
        async move { input.stream().count().await }
    });
    eventually("all is read", || input.stats().rows == 100);
    input.close().await.unwrap();
    assert!(soon(reader).await.unwrap() > 0);
}
