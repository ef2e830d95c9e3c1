//! The formats that rows can be written in.

use std::path::Path;

/// A format that rows can be written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum FileFormat {
    /// One value to a line
    Text,
    /// One JSON object to a row; bytes that are not UTF-8 become {"base64": ...}
    Jsonl,
    /// Aligned columns, for people
    Table,
    /// An Arrow IPC stream
    Arrow,
    /// A Parquet file, compressed with snappy
    Parquet,
}

impl FileFormat {
    /// The format that a file's extension stands for, if any does.
    pub fn of_path(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "txt" | "log" => Self::Text,
            "jsonl" | "ndjson" | "json" => Self::Jsonl,
            "arrows" | "arrow" | "ipc" => Self::Arrow,
            "parquet" => Self::Parquet,
            _ => return None,
        })
    }

    /// Whether it is Arrow or Parquet, which have one schema for all rows.
    pub fn is_binary(self) -> bool {
        matches!(self, Self::Arrow | Self::Parquet)
    }
}
