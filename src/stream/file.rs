//! Reading a pipeline's YAML file.

use std::collections::{BTreeSet, HashSet};
use std::net::SocketAddr;

use tracing::Level;

use super::definition::{MAX_TASKS, Objection, Output, Place, check};
use super::{Pipeline, Stream};
use crate::batch::Layout;
use crate::cluster::Name;
use crate::config::{
    ConfigError, ConfigProblem, FromNode, Node, Section, Value, named_values, yaml_document,
};
use crate::connectors::LineSettings;
use crate::connectors::parquet::ParquetSettings;
use crate::connectors::trigger::TriggerConfig;
use crate::input::InputConfig;
use crate::output::OutputConfig;
use crate::runtime::Policy;
use crate::security::Hooks;

/// The `logging` block, which is for the binary to act on.
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs, dead_code, reason = "only the binary sees it")]
pub struct Logging {
    pub level: Option<Level>,
    pub is_json: bool,
}

#[derive(Clone, Copy)]
enum OutputType {
    Kafka,
    Parquet,
    File,
    Stdout,
    Http,
}

named_values!(OutputType { Kafka = "kafka", Parquet = "parquet", File = "file", Stdout = "stdout", Http = "http" });

/// `name` is what errors call the text.
pub(super) fn read(text: &str, name: &str) -> Result<Pipeline, ConfigError> {
    let (document, mut problems) = yaml_document(text, name)?;
    let (pipeline, more) = Section::read_all(&document, read_pipeline);
    let objections =
        check(&pipeline.streams).into_iter().map(|objection| locate(objection, &document));
    // A setting that could not be read causes further objections, which would only mislead.
    let keyless_lines = HashSet::<_>::from_iter(
        problems.iter().filter(|it| it.key().is_none()).map(ConfigProblem::line),
    );
    let mut keys = BTreeSet::from_iter(problems.iter().filter_map(|it| it.key().map(String::from)));
    for problem in more.into_iter().chain(objections) {
        if !keyless_lines.contains(&problem.line())
            && problem.key().is_none_or(|key| !touches(key, &keys))
        {
            keys.extend(problem.key().map(String::from));
            problems.push(problem);
        }
    }
    problems.sort_by_key(ConfigProblem::line);
    if problems.is_empty() { Ok(pipeline) } else { Err(ConfigError { problems }) }
}

/// Whether `keys` has this key, a block around it, or a key within it.
fn touches(key: &str, keys: &BTreeSet<String>) -> bool {
    let mut around = key.match_indices('.').map(|(end, _)| &key[..end]).chain([key]);
    let inside = format!("{key}.");
    around.any(|it| keys.contains(it))
        || keys.range(inside.clone()..).next().is_some_and(|it| it.starts_with(&inside))
}

fn read_pipeline(section: &mut Section<'_>) -> Pipeline {
    let mut pipeline = Pipeline::new();
    pipeline.metrics = section.block("metrics", |it| it.require("listen")).flatten();
    section.refuse_arkflows(&[("health_check", "`metrics.listen` serves /health and /ready")]);
    pipeline.logging = section.block_or_empty("logging", Logging::read);
    pipeline.streams = if section.has("streams") {
        section.list("streams", read_stream)
    } else if ["input", "output", "outputs"].iter().any(|key| section.has(key)) {
        section.allow(&["streams"]);
        vec![read_stream(section, 0)]
    } else {
        section.allow(&["streams", "input", "output"]);
        section.reject("streams", "is required, or else `input` and `output`");
        Vec::new()
    };
    pipeline
}

