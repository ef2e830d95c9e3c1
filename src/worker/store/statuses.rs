//! What each connector and task is doing, and which topics it has used.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Change, Fold, Unit};
use crate::config::{FromNode, named_values};
use crate::wire::records::now_millis;

#[derive(Default)]
pub struct Statuses {
    pub units: BTreeMap<Unit, Status>,
    /// Pairs of a connector and a topic.
    pub topics: BTreeSet<(String, String)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Status {
    pub state: State,
    pub trace: Option<String>,
    pub worker: String,
    /// The offset of the commit record for the task configs that the task runs with.
    pub plan: Option<i64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum State {
    #[default]
    Unassigned,
    Running,
    Paused,
    Stopped,
    Restarting,
    Failed,
}

named_values!(State {
    Unassigned = "UNASSIGNED",
    Running = "RUNNING",
    Paused = "PAUSED",
    Stopped = "STOPPED",
    Restarting = "RESTARTING",
    Failed = "FAILED",
});

impl State {
    /// Whether a connector or task in this state may be moving data, or is about to.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Running | Self::Restarting)
    }
}

impl Statuses {
    pub fn report(unit: &Unit, status: Option<&Status>, generation: i32) -> Change {
        let value = |Status { state, trace, worker, plan }: &Status| json!({"state": state.name(), "trace": trace, "worker_id": worker, "generation": generation, "version": null, "plan": plan});
        (format!("status-{}", unit.key()), status.map(value))
    }

    /// Gives the record that says that a connector uses a topic. If `task` is `None`, gives the
    /// tombstone for that record.
    pub fn note_topic(connector: &str, topic: &str, task: Option<usize>) -> Change {
        let value = |task| json!({"topic": {"name": topic, "connector": connector, "task": task, "discoverTimestamp": now_millis()}});
        (format!("status-topic-{topic}:connector-{connector}"), task.map(value))
    }

    pub fn topics_of(&self, connector: &str) -> impl Iterator<Item = &str> {
        let all = self.topics.range((connector.to_owned(), String::new())..);
        all.take_while(move |(own, _)| own == connector).map(|(_, topic)| topic.as_str())
    }
}

impl Fold for Statuses {
    fn apply(&mut self, key: &str, value: Option<&Value>, _: i64) -> Option<()> {
        if let Some(names) = key.strip_prefix("status-topic-") {
            let pair = names
                .split_once(":connector-")
                .map(|(topic, connector)| (connector.into(), topic.into()))?;
            _ = if value.is_some() { self.topics.insert(pair) } else { self.topics.remove(&pair) };
            return Some(());
        }
        let unit = Unit::from_key(key.strip_prefix("status-")?)?;
        let Some(value) = value else {
            self.units.remove(&unit);
            return Some(());
        };
        let status = Status {
            state: State::from_text(value["state"].as_str()?).unwrap_or_default(),
            trace: value["trace"].as_str().map(String::from),
            worker: value["worker_id"].as_str()?.into(),
            plan: value["plan"].as_i64(),
        };
        self.units.insert(unit, status);
        Some(())
    }
}
