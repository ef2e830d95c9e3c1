//! A broker that keeps commits for only a minute.

use std::time::{Duration, Instant};

use crate::support::*;

#[test]
fn an_idle_partitions_commit_outlasts_its_retention_under_short_runs_and_under_a_long_one() {
    let settings = [
        "--set",
        "offsets.retention.minutes=1",
        "--set",
        "offsets.retention.check.interval.ms=500",
    ];
    let cluster = OwnCluster::start(&settings);
    let topic = Topic::on(&cluster.brokers, 1, json!({}));
    topic.fill(0..5);
    let [by_number, by_broker, long, unused] =
        [(); 4].map(|()| Topic { group: unique("group"), ..topic.clone() });
    let run = || {
        let protocol = if broker_is_from(4, 0) { "--set group_protocol=consumer" } else { "" };
        [(&by_number, "-p 0"), (&by_broker, protocol)].map(|(reader, flags)| {
            numbers_in(&reader.consume_in_group(&format!("--until end {flags}")).succeeds())
        })
    };
    assert_eq!(run(), [range(0..5), range(0..5)]);
    let _running = long.consume_in_group("-p 0 -o /dev/null").start();
    eventually("the long run has committed", || long.commit() == Some(5));
    unused.consume_in_group("-p 0 --until end").succeeds();

    let mut ran_at = Instant::now();
    eventually("a commit that nobody renews has expired", || {
        if ran_at.elapsed() > Duration::from_secs(15) {
            ran_at = Instant::now();
            assert_eq!(run(), [[0; 0]; 2]);
        }
        std::thread::sleep(millis(1000));
        unused.commit().is_none()
    });
    assert_eq!([by_number.commit(), by_broker.commit(), long.commit()], [Some(5); 3]);
}
