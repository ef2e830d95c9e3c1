//! A `KafkaInput` as a task's source.

use std::collections::HashMap;
use std::future::pending;

use super::readings::read_consumer;
use crate::input::Waiting;
use crate::pipeline::{Metrics, SinkOffsets, Source};
use crate::{Event, KafkaInput, PartitionLog, Position, Result, TopicPartition};

pub struct KafkaSource {
    input: KafkaInput,
    /// The offset of each partition's first row.
    starts: HashMap<TopicPartition, i64>,
}

impl KafkaSource {
    pub fn new(input: KafkaInput, metrics: &Metrics) -> Self {
        let consumer = input.consumer().clone();
        metrics.probe(move |readings| consumer.with(|it| read_consumer(it, readings)));
        Self { input, starts: HashMap::new() }
    }
}

impl Source for KafkaSource {
    async fn next_event(&mut self) -> Result<Option<Event>> {
        let event = self.input.next_event().await?;
        if let Some(Event::Batch(_, ack)) = &event {
            for segment in ack.segments() {
                self.starts.entry(segment.partition().clone()).or_insert(segment.offsets().start);
            }
        }
        Ok(event)
    }

    async fn close(&mut self) -> Result<()> {
        self.input.close().await
    }

    /// The member stays in its group and follows its rebalances, whose events wait for the task.
    /// Fetching stops when the buffer is full. A pause would drop that buffer after each slow write.
    async fn stand_by(&mut self) {
        let _waiting = Waiting::begin(self.input.consumer());
        pending().await
    }

    fn has_progressed(&self) -> bool {
        self.input.partitions().iter().any(|it| {
            self.starts.get(&it.partition).is_some_and(|start| it.frontier > Some(*start))
        })
    }

    fn partition_log(&self, partition: &TopicPartition) -> Option<PartitionLog> {
        self.input.consumer().with(|consumer| consumer.partition_log(partition))
    }

    fn start_partition(&mut self, partition: &TopicPartition, offsets: SinkOffsets) {
        self.input.consumer().with(|consumer| consumer.set_output_offsets(partition, offsets));
    }

    fn frontiers(&self) -> Vec<(TopicPartition, Position)> {
        self.input.consumer().with(|consumer| consumer.frontiers())
    }
}
