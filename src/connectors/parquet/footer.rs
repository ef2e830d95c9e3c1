//! What a file's footer says of its place in the chain.

use std::io;

use parquet::errors::ParquetError;
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader};
use parquet::file::reader::ChunkReader;

use super::shape::{RowShape, StoredShape};
use crate::config::FromNode;
use crate::{PartitionLog, Position};

const VERSION: &str = "1";
const KEYS: [&str; 5] = [
    "kafletch.format_version",
    "kafletch.cluster_id",
    "kafletch.topic_id",
    "kafletch.leader_epoch",
    "kafletch.next_offset",
];
/// Older files lack these keys.
const SHAPE_KEYS: [&str; 3] = ["kafletch.layout", "kafletch.key_format", "kafletch.value_format"];

#[derive(Debug, Clone, PartialEq)]
pub struct Footer {
    pub log: LogId,
    pub end: Position,
    pub shape: StoredShape,
}

/// Which log some offsets belong to. An id is empty where the cluster has none.
#[derive(Debug, Clone, PartialEq)]
pub struct LogId {
    pub cluster_id: String,
    pub topic_id: String,
}

impl Footer {
    pub fn new(of: &PartitionLog, end: Position, shape: RowShape) -> Self {
        Self { log: LogId::of(of), end, shape: StoredShape::Stated(shape) }
    }

    /// Reads the footer. The outer error is an I/O error, which may be transient. The inner error
    /// means a bad file, and continues a sentence that starts with the file's name.
    pub fn read(file: &impl ChunkReader) -> io::Result<Result<Self, String>> {
        let metadata = match ParquetMetaDataReader::new().parse_and_finish(file) {
            Ok(metadata) => metadata,
            Err(ParquetError::External(error)) => {
                return match error.downcast::<io::Error>() {
                    Ok(error) => Err(*error),
                    Err(error) => Ok(Err(format!("is not readable: {error}"))),
                };
            }
            Err(error) => return Ok(Err(format!("is not readable: {error}"))),
        };
        let entries = metadata.file_metadata().key_value_metadata().map_or(&[][..], Vec::as_slice);
        Ok(Self::from_entries(entries, StoredShape::infer(metadata.file_metadata().schema())))
    }

    fn from_entries(entries: &[KeyValue], inferred: StoredShape) -> Result<Self, String> {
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
        let unknown = |_| "has a layout or a format that needs a newer kafletch".to_owned();
        let shape = match SHAPE_KEYS.map(find) {
            [Some(layout), Some(key), Some(value)] => StoredShape::Stated(RowShape {
                layout: FromNode::from_text(&layout).map_err(unknown)?,
                formats: [
                    FromNode::from_text(&key).map_err(unknown)?,
                    FromNode::from_text(&value).map_err(unknown)?,
                ],
            }),
            _ => inferred,
        };
        Ok(Self {
            log: LogId { cluster_id: cluster_id?, topic_id: topic_id? },
            end: Position { offset, epoch },
            shape,
        })
    }

    pub fn entries(&self) -> impl Iterator<Item = KeyValue> {
        let Self { log, end, shape } = self.clone();
        let values = [
            VERSION.into(),
            log.cluster_id,
            log.topic_id,
            end.epoch.to_string(),
            end.offset.to_string(),
        ];
        let mut entries = Vec::from_iter(KEYS.into_iter().zip(values));
        if let StoredShape::Stated(RowShape { layout, formats: [key, value] }) = shape {
            entries.extend(
                SHAPE_KEYS
                    .into_iter()
                    .zip([layout.name(), key.name(), value.name()].map(String::from)),
            );
        }
        entries.into_iter().map(|(key, value)| KeyValue::new(key.into(), value))
    }
}

impl LogId {
    pub fn of(of: &PartitionLog) -> Self {
        let topic_id = of.topic_id.map(|id| id.to_string()).unwrap_or_default();
        Self { cluster_id: of.cluster_id.clone().unwrap_or_default(), topic_id }
    }

    /// Fails if `of` is a different log. The error continues a sentence that starts with a file's
    /// name.
    pub fn check(&self, of: &PartitionLog) -> Result<(), String> {
        let now = Self::of(of);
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
    use super::super::shape::ColumnKind;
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
        let inferred =
            StoredShape::Inferred { layout: Default::default(), kinds: [ColumnKind::Bytes; 2] };
        let footer = Footer::from_entries(&entries("1"), inferred).unwrap();
        assert_eq!(footer.end, Position { offset: 17, epoch: 3 });
        assert!(footer.entries().eq(entries("1")));
        assert!(
            Footer::from_entries(&entries("2"), inferred).unwrap_err().contains("newer kafletch")
        );
        assert!(
            Footer::from_entries(&entries("1")[..4], inferred)
                .unwrap_err()
                .contains("not written by kafletch")
        );
    }

    struct FailingDisk;

    impl parquet::file::reader::Length for FailingDisk {
        fn len(&self) -> u64 {
            100
        }
    }

    impl ChunkReader for FailingDisk {
        type T = io::Empty;

        fn get_read(&self, _: u64) -> Result<io::Empty, ParquetError> {
            Err(io::Error::from(io::ErrorKind::StaleNetworkFileHandle).into())
        }

        fn get_bytes(&self, start: u64, _: usize) -> Result<bytes::Bytes, ParquetError> {
            self.get_read(start).map(|_| bytes::Bytes::new())
        }
    }

    #[test]
    fn a_failing_disk_is_told_from_a_broken_file() {
        assert_eq!(
            Footer::read(&FailingDisk).unwrap_err().kind(),
            io::ErrorKind::StaleNetworkFileHandle
        );
        assert!(Footer::read(&bytes::Bytes::from("not Parquet")).unwrap().is_err());
    }
}
