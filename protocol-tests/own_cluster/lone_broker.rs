//! Exactly once on one broker, which loses transaction markers while it restarts.

use std::process::Stdio;
use std::thread::sleep;

use tempfile::TempDir;

use super::kills::numbers_of;
use crate::support::*;

#[test]
fn copies_stay_exact_when_their_only_broker_is_killed_with_or_without_them() {
    let (cluster, dir) = (OwnCluster::start(&[]), TempDir::new().unwrap());
    let source = Topic::on(&cluster.brokers, 3, json!({}));
    let copies = [(); 12].map(|()| Topic::on(&cluster.brokers, 3, json!({})));
    let readers =
        copies.each_ref().map(|copy| Topic { group: copy.group.clone(), ..source.clone() });
    // Short transactions are caught while they end, and long ones while they are open.
    let stream = |(index, (reader, copy)): (usize, (&Topic, &Topic))| {
        let output = copy.output_block(json!({
            "exactly_once": true, "transactional_id": copy.name, "instance": "a", "offset_commit_group": copy.group,
            "commit_interval_ms": index % 2 * 500,
        }));
        json!({"input": reader.input_block(json!({"transactional_offsets": true})), "output": output})
    };
    let streams = Vec::from_iter(readers.iter().zip(&copies).enumerate().map(stream));
    let start = |streams: &[Value]| {
        run_in(&dir, &json!({"streams": streams}), "").stderr(Stdio::null()).start()
    };
    let (_survivor, victim, load) =
        (start(&streams[..6]), start(&streams[6..]), Load::start(&source, 200));
    eventually("all are copying", || readers.iter().all(|it| it.commit() > Some(100)));

    cluster.node("kill", 1);
    drop(victim);
    // The transactions time out while the broker is back but does not lead yet.
    sleep(millis(4000));
    cluster.node("restart", 1);
    let _successor = start(&streams[6..]);
    load.stop();
    let ends = source.ends();
    eventually("all is committed", || readers.iter().all(|it| it.commits() == ends));
    let expected = numbers_of(&source);
    let counts = copies
        .each_ref()
        .map(|copy| Some(numbers_of(copy)).filter(|it| *it != expected).map(|it| it.len()));
    assert_eq!(counts, [None; 12], "of {}", expected.len());
}
