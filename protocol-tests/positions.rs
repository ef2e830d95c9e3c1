//! Where reading starts and ends: bounds, seeks, pauses and `latest`.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::*;

/// Record `n` is stamped `n` seconds after the epoch, from 1.
fn stamped(count: i64) -> Topic {
    let topic = Topic::new(1);
    let row = |n: i64| Row { timestamp: Some(n * 1000), ..Row::valued(n.to_string()) };
    Producer::java(&topic, json!({})).send(&Vec::from_iter((1..=count).map(row)));
    topic
}

fn at_millis(count: u64) -> SystemTime {
    UNIX_EPOCH + millis(count)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_can_be_bounded_by_times() {
    let topic = stamped(9);
    let between = |from, until| {
        read_until(topic.input().start(Start::Time(at_millis(from))), Until::Time(at_millis(until)))
    };
    assert_eq!(numbers(&between(3000, 6000).await), [3, 4, 5]);
    assert_eq!(numbers(&between(7001, 99_000).await), [8, 9]);
    assert_eq!(between(50_000, 99_000).await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_waits_for_an_end_that_is_still_to_come() {
    let topic = Topic::filled(1, 2);
    let by_offset = connect(topic.input().until(Until::Offset(4))).await;
    let time = SystemTime::now() + millis(3000);
    let by_time = connect(topic.input().until(Until::Time(time))).await;
    topic.fill(2..6);
    assert_eq!(numbers(&drain(&by_offset).await), range(0..4));
    let expected = Vec::from_iter(
        topic
            .oracle()
            .into_iter()
            .take_while(|row| at_millis(row.timestamp.unwrap() as u64) < time),
    );
    assert_eq!(drain(&by_time).await, expected);
    assert!(SystemTime::now() >= time);
}

#[tokio::test(flavor = "multi_thread")]
async fn until_end_leaves_out_what_is_written_later() {
    let topic = Topic::filled(2, 4);
    let input = connect(topic.member().until(Until::End)).await;
    topic.fill(4..8);
    assert_eq!(numbers(&drain(&input).await), range(0..4));
    input.close().await.unwrap();
    assert_eq!(numbers(&read_all(topic.member()).await), range(4..8));
    assert_eq!(read_all(topic.member()).await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seek_on_assignment_comes_before_any_row() {
    let topic = stamped(9);
    let input = connect(topic.member()).await;
    eventually("rows are buffered", || input.stats().buffered_bytes > 0);
    let Event::Assigned(partitions) = next_event(&input).await else { panic!("no assignment") };
    for (to, first) in
        [(Start::Offset(6), 7), (Start::Time(at_millis(2500)), 3), (Start::Earliest, 1)]
    {
        input.seek(&partitions[0], to).unwrap();
        assert_eq!(take(&input, 1).await[0].number(), first);
    }
    for to in [Start::Latest, Start::Time(at_millis(99_000))] {
        input.seek(&partitions[0], to).unwrap();
        eventually("the end is found", || input.partitions()[0].position == Some(9));
    }
    assert!(matches!(
        input.seek(&topic.partition(1), Start::Earliest),
        Err(Error::NotAssigned { .. })
    ));
    assert!(input.seek(&partitions[0], Start::Offset(-1)).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seek_voids_the_partitions_acks() {
    let topic = Topic::filled(1, 10);
    let input = connect(topic.member()).await;
    let (_, ack) = next(&input).await;
    input.seek(&topic.partition(0), Start::Offset(4)).unwrap();
    let (rows, _open) = next(&input).await;
    ack.ack();
    ack.undo();
    input.commit().await.unwrap();
    assert_eq!((rows[0].offset, topic.commit()), (4, Some(4)));
    assert_quiet(&input).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_paused_partition_drops_its_buffer_and_resumes_where_it_stopped() {
    let topic = Topic::filled(2, 20);
    let input = connect(topic.input().batch_max_rows(3)).await;
    let mut rows = take(&input, 3).await;
    let paused = [topic.partition(rows[0].partition)];
    input.pause(&paused).unwrap();
    rows.extend(take(&input, 10).await);
    assert_quiet(&input).await;
    assert_eq!((rows.len(), input.stats().buffered_bytes), (13, 0));
    input.resume(&paused).unwrap();
    rows.extend(take(&input, 7).await);
    assert_eq!(numbers(&rows), range(0..20));
}

#[tokio::test(flavor = "multi_thread")]
async fn start_from_latest_ignores_the_commit_and_commits_its_start_at_once() {
    let topic = Topic::filled(2, 10);
    topic.admin("set_committed", json!({"partition": 0, "offset": 1}));
    let input = connect(topic.member().start_from_latest(true)).await;
    let ends = topic.ends();
    eventually("the start is committed", || topic.commits() == ends);

    // A rebalance skips nothing more.
    topic.fill(10..20);
    let other = connect(topic.member()).await;
    eventually("the two share", || owned(&other).len() == 1 && owned(&input).len() == 1);
    other.close().await.unwrap();
    eventually("both partitions are back", || owned(&input).len() == 2);
    assert_eq!(numbers(&take(&input, 10).await), range(10..20));
}

#[tokio::test(flavor = "multi_thread")]
async fn skipping_to_the_end_says_how_much_it_skips() {
    let topic = Topic::filled(1, 10);
    topic.admin("set_committed", json!({"partition": 0, "offset": 3}));
    let (output, warning) = topic.consume_in_group("--from latest --until end").exits_with(0);
    assert!(output.is_empty() && warning.contains("skips up to 7 unread records"), "{warning}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chosen_start_applies_to_a_partition_only_once() {
    let topic = Topic::filled(1, 10);
    topic.admin("set_committed", json!({"partition": 0, "offset": 9}));
    let input = connect(topic.member().start(Start::Offset(2))).await;
    let (rows, ack) = next(&input).await;
    assert_eq!((numbers(&rows), topic.commit()), (range(2..10), Some(2)));
    ack.ack();
    let other = connect(topic.member()).await;
    assert!(matches!(next_event(&input).await, Event::Revoking(_)));
    other.close().await.unwrap();
    topic.fill(10..11);
    assert_eq!(numbers(&take(&input, 1).await), [10]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_chosen_start_lapses_for_a_partition_that_another_member_has_read() {
    let topic = Topic::filled(2, 20);
    let config = || topic.member().start(Start::Earliest);
    let (one, other) = (connect(config()).await, connect(config()).await);
    eventually("the two share", || owned(&one).len() == 1 && owned(&other).len() == 1);
    tokio::join!(take(&one, 10), take(&other, 10));
    one.close().await.unwrap();
    eventually("both partitions have come over", || owned(&other).len() == 2);
    assert_quiet(&other).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_or_a_close_waits_for_the_look_up_of_a_seek() {
    let topic = stamped(9);
    let input = connect(topic.member()).await;
    take(&input, 9).await;
    input.commit().await.unwrap();
    input.seek(&topic.partition(0), Start::Time(at_millis(5000))).unwrap();
    input.commit().await.unwrap();
    assert_eq!(topic.commit(), Some(4));
    input.seek(&topic.partition(0), Start::Earliest).unwrap();
    input.close().await.unwrap();
    assert_eq!(topic.commit(), Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_commit_the_reset_setting_decides() {
    let topic = Topic::filled(1, 5);
    let strict = connect(topic.member().auto_offset_reset(OffsetReset::Error)).await;
    assert!(matches!(next_error(&strict).await, Error::NoOffset { .. }));
    strict.close().await.unwrap();
    assert_eq!(topic.commit(), None);

    let _input = connect(topic.member().auto_offset_reset(OffsetReset::Latest)).await;
    eventually("the start is committed", || topic.commit() == Some(5));
}

#[tokio::test(flavor = "multi_thread")]
async fn chosen_partitions_commit_without_joining_unless_the_group_has_members() {
    let topic = Topic::filled(3, 9);
    let input = connect(topic.member().partitions([0, 2])).await;
    assert_eq!(numbers(&take(&input, 6).await), [0, 2, 3, 5, 6, 8]);
    input.commit().await.unwrap();
    assert_eq!((topic.commits(), topic.member_count()), ([(0, 3), (2, 3)].into(), 0));

    let refusal = async |numbers| {
        KafkaInput::connect(topic.member().partitions([numbers]).build().unwrap())
            .await
            .unwrap_err()
    };
    assert!(matches!(refusal(3).await, Error::UnknownPartition { count: 3, .. }));
    let member = connect(topic.member()).await;
    eventually("the member has joined", || !owned(&member).is_empty());
    assert!(matches!(refusal(1).await, Error::GroupInUse { .. }));
    input.seek(&topic.partition(0), Start::Offset(1)).unwrap();
    assert!(matches!(input.commit().await, Err(Error::GroupInUse { .. })));
}
