//! The metadata string stored with each commit: `kafletch:1:<topic id>:<cluster id>`.
//!
//! Groups keep offsets by topic name, so an offset can outlive its topic. The topic id in the
//! string reveals that. The cluster id is there because a mirrored group's offsets are valid
//! although its topics have other ids.

use crate::partition::TopicId;

const VERSION_1: &str = "kafletch:1:";

pub fn write(cluster_id: Option<&str>, topic_id: TopicId) -> String {
    match cluster_id.zip(topic_id.known()) {
        Some((cluster, topic)) => format!("{VERSION_1}{topic}:{cluster}"),
        None => String::new(),
    }
}

/// Whether the commit is known to be of an earlier topic with the same name.
pub fn is_outdated(tag: &str, cluster_id: Option<&str>, topic_id: TopicId) -> bool {
    let stored = tag.strip_prefix(VERSION_1).and_then(|ids| ids.split_once(':'));
    stored.zip(topic_id.known()).is_some_and(|((topic, cluster), current)| {
        Some(cluster) == cluster_id && topic != current.to_string()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_topic_of_the_same_cluster_outdates_a_commit() {
        let (old, new) = (TopicId([1; 16]), TopicId([2; 16]));
        let tag = write(Some("east:1"), old);
        assert_eq!(tag, "kafletch:1:AQEBAQEBAQEBAQEBAQEBAQ:east:1");
        assert!(is_outdated(&tag, Some("east:1"), new));
        assert!(!is_outdated(&tag, Some("east:1"), old));
        assert!(!is_outdated(&tag, Some("west"), new));
        assert!(!is_outdated(&tag, Some("east:1"), TopicId::default()));
        assert!(!is_outdated("another client's note", Some("east:1"), new));
    }
}
