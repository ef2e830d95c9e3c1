//! Finding streams that would share one group's partitions, without comparing each with all others.

use std::collections::{BTreeSet, HashMap};

use regex_lite::Regex;

use crate::cluster::Address;
use crate::consumer::Topics;
use crate::input::InputConfig;

/// What is read in each group, by a broker of its cluster and by its name.
#[derive(Default)]
pub struct Readers<'a>(HashMap<(&'a Address, &'a str), Group<'a>>);

#[derive(Default)]
struct Group<'a> {
    topics: HashMap<&'a str, Taken>,
    /// By their text. Whether two different patterns overlap cannot be told.
    patterns: HashMap<&'a str, (&'a Regex, Taken)>,
}

/// The partitions of one topic that are read.
#[derive(Default)]
struct Taken {
    is_all: bool,
    numbers: BTreeSet<i32>,
}

impl<'a> Readers<'a> {
    /// Gives false if an earlier input reads some of the same partitions in the same group.
    pub fn add(&mut self, input: &'a InputConfig) -> bool {
        let Some(group) = input.consumer_group() else { return true };
        let (topics, partitions) = (&input.consumer.topics, input.consumer.partitions.as_ref());
        let keys = || input.cluster.brokers.iter().map(|broker| (broker, group));
        let is_free =
            keys().filter_map(|key| self.0.get(&key)).all(|it| !it.has_any(topics, partitions));
        keys().for_each(|key| self.0.entry(key).or_default().add(topics, partitions));
        is_free
    }
}

impl<'a> Group<'a> {
    fn has_any(&self, topics: &Topics, partitions: Option<&BTreeSet<i32>>) -> bool {
        let overlaps = |taken: &Taken| {
            taken.is_all || partitions.is_none_or(|it| !it.is_disjoint(&taken.numbers))
        };
        match topics {
            Topics::Named(names) => names.iter().any(|name| {
                self.topics.get(&**name).is_some_and(overlaps)
                    || self
                        .patterns
                        .values()
                        .any(|(pattern, taken)| overlaps(taken) && pattern.is_match(name))
            }),
            Topics::Matching(pattern) => {
                self.patterns.get(pattern.as_str()).is_some_and(|(_, taken)| overlaps(taken))
                    || self
                        .topics
                        .iter()
                        .any(|(name, taken)| overlaps(taken) && pattern.is_match(name))
            }
        }
    }

    fn add(&mut self, topics: &'a Topics, partitions: Option<&BTreeSet<i32>>) {
        let take = |taken: &mut Taken| {
            taken.is_all |= partitions.is_none();
            taken.numbers.extend(partitions.into_iter().flatten());
        };
        match topics {
            Topics::Named(names) => {
                names.iter().for_each(|name| take(self.topics.entry(name).or_default()))
            }
            Topics::Matching(pattern) => take(
                &mut self.patterns.entry(pattern.as_str()).or_insert((pattern, Taken::default())).1,
            ),
        }
    }
}
