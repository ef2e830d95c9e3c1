//! The settings of the Parquet output.

use std::path::PathBuf;
use std::time::Duration;

use parquet::basic::Compression;

use crate::config::{FromNode, Section};

const MIB: i64 = 1 << 20;

#[derive(Debug, Clone)]
pub struct ParquetSettings {
    pub path: PathBuf,
    pub roll_bytes: usize,
    pub roll_interval: Duration,
    pub compression: Compression,
    pub buffer_max_bytes: usize,
    pub allows_gaps: bool,
}

impl ParquetSettings {
    pub fn read(section: &mut Section<'_>) -> Self {
        let path: PathBuf = section.require("path").unwrap_or_default();
        if path.to_string_lossy().contains("://") {
            section.reject("path", "must be a folder on this machine, not a URL");
        }
        Self {
            path,
            roll_bytes: section.number("roll_bytes", 128 * MIB, 1..=1 << 40) as usize,
            roll_interval: section.millis("roll_interval_ms", 300_000, 1),
            compression: section.get("compression").unwrap_or(Compression::SNAPPY),
            buffer_max_bytes: section.number("buffer_max_bytes", 128 * MIB, MIB..=1 << 40) as usize,
            allows_gaps: section.get("allow_gaps").unwrap_or(false),
        }
    }
}

impl FromNode for Compression {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "snappy" => Ok(Self::SNAPPY),
            "gzip" => Ok(Self::GZIP(Default::default())),
            "lz4" => Ok(Self::LZ4_RAW),
            "none" => Ok(Self::UNCOMPRESSED),
            "zstd" => Err(
                "cannot be zstd, which the parquet crate has only in C; use snappy, lz4 or gzip"
                    .into(),
            ),
            _ => Err(format!("must be one of snappy, lz4, gzip, none, not {text:?}")),
        }
    }
}
