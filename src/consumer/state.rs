//! The state that the parts of the consumer share.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tokio::time::Instant;

use super::Settings;
use super::inbox::Inbox;
use super::partition::Partition;
use super::plan::StartPlan;
use super::topics::TopicWatch;
use crate::partition::{TopicId, TopicPartition};

pub struct ConsumerState {
    pub settings: Arc<Settings>,
    pub plan: StartPlan,
    pub topics: TopicWatch,
    /// The partitions that are owned now, including those that are being revoked.
    pub partitions: BTreeMap<TopicPartition, Partition>,
    /// The topic id and the frontier that each formerly owned partition had when it was released.
    pub former: BTreeMap<TopicPartition, (TopicId, i64)>,
    /// The partitions that may have something to read, in the order in which they will be read.
    pub ready: VecDeque<TopicPartition>,
    pub inbox: Inbox,
}

impl ConsumerState {
    pub fn new(settings: Arc<Settings>, plan: StartPlan, now: Instant) -> Self {
        Self {
            topics: TopicWatch::new(settings.clone(), plan.metadata.clone(), now),
            plan: match &settings.first_plan {
                Some(first) => first.get_or_init(|| plan).clone(),
                None => plan,
            },
            settings,
            partitions: BTreeMap::new(),
            former: BTreeMap::new(),
            ready: VecDeque::new(),
            inbox: Inbox::default(),
        }
    }
}
