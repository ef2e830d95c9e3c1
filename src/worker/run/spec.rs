//! What a unit is to run with.

use std::sync::Arc;

use crate::runtime::Properties;
use crate::worker::settings::{Definition, Target};
use crate::worker::store::{ConnectorEntry, State};

/// All that a unit runs with. It is restarted when any of this changes.
#[derive(Clone, PartialEq)]
pub struct Spec {
    pub definition: Arc<Definition>,
    pub defined_at: Option<i64>,
    /// A task's config, and the offset of its plan.
    pub task: Option<(Arc<Properties>, i64)>,
    restarted_at: Option<i64>,
    /// The state to report if the unit should not run.
    pub idle_state: Option<State>,
}

impl Spec {
    pub fn new(entry: &ConnectorEntry, task: Option<usize>) -> Option<Self> {
        let idle_state = match entry.target {
            Target::Paused => Some(State::Paused),
            Target::Stopped => Some(State::Stopped),
            // The task's config may not match the connector's new definition.
            Target::Running if task.is_some() && !entry.is_planned() => Some(State::Unassigned),
            Target::Running => None,
        };
        Some(Self {
            definition: entry.definition.clone(),
            defined_at: entry.defined_at,
            task: match task {
                Some(task) => Some((entry.tasks.get(task)?.clone(), entry.planned_at?)),
                None => None,
            },
            restarted_at: entry.restarted_at.get(&task).copied(),
            idle_state,
        })
    }
}
