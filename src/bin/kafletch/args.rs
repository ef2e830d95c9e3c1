//! The commands and their flags.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgAction, Args, Parser, Subcommand, value_parser};
use kafletch::{InputConfigBuilder, OutputConfigBuilder, Start, Until};
use tracing::Level;

use crate::failure::Failure;
use crate::place::{parse_start, parse_until};
use kafletch::files::FileFormat;
use std::path::Path;

/// Kafka to Arrow, with no librdkafka and no C.
#[derive(Parser)]
#[command(version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// Log more: -v for connections and retries, -vv for every request
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,

    /// How to write log lines [default: text]
    #[arg(long, global = true, value_parser = ["text", "json"])]
    pub log_format: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Send events through a broker in this process into Parquet
    Demo(Demo),
    /// Read topics to stdout or a file
    Consume(Consume),
    /// Write lines, or what `consume` wrote, to a topic
    Produce(Produce),
    /// List topics, or the partitions and offsets of some, or create one
    Topics(Topics),
    /// List consumer groups, or the members, offsets and lag of some
    Groups(Groups),
    /// Report all that is wrong with a pipeline's file, without connecting
    Check {
        #[arg(value_name = "FILE.yaml")]
        file: PathBuf,
    },
    /// Run the streams of a pipeline's file
    Run(Run),
    /// Run connectors, with Kafka Connect's REST API
    Worker(Worker),
    /// Print a script that completes commands and flags in your shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Worker {
    #[arg(value_name = "worker.properties")]
    pub file: PathBuf,

    /// Connectors to start with, as .properties or .json
    #[arg(value_name = "CONNECTOR")]
    pub connectors: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Demo {
    /// How many events to send
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1..=20_000_000))]
    pub events: u64,
}

#[derive(Args)]
pub struct Run {
    #[arg(value_name = "FILE.yaml")]
    pub file: PathBuf,

    /// Stop at the end offsets seen at the start
    #[arg(long, value_parser = ["end"])]
    pub until: Option<String>,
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

    /// Write these columns or SQL expressions, such as "id, price * 2 AS double" or "* EXCEPT (email)"
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    pub select: Option<String>,

    /// Write only the rows for which this SQL is true, such as "price > 10"
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true)]
    pub condition: Option<String>,

    /// Stop after this many rows have been written

    #[arg(short = 'n', long)]
    pub count: Option<u64>,

    /// How to write the rows [default: by the extension of FILE, or text]
    #[arg(long)]
    pub format: Option<FileFormat>,

    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The columns [default: records]
    #[arg(long, value_parser = ["meta", "records"])]
    pub layout: Option<String>,

    #[command(flatten)]
    pub formats: Formats,
}

#[derive(Args)]
pub struct Produce {
    #[command(flatten)]
    pub settings: Settings,

    /// The topic to write to
    #[arg(short, long)]
    pub topic: Option<String>,

    /// Read this file instead of stdin
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,

    /// What the input is [default: by the extension of FILE, or text]
    #[arg(long)]
    pub format: Option<FileFormat>,

    /// A line's key is what stands before the first of these; \t is a tab
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    pub key_separator: Option<String>,

    /// Give each line this header; may be repeated
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = parse_pair)]
    pub headers: Vec<(String, String)>,

    /// Write each line to this partition, whatever its key
    #[arg(short, long, value_parser = value_parser!(i32).range(0..))]
    pub partition: Option<i32>,

    /// Write each record to the partition that it came from, whatever its key
    #[arg(long)]
    pub keep_partitions: bool,

    /// How to compress [default: none]
    #[arg(short = 'z', long, value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    pub compression: Option<String>,

    #[command(flatten)]
    pub formats: Formats,
}

const FORMATS: [&str; 6] = ["bytes", "string", "json", "avro", "protobuf", "connect_json"];

#[derive(Args)]
pub struct Formats {
    /// What the keys in the topic are [default: bytes]
    #[arg(long, value_parser = FORMATS)]
    key_format: Option<String>,

    /// What the values in the topic are [default: bytes]
    #[arg(long, value_parser = FORMATS)]
    value_format: Option<String>,

