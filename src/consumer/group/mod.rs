//! Which partitions this member should own, under each protocol.

pub mod assignor;
mod classic;
mod incremental;
mod standalone;
mod sticky;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use assignor::Assignor;
use tokio::time::Instant;

use super::calls::{GroupReply, PollContext};
use super::state::ConsumerState;
use super::{GroupProtocol, Settings};
use crate::cluster::Retry;
use crate::error::Error;
use crate::partition::TopicPartition;

/// In each poll the consumer calls `review`, acts on `take_loss` and `target`, and then calls
/// either `take_part` or `leave`.
pub trait Membership: Send {
    /// Notices what time and new metadata have changed.
    fn review(&mut self, context: &mut PollContext, state: &mut ConsumerState);

    /// Whether the group has gone on without this member since the last call.
    fn take_loss(&mut self) -> bool;

    fn target(&self) -> &BTreeSet<TopicPartition>;

    /// Joins the group, or stays in it.
    fn take_part(&mut self, context: &mut PollContext, state: &mut ConsumerState);

    /// Leaves the group, or stays out of it. Nothing may be owned.
    fn leave(&mut self, context: &mut PollContext);

    fn handle(&mut self, reply: GroupReply, state: &mut ConsumerState, now: Instant);

    /// What commits are signed with. `None` outside the group.
    fn identity(&self) -> Option<Identity>;

    /// Whether `target` is the group's last word, for all this member knows.
    fn is_settled(&self) -> bool;

    fn has_left(&self) -> bool;
}

#[derive(Debug, Clone)]
pub struct Identity {
    /// Empty if the input commits without joining.
    pub member_id: String,
    pub generation: i32,
    pub instance_id: Option<String>,
}

pub fn membership(settings: &Arc<Settings>, now: Instant) -> Box<dyn Membership> {
    match (settings.joined_group(), settings.membership.protocol) {
        (None, _) => Box::new(standalone::Standalone::default()),
        (Some(group), GroupProtocol::Classic) => {
            Box::new(classic::Classic::new(group, settings.clone(), now))
        }
        (Some(group), GroupProtocol::Consumer) => {
            Box::new(incremental::Incremental::new(group, settings.clone(), now))
        }
    }
}

fn millis(duration: Duration) -> i32 {
    duration.as_millis().try_into().unwrap_or(i32::MAX)
}

/// The coordinator's own refusals are final: asking again would only disturb the group, and two
/// processes with one instance id would fence each other for ever.
fn failed(retry: &mut Retry, error: Error, state: &mut ConsumerState, now: Instant) {
    match error {
        Error::Refused { .. } | Error::Unsupported { .. } if !error.is_retriable() => {
            state.inbox.fail_for_good(error);
        }
        _ => state.inbox.failed(retry, error, now),
    }
}
