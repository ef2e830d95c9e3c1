//! Connecting one task of a stream.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::FutureExt;

use super::Stream;
use super::definition::{Input, Output};
use crate::connectors::parquet::{ParquetSettings, ParquetSink, RowShape};
use crate::connectors::trigger::TriggerSink;
use crate::connectors::{KafkaSink, KafkaSource, LineSink, probe};
use crate::error::Result;
use crate::input::{InputConfig, KafkaInput};
use crate::output::{KafkaOutput, OutputConfig};
use crate::runtime::{Blocking, Opener, Stop, Task, TaskContext};

/// Keeps two machines that run one file from fencing each other.
static INSTANCE: LazyLock<String> =
    LazyLock::new(|| format!("{:016x}", getrandom::u64().unwrap_or_else(|_| fastrand::u64(..))));

impl Stream {
    /// Gives the number of tasks to run, and the way to start each.
    pub(crate) fn into_opener(mut self) -> (usize, Opener) {
        if let Input::Kafka(input) = &mut self.input {
            input.batch.fixed_schema |=
                self.outputs.iter().any(|it| matches!(it, Output::Parquet(_) | Output::Lines(_)));
            let polls = self.outputs.iter().filter_map(Output::max_poll_records);
            if let Some(rows) = polls.min() {
                (input.batch.max_rows, input.keeps_raw) = (rows, true);
            }
            input.consumer.awaits_output_offsets = true;
            input.consumer.first_plan = Some(Arc::default());
            self.tasks = self
                .tasks
                .min(input.consumer.partitions.as_ref().map_or(usize::MAX, |it| it.len()));
        }
        let (tasks, stream) = (self.tasks, Arc::new(self));
        (tasks, Arc::new(move |task, stop| stream.clone().open(task, stop).boxed()))
    }

    /// Outputs go first, so that one which cannot be opened causes no rebalance.
    async fn open(self: Arc<Self>, task: usize, stop: Stop) -> Result<Task> {
        let context = || TaskContext { stream: self.id.clone(), task, tasks: self.tasks };
        let (mut sinks, mut outputs, mut claimant) = (Vec::new(), Vec::new(), None);
        for output in &self.outputs {
            match output {
                Output::Kafka(config) if config.offset_commit_group.is_some() => {
                    claimant = Some(output_of(config, task))
                }
                Output::Kafka(config) => {
                    outputs.push(KafkaOutput::connect(output_of(config, task)).await?)
                }
                Output::Parquet(settings) => {
                    let buffer_max_bytes = settings.buffer_max_bytes / self.tasks;
                    let settings = ParquetSettings { buffer_max_bytes, ..settings.clone() };
                    let shape = self.kafka_input().map(RowShape::of).unwrap_or_default();
                    sinks.push(Blocking::open(move || ParquetSink::open(settings, shape)).await?);
                }
                Output::Lines(settings) => {
                    let settings = settings.clone();
                    sinks.push(Blocking::open(|| LineSink::open(settings)).await?);
                }
                Output::Trigger(config, function) => {
                    let input = self.kafka_input().expect("a trigger is checked to have one");
                    sinks.push(
                        TriggerSink::open(config, function.clone(), input, stop.clone()).await?,
                    );
                }
                Output::Custom(open) => sinks.push(open(context()).await?),
            }
        }
        let (source, probe) = match &self.input {
            Input::Custom(open) => (open(context()).await?, probe(None, &outputs)),
            Input::Kafka(config) => {
                let mut config = self.input_of(config, task);
                let lingers = outputs.iter().map(|it| it.client.settings().linger);
                config.consumer.longest_hold = sinks
                    .iter()
                    .map(|it| it.longest_hold())
                    .chain(lingers)
                    .chain([Duration::ZERO])
                    .max();
                let input = match claimant {
                    None => KafkaInput::connect(config).await?,
                    Some(claimant) => {
                        let (input, output) = KafkaOutput::connect_paired(config, claimant).await?;
                        outputs.push(output);
                        input
                    }
                };
                let probe = probe(Some(&input), &outputs);
                (KafkaSource::boxed(input), probe)
            }
        };
        sinks.extend(outputs.into_iter().map(KafkaSink::boxed));
        Ok(Task { source, sinks, probe: Some(probe) })
    }

    fn input_of(&self, config: &InputConfig, task: usize) -> InputConfig {
        let mut config = config.clone();
        config.consumer.share = (task, self.tasks);
        // A trigger decodes for itself.
        if self.outputs.iter().all(|it| matches!(it, Output::Trigger(..))) {
            config.formats.switch_off();
        }
        if let Some(id) = config.consumer.membership.instance_id.as_mut().filter(|_| self.tasks > 1)
        {
            *id = format!("{id}-{task}");
        }
        config
    }
}

impl Output {
    fn max_poll_records(&self) -> Option<usize> {
        if let Self::Trigger(config, _) = self { Some(config.max_poll_records) } else { None }
    }
}

fn output_of(config: &OutputConfig, task: usize) -> OutputConfig {
    let mut config = config.clone();
    let instance = config.instance.take().unwrap_or_else(|| INSTANCE.clone());
    if let Some(transaction) = &mut config.producer.transaction {
        transaction.id = format!("{}-{instance}-{task}", transaction.id);
    }
    config
}
