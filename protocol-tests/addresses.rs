//! The ways to reach a cluster, and to find it again.

use kafka_protocol::messages::MetadataResponse;

use crate::support::*;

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
