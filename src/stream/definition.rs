//! What a stream is made of, and the rules that span its parts.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::readers::Readers;
use crate::batch::Layout;
use crate::connectors::LineSettings;
use crate::connectors::parquet::ParquetSettings;
use crate::connectors::trigger::{Callee, Envelope, Failure, TriggerConfig};
use crate::error::Result;
use crate::input::InputConfig;
use crate::output::{Mismatch, OutputConfig, check_pairing};
use crate::runtime::{
    AnySink, AnySource, Policy, Sink, Source, TaskContext, adapt_sink, adapt_source,
};

pub(super) const MAX_TASKS: usize = 1024;

/// One input, its outputs, and how many tasks move rows between them. A row is acked when every
/// output has it.
///
/// ```no_run
/// use kafletch::pipeline::{Pipeline, Stream};
///
/// # async fn example(input: kafletch::InputConfig, output: kafletch::OutputConfig) -> kafletch::Result<()> {
/// let copy = Stream::from_kafka("copy", input).with_kafka(output).with_tasks(4);
/// Pipeline::new().with_stream(copy).run().await
/// # }
/// ```
#[must_use]
pub struct Stream {
    pub(super) id: String,
    pub(super) tasks: usize,
    pub(super) policy: Policy,
    pub(super) input: Input,
    pub(super) outputs: Vec<Output>,
}

pub(super) enum Input {
    Kafka(Box<InputConfig>),
    Custom(Open<dyn AnySource>),
}

pub(crate) enum Output {
    Kafka(Box<OutputConfig>),
    Parquet(ParquetSettings),
    Lines(LineSettings),
    /// With the function, if one takes the service's place.
    Trigger(Box<TriggerConfig>, Option<Callee>),
    Custom(Open<dyn AnySink>),
}

type Open<Part> = Box<dyn Fn(TaskContext) -> BoxFuture<'static, Result<Box<Part>>> + Send + Sync>;

/// A broken rule. The message continues a sentence that starts with the key.
pub(super) struct Objection {
    pub stream: usize,
    pub place: Place,
    pub key: &'static str,
    pub message: String,
}

#[derive(Clone, Copy)]
pub(super) enum Place {
    Stream,
    Input,
    Output(usize),
}

impl Stream {
    /// A stream whose tasks are members of the input's `consumer_group`.
    pub fn from_kafka(id: impl Into<String>, input: InputConfig) -> Self {
        Self::new(id.into(), Input::Kafka(input.into()))
    }

