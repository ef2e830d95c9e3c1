//! The formats that rows can be written in.

use std::path::Path;

use clap::ValueEnum;

use crate::failure::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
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

impl Format {
    pub fn choose(stated: Option<Self>, path: Option<&Path>) -> Result<Self, Failure> {
        let extension =
            path.and_then(Path::extension).map(|it| it.to_string_lossy().to_lowercase());
        Ok(match (stated, extension.as_deref()) {
            (Some(format), _) => format,
            (_, None | Some("txt" | "log")) => Self::Text,
            (_, Some("jsonl" | "ndjson" | "json")) => Self::Jsonl,
            (_, Some("arrows" | "arrow" | "ipc")) => Self::Arrow,
            (_, Some("parquet")) => Self::Parquet,
            (_, Some(other)) => {
                let message = format!(
                    "no format goes by .{other}; use --format, or .txt, .jsonl, .arrows or .parquet"
                );
                return Err(Failure::Usage(message));
            }
        })
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Arrow | Self::Parquet)
    }
}
