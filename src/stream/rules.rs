//! The rules that span the parts of a stream, or several streams.

use std::collections::HashSet;

use super::Stream;
use super::definition::{Configured, Input, MAX_TASKS, Output};
use super::readers::Readers;
use crate::output::{Mismatch, check_pairing};
use crate::runtime::Role;

/// A broken rule. The message continues a sentence that starts with the key.
pub(super) struct Violation {
    pub stream: usize,
    pub place: Place,
    pub key: String,
    pub message: String,
}

/// The block of a stream in which a key stands.
#[derive(Clone, Copy)]
pub(super) enum Place {
    Stream,
    Input,
    Output(usize),
}

/// Checks each stream, and that none gets in another's way.
pub(super) fn check(streams: &[Stream]) -> Vec<Violation> {
    let (mut violations, mut ids, mut transactional_ids) =
        (Vec::new(), HashSet::new(), HashSet::new());
    let mut readers = Readers::default();
    for (index, stream) in streams.iter().enumerate() {
        let mut report = |place, key: &str, message| {
            violations.push(Violation { stream: index, place, key: key.into(), message })
        };
        stream.check_parts(&mut report);
        if !ids.insert(&stream.id) {
            report(Place::Stream, "id", format!("is {:?} in two streams", stream.id));
        }
        if stream.kafka_input().is_some_and(|input| !readers.add(input)) {
            let message = "is that of an earlier stream on the same topic, so each would get only some rows; use another group, or `outputs`";
            report(Place::Input, "consumer_group", message.into());
        }
        for (place, output) in stream.kafka_outputs() {
            let Some(transaction) = &output.producer.transaction else { continue };
            if !transactional_ids.insert((
                &output.cluster.brokers,
                &transaction.id,
                &output.instance,
            )) {
                report(
                    Place::Output(place),
                    "transactional_id",
                    "is used twice, so the outputs would fence each other".into(),
                );
            }
        }
    }
    violations
}

impl Stream {
    fn check_parts(&self, mut report: impl FnMut(Place, &str, String)) {
        if !(1..=MAX_TASKS).contains(&self.tasks) {
            report(Place::Stream, "tasks", format!("must be from 1 to {MAX_TASKS}"));
        }
        if self.outputs.is_empty() {
            report(Place::Stream, "output", "is required, or else `outputs`".into());
        }
        let input = self.kafka_input();
        if input.is_some_and(|input| input.consumer_group().is_none()) {
            report(Place::Input, "consumer_group", "is required in a stream".into());
        }
        if input.is_some_and(|input| !input.consumer.commit_offsets) {
            report(Place::Input, "commit_offsets", "cannot be false in a stream".into());
        }
        for mismatch in check_pairing(input, self.kafka_outputs()) {
            match mismatch {
                Mismatch::Input(key, message) => report(Place::Input, key, message),
                Mismatch::Output(index, key, message) => report(Place::Output(index), key, message),
            }
        }
        for (index, output) in self.outputs.iter().enumerate() {
            let (objections, settings) = match output {
                Output::Connector(Configured { plugin, config })
                    if let Role::Sink { check_input, .. } = plugin.role =>
                {
                    (check_input(config, input), &plugin.settings[..])
                }
                Output::Custom(_, check_input) => (check_input(input), &[][..]),
                _ => continue,
            };
            for objection in objections {
                report(Place::Output(index), &objection.stream_key(settings), objection.message);
            }
        }
        let goes_by_topic =
            self.kafka_outputs().any(|(_, it)| it.topic_field.as_deref() == Some("topic"));
        if goes_by_topic && matches!(self.input, Input::Connector { has_topic: false, .. }) {
            report(
                Place::Input,
                "topic",
                "is required, as an output has `topic_field: topic`".into(),
            );
        }
        let has_no_members = input.is_some_and(|input| input.consumer.partitions.is_some());
        for (index, output) in self.kafka_outputs() {
            if has_no_members && output.is_exactly_once() && output.instance.is_none() {
                let message = "is required with `partitions`, where only the transactional id fences an old process";
                report(Place::Output(index), "instance", message.into());
            }
        }
    }
}
