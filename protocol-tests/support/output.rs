//! Writing with kafletch.

use std::process::Command;

use super::*;

impl Topic {
    pub fn output(&self) -> OutputConfigBuilder {
        OutputConfig::builder().brokers([&self.brokers]).topic(&self.name)
    }

    /// Its transactional id is the same for each topic.
    pub fn transactional_output(&self) -> OutputConfigBuilder {
        self.output().exactly_once(true).transactional_id(&self.name).transaction_timeout_ms(60_000)
    }

    pub fn produce(&self, arguments: &str) -> Command {
        kafletch(&format!("produce -b {} -t {} {arguments}", self.brokers, self.name))
    }

    /// What Kafka's own consumer reads under `read_committed`, once no transaction is open.
    pub fn settled_oracle(&self) -> Vec<Row> {
        eventually("no transaction is open", || self.admin("is_stable", json!({})) == true);
        self.oracle()
    }
}

pub async fn open(builder: OutputConfigBuilder) -> KafkaOutput {
    KafkaOutput::connect(builder.build().unwrap()).await.unwrap()
}

/// Sends one record, and waits for its confirmation.
pub async fn write(output: &KafkaOutput, value: &str) -> Result<Written> {
    soon(output.send(Record::new(value)).await?).await
}

impl Row {
    pub fn to_record(&self) -> Record<'_> {
        let mut record = self.value.as_ref().map_or(Record::default(), |it| Record::new(&it.0));
        record = self.key.iter().fold(record, |record, key| record.with_key(&key.0));
        record = self.timestamp.into_iter().fold(record, Record::with_timestamp);
        self.headers.iter().fold(record.with_partition(self.partition), |record, (key, value)| {
            match value {
                Some(value) => record.with_header(key, &value.0),
                None => record.with_null_header(key),
            }
        })
    }
}