    /// The keys' schema
    #[arg(long, value_name = "FILE|TEXT|latest")]
    key_schema: Option<String>,

    /// The values' schema
    #[arg(long, value_name = "FILE|TEXT|latest")]
    value_schema: Option<String>,

    /// Where the schema registry is
    #[arg(long, value_name = "URL")]
    registry: Option<String>,
}

impl Formats {
    /// The setting of each flag.
    pub fn settings(&self) -> [(&'static str, &Option<String>); 5] {
        [
            ("key_format", &self.key_format),
            ("value_format", &self.value_format),
            ("key_schema", &self.key_schema),
            ("value_schema", &self.value_schema),
            ("schema_registry.url", &self.registry),
        ]
    }
}

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Topics {
    #[command(subcommand)]
    pub action: Option<TopicAction>,

    #[command(flatten)]
    pub settings: Settings,

    /// Show each partition of this topic; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,

    /// Also list Kafka's internal topics
    #[arg(long)]
    pub internal: bool,
}

#[derive(Subcommand)]
pub enum TopicAction {
    /// Create a topic
    Create(CreateTopic),
}

#[derive(Args)]
pub struct CreateTopic {
    #[command(flatten)]
    pub settings: Settings,

    /// The new topic's name
    #[arg(short, long)]
    pub topic: String,

    /// How many partitions it has [default: the broker's]
    #[arg(short, long, value_name = "COUNT")]
    pub partitions: Option<u32>,

    /// How many brokers hold each [default: the broker's]
    #[arg(short, long, value_name = "COUNT")]
    pub replicas: Option<u16>,

    /// One of its settings, such as cleanup.policy=compact; may be repeated
    #[arg(long = "topic-config", value_name = "KEY=VALUE", value_parser = parse_pair)]
    pub configs: Vec<(String, String)>,

    /// Succeed if it exists, and leave it as it is
    #[arg(long)]
    pub if_not_exists: bool,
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

    /// Take settings from the `input:` block of this file, or `output:` to produce; flags win over it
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
    pub fn log_level(&self) -> Option<Level> {
        match self.verbose {
            0 => None,
            1 => Some(Level::DEBUG),
            _ => Some(Level::TRACE),
        }
    }
}

/// The two builders have the same methods, and no trait for them.
macro_rules! apply {
    ($settings:expr, $builder:expr) => {{
        let (Settings { brokers, config, properties, set }, mut builder) = ($settings, $builder);
        if let Some(path) = properties {
            builder = builder.properties_file(path);
        }
        if let Some(path) = config {
            builder = builder.yaml_file(path);
        }
        for pair in set {
            // The text is not repeated, as it may be a secret that has lost its key.
            let (key, value) =
                parse_pair(pair).map_err(|_| Failure::Usage("--set takes KEY=VALUE".into()))?;
            builder = builder.set(key.trim(), value);
        }
        Ok(if brokers.is_empty() { builder } else { builder.brokers(brokers) })
    }};
}

impl Settings {
    pub fn for_input(&self, defaults: InputConfigBuilder) -> Result<InputConfigBuilder, Failure> {
        apply!(self, defaults)
    }

    pub fn for_admin(&self) -> Result<kafletch::AdminConfigBuilder, Failure> {
        apply!(self, kafletch::AdminConfig::builder())
    }

    pub fn for_output(
        &self,
        defaults: OutputConfigBuilder,
    ) -> Result<OutputConfigBuilder, Failure> {
        apply!(self, defaults)
    }
}

fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// The format that `--format` states, or else the one that the file's extension stands for.
pub fn choose_format(
    stated: Option<FileFormat>,
    path: Option<&Path>,
) -> Result<FileFormat, Failure> {
    match (stated.or(path.and_then(FileFormat::of_path)), path.and_then(Path::extension)) {
        (Some(format), _) => Ok(format),
        (None, None) => Ok(FileFormat::Text),
        (None, Some(other)) => Err(Failure::Usage(format!(
            "no format goes by .{}; use --format, or .txt, .jsonl, .arrows or .parquet",
            other.display()
        ))),
    }
}
