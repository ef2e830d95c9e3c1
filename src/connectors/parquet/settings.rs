//! The settings of the Parquet output.

use std::path::PathBuf;
use std::time::Duration;

use parquet::basic::Compression;

use crate::pipeline::SettingType::{Boolean, Int, Long, Path, String as Text};
use crate::pipeline::{Config, Setting};
use crate::{Error, Result};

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
    pub fn declare() -> Vec<Setting> {
        vec![
            Setting::new("path", Path, "The folder, which all processes must share.")
                .required()
                .with_check(check_is_local),
            Setting::new("roll.bytes", Long, "The size at which a file ends.")
                .with_default(128 * MIB)
                .with_range(1..=1 << 40),
            Setting::new("roll.interval.ms", Int, "The age at which a file ends.")
                .with_default(300_000)
                .with_range(1..=i32::MAX.into()),
            Setting::new("compression", Text, "snappy, lz4, gzip or none.")
                .with_default("snappy")
                .with_check(|text| compression(text).map(drop)),
            Setting::new("buffer.max.bytes", Long, "The memory for the open files of all tasks.")
                .with_default(128 * MIB)
                .with_range(MIB..=1 << 40),
            Setting::new(
                "allow.gaps",
                Boolean,
                "Whether it may go on after offsets that the files lack.",
            )
            .with_default(false),
        ]
    }

    /// Reads the settings for one task. The buffer memory is divided among `tasks` tasks.
    pub fn new(config: &Config, tasks: usize) -> Result<Self> {
        Ok(Self {
            path: config.parse("path")?,
            roll_bytes: config.parse("roll.bytes")?,
            roll_interval: Duration::from_millis(config.parse("roll.interval.ms")?),
            compression: compression(&config.parse::<String>("compression")?)
                .map_err(Error::permanent)?,
            buffer_max_bytes: config.parse::<usize>("buffer.max.bytes")? / tasks,
            allows_gaps: config.parse("allow.gaps")?,
        })
    }
}

fn check_is_local(path: &str) -> Result<(), String> {
    if path.contains("://") {
        return Err("must be a folder on this machine, not a URL".into());
    }
    Ok(())
}

fn compression(text: &str) -> Result<Compression, String> {
    match text.to_lowercase().as_str() {
        "snappy" => Ok(Compression::SNAPPY),
        "gzip" => Ok(Compression::GZIP(Default::default())),
        "lz4" => Ok(Compression::LZ4_RAW),
        "none" => Ok(Compression::UNCOMPRESSED),
        "zstd" => {
            Err("cannot be zstd, which the parquet crate has only in C; use snappy, lz4 or gzip"
                .into())
        }
        _ => Err(format!("must be one of snappy, lz4, gzip, none, not {text:?}")),
    }
}
