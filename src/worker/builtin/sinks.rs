//! The outputs of streams, as sink connectors. Their settings have dots for the streams' underscores.

use std::marker::PhantomData;
use std::path::PathBuf;

use crate::config::{ConfigError, ConfigProblem, Node, Section};
use crate::connectors::LineSettings;
use crate::connectors::parquet::ParquetSettings;
use crate::connectors::trigger::TriggerConfig;
use crate::error::Result;
use crate::security::Hooks;
use crate::stream::Output;
use crate::worker::api::SettingType::{Boolean, Int, List, Long, Password, Path, String as Text};
use crate::worker::api::{Config, Connector, Context, Objection, Setting};
use crate::worker::plugin::{Plugin, Tasks};

pub fn plugins() -> [Plugin; 3] {
    fn plugin<K: SinkType>() -> Plugin {
        Plugin::new::<Sink<K>>(Tasks::Sink(|config, context| {
            K::check_access(&config, &context)?;
            Ok(output::<K>(&config)?)
        }))
    }
    [plugin::<FileStream>(), plugin::<Parquet>(), plugin::<Http>()]
}

trait SinkType: Send + 'static {
    const CLASS: &'static str;

    fn settings() -> Vec<Setting>;

    fn read(section: &mut Section<'_>) -> Output;

    /// Sets what it takes beyond its declared settings.
    fn add_undeclared(_: &Config, _: &mut Node) {}

    /// Checks the paths that it uses beyond those in its settings.
    fn check_access(_: &Config, _: &Context) -> Result<()> {
        Ok(())
    }
}

/// Its tasks are all alike, and their consumer group divides the work.
struct Sink<K>(Config, PhantomData<K>);

impl<K: SinkType> Connector for Sink<K> {
    type Task = ();

    const CLASS: &'static str = K::CLASS;
    const VERSION: &'static str = super::VERSION;

    fn settings() -> Vec<Setting> {
        K::settings()
    }

    fn validate(config: &Config) -> Vec<Objection> {
        let fault = |it: &ConfigProblem| {
            let key = it.key().filter(|key| !key.is_empty()).unwrap_or("connector.class");
            let declared =
                K::settings().into_iter().map(|it| it.name).find(|name| stream_key(name) == key);
            let header = config
                .iter()
                .map(|(name, _)| name)
                .find(|name| key == "headers" && name.starts_with("http.headers."));
            Objection::new(
                declared.or(header.map(String::from)).unwrap_or(key.replace('_', ".")),
                it.message(),
            )
        };
        output::<K>(config).err().iter().flat_map(|error| error.problems()).map(fault).collect()
    }

    async fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self(config, PhantomData))
    }

    async fn plan(&mut self, max_tasks: usize) -> Result<Vec<Config>> {
        Ok(vec![self.0.clone(); max_tasks])
    }
}

fn output<K: SinkType>(config: &Config) -> Result<Output, ConfigError> {
    let mut tree = Node::default();
    for Setting { name, .. } in K::settings() {
        config.get(&name).iter().for_each(|value| tree.set(&stream_key(&name), Node::text(value)));
    }
    K::add_undeclared(config, &mut tree);
    Section::read(&tree, K::read)
}

/// What a connector's setting is called in a stream.
fn stream_key(name: &str) -> String {
    name.strip_prefix("http.").unwrap_or(name).replace('.', "_").replacen("tls_", "tls.", 1)
}

struct FileStream;

impl SinkType for FileStream {
    const CLASS: &'static str = "org.apache.kafka.connect.file.FileStreamSinkConnector";

    fn settings() -> Vec<Setting> {
        vec![Setting::new(
            "file",
            Path,
            "The file to append each value to, as a line. By default, stdout.",
        )]
    }

    fn read(section: &mut Section<'_>) -> Output {
        Output::Lines(LineSettings::for_connect(section.get::<PathBuf>("file")))
    }
}

struct Parquet;

impl SinkType for Parquet {
    const CLASS: &'static str = "kafletch.ParquetSinkConnector";

    fn settings() -> Vec<Setting> {
        vec![
            Setting::new("path", Path, "The folder, which all workers must share.").required(),
            Setting::new("roll.bytes", Long, "The size at which a file ends.")
                .with_default(128 << 20),
            Setting::new("roll.interval.ms", Int, "The age at which a file ends.")
                .with_default(300_000),
            Setting::new("compression", Text, "snappy, lz4, gzip or none.").with_default("snappy"),
            Setting::new("buffer.max.bytes", Long, "The memory for all open files.")
                .with_default(128 << 20),
            Setting::new(
                "allow.gaps",
                Boolean,
                "Whether it may go on after offsets that the files lack.",
            )
            .with_default(false),
        ]
    }

    fn read(section: &mut Section<'_>) -> Output {
        Output::Parquet(ParquetSettings::read(section))
    }

    /// What lies in its folder may be a link that leads out of it.
    fn check_access(config: &Config, context: &Context) -> Result<()> {
        let root: PathBuf = config.parse("path")?;
        let folders = [root.join(".offsets"), root].into_iter().flat_map(std::fs::read_dir);
        folders.flatten().flatten().try_for_each(|entry| context.check_path(entry.path()))
    }
}

struct Http;

impl SinkType for Http {
    const CLASS: &'static str = "kafletch.HttpSinkConnector";

    fn settings() -> Vec<Setting> {
        let optional = [
            (
                "auto.commit",
                Boolean,
                "Whether records are acked on receipt and sent once, with no guarantee.",
            ),
            ("send.batch", Boolean, "Whether a request has a poll's records, and not just one."),
            ("max.poll.records", Int, "The most records in a poll."),
            ("max.request.bytes", Int, "The largest body."),
            ("max.in.flight", Int, "The most calls at one time, for each task."),
            (
                "max.attempts",
                Int,
                "How often a record may be refused before `errors.tolerance` applies.",
            ),
            ("refusal.statuses", List, "The status codes that blame the records."),
            ("timeout.ms", Int, "How long one call may take."),
            ("http.retry.backoff.ms", Int, "The first pause before a call is repeated."),
            ("http.retry.backoff.max.ms", Int, "What that pause doubles up to."),
            ("buffer.max.bytes", Int, "The memory for records that wait, for each task."),
            ("include.tombstones", Boolean, "Whether tombstones are sent."),
            ("include.headers", Boolean, "Whether the records' headers are sent."),
            ("binary.headers", Boolean, "Whether their values are sent in base64."),
            ("headers.charset", Text, "What their values are written in otherwise."),
            ("username", Text, "For Basic authentication."),
            ("password", Password, "For Basic authentication."),
            ("token", Password, "For Bearer authentication."),
            ("tls.ca", Path, "The certificates to trust."),
            ("tls.ca.password", Password, "That of their store."),
            ("tls.cert", Path, "The client's certificate."),
            ("tls.key", Path, "The client's key."),
            ("tls.key.password", Password, "That of the key."),
        ];
        let url = Setting::new("url", Text, "The service to post the records to.").required();
        [url]
            .into_iter()
            .chain(optional.map(|(name, kind, doc)| Setting::new(name, kind, doc)))
            .collect()
    }

    fn read(section: &mut Section<'_>) -> Output {
        Output::Trigger(TriggerConfig::read(section, &Hooks::default()).into(), None)
    }

    fn add_undeclared(config: &Config, tree: &mut Node) {
        for (name, value) in config.under("http.headers.") {
            tree.set(&format!("headers.{name}"), Node::text(value));
        }
    }
}
