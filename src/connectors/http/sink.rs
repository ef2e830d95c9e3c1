//! The trigger as a connector and a sink.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use tokio::time::Instant;
use tracing::Instrument;

use super::Callee;
use super::dispatcher::{Call, Dispatcher, Disposal, Reply};
use super::packer::Packer;
use super::run::FaultKind;
use super::settings::{self, TriggerSettings};
use super::text::TextReader;
use crate::cluster::{DriverGuard, Machine, Shared};
use crate::pipeline::{
    Config, Connector, Context, Flush, InputNeeds, Metric, Objection, Setting, Sink, SinkTask,
};
use crate::{Ack, AckGuard, BadRecordHandler, Error, InputConfig, Result};

/// How soon the task hears of a failure while its input is idle.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);
const CALL_TIME: Metric =
    Metric::new("trigger_call_duration_seconds", "How long the trigger's calls take.");

/// Posts a topic's records to an HTTP service. In a stream file it is `type: http`.
#[derive(Debug)]
pub struct HttpSinkConnector(Config);

pub struct TriggerSink {
    dispatcher: Arc<Shared<Dispatcher>>,
    packer: Packer,
    needs: InputNeeds,
    due_at: Option<Instant>,
    context: Context,
}

/// Makes the dispatcher's calls.
struct Driver {
    callee: Callee,
    timeout: Duration,
    undecodable: BadRecordHandler,
    /// `None` leaves these records to the handler of the undecodable ones.
    undeliverable: Option<BadRecordHandler>,
    context: Context,
}

impl Connector for HttpSinkConnector {
    type Task = TriggerSink;

    const CLASS: &'static str = "kafletch.HttpSinkConnector";
    const VERSION: &'static str = crate::connectors::VERSION;

    fn settings() -> Vec<Setting> {
        [vec![settings::declare_url().required()], settings::declare()].concat()
    }

    fn validate(config: &Config) -> Vec<Objection> {
        settings::validate(config)
    }

    async fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self(config))
    }

    async fn plan(&mut self, max_tasks: usize) -> Result<Vec<Config>> {
        Ok(vec![self.0.clone(); max_tasks])
    }
}

impl SinkTask for TriggerSink {
    async fn start(config: Config, context: Context) -> Result<Self> {
        Self::open(config, None, context).await
    }

    fn check_input(config: &Config, input: Option<&InputConfig>) -> Vec<Objection> {
        settings::check_input(config, input)
    }
}

impl TriggerSink {
    /// `function` takes the service's place.
    pub(crate) async fn open(
        config: Config,
        function: Option<Callee>,
        context: Context,
    ) -> Result<Self> {
        let input = context.input().ok_or(Error::permanent("a trigger needs a Kafka input"))?;
        let settings = Arc::new(TriggerSettings::new(&config)?);
        let service = settings::service(&config, settings.timeout)?;
        let callee =
            function.or(service.map(|it| Callee::service(it, settings.refusal_statuses.clone())));
        let driver = Driver {
            callee: callee.ok_or_else(|| Error::setting("url", "is required"))?,
            timeout: settings.timeout,
            undecodable: BadRecordHandler::connect(input).await?,
            undeliverable: match (settings.on_error, config.get("dead.letter.topic")) {
                (Some(action), topic) => {
                    Some(BadRecordHandler::connect_with(input, action, topic).await?)
                }
                (None, _) => None,
            },
            context: context.clone(),
        };
        let dead_letters = driver.undecodable.writes_dead_letters()
            || driver.undeliverable.as_ref().is_some_and(BadRecordHandler::writes_dead_letters);
        // Alone, it decodes the records itself, and so can send those that no decoder takes.
        let needs = InputNeeds {
            max_rows: Some(settings.max_poll_records),
            dead_letters,
            undecoded: context.is_only_reader(),
            ..InputNeeds::default()
        };
        let packer = Packer {
            settings: settings.clone(),
            reader: TextReader::connect(input, needs.undecoded).await?,
            sends_undecodable: !input.on_error.is_stated,
        };
        let dispatcher = Shared::new(Dispatcher::new(settings, Instant::now()));
        let shared = dispatcher.clone();
        context
            .metrics()
            .probe(move |readings| shared.with(|it| it.report(readings, Instant::now())));
        tokio::spawn(driver.run(DriverGuard(dispatcher.clone())).in_current_span());
        Ok(Self { dispatcher, packer, needs, due_at: None, context })
    }
}

impl Sink for TriggerSink {
    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        self.due_at.get_or_insert_with(|| Instant::now() + CHECK_INTERVAL);
        let columns = self.packer.reader.columns(&batch, &ack);
        let mut rest = Some(AckGuard::new(ack));
        while let Some(guard) = rest {
            let runs;
            (runs, rest) = tokio::select! {
                biased;
                packed = self.packer.pack(&columns, guard) => packed?,
                // The packer may be waiting for the registry.
                () = self.context.stopping() => return Ok(()),
            };
            self.dispatcher.with(|it| it.accept(runs));
            self.dispatcher.wait_for(|it| it.room()).await?;
        }
        Ok(())
    }

    /// A revocation does not wait here: the input waits for the acks of the calls in flight.
    async fn flush_for(&mut self, reason: Flush) -> Result<()> {
        match reason {
            Flush::All => self.dispatcher.wait_for(|it| it.drained()).await?,
            Flush::Last => {
                self.dispatcher.with(|it| it.end(Ok(())));
                self.dispatcher.wait_for(|it| it.drained()).await?;
            }
            Flush::Partitions(_) => self.dispatcher.with(Dispatcher::sweep),
            Flush::Due => {}
        }
        let outcome = self.dispatcher.with(|it| it.drained());
        self.due_at = outcome.is_none().then(|| Instant::now() + CHECK_INTERVAL);
        outcome.unwrap_or(Ok(()))
    }

    /// One call may time out before a smaller one succeeds.
    fn flush_interval(&self) -> Duration {
        2 * self.packer.settings.timeout
    }

    fn next_deadline(&self, _: Option<Instant>) -> Option<Instant> {
        self.due_at
    }

    fn input_needs(&self) -> InputNeeds {
        self.needs.clone()
    }
}

impl Drop for TriggerSink {
    fn drop(&mut self) {
        self.dispatcher.with(|it| it.abandon(Instant::now()));
    }
}

impl Driver {
    /// After a stop, only records that are acked already are sent.
    async fn run(self, driver_guard: DriverGuard<Dispatcher>) {
        let wind_down = async {
            self.context.stopping().await;
            driver_guard.0.with(|it| it.end(Ok(())));
            pending().await
        };
        tokio::select! {
            biased;
            () = wind_down => {}
            () = driver_guard.0.drive(|call| self.perform(call)) => {}
        }
    }

    async fn perform(&self, call: Call) -> Reply {
        match call {
            Call::Send(number, envelope) => {
                let started = Instant::now();
                let outcome = self.callee.call(envelope, self.timeout).await;
                self.context.metrics().observe(CALL_TIME, started.elapsed());
                Reply::Sent(number, outcome)
            }
            Call::Dispose(number, disposal) => {
                Reply::Disposed(number, self.dispose(disposal).await)
            }
        }
    }

    async fn dispose(&self, Disposal { kind, mut records }: Disposal) -> Result<()> {
        let handler = match kind {
            FaultKind::Undeliverable => self.undeliverable.as_ref().unwrap_or(&self.undecodable),
            FaultKind::Undecodable => &self.undecodable,
            FaultKind::Unsupported => return Err(records.swap_remove(0).into_error()),
        };
        handler.handle(records).await
    }
}
