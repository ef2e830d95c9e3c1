//! The flags of the commands that move records.

use std::path::{Path, PathBuf};

use clap::{Args, value_parser};
use kafletch::files::{FileFormat, Template};
use kafletch::{Start, Until};

use super::{Settings, parse_pair};
use crate::failure::Failure;

#[derive(Args)]
pub struct Consume {
    /// A topic to read; may be repeated
    #[arg(short, long = "topic", value_name = "TOPIC")]
    pub topics: Vec<String>,

    /// Read as a member of this group, and commit what is written
    #[arg(short, long)]
    pub group: Option<String>,

    /// Read just these partition numbers, without joining the group
    #[arg(short, long, value_name = "0,2")]
    pub partitions: Option<String>,

    /// Start here, whatever is committed. -10 is ten records before the end of each partition. TIME is like 2026-01-31T12:00:00Z, 2026-01-31 or 15m (ago)
    #[arg(long, value_name = "earliest|latest|OFFSET|-COUNT|TIME", allow_hyphen_values = true)]
    pub from: Option<Start>,

    /// Stop before this place in every partition
    #[arg(long, value_name = "end|OFFSET|TIME")]
    pub until: Option<Until>,

    /// The same as --until end
    #[arg(short = 'e', conflicts_with = "until")]
    pub until_end: bool,

    /// Write only the records with this key, in which \xff stands for a byte
    #[arg(long, allow_hyphen_values = true)]
    pub key: Option<String>,

    /// Write each record as this format string of kcat says, such as '%p@%o %k=%s\n'
    #[arg(short = 'f', value_name = "TEXT", allow_hyphen_values = true, conflicts_with_all = ["select", "layout", "format"])]
    pub template: Option<Template>,

    /// Write each record's key and this separator before its value; \t is a tab
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = Template::with_key_separator, conflicts_with_all = ["template", "select", "layout", "format"])]
    pub key_separator: Option<Template>,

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

    /// The codec of a Parquet file: zstd, snappy, lz4, gzip or none [default: zstd]
    #[arg(short = 'z', long, value_name = "CODEC")]
    pub compression: Option<String>,

    /// Write to this file, or to an s3://, az:// or gs:// URL, instead of stdout
    #[arg(short, long, value_name = "FILE", allow_negative_numbers = true)]
    pub output: Option<PathBuf>,

    #[command(flatten)]
    pub storage: super::Storage,

    /// The columns [default: records]
    #[arg(long, value_parser = ["meta", "records"])]
    pub layout: Option<String>,

    #[command(flatten)]
    pub formats: Formats,

    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Produce {
    /// The topic to write to
    #[arg(short, long)]
    pub topic: Option<String>,

    /// Read this file, or an s3://, az:// or gs:// URL, instead of stdin
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,

    #[command(flatten)]
    pub storage: super::Storage,

    /// What the input is [default: by the extension of FILE, or text]
    #[arg(long)]
    pub format: Option<FileFormat>,

    /// In text, a line's key is what stands before the first of these; \t and \x1f are escapes
    #[arg(short = 'K', long, value_name = "TEXT", value_parser = parse_key_separator)]
    pub key_separator: Option<String>,

    /// Take each row's key from this field or column, which stays in the value; dots lead into nested fields
    #[arg(long, value_name = "NAME", conflicts_with = "key_separator")]
    pub key_field: Option<String>,

    /// Make each row a value, even if its columns are those of a record, such as `key` and `value`
    #[arg(long)]
    pub whole_rows: bool,

    /// The encoding of CSV or JSON, such as windows-1252 [default: UTF-8, or what a byte order mark says]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,

    /// Give each record this header; may be repeated
    #[arg(short = 'H', long = "header", value_name = "KEY=VALUE", value_parser = parse_pair)]
    pub headers: Vec<(String, String)>,

    /// Write each record to this partition, whatever its key
    #[arg(short, long, value_parser = value_parser!(i32).range(0..))]
    pub partition: Option<i32>,

    /// Write each record to the partition that it came from, whatever its key
    #[arg(long)]
    pub keep_partitions: bool,

    /// How to compress [default: none]
    #[arg(short = 'z', long, value_parser = ["none", "gzip", "snappy", "lz4", "zstd"])]
    pub compression: Option<String>,

    #[command(flatten)]
    pub csv: Csv,

    #[command(flatten)]
    pub formats: Formats,

    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "CSV, where the file leaves a doubt")]
