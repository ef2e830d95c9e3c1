//! What a file's footer says of its place in the chain.

use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

use crate::consumer::{Position, Provenance};

const VERSION: &str = "1";
const KEYS: [&str; 5] = [
    "kafletch.format_version",
    "kafletch.cluster_id",
    "kafletch.topic_id",
    "kafletch.leader_epoch",
    "kafletch.next_offset",
];

/// An id is empty where the cluster has none.
#[derive(Debug, Clone, PartialEq)]
pub struct Footer {
    cluster_id: String,
    topic_id: String,
    pub end: Position,
}

impl Footer {
    pub fn new(of: &Provenance, end: Position) -> Self {
        let topic_id = of.topic_id.known().map(|id| id.to_string()).unwrap_or_default();
        Self { cluster_id: of.cluster_id.clone().unwrap_or_default(), topic_id, end }
    }

    /// An error continues a sentence that starts with the file's name.
    pub fn read(file: &impl ChunkReader) -> Result<Self, String> {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(file);
        let metadata = metadata.map_err(|error| format!("is not readable: {error}"))?;
        Self::from_entries(metadata.file_metadata().key_value_metadata().map_or(&[], Vec::as_slice))
    }

    fn from_entries(entries: &[KeyValue]) -> Result<Self, String> {
        let find = |key| entries.iter().find(|entry| entry.key == key)?.value.clone();
        let foreign = || "was not written by kafletch, or has been rewritten since".to_owned();
        let [version, cluster_id, topic_id, epoch, offset] =
            KEYS.map(|key| find(key).ok_or_else(foreign));
        match version? {
            version if version == VERSION => {}
            version => {
                return Err(format!(
                    "has format version {version:?}, which needs a newer kafletch"
                ));
            }
        }
        let end = offset?.parse().ok().zip(epoch?.parse().ok()).filter(|(offset, _)| *offset >= 0);
        let (offset, epoch) = end.ok_or_else(foreign)?;
        Ok(Self { cluster_id: cluster_id?, topic_id: topic_id?, end: Position { offset, epoch } })
    }

    pub fn entries(&self) -> impl Iterator<Item = KeyValue> {
        let Self { cluster_id, topic_id, end } = self.clone();
        let values =
            [VERSION.into(), cluster_id, topic_id, end.epoch.to_string(), end.offset.to_string()];
        KEYS.into_iter().zip(values).map(|(key, value)| KeyValue::new(key.into(), value))
    }

    /// Fails if the file's offsets are those of another log. The error is as for [`Self::read`].
    pub fn check(&self, of: &Provenance) -> Result<(), String> {
        let now = Self::new(of, self.end);
        let differ =
            |then: &String, now: &String| !then.is_empty() && !now.is_empty() && then != now;
        if differ(&self.cluster_id, &now.cluster_id) {
            return Err(format!("is from cluster {:?}, not {:?}", self.cluster_id, now.cluster_id));
        }
        if differ(&self.topic_id, &now.topic_id) {
            return Err(format!(
                "has topic id {:?}, not {:?}: the topic was re-created",
                self.topic_id, now.topic_id
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// These are the very entries that stored files have. They must never stop being read.
    #[test]
    fn version_1_is_read_and_written_and_a_newer_one_is_named() {
        let entries = |version: &str| {
            [
                ("format_version", version),
                ("cluster_id", "east"),
                ("topic_id", "AQ"),
                ("leader_epoch", "3"),
                ("next_offset", "17"),
            ]
            .map(|(key, value)| KeyValue::new(format!("kafletch.{key}"), value.to_owned()))
        };
        let footer = Footer::from_entries(&entries("1")).unwrap();
        assert_eq!(footer.end, Position { offset: 17, epoch: 3 });
        assert!(footer.entries().eq(entries("1")));
        assert!(Footer::from_entries(&entries("2")).unwrap_err().contains("newer kafletch"));
        assert!(
            Footer::from_entries(&entries("1")[..4])
                .unwrap_err()
                .contains("not written by kafletch")
        );
    }
}
