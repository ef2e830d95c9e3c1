//! Running streams.

use std::net::SocketAddr;
use std::path::Path;
use std::pin::pin;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::definition::{Input, check};
use super::{Logging, Stream, file, server};
use crate::config::{ConfigError, ConfigProblem, Origin, read_text};
use crate::consumer::Until;
use crate::error::{Error, Result};
use crate::runtime::{Monitor, Stop, Supervisor};
use crate::sync::maybe;

/// Streams that run side by side, as `kafletch run` has them.
///
/// ```no_run
/// use kafletch::pipeline::Pipeline;
///
/// # async fn example() -> kafletch::Result<()> {
/// Pipeline::from_yaml_file("archive.yaml")?.until_end().run().await
/// # }
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct Pipeline {
    pub(super) streams: Vec<Stream>,
    pub(super) metrics: Option<SocketAddr>,
    pub(crate) logging: Logging,
    ends: bool,
    monitor: Monitor,
}

impl Pipeline {
    /// Makes a pipeline with no streams.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads and checks a file, and gives every problem found. Nothing connects yet.
    pub fn from_yaml_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let name = path.as_ref().display().to_string();
        let text = read_text(path.as_ref())
            .map_err(|error| ConfigProblem::new(&Origin::File(name.as_str().into()), error))?;
        file::read(&text, &name)
    }

    /// Likewise for text. `${env:NAME}` and `${file:PATH}` in it are replaced, so it must be trusted.
    pub fn from_yaml(text: &str) -> Result<Self, ConfigError> {
        file::read(text, "<yaml>")
    }

    /// Adds a stream.
    pub fn with_stream(mut self, stream: Stream) -> Self {
        self.streams.push(stream);
        self
    }

    /// Serves `/metrics`, `/health` and `/ready` at this address while it runs.
    pub fn with_metrics(self, listen: SocketAddr) -> Self {
        Self { metrics: Some(listen), ..self }
    }

    /// Has each Kafka input stop at the end offsets that it sees at the start.
    pub fn until_end(self) -> Self {
        Self { ends: true, ..self }
    }

    /// Gives a monitor, which shows the tasks once the pipeline runs.
    pub fn monitor(&self) -> Monitor {
        self.monitor.clone()
    }

    /// Runs until no task is left. If any has failed for good, gives the first such failure.
    pub async fn run(self) -> Result<()> {
        self.run_until(std::future::pending()).await
    }

    /// Like [`run`](Self::run). When `stop` completes, each task flushes, commits and leaves.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<()> {
        self.check()?;
        let listener = match self.metrics {
            Some(at) => Some(
                TcpListener::bind(at)
                    .await
                    .map_err(|it| Error::io(format_args!("listen on {at}"), it))?,
            ),
            None => None,
        };
        let mut server =
            pin!(maybe(listener.map(|listener| server::serve(listener, self.monitor()))));
        let (running, stopped) = watch::channel(());
        let (mut tasks, mut running) = (self.spawn(&stopped), Some(running));
        let (mut stop, mut outcome) = (pin!(stop), Ok(()));
        loop {
            tokio::select! {
                () = &mut stop, if running.is_some() => running = None,
                () = &mut server => {}
                ended = tasks.join_next() => match ended {
                    Some(ended) => outcome = outcome.and(ended.unwrap_or_else(|error| Err(Error::permanent(error)))),
                    None => return outcome,
                },
            }
        }
    }

    fn check(&self) -> Result<(), ConfigError> {
        let problems = check(&self.streams).into_iter().map(|it| {
            let message = format_args!("of stream {:?} {}", self.streams[it.stream].id, it.message);
            ConfigProblem::of_key(&Origin::Code, it.key, message)
        });
        let problems: Vec<_> = problems.collect();
        if problems.is_empty() { Ok(()) } else { Err(ConfigError { problems }) }
    }

    fn spawn(self, stopped: &watch::Receiver<()>) -> JoinSet<Result<()>> {
        let mut tasks = JoinSet::new();
        for mut stream in self.streams {
            if let (Input::Kafka(input), true) = (&mut stream.input, self.ends) {
                input.consumer.until = Some(Until::End);
            }
            let (id, policy) = (stream.id.clone(), stream.policy);
            let (count, open) = stream.into_opener();
            for number in 0..count {
                let (watch, stop) = (self.monitor.add(&id, number), Stop(stopped.clone()));
                let supervisor = Supervisor {
                    number,
                    open: open.clone(),
                    policy,
                    watch,
                    stop,
                    reword: Box::new(|error| error),
                };
                // At the highest level, so that every line that is logged says whose it is.
                let (span, stream) =
                    (tracing::error_span!("task", stream = id, number), id.clone());
                tasks.spawn(async move {
                    let outcome = supervisor.run().instrument(span).await;
                    outcome.map_err(|cause| Error::TaskFailed {
                        stream,
                        task: number,
                        cause: cause.into(),
                    })
                });
            }
        }
        tasks
    }
}