pub struct Csv {
    /// The character between fields; \t is a tab
    #[arg(long, value_name = "CHAR", value_parser = parse_separator)]
    pub separator: Option<u8>,

    /// The mark before a number's fraction
    #[arg(long, value_parser = ["point", "comma"])]
    pub decimal: Option<String>,

    /// The header is on this line, and every line below it is data
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(u64).range(1..=1_000_000))]
    pub header_line: Option<u64>,

    /// The names of the columns, if there is no header
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub columns: Vec<String>,

    /// Keep this column as text, even if it holds only numbers; may be repeated
    #[arg(long = "text-column", value_name = "NAME")]
    pub text_columns: Vec<String>,

    /// A text that stands for no value, such as NA; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    pub nulls: Vec<String>,
}

#[derive(Args)]
pub struct Redrive {
    /// The dead-letter topic
    #[arg(short, long)]
    pub topic: String,

    /// The group that remembers what has been sent [default: kafletch-redrive-TOPIC]
    #[arg(short, long)]
    pub group: Option<String>,

    /// Only the dead letters in these partitions
    #[arg(short, long, value_name = "0,2", value_delimiter = ',')]
    pub partitions: Vec<i32>,

    /// Start here, whatever has been sent before; the dead letters before it then count as sent
    #[arg(long, value_name = "earliest|OFFSET|-COUNT|TIME", allow_hyphen_values = true)]
    pub from: Option<Start>,

    /// Send every dead letter to this topic, whatever its headers say
    #[arg(long, value_name = "TOPIC")]
    pub to_topic: Option<String>,

    /// Stop after this many dead letters
    #[arg(short = 'n', long)]
    pub count: Option<u64>,

    /// Count what would be sent, and send nothing
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub style: super::Style,

    #[command(flatten)]
    pub settings: Settings,
}

const FORMATS: [&str; 6] = ["bytes", "string", "json", "avro", "protobuf", "connect_json"];

#[derive(Args)]
#[command(next_help_heading = "Formats in the topic")]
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

    /// The values' schema. For JSON it may be a block of types, such as '{id: int64}'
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

/// The format that `--format` states, or else the one that the file's extension stands for.
pub fn choose_format(
    stated: Option<FileFormat>,
    path: Option<&Path>,
) -> Result<FileFormat, Failure> {
    match (stated.or(path.and_then(FileFormat::of_path)), path.and_then(Path::extension)) {
        (Some(format), _) => Ok(format),
        (None, None) => Ok(FileFormat::Text),
        (None, Some(other))
            if ["xlsx", "xls", "ods"].iter().any(|it| other.eq_ignore_ascii_case(it)) =>
        {
            Err(Failure::Usage(format!(
                "a .{} workbook cannot be used; a spreadsheet saves and opens CSV",
                other.display()
            )))
        }
        (None, Some(other)) => Err(Failure::Usage(format!(
            "no format goes by .{}; use --format, or .txt, .jsonl, .csv, .tsv, .arrows or .parquet",
            other.display()
        ))),
    }
}

fn parse_key_separator(text: &str) -> Result<String, String> {
    let text = String::from_utf8(Template::unescape(text)?).ok();
    text.filter(|it| !it.is_empty()).ok_or("expected some text in UTF-8".into())
}

fn parse_separator(text: &str) -> Result<u8, String> {
    match Template::unescape(text)?[..] {
        [byte] if byte.is_ascii() && !b"\"\n\r".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character that is no quote and no line break".into()),
    }
}
