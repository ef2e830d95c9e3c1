//! Another client's producer.

use std::ops::Range;

use super::*;

pub struct Producer<'a> {
    peer: &'static Peer,
    topic: &'a Topic,
    name: String,
}

impl<'a> Producer<'a> {
    pub fn new(peer: &'static Peer, topic: &'a Topic, config: Value) -> Self {
        let name = unique("producer");
        peer.call(
            "open_producer",
            json!({"name": name, "brokers": topic.brokers, "config": config}),
        );
        Self { peer, topic, name }
    }

    pub fn java(topic: &'a Topic, config: Value) -> Self {
        Self::new(&JAVA, topic, config)
    }

    pub fn transactional(peer: &'static Peer, topic: &'a Topic) -> Self {
        Self::new(peer, topic, json!({"transactional.id": unique("transaction")}))
    }

    /// Sends the rows together, so that they share a batch if they fit in one.
    pub fn send(&self, rows: &[Row]) {
        assert_eq!(self.try_send(rows), None);
    }

    /// Gives the first refusal.
    pub fn try_send(&self, rows: &[Row]) -> Option<String> {
        let records: Vec<_> = rows.iter().map(Row::to_json).collect();
        items(&self.call("send", json!({"records": records})))
            .find_map(|it| it["error"].as_str().map(String::from))
    }

    pub fn send_values(&self, values: &[&str]) {
        self.send(&Vec::from_iter(values.iter().map(Row::valued)));
    }

    /// Record `n` goes to partition `n % partitions`. Its key is `n`, and its value starts with it.
    pub fn fill(&self, numbers: Range<i64>, fields: Value) {
        let series = json!({
            "partitions": self.topic.partitions, "size": 40,
            "start": numbers.start, "count": numbers.end - numbers.start,
        });
        assert_eq!(self.call("fill", merged(series, fields))["failed"], 0);
    }

    /// Sends the values in one transaction, which `end`s with `commit` or `abort`.
    pub fn transaction(&self, values: &[&str], end: &str) {
        self.call("begin", json!({}));
        self.send_values(values);
        self.call(end, json!({}));
    }

    #[track_caller]
    pub fn call(&self, op: &str, fields: Value) -> Value {
        self.peer.call(op, merged(json!({"name": self.name, "topic": self.topic.name}), fields))
    }
}

impl Drop for Producer<'_> {
    fn drop(&mut self) {
        _ = self.peer.try_call("close_producer", json!({"name": self.name}));
    }
}
