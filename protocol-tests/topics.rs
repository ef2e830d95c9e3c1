//! Topics that grow, lose their oldest records, or are made anew.

use kafka_protocol::messages::MetadataResponse;

use crate::support::*;

fn overrun() -> Topic {
    let topic = Topic::filled(1, 10);
    topic.admin("set_committed", json!({"partition": 0, "offset": 2}));
    topic.admin("delete_records", json!({"partition": 0, "before": 7}));
    topic
}

#[tokio::test(flavor = "multi_thread")]
async fn records_that_retention_took_are_counted_or_are_an_error() {
    let input = connect(overrun().member().until(Until::End)).await;
    assert_eq!(numbers(&drain(&input).await), [7, 8, 9]);
    assert_eq!(input.stats().data_losses, 1);

    let topic = overrun();
    let input = connect(topic.member().auto_offset_reset(OffsetReset::Error)).await;
    let error = next_error(&input).await;
    assert!(
        matches!(
            error,
            Error::DataLoss { cause: LossCause::OutOfRange, expected: 2, available: 7, .. }
        ),
        "{error}"
    );
    assert_eq!(next_error(&input).await, error);
    input.seek(&topic.partition(0), Start::Earliest).unwrap();
    assert_eq!(numbers(&take(&input, 3).await), [7, 8, 9]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_warns_of_lost_records_with_both_offsets() {
    let topic = overrun();
    let (_, warning) = topic.consume_in_group("--until end").exits_with(0);
    assert!(
        warning
            .contains(&format!("{}-0 was to be read from offset 2; going on from 7", topic.name)),
        "{warning}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_beyond_the_end_is_noticed_by_a_bounded_read_too() {
    let topic = Topic::filled(1, 5);
    topic.admin("set_committed", json!({"partition": 0, "offset": 1000}));
    let input = connect(topic.member().until(Until::End)).await;
    assert_eq!(numbers(&drain(&input).await), range(0..5));
    assert_eq!(input.stats().data_losses, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recreated_topic_is_read_from_its_start_and_old_acks_do_nothing() {
    for is_member in [true, false] {
        let topic = Topic::filled(1, 1000);
        let builder = if is_member { topic.member() } else { topic.input() };
        let input = connect(builder.batch_max_rows(500).metadata_max_age_ms(500)).await;
        take(&input, 500).await;
        let (_, old) = next(&input).await;
        topic.recreate();
        topic.fill(5000..7000);
        let (mut first, mut new) = next(&input).await;
        // Older brokers take fetches by name, so rows can come before the metadata tells.
        while !broker_is_from(3, 1) && input.stats().data_losses == 0 {
            new.ack();
            (first, new) = next(&input).await;
        }
        assert_eq!((first[0].offset, first[0].number(), input.stats().data_losses), (0, 5000, 1));
        assert_ne!(old.segments()[0].topic_id(), new.segments()[0].topic_id());
        old.ack();
        assert_eq!(input.partitions()[0].frontier, Some(0));
        new.ack();
        assert_eq!(numbers(&take(&input, 2000 - first.len()).await).last(), Some(&6999));
        input.close().await.unwrap();
        assert_eq!(topic.commit(), is_member.then_some(2000));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_recreated_topic_is_an_error_if_the_settings_say_so() {
    let topic = Topic::filled(1, 10);
    let input = connect(
        topic
            .input()
            .start(Start::Earliest)
            .auto_offset_reset(OffsetReset::Error)
            .metadata_max_age_ms(500),
    )
    .await;
    take(&input, 10).await;
    topic.recreate();
    topic.fill(0..20);
    let error = soon(async {
        loop {
            match input.read().await {
                Ok(_) => assert!(!broker_is_from(3, 1), "rows of the new topic came first"),
                Err(error) => return error,
            }
        }
    });
    let error = error.await;
    assert!(
        matches!(
            error,
            Error::DataLoss { cause: LossCause::TopicRecreated, expected: 10, available: 0, .. }
        ),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_topic_recreated_while_the_consumer_was_stopped_is_read_whole() {
    let topic = Topic::filled(1, 1000);
    let proxy = Proxy::to(&topic.brokers);
    read_all(topic.member().brokers([&proxy.address])).await;
    topic.recreate();
    topic.fill(5000..7000);

    // Kafka drops a deleted topic's commits, but not at once, nor one that arrives late.
    // Replaying the coordinator's earlier answer brings that about for certain.
    let stale = Topic::filled(1, 1000);
    read_all(stale.member()).await;
    read_all(stale.member().brokers([&proxy.address])).await;
    let mut answer = proxy.frames(ApiKey::OffsetFetch, false).pop().unwrap().bytes;
    let at = answer.windows(stale.name.len()).position(|it| it == stale.name.as_bytes()).unwrap();
    assert_eq!(answer[at - 1], stale.name.len() as u8 + 1);
    answer.splice(
        at - 1..at + stale.name.len(),
        [&[topic.name.len() as u8 + 1], topic.name.as_bytes()].concat(),
    );
    proxy.rule(move |frame| {
        if frame.is(ApiKey::OffsetFetch, false) {
            frame.bytes.splice(4.., answer[4..].iter().copied());
        }
        Action::Pass
    });
    let input = connect(topic.member().brokers([&proxy.address])).await;
    assert_eq!(numbers(&take(&input, 2000).await), range(5000..7000));
    assert_eq!(input.stats().data_losses, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_answer_that_leaves_a_topic_out_changes_nothing() {
    let topic = Topic::filled(1, 5);
    let proxy = Proxy::to(&topic.brokers);
    let input = connect(topic.input().brokers([&proxy.address]).metadata_max_age_ms(100)).await;
    let (_, ack) = next(&input).await;
    let mut is_first = true;
    proxy.rule(move |frame| {
        if frame.is(ApiKey::Metadata, false) && std::mem::take(&mut is_first) {
            frame.edit(|it: &mut MetadataResponse| it.topics[0].error_code = 3);
        }
        Action::Pass
    });
    proxy.forget();
    eventually("it has asked again", || proxy.frames(ApiKey::Metadata, true).len() >= 3);
    let event = tokio::time::timeout(millis(100), input.next_event()).await;
    assert!(event.is_err() && !ack.segments()[0].is_void(), "{event:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn new_partitions_are_read_from_their_start_even_under_latest() {
    for is_member in [true, false] {
        let mut topic = Topic::filled(1, 5);
        let builder = if is_member { topic.member() } else { topic.input() };
        let input =
            connect(builder.auto_offset_reset(OffsetReset::Latest).metadata_max_age_ms(2000)).await;
        eventually("the end is found", || input.partitions().iter().any(|it| it.log_end.is_some()));
        topic.partitions = 4;
        topic.admin("add_partitions", json!({"total": 4}));
        topic.fill(100..140);
        assert_eq!(numbers(&take(&input, 40).await), range(100..140));
    }
}
