//! The commands and their flags.

use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand};
use kafletch::{InputConfigBuilder, Start, Until};
use tracing::level_filters::LevelFilter;

use crate::failure::Failure;
use crate::output::Format;
use crate::place::{parse_start, parse_until};

/// Kafka to Arrow, with no librdkafka and no C.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Log more: -v for connections and retries, -vv for every request
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Read topics to stdout or a file
    Consume(Consume),
    /// List topics, or the partitions and offsets of some
    Topics(Topics),
    /// List consumer groups, or the members, offsets and lag of some
    Groups(Groups),
}

#[derive(Args)]
pub struct Consume {
    #[command(flatten)]
    pub settings: Settings,

    /// A topic to read; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,

    /// Read as a member of this group, and commit what is written
    #[arg(short, long)]
    pub group: Option<String>,

    /// Read just these partition numbers, without joining the group
    #[arg(short, long, value_name = "0,2")]
    pub partitions: Option<String>,

    /// Start here, whatever is committed. TIME is like 2026-01-31T12:00:00Z, 2026-01-31 or 15m (ago)
    #[arg(long, value_name = "earliest|latest|OFFSET|TIME", value_parser = parse_start)]
    pub from: Option<Start>,

    /// Stop before this place in every partition
    #[arg(long, value_name = "end|OFFSET|TIME", value_parser = parse_until)]
    pub until: Option<Until>,

    /// Stop after this many rows
    #[arg(short = 'n', long)]
    pub count: Option<u64>,

    /// How to write the rows [default: by the extension of FILE, or text]
    #[arg(long)]
    pub format: Option<Format>,

    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The columns [default: records for jsonl and table, otherwise meta]
    #[arg(long, value_parser = ["meta", "records"])]
    pub layout: Option<String>,
}

#[derive(Args)]
pub struct Topics {
    #[command(flatten)]
    pub settings: Settings,

    /// Show each partition of this topic; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,

    /// Also list Kafka's internal topics
    #[arg(long)]
    pub internal: bool,
}

#[derive(Args)]
pub struct Groups {
    #[command(flatten)]
    pub settings: Settings,

    /// Show each partition and member of this group; may be repeated
    #[arg(short, long = "group", value_name = "GROUP")]
    pub groups: Vec<String>,
}

#[derive(Args)]
pub struct Settings {
    /// Where the cluster is; may be repeated or comma-separated
    #[arg(short, long, value_name = "HOST:PORT")]
    brokers: Vec<String>,

    /// Take settings from the `input:` block of this file; flags win over it
    #[arg(short, long, value_name = "FILE.yaml")]
    config: Option<PathBuf>,

    /// Take settings from a property file of the Java client or librdkafka; -c wins over it
    #[arg(short = 'F', long, value_name = "client.properties")]
    properties: Option<PathBuf>,

    /// Set any setting, by its dotted key; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Cli {
    pub fn log_level(&self) -> LevelFilter {
        match self.verbose {
            0 => LevelFilter::INFO,
            1 => LevelFilter::DEBUG,
            _ => LevelFilter::TRACE,
        }
    }
}

impl Settings {
    pub fn apply(&self, mut builder: InputConfigBuilder) -> Result<InputConfigBuilder, Failure> {
        if let Some(path) = &self.properties {
            builder = builder.properties_file(path);
        }
        if let Some(path) = &self.config {
            builder = builder.yaml_file(path);
        }
        for pair in &self.set {
            // The text is not repeated, as it may be a secret that has lost its key.
            let (key, value) =
                pair.split_once('=').ok_or(Failure::Usage("--set takes KEY=VALUE".into()))?;
            builder = builder.set(key.trim(), value);
        }
        Ok(if self.brokers.is_empty() { builder } else { builder.brokers(&self.brokers) })
    }
}