fn read_stream(section: &mut Section<'_>, index: usize) -> Stream {
    let id = section.get("id").map_or(format!("stream-{index}"), |Name(id)| id);
    section.block("pipeline", refuse_processors);
    let mut outputs = Vec::new();
    if section.has("outputs") {
        outputs = section.list("outputs", |it, _| read_output(it));
    }
    match section.block("output", read_output) {
        Some(_) if section.has("outputs") => {
            section.reject("output", "cannot stand beside `outputs`")
        }
        output => outputs.extend(output),
    }
    if !section.has("input") {
        section.reject("input", "is required");
    }
    let mut input = section.block_or_empty("input", |it| InputConfig::read(it, &Hooks::default()));
    if !input.batch.is_layout_stated {
        input.batch.layout = Layout::Records;
    }
    section.refuse_arkflows(&[
        ("error_output", "for bad records, give the input `on_error: dead_letter`"),
        ("buffer", "the input's `batch_max_rows` and `batch_max_bytes` size the batches"),
        ("durability", "offsets are committed only once every output has the rows"),
        ("temporary", "it has no tables to look values up in"),
    ]);
    let stream = Stream {
        tasks: section.number("tasks", 1, 1..=MAX_TASKS as i64) as usize,
        policy: Policy::read(section),
        ..Stream::from_kafka(id, input)
    };
    outputs.into_iter().fold(stream, Stream::with_output)
}

fn read_output(section: &mut Section<'_>) -> Output {
    section.get::<String>("name");
    section.refuse_arkflows(&[(
        "codec",
        "a Kafka output has `value_format`, and a file has `format`",
    )]);
    match section.require("type") {
        Some(OutputType::Kafka) => {
            Output::Kafka(OutputConfig::read(section, &Hooks::default()).into())
        }
        Some(OutputType::Parquet) => Output::Parquet(ParquetSettings::read(section)),
        Some(OutputType::File) => Output::Lines(LineSettings::read_file(section)),
        Some(OutputType::Http) => {
            Output::Trigger(TriggerConfig::read(section, &Hooks::default()).into(), None)
        }
        known => {
            if known.is_none() {
                section.allow_all();
            }
            Output::Lines(LineSettings::read_stdout(section))
        }
    }
}

/// ArkFlow's files have this block also where it does nothing.
fn refuse_processors(section: &mut Section<'_>) {
    section.allow(&["thread_num", "processors"]);
    if section.has_items("processors") {
        section.list("processors", |processor, _| {
            let kind = processor.get::<String>("type").unwrap_or_default();
            processor.allow_all();
            processor.reject_block(format_args!(
                "is the processor {kind:?}, but kafletch has no processors"
            ));
        });
    }
}

fn locate(Objection { stream, place, key, message }: Objection, document: &Node) -> ConfigProblem {
    let mut steps = Vec::new();
    if document.get("streams").is_some() {
        steps.push(("streams", Some(stream)));
    }
    fn step<'a>(node: &'a Node, (key, index): (&str, Option<usize>)) -> Option<&'a Node> {
        let node = node.get(key)?;
        match (&node.value, index) {
            (Value::List(items), Some(index)) => items.get(index),
            _ => Some(node),
        }
    }
    let of_stream = steps.first().and_then(|first| step(document, *first));
    let has_list = of_stream.unwrap_or(document).get("outputs").is_some();
    steps.extend(match place {
        Place::Stream => None,
        Place::Input => Some(("input", None)),
        Place::Output(index) if has_list => Some(("outputs", Some(index))),
        Place::Output(_) => Some(("output", None)),
    });
    steps.push((key, None));
    let node = steps.iter().fold(document, |node, it| step(node, *it).unwrap_or(node));
    let name = |(key, index): &(&str, Option<usize>)| {
        index.map_or(key.to_string(), |index| format!("{key}[{index}]"))
    };
    ConfigProblem::of_key(&node.origin, &Vec::from_iter(steps.iter().map(name)).join("."), message)
}

impl Logging {
    fn read(section: &mut Section<'_>) -> Self {
        let format = section.get::<String>("format").unwrap_or("text".into()).to_lowercase();
        if !["text", "plain", "json"].contains(&format.as_str()) {
            section.reject("format", format_args!("must be text or json, not {format:?}"));
        }
        Self { level: section.get("level"), is_json: format == "json" }
    }
}

impl FromNode for Level {
    fn from_text(text: &str) -> Result<Self, String> {
        text.trim()
            .parse()
            .map_err(|_| format!("must be one of error, warn, info, debug, trace, not {text:?}"))
    }
}

impl FromNode for SocketAddr {
    fn from_text(text: &str) -> Result<Self, String> {
        let address = text.trim().replacen("localhost:", "127.0.0.1:", 1).parse();
        address.map_err(|_| format!("needs IP:PORT, such as 127.0.0.1:9464, not {text:?}"))
    }
}