    /// A stream with a source of your own. `open` is called at each task's start and restart.
    pub fn from_source<S, F>(
        id: impl Into<String>,
        open: impl Fn(TaskContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Source,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        let open = move |task| open(task).map_ok(adapt_source).boxed();
        Self::new(id.into(), Input::Custom(Box::new(open)))
    }

    /// Adds a sink of your own. `open` is called at each task's start and restart.
    pub fn with_sink<S, F>(
        mut self,
        open: impl Fn(TaskContext) -> F + Send + Sync + 'static,
    ) -> Self
    where
        S: Sink,
        F: Future<Output = Result<S>> + Send + 'static,
    {
        self.outputs
            .push(Output::Custom(Box::new(move |task| open(task).map_ok(adapt_sink).boxed())));
        self
    }

    /// Adds a Kafka output. Each task has its own transactional id, made from that of `output`.
    /// The input's layout then defaults to `records`.
    pub fn with_kafka(self, output: OutputConfig) -> Self {
        self.with_output(Output::Kafka(output.into()))
    }

    /// Adds a trigger that posts the records to the `url` of `config`.
    pub fn with_http_trigger(self, config: TriggerConfig) -> Self {
        self.with_output(Output::Trigger(config.into(), None))
    }

    /// Adds a trigger that calls a function. A panic or a timeout counts as an outage. The calls of one
    /// task share a tokio task, so they must not block.
    pub fn with_fn_trigger<F>(
        self,
        config: TriggerConfig,
        function: impl Fn(Envelope) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.with_output(Output::Trigger(config.into(), Some(Callee::function(function))))
    }

    /// Sets the number of tasks. Default: 1.
    pub fn with_tasks(self, tasks: usize) -> Self {
        Self { tasks, ..self }
    }

    /// Sets how often in a row a failed task is restarted. Default: without end.
    pub fn with_max_retries(mut self, count: u32) -> Self {
        self.policy.max_retries = Some(count);
        self
    }

    /// Sets the pause before a restart, and the most that it doubles to. Default: 1 s and 60 s.
    pub fn with_retry_backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.policy.backoff, self.policy.max_backoff) = (first, longest);
        self
    }

    /// Sets how long the outputs have to flush after a stop. Default: 30 s.
    pub fn with_stop_timeout(mut self, timeout: Duration) -> Self {
        self.policy.stop_timeout = timeout;
        self
    }

    pub(crate) fn with_output(mut self, output: Output) -> Self {
        // `meta` would damage headers and drop deletes.
        if let (Input::Kafka(input), Output::Kafka(_) | Output::Trigger(..)) =
            (&mut self.input, &output)
            && !input.batch.is_layout_stated
        {
            input.batch.layout = Layout::Records;
        }
        self.outputs.push(output);
        self
    }

    pub(super) fn new(id: String, input: Input) -> Self {
        Self { id, tasks: 1, policy: Policy::default(), input, outputs: Vec::new() }
    }

    pub(super) fn kafka_input(&self) -> Option<&InputConfig> {
        if let Input::Kafka(config) = &self.input { Some(config) } else { None }
    }

    fn kafka_outputs(&self) -> impl Iterator<Item = (usize, &OutputConfig)> {
        self.outputs.iter().enumerate().filter_map(|(index, output)| match output {
            Output::Kafka(config) => Some((index, &**config)),
            _ => None,
        })
    }

    fn check(&self, mut object: impl FnMut(Place, &'static str, String)) {
        if !(1..=MAX_TASKS).contains(&self.tasks) {
            object(Place::Stream, "tasks", format!("must be from 1 to {MAX_TASKS}"));
        }
        if self.outputs.is_empty() {
            object(Place::Stream, "output", "is required, or else `outputs`".into());
        }
        let input = self.kafka_input();
        if input.is_some_and(|input| input.consumer_group().is_none()) {
            object(Place::Input, "consumer_group", "is required in a stream".into());
        }
        if input.is_some_and(|input| !input.consumer.commit_offsets) {
            object(Place::Input, "commit_offsets", "cannot be false in a stream".into());
        }
        for mismatch in check_pairing(input, self.kafka_outputs()) {
            match mismatch {
                Mismatch::Input(key, message) => object(Place::Input, key, message),
                Mismatch::Output(index, key, message) => object(Place::Output(index), key, message),
            }
        }
        for (index, output) in self.outputs.iter().enumerate() {
            if let Output::Trigger(config, function) = output {
                config.check(input, function.is_some(), |key, message| {
                    object(Place::Output(index), key, message.into())
                });
            }
        }
        let has_no_members = input.is_some_and(|input| input.consumer.partitions.is_some());
        for (index, output) in self.kafka_outputs() {
            if has_no_members && output.is_exactly_once() && output.instance.is_none() {
                let message = "is required with `partitions`, where only the transactional id fences an old process";
                object(Place::Output(index), "instance", message.into());
            }
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("id", &self.id)
            .field("tasks", &self.tasks)
            .finish_non_exhaustive()
    }
}

/// Checks each stream, and that none gets in another's way.
pub(super) fn check(streams: &[Stream]) -> Vec<Objection> {
    let (mut objections, mut ids, mut transactional_ids) =
        (Vec::new(), HashSet::new(), HashSet::new());
    let mut readers = Readers::default();
    for (index, stream) in streams.iter().enumerate() {
        let mut object =
            |place, key, message| objections.push(Objection { stream: index, place, key, message });
        stream.check(&mut object);
        if !ids.insert(&stream.id) {
            object(Place::Stream, "id", format!("is {:?} in two streams", stream.id));
        }
        if stream.kafka_input().is_some_and(|input| !readers.add(input)) {
            let message = "is that of an earlier stream on the same topic, so each would get only some rows; use another group, or `outputs`";
            object(Place::Input, "consumer_group", message.into());
        }
        for (place, output) in stream.kafka_outputs() {
            let Some(transaction) = &output.producer.transaction else { continue };
            if !transactional_ids.insert((
                &output.cluster.brokers,
                &transaction.id,
                &output.instance,
            )) {
                object(
                    Place::Output(place),
                    "transactional_id",
                    "is used twice, so the outputs would fence each other".into(),
                );
            }
        }
    }
    objections
}
