//! The rule that a group's offsets have exactly one writer.

use super::OutputConfig;
use crate::input::InputConfig;

/// A setting that breaks the rule, and a message that continues a sentence which starts with it.
pub enum Mismatch {
    Input(&'static str, String),
    /// An output's setting, with the index that the caller gave that output.
    Output(usize, &'static str, String),
}

/// Checks an input against all the Kafka outputs that it feeds.
pub fn check_pairing<'a>(
    input: Option<&InputConfig>,
    outputs: impl IntoIterator<Item = (usize, &'a OutputConfig)>,
) -> Vec<Mismatch> {
    let offered = input
        .filter(|it| it.consumer.has_transactional_offsets)
        .and_then(InputConfig::consumer_group);
    let (mut mismatches, mut is_claimed) = (Vec::new(), false);
    for (index, output) in outputs {
        let message = match output.offset_commit_group.as_deref() {
            None => continue,
            Some(group) if Some(group) != offered => format!(
                "is {group:?}, but no input with that `consumer_group` and `transactional_offsets: true` feeds this output"
            ),
            Some(group) if is_claimed => {
                format!("is {group:?} in two outputs, but only one can commit its offsets")
            }
            Some(_) => {
                is_claimed = true;
                continue;
            }
        };
        mismatches.push(Mismatch::Output(index, "offset_commit_group", message));
    }
    if let (Some(group), false) = (offered, is_claimed) {
        let message = format!(
            "needs a Kafka output with `exactly_once: true` and `offset_commit_group: {}`",
            group.escape_debug()
        );
        mismatches.push(Mismatch::Input("transactional_offsets", message));
    }
    mismatches
}
