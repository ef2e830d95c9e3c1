//! A broker with no room for fetch sessions.

use crate::fetching::assert_fair;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_broker_without_sessions_is_read_fairly_and_through_a_restart() {
    let cluster = OwnCluster::start(&["--set", "max.incremental.fetch.session.cache.slots=0"]);
    assert_fair(&Topic::on(&cluster.brokers, 12, json!({}))).await;

    let topic = Topic::on(&cluster.brokers, 2, json!({}));
    let proxy = Proxy::to(&topic.brokers);
    let input = connect(topic.member().brokers([&proxy.address]).session_timeout_ms(300_000)).await;
    topic.fill(0..10);
    take(&input, 10).await;
    assert!(proxy.fetched().iter().all(|it| it.session_id == 0));
    cluster.node("term", 1);
    cluster.node("restart", 1);
    topic.fill(10..20);
    assert_eq!(numbers(&take(&input, 10).await), range(10..20));
    input.close().await.unwrap();
    assert_eq!(topic.commits(), topic.ends());
}
