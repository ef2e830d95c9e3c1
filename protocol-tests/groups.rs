//! Sharing a topic in a classic group, with ourselves and with the Java consumer.

use std::collections::BTreeMap;
use std::time::Instant;

use kafka_protocol::messages::JoinGroupResponse;

use crate::support::*;

async fn share_with_java(assignor: Assignor, class: &str, we_lead: bool) {
    let topic = Topic::new(6);
    let proxy = Proxy::to(&topic.brokers);
    let join = || {
        PeerMember::join(
            &JAVA,
            &topic,
            json!({"partition.assignment.strategy": format!("org.apache.kafka.clients.consumer.{class}")}),
        )
    };
    // The first to join stays the leader.
    let mut early = (!we_lead).then(join);
    eventually("Java has joined", || {
        early.as_mut().is_none_or(|java| java.assignment().len() == 6)
    });
    let input = connect(topic.member().brokers([&proxy.address]).assignors([assignor])).await;
    eventually("we have joined", || !owned(&input).is_empty());
    let mut java = early.unwrap_or_else(join);
    eventually("the two share", || owned(&input).len() == 3 && java.assignment().len() == 3);
    let joined: JoinGroupResponse = proxy.frames(ApiKey::JoinGroup, false).pop().unwrap().decode();
    assert_eq!(joined.leader == joined.member_id, we_lead);

    let step = if assignor == Assignor::Range { 1 } else { 2 };
    assert!(owned(&input).windows(2).all(|pair| pair[1] - pair[0] == step));
    topic.fill(0..60);
    let ours = take(&input, 30).await.into_iter().map(|row| (row.partition, row.offset));
    eventually("Java has read its half", || {
        !java.assignment().is_empty() && java.records.len() >= 30
    });
    let all = (0..6).flat_map(|partition| (0..10).map(move |offset| (partition, offset)));
    assert_eq!(sorted(ours.chain(java.leave())), sorted(all));
}

