//! A topic and a group for one test, seen through the Java client.

use std::collections::BTreeMap;

use super::*;

#[derive(Clone)]
pub struct Topic {
    pub brokers: String,
    pub name: String,
    pub group: String,
    pub partitions: i32,
}

impl Topic {
    pub fn new(partitions: i32) -> Self {
        Self::with(partitions, json!({}))
    }

    pub fn with(partitions: i32, config: Value) -> Self {
        Self::on(&brokers(), partitions, json!({"config": config}))
    }

    /// One with records `0..count`, as [`Producer::fill`] makes them.
    pub fn filled(partitions: i32, count: i64) -> Self {
        let topic = Self::new(partitions);
        topic.fill(0..count);
        topic
    }

    pub fn on(brokers: &str, partitions: i32, fields: Value) -> Self {
        let topic = Self {
            brokers: brokers.into(),
            name: unique("topic"),
            group: unique("group"),
            partitions,
        };
        topic.admin("create_topic", merged(json!({"partitions": partitions}), fields));
        topic
    }

    pub fn recreate(&self) {
        self.admin("delete_topic", json!({}));
        eventually("the topic can be made again", || {
            let fields =
                json!({"brokers": self.brokers, "topic": self.name, "partitions": self.partitions});
            JAVA.try_call("create_topic", fields).is_ok()
        });
    }

    #[track_caller]
    pub fn admin(&self, op: &str, fields: Value) -> Value {
        JAVA.call(
            op,
            merged(
                json!({"brokers": self.brokers, "topic": self.name, "group": self.group}),
                fields,
            ),
        )
    }

    pub fn fill(&self, numbers: std::ops::Range<i64>) {
        Producer::java(self, json!({})).fill(numbers, json!({}));
    }

    pub fn partition(&self, number: i32) -> TopicPartition {
        TopicPartition::new(self.name.as_str(), number)
    }

    /// Reads in the lossless layout, with no group.
    pub fn input(&self) -> InputConfigBuilder {
        let builder = InputConfig::builder().brokers([&self.brokers]).topics([&self.name]);
        builder.layout(Layout::Records).fetch_wait_max_ms(100)
    }

    /// Reads in the topic's group. Nothing is committed unless the test brings it about.
    pub fn member(&self) -> InputConfigBuilder {
        self.input()
            .consumer_group(&self.group)
            .session_timeout_ms(10_000)
            .auto_commit_interval_ms(3_600_000)
    }

    /// What Kafka's own consumer reads under `read_committed`.
    pub fn oracle(&self) -> Vec<Row> {
        items(&self.admin("read", json!({"isolation": "read_committed"})))
            .map(Row::from_json)
            .collect()
    }

    pub fn ends(&self) -> BTreeMap<i32, i64> {
        (0..).zip(items(&self.admin("end_offsets", json!({}))).map(number)).collect()
    }

    pub fn commits(&self) -> BTreeMap<i32, i64> {
        let commits = self.admin("committed", json!({}));
        items(&commits)
            .filter(|it| it["topic"] == self.name)
            .map(|it| (number(&it["partition"]), number(&it["offset"])))
            .collect()
    }

    /// The commit of partition 0.
    pub fn commit(&self) -> Option<i64> {
        self.commits().get(&0).copied()
    }

    /// The rows of Kafka's own `kafka-consumer-groups --describe`, by column name.
    pub fn describe_with_kafkas_tool(&self) -> Vec<BTreeMap<String, String>> {
        let class = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand";
        let args = ["--bootstrap-server", &self.brokers, "--describe", "--group", &self.group];
        let output = JAVA.call("tool", json!({"class": class, "args": args}));
        let lines = output.as_str().unwrap().lines().skip_while(|line| !line.starts_with("GROUP"));
        let mut lines = lines.map(|line| Vec::from_iter(line.split_whitespace().map(String::from)));
        let header = lines.next().unwrap();
        lines
            .filter(|cells| !cells.is_empty())
            .map(|cells| header.iter().cloned().zip(cells).collect())
            .collect()
    }

    pub fn member_count(&self) -> usize {
        match JAVA.try_call("describe_group", json!({"brokers": self.brokers, "group": self.group}))
        {
            Err(error) if error.starts_with("GroupIdNotFound") => 0,
            described => items(&described.unwrap()["members"]).count(),
        }
    }
}
