//! Under which subject a writer registers its schema.

use crate::config::FromNode;

/// Confluent's subject name strategies.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum SubjectStrategy {
    /// `<topic>-key` or `<topic>-value`.
    #[default]
    Topic,
    /// The record's full name.
    Record,
    /// `<topic>-<the record's full name>`.
    TopicRecord,
}

const CONFLUENT: &str = "io.confluent.kafka.serializers.subject.";

impl FromNode for SubjectStrategy {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().strip_prefix(CONFLUENT).unwrap_or(text.trim()) {
            "topic_name" | "TopicNameStrategy" => Ok(Self::Topic),
            "record_name" | "RecordNameStrategy" => Ok(Self::Record),
            "topic_record_name" | "TopicRecordNameStrategy" => Ok(Self::TopicRecord),
            _ => Err(format!("must be topic_name, record_name or topic_record_name, not {text:?}")),
        }
    }
}
