//! Fetch sessions, fairness, versions and throttling.

use std::collections::BTreeSet;

use kafka_protocol::messages::{ApiVersionsResponse, FetchRequest, FetchResponse};

use crate::support::*;

fn named(request: &FetchRequest) -> Vec<i32> {
    sorted(request.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.partition))
}

/// A response has room for one batch. The broker rotates from a session's second fetch on.
pub async fn assert_fair(topic: &Topic) {
    let producer = Producer::java(topic, json!({}));
    (0..5).for_each(|round| producer.fill(round * 12..round * 12 + 12, json!({})));
    let input = connect(topic.input().fetch_max_bytes(1).batch_max_rows(1)).await;
    let served: BTreeSet<_> = take(&input, 13).await.iter().map(|row| row.partition).collect();
    assert_eq!(served.len(), 12);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_session_forgets_partitions_that_another_member_takes() {
    let topic = Topic::new(4);
    let proxy = Proxy::to(&topic.brokers);
    let input = connect(topic.member().brokers([&proxy.address])).await;
    eventually("all are fetched", || proxy.fetches().iter().any(|it| it.session_id != 0));
    let mut other = PeerMember::join(&JAVA, &topic, json!({}));
    eventually("the two share", || other.assignment().len() == 2 && owned(&input).len() == 2);
    let forgotten = |it: &FetchRequest| {
        Vec::from_iter(it.forgotten_topics_data.iter().flat_map(|it| it.partitions.clone()))
    };
    eventually("the session is told", || {
        proxy.fetches().iter().any(|it| !forgotten(it).is_empty())
    });

    proxy.forget();
    topic.fill(0..40);
    assert_eq!(
        sorted(BTreeSet::from_iter(take(&input, 20).await.iter().map(|row| row.partition))),
        owned(&input)
    );
    let fetched =
        proxy.fetched().into_iter().flat_map(|it| it.responses).flat_map(|it| it.partitions);
    assert!(fetched.into_iter().all(|it| owned(&input).contains(&it.partition_index)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_topic_does_not_disturb_the_other_in_its_session() {
    let (doomed, kept) = (Topic::filled(1, 1), Topic::filled(1, 1));
    let input = connect(kept.member().topics([&doomed.name, &kept.name])).await;
    take(&input, 2).await;
    doomed.admin("delete_topic", json!({}));
    for n in 1..4 {
        kept.fill(n..n + 1);
        assert_eq!(numbers(&take(&input, 1).await), [n]);
    }
    assert!(matches!(soon(input.close()).await, Err(Error::NotCommitted { .. })));
    assert_eq!(kept.commit(), Some(4));
}

#[tokio::test(flavor = "multi_thread")]
async fn any_session_error_leads_to_a_full_fetch_and_closing_frees_the_session() {
    let topic = Topic::filled(3, 3);
    let proxy = Proxy::to(&topic.brokers);
    let input = connect(topic.input().brokers([&proxy.address])).await;
    take(&input, 3).await;
    type Spoil = fn(&mut FetchRequest);
    let spoilers: [(i16, Spoil); 2] =
        [(70, |it| it.session_id ^= 1 << 20), (71, |it| it.session_epoch += 9)];
    for (round, (code, spoil)) in (1..).zip(spoilers) {
        proxy.forget();
        let mut spoil = Some(spoil);
        proxy.rule(move |frame| {
            if frame.is(ApiKey::Fetch, true) && frame.decode::<FetchRequest>().session_epoch > 0 {
                spoil.take().into_iter().for_each(|spoil| frame.edit(spoil));
            }
            Action::Pass
        });
        eventually("the broker objects", || proxy.fetched().iter().any(|it| it.error_code == code));
        topic.fill(round * 3..round * 3 + 3);
        assert_eq!(numbers(&take(&input, 3).await), range(round * 3..round * 3 + 3));
        assert!(proxy.fetches().iter().any(|it| it.session_epoch == 0 && named(it) == [0, 1, 2]));
    }
    input.close().await.unwrap();
    assert!(proxy.fetches().iter().any(|it| it.session_id != 0 && it.session_epoch == -1));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_partition_gets_its_turn() {
    assert_fair(&Topic::new(12)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_fetch_is_sent_before_the_last_is_read_and_no_third() {
    let topic = Topic::new(1);
    let producer = Producer::java(&topic, json!({}));
    (0..5).for_each(|n| producer.fill(n..n + 1, json!({})));
    let input = connect(topic.input().fetch_max_partition_bytes(1).batch_max_rows(1)).await;
    eventually("two responses are held", || input.stats().fetches == 2);
    tokio::time::sleep(millis(500)).await;
    assert_eq!(input.stats().fetches, 2);
    take(&input, 1).await;
    eventually("the third is fetched", || input.stats().fetches == 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_api_versions_request_is_repeated_at_a_lower_version() {
    let topic = Topic::filled(1, 3);
    let proxy = Proxy::to(&topic.brokers);
    // The first request of each connection has correlation id 0.
    proxy.rule(|frame| {
        if frame.is(ApiKey::ApiVersions, true) && frame.bytes[4..8] == [0; 4] {
            frame.bytes[3] = 99;
        }
        Action::Pass
    });
    assert_eq!(read_all(topic.member().brokers([&proxy.address])).await.len(), 3);
    assert_eq!(proxy.frames(ApiKey::ApiVersions, false)[0].bytes[4..6], [0, 35]);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_version_that_the_broker_takes_reads_and_commits() {
    let topic = Topic::filled(2, 10);
    let oldest = [
        (1, 4),
        (2, 2),
        (3, 4),
        (8, 5),
        (9, 3),
        (10, 1),
        (11, 2),
        (12, 1),
        (13, 1),
        (14, 1),
        (15, 1),
    ];
    for step in 0..15 {
        let proxy = Proxy::to(&topic.brokers);
        proxy.rule(move |frame| {
            oldest.into_iter().for_each(|(key, oldest)| {
                frame.limit_version(key.try_into().unwrap(), oldest + step)
            });
            Action::Pass
        });
        let topic = Topic { group: unique("group"), ..topic.clone() };
        assert_eq!(
            numbers(&read_all(topic.member().brokers([&proxy.address])).await),
            range(0..10),
            "step {step}"
        );
        assert_eq!(topic.commits(), topic.ends());
        assert!(proxy.frames(ApiKey::Fetch, true)[0].version <= 4 + step);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_with_no_common_version_gets_a_clear_error() {
    let proxy = Proxy::to(&brokers());
    proxy.rule(|frame| {
        if frame.is(ApiKey::ApiVersions, false) && frame.bytes[4..6] == [0, 0] {
            frame.edit(|it: &mut ApiVersionsResponse| {
                it.api_keys.iter_mut().for_each(|api| (api.min_version, api.max_version) = (90, 99))
            });
        }
        Action::Pass
    });
    let config = InputConfig::builder().brokers([&proxy.address]).topics(["t"]).build().unwrap();
    let error = KafkaInput::connect(config).await.unwrap_err().to_string();
    assert!(
        error.contains("does not support Metadata at versions 4 to 13")
            && error.ends_with("offers 90 to 99"),
        "{error}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_throttled_client_waits_for_as_long_as_it_is_told() {
    let topic = Topic::new(1);
    Producer::java(&topic, json!({"batch.size": 20_000})).fill(0..1500, json!({"size": 1000}));
    let client = unique("client");
    topic.admin("set_quota", json!({"client_id": client, "consumer_byte_rate": 100_000}));
    let proxy = Proxy::to(&topic.brokers);
    let input =
        topic.input().brokers([&proxy.address]).client_id(client).fetch_max_partition_bytes(50_000);
    assert_eq!(numbers(&read_all(input).await), range(0..1500));

    let (requests, mut throttles) = (proxy.frames(ApiKey::Fetch, true), 0);
    for (answer, next) in proxy.frames(ApiKey::Fetch, false).iter().zip(&requests[1..]) {
        let pause = millis(answer.decode::<FetchResponse>().throttle_time_ms as u64);
        assert!(next.at >= answer.at + pause || next.decode::<FetchRequest>().session_epoch == -1);
        throttles += usize::from(!pause.is_zero());
    }
    assert!(throttles > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fetch_that_gets_no_answer_times_out_and_is_sent_again() {
    let topic = Topic::filled(1, 3);
    let proxy = Proxy::to(&topic.brokers);
    let mut faults = vec![Action::Cut(30), Action::Delay(10 * TIMEOUT)];
    proxy.rule(move |frame| {
        faults.pop_if(|_| frame.is(ApiKey::Fetch, false)).unwrap_or(Action::Pass)
    });
    assert_eq!(
        numbers(&read_all(topic.input().brokers([&proxy.address]).request_timeout_ms(3000)).await),
        [0, 1, 2]
    );
}