#[tokio::test(flavor = "multi_thread")]
async fn kafkas_own_tool_shows_our_member_the_next_offset_and_no_lag() {
    let topic = Topic::filled(2, 20);
    let input = connect(topic.member().client_id("the-client")).await;
    take(&input, 20).await;
    input.commit().await.unwrap();
    let rows = topic.describe_with_kafkas_tool();
    assert_eq!(rows.len(), 2);
    for row in rows {
        assert_eq!(
            [&row["CURRENT-OFFSET"], &row["LAG"], &row["CLIENT-ID"]],
            ["10", "0", "the-client"]
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn range_splits_a_topic_with_java_whichever_leads() {
    share_with_java(Assignor::Range, "RangeAssignor", true).await;
    share_with_java(Assignor::Range, "RangeAssignor", false).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn round_robin_splits_a_topic_with_java_whichever_leads() {
    share_with_java(Assignor::RoundRobin, "RoundRobinAssignor", true).await;
    share_with_java(Assignor::RoundRobin, "RoundRobinAssignor", false).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revocation_waits_for_the_flush_and_commits_it() {
    let topic = Topic::filled(1, 10);
    let input = connect(topic.member()).await;
    let (_, ack) = next(&input).await;
    let other = connect(topic.member()).await;
    assert!(
        matches!(next_event(&input).await, Event::Revoking(partitions) if partitions == [topic.partition(0)])
    );
    assert_quiet(&other).await;
    ack.ack();
    eventually("the flush is committed", || topic.commit() == Some(10));
    tokio::join!(assert_quiet(&input), assert_quiet(&other));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ack_that_comes_after_the_revoke_timeout_does_nothing() {
    let topic = Topic::filled(1, 20);
    let input = connect(topic.member().batch_max_rows(10).revoke_timeout_ms(300)).await;
    take(&input, 10).await;
    let (_, late) = next(&input).await;
    // The reader stays away, and the clock runs all the same.
    let other = connect(topic.member()).await;
    eventually("the ownership has ended", || late.segments()[0].is_void());
    other.close().await.unwrap();

    let (rows, again) = next(&input).await;
    late.ack();
    input.commit().await.unwrap();
    assert_eq!((rows[0].offset, topic.commit()), (10, Some(10)));
    again.ack();
    late.undo();
    input.commit().await.unwrap();
    assert_eq!(topic.commit(), Some(20));
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_never_fall_or_skip_while_acks_come_late_and_members_change() {
    const COUNT: i64 = 4000;
    let topic = Topic::filled(4, COUNT);
    let config =
        || topic.member().batch_max_rows(9).auto_commit_interval_ms(10).session_timeout_ms(5000);
    let (mut rng, mut members) = (fastrand::Rng::with_seed(3), vec![connect(config()).await]);
    let (mut open, mut done, mut commits) =
        (Vec::<(Vec<Row>, Ack)>::new(), Vec::new(), BTreeMap::new());
    let (mut closing, mut changes, deadline) = (Vec::new(), 0, Instant::now() + TIMEOUT);
    for step in 0.. {
        for member in &members {
            if let Ok(read) = tokio::time::timeout(millis(5), member.read()).await {
                open.extend(read.unwrap().map(|(batch, ack)| (rows_of(&batch), ack)));
            }
        }
        tokio::time::sleep(millis(10)).await;
        for (rows, ack) in open.extract_if(.., |_| rng.u8(..5) == 0) {
            done.extend(rows.iter().map(Row::number));
            ack.ack();
        }
        if done.len() > 600 * (changes + 1) {
            changes += 1;
            match members.len() {
                3 => closing.push(tokio::spawn({
                    let member = members.remove(0);
                    async move { member.close().await }
                })),
                _ => members.push(connect(config()).await),
            }
        }
        if step % 10 == 0 {
            for (partition, offset) in topic.commits() {
                assert!(commits.insert(partition, offset) <= Some(offset), "a commit fell");
                assert!(
                    (0..offset).all(|at| done.contains(&(at * 4 + i64::from(partition)))),
                    "a commit skipped"
                );
            }
            assert!(Instant::now() < deadline);
            if commits.values().sum::<i64>() == COUNT {
                break;
            }
        }
    }
    assert_eq!(sorted(done), range(0..COUNT));
    for closed in closing {
        closed.await.unwrap().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_rebalance_blocks_no_other_request_and_needs_one_join() {
    let topic = Topic::filled(2, 2);
    let slow = connect(topic.member()).await;
    let (_, ack) = next(&slow).await;
    let proxy = Proxy::to(&topic.brokers);
    let waiting = connect(
        topic.member().brokers([&proxy.address]).request_timeout_ms(2000).metadata_max_age_ms(100),
    )
    .await;
    eventually("the join is sent", || proxy.frames(ApiKey::JoinGroup, true).len() == 2);
    let sent = Instant::now();
    eventually("metadata comes for longer than the request timeout", || {
        proxy.frames(ApiKey::Metadata, false).last().unwrap().at > sent + millis(4000)
    });
    ack.ack();
    eventually("the two share", || owned(&waiting).len() == 1);
    assert_eq!(proxy.frames(ApiKey::JoinGroup, true).len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn heartbeats_go_on_for_a_busy_reader_up_to_the_poll_interval() {
    let topic = Topic::filled(1, 10);
    let input = connect(topic.member().session_timeout_ms(4000).max_poll_interval_ms(8000)).await;
    let (_, ack) = next(&input).await;
    let read_at = Instant::now();
    eventually("the partition is lost", || owned(&input).is_empty());
    assert!(read_at.elapsed() > millis(7000));
    eventually("the member has left", || topic.member_count() == 0);
    ack.ack();
    assert!(matches!(input.commit().await, Err(Error::NotCommitted { .. })));
    assert_eq!(topic.commit(), None);

    assert!(matches!(next_event(&input).await, Event::Lost(_)));
    assert!(matches!(next_event(&input).await, Event::Assigned(_)));
    assert_eq!(numbers(&take(&input, 10).await), range(0..10));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_with_no_assignor_in_common_is_an_error_that_names_the_setting() {
    let topic = Topic::new(1);
    let first = connect(topic.member().assignors([Assignor::Range])).await;
    eventually("the first has joined", || !owned(&first).is_empty());
    let error = next_error(&connect(topic.member().assignors([Assignor::RoundRobin])).await).await;
    assert!(error.to_string().contains("`assignors`"), "{error}");
}
