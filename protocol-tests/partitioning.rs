//! Which partition a record goes to.

use std::collections::BTreeMap;
use std::process::Stdio;

use tempfile::TempDir;

use crate::support::*;

fn by_key(topic: &Topic) -> BTreeMap<Option<Blob>, i32> {
    topic.oracle().into_iter().map(|row| (row.key, row.partition)).collect()
}

/// Has another client's partitioner place the keys.
fn placed_by(peer: &'static Peer, config: Value, partitions: i32, keys: &[Option<Blob>]) -> Topic {
    let topic = Topic::new(partitions);
    let record = |key: &Option<Blob>| {
        merged(Row { key: key.clone(), ..Row::valued("v") }.to_json(), json!({"partition": null}))
    };
    Producer::new(peer, &topic, config)
        .call("send", json!({"records": Vec::from_iter(keys.iter().map(record))}));
    topic
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_librdkafkas_partitioners_puts_a_key_where_librdkafka_does() {
    let (dir, mut rng) = (TempDir::new().unwrap(), fastrand::Rng::with_seed(3));
    for name in
        ["consistent", "consistent_random", "murmur2", "murmur2_random", "fnv1a", "fnv1a_random"]
    {
        let mut keys = Vec::from_iter(
            (0..300).map(|n| blob(Vec::from_iter((0..=n % 20).map(|_| rng.u8(..))))),
        );
        keys.extend((name != "consistent_random").then(|| blob("")));
        keys.extend((!name.ends_with("random")).then_some(None));
        let (theirs, ours) =
            (placed_by(&LIBRDKAFKA, json!({"partitioner": name}), 7, &keys), Topic::new(7));
        let output = open(
            ours.output().properties_file(save_properties(&dir, &json!({"partitioner": name}))),
        )
        .await;
        for key in &keys {
            let record = key.iter().fold(Record::new("v"), |record, key| record.with_key(&key.0));
            output.send(record).await.unwrap();
        }
        output.close().await.unwrap();
        assert!(by_key(&ours) == by_key(&theirs), "{name}");
    }
}

#[test]
fn keys_from_a_topic_with_other_partitions_go_where_java_puts_them() {
    let keys = Vec::from_iter((0..30).map(|n| blob(format!("key {n}"))));
    let [letters, expected] =
        [1, 3].map(|partitions| placed_by(&JAVA, json!({}), partitions, &keys));
    let dir = TempDir::new().unwrap();
    let pipe = |flags: &str| {
        let (target, mut consume) = (
            Topic::new(3),
            letters.consume("--until end --format jsonl").stdout(Stdio::piped()).start(),
        );
        target
            .produce(&format!("--format jsonl {flags}"))
            .stdin(consume.0.stdout.take().unwrap())
            .succeeds();
        by_key(&target)
    };
    let stream = |source: &Topic, output: Value| {
        let (target, source) = (Topic::new(3), Topic { group: unique("group"), ..source.clone() });
        let file =
            json!({"input": source.input_block(json!({})), "output": target.output_block(output)});
        run_in(&dir, &file, "--until end").succeeds();
        by_key(&target)
    };
    assert_eq!([pipe(""), stream(&letters, json!({}))], [by_key(&expected), by_key(&expected)]);
    assert_eq!(
        [pipe("--keep-partitions"), stream(&letters, json!({"keep_partitions": true}))],
        [by_key(&letters), by_key(&letters)]
    );

    let of_librdkafka = placed_by(&LIBRDKAFKA, json!({}), 3, &keys);
    assert!(
        stream(&of_librdkafka, json!({})) == by_key(&of_librdkafka)
            && by_key(&of_librdkafka) != by_key(&expected)
    );
    assert_eq!(stream(&placed_by(&JAVA, json!({}), 5, &keys), json!({})), by_key(&expected));
}

#[test]
fn records_without_a_key_keep_their_order_in_a_topic_with_other_partitions() {
    let (source, target, dir) = (Topic::new(1), Topic::new(3), TempDir::new().unwrap());
    let lines = String::from_iter((0..2000).map(|n| format!("{n:0200}\n")));
    source.produce("").stdin(stdin(&lines)).succeeds();
    let file =
        json!({"input": source.input_block(json!({})), "output": target.output_block(json!({}))});
    run_in(&dir, &file, "--until end").succeeds();
    let rows = target.oracle();
    assert!(
        rows.iter().all(|it| it.partition == 0) && rows.iter().map(Row::text).eq(lines.lines())
    );
}
