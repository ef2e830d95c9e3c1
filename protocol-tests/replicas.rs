//! Three nodes: truncated logs, followers, and brokers that go away. And the ways to reach one.

use kafka_protocol::messages::MetadataResponse;

use crate::support::*;

/// Nodes 1 and 2 hold the partition. Node 1 alone takes records 5 to 9, and then node 2 is elected.
async fn an_unclean_election_is_reported_where_the_logs_part(cluster: &OwnCluster) {
    let config = json!({"min.insync.replicas": 1, "unclean.leader.election.enable": false});
    let topic = Topic::on(&cluster.brokers, 1, json!({"assignment": [[1, 2]], "config": config}));
    topic.fill(0..5);
    cluster.node("term", 2);
    topic.fill(5..10);
    let running = connect(topic.input()).await;
    take(&running, 10).await;
    read_all(topic.member()).await;

    cluster.node("term", 1);
    cluster.node("restart", 2);
    eventually("node 2 is elected", || {
        JAVA.try_call(
            "elect",
            json!({"brokers": topic.brokers, "topic": topic.name, "partition": 0, "unclean": true}),
        )
        .is_ok()
    });
    cluster.node("restart", 1);
    // More than before, so that the committed offset is in range again and only its epoch tells.
    topic.fill(100..110);
    assert_eq!(
        (numbers(&take(&running, 10).await), running.stats().data_losses),
        (range(100..110), 1)
    );

    let strict = connect(topic.member().auto_offset_reset(OffsetReset::Error)).await;
    let error = next_error(&strict).await;
    assert!(
        matches!(
            error,
            Error::DataLoss { cause: LossCause::Truncated, expected: 10, available: 5, .. }
        ),
        "{error}"
    );
    strict.close().await.unwrap();
    assert_eq!(numbers(&read_all(topic.member()).await), range(100..110));
}

async fn a_follower_in_the_same_rack_is_read_until_it_dies(cluster: &OwnCluster) {
    let topic = Topic::on(&cluster.brokers, 1, json!({"assignment": [[1, 2, 3]]}));
    topic.fill(0..5);
    let proxy = Proxy::to(&topic.brokers);
    let input = connect(topic.input().brokers([&proxy.address]).client_rack("rack-3")).await;
    let node_3 = cluster.brokers.split(',').nth(2).unwrap();
    eventually("the follower is asked", || {
        proxy.frames(ApiKey::Fetch, true).last().is_some_and(|it| it.broker == node_3)
    });
    proxy.forget();
    topic.fill(5..10);
    assert_eq!(numbers(&take(&input, 10).await), range(0..10));
    assert!(proxy.frames(ApiKey::Fetch, false).iter().all(|it| it.broker == node_3));

    cluster.node("kill", 3);
    topic.fill(10..15);
    assert_eq!(numbers(&take(&input, 5).await), range(10..15));
    cluster.node("restart", 3);
}

// One test, since each cluster takes long to start.
#[tokio::test(flavor = "multi_thread")]
async fn replicas_are_followed_through_truncation_and_death() {
    let cluster = OwnCluster::start(&["--nodes", "3"]);
    a_follower_in_the_same_rack_is_read_until_it_dies(&cluster).await;
    an_unclean_election_is_reported_where_the_logs_part(&cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn when_every_known_broker_is_gone_the_bootstrap_list_is_asked() {
    for is_told in [false, true].into_iter().filter(|is_told| !is_told || broker_is_from(4, 0)) {
        let topic = Topic::filled(1, 1);
        let [bootstrap, old, new] = [(); 3].map(|()| Proxy::to(&topic.brokers));
        bootstrap.advertise(&old);
        let input =
            connect(topic.member().brokers([&bootstrap.address]).metadata_max_age_ms(200)).await;
        take(&input, 1).await;

        // Connections to the bootstrap address are dropped too, so the client has nothing left.
        let mut cuts = 1;
        bootstrap.rule(
            move |_| if std::mem::take(&mut cuts) > 0 { Action::Cut(0) } else { Action::Pass },
        );
        eventually("it has turned to the old broker", || {
            !old.frames(ApiKey::Metadata, true).is_empty()
        });
        bootstrap.advertise(&new);
        old.rule(move |frame| match (is_told, frame.is(ApiKey::Metadata, false)) {
            (true, true) => {
                frame.edit(|it: &mut MetadataResponse| it.error_code = 129);
                Action::Pass
            }
            (true, false) => Action::Pass,
            (false, _) => Action::Cut(0),
        });
        eventually("it fetches from the new broker", || {
            !new.frames(ApiKey::Fetch, true).is_empty()
        });
        topic.fill(1..2);
        assert_eq!(numbers(&take(&input, 1).await), [1]);
        input.close().await.unwrap();
        assert_eq!(topic.commit(), Some(2));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_that_now_leads_to_another_cluster_is_an_error() {
    let topic = Topic::new(1);
    let proxy = Proxy::to(&topic.brokers);
    let input = connect(topic.input().brokers([&proxy.address]).metadata_max_age_ms(100)).await;
    proxy.rule(|frame| {
        if frame.is(ApiKey::Metadata, false) {
            frame.edit(|it: &mut MetadataResponse| it.cluster_id = Some("another".into()));
        }
        Action::Pass
    });
    assert!(matches!(next_error(&input).await, Error::ClusterChanged { .. }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_is_reached_over_ipv6() {
    let topic = Topic::filled(2, 10);
    let proxy = Proxy::listening_on("::1", &topic.brokers);
    assert!(proxy.address.starts_with("[::1]:"));
    assert_eq!(numbers(&read_all(topic.member().brokers([&proxy.address])).await), range(0..10));
    assert!(!proxy.fetches().is_empty());
}
