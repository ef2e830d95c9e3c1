//! No membership at all: the input owns every partition that the settings select.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::{Identity, Membership};
use crate::consumer::calls::{GroupReply, PollContext};
use crate::consumer::state::ConsumerState;
use crate::partition::TopicPartition;

#[derive(Default)]
pub struct Standalone {
    target: BTreeSet<TopicPartition>,
    metadata_version: u64,
}

impl Membership for Standalone {
    fn review(&mut self, _: &mut PollContext, state: &mut ConsumerState) {
        let ConsumerState { topics, settings, .. } = state;
        if std::mem::replace(&mut self.metadata_version, topics.version) != topics.version {
            self.target =
                topics.metadata.partitions().filter(|at| settings.takes(at.partition)).collect();
        }
    }

    fn take_loss(&mut self) -> bool {
        false
    }

    fn target(&self) -> &BTreeSet<TopicPartition> {
        &self.target
    }

    fn take_part(&mut self, _: &mut PollContext, _: &mut ConsumerState) {}

    fn leave(&mut self, _: &mut PollContext) {}

    fn handle(&mut self, _: GroupReply, _: &mut ConsumerState, _: Instant) {}

    /// Coordinators accept a commit with no member id and generation -1 if the group has no
    /// members.
    fn identity(&self) -> Option<Identity> {
        Some(Identity { member_id: String::new(), generation: -1, instance_id: None })
    }

    fn is_settled(&self) -> bool {
        true
    }

    fn has_left(&self) -> bool {
        true
    }
}
