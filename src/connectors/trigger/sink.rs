//! A trigger as a part of a task.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arrow_array::RecordBatch;
use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tracing::Instrument;

use super::dispatcher::{Call, Dispatcher, Disposal, Reply};
use super::packer::Packer;
use super::run::FaultKind;
use super::{Callee, TriggerConfig};
use crate::cluster::{DriverGuard, Machine, Shared};
use crate::error::{Error, Result};
use crate::input::{Ack, AckGuard, InputConfig, Rejects};
use crate::runtime::{AnySink, Probe, Scope, Stop};

/// How soon the task hears of a failure while its input is idle.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

pub struct TriggerSink {
    dispatcher: Arc<Shared<Dispatcher>>,
    packer: Packer,
    keeps_raw: bool,
    timeout: Duration,
    due_at: Option<Instant>,
    stop: Stop,
}

/// Makes the dispatcher's calls.
struct Driver {
    callee: Callee,
    timeout: Duration,
    undecodable: Rejects,
    /// `None` is as for those.
    undeliverable: Option<Rejects>,
}

impl TriggerSink {
    /// `function` takes the service's place. After `stop`, only records that are acked already are sent.
    pub async fn open(
        config: &TriggerConfig,
        function: Option<Callee>,
        input: &InputConfig,
        stop: Stop,
    ) -> Result<Box<dyn AnySink>> {
        let callee = function.or_else(|| Callee::service(config));
        let driver = Driver {
            callee: callee.ok_or_else(|| Error::setting("url", "is required"))?,
            timeout: config.timeout,
            undecodable: Rejects::connect(&input.on_error, &input.cluster).await?,
            undeliverable: match &config.on_error {
                Some(settings) => Some(Rejects::connect(settings, &input.cluster).await?),
                None => None,
            },
        };
        let keeps_raw =
            driver.undeliverable.iter().chain([&driver.undecodable]).any(Rejects::needs_raw);
        let config = Arc::new(config.clone());
        let packer = Packer::connect(config.clone(), input).await?;
        let timeout = config.timeout;
        let dispatcher = Shared::new(Dispatcher::new(config, Instant::now()));
        tokio::spawn(driver.run(DriverGuard(dispatcher.clone()), stop.clone()).in_current_span());
        Ok(Box::new(Self { dispatcher, packer, keeps_raw, timeout, due_at: None, stop }))
    }

    async fn take(&mut self, guard: AckGuard) -> Result<()> {
        let raw = guard.get().raw().expect("a trigger's input keeps its records").clone();
        let mut rest = Some(guard.without_raw());
        while let Some(guard) = rest {
            let mut runs;
            (runs, rest) = tokio::select! {
                biased;
                packed = self.packer.pack(&raw, guard) => packed?,
                // It may be waiting for the registry.
                () = self.stop.wait() => return Ok(()),
            };
            runs.iter_mut().filter(|_| self.keeps_raw).for_each(|run| run.keep(&raw));
            self.dispatcher.with(|it| it.accept(runs));
            self.dispatcher.wait_for(|it| it.room()).await?;
        }
        Ok(())
    }
}

impl AnySink for TriggerSink {
    fn write(&mut self, _: RecordBatch, ack: Ack) -> BoxFuture<'_, Result<()>> {
        self.due_at.get_or_insert_with(|| Instant::now() + CHECK_INTERVAL);
        Box::pin(self.take(AckGuard::new(ack)))
    }

    /// A revocation does not wait here: the input waits for the acks of the calls in flight.
    fn flush(&mut self, scope: Scope) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            match scope {
                Scope::All => self.dispatcher.wait_for(|it| it.drained()).await?,
                Scope::Last => {
                    self.dispatcher.with(|it| it.end(Ok(())));
                    self.dispatcher.wait_for(|it| it.drained()).await?;
                }
                Scope::Partitions(_) => self.dispatcher.with(Dispatcher::sweep),
                Scope::Due => {}
            }
            let outcome = self.dispatcher.with(|it| it.drained());
            self.due_at = outcome.is_none().then(|| Instant::now() + CHECK_INTERVAL);
            outcome.unwrap_or(Ok(()))
        })
    }

    fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    /// One call may time out before a smaller one succeeds.
    fn longest_hold(&self) -> Duration {
        2 * self.timeout
    }

    fn probe(&self) -> Option<Probe> {
        let dispatcher = self.dispatcher.clone();
        Some(Box::new(move |counters, gauges| {
            dispatcher.with(|it| {
                it.count(counters);
                gauges.add_health(it.health(Instant::now()));
                gauges.output_buffer_bytes += it.weight() as u64;
            })
        }))
    }
}

impl Drop for TriggerSink {
    fn drop(&mut self) {
        self.dispatcher.with(|it| it.abandon(Instant::now()));
    }
}

impl Driver {
    async fn run(self, driver_guard: DriverGuard<Dispatcher>, stop: Stop) {
        let wind_down = async {
            stop.wait().await;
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
                Reply::Sent(number, self.callee.call(envelope, self.timeout).await)
            }
            Call::Dispose(number, disposal) => {
                Reply::Disposed(number, self.dispose(disposal).await)
            }
        }
    }

    async fn dispose(&self, Disposal { kind, mut rejects, raw, consumer }: Disposal) -> Result<()> {
        let fate = match kind {
            FaultKind::Undeliverable => self.undeliverable.as_ref().unwrap_or(&self.undecodable),
            FaultKind::Undecodable => &self.undecodable,
            FaultKind::Unsupported => &Rejects::Fail,
        };
        if fate.halts() {
            return Err(rejects.swap_remove(0).into_error());
        }
        if let Some(raw) = raw {
            let refusals = fate.dispose(&rejects, &raw).await;
            if let Some(index) = rejects.iter().position(|it| refusals.contains_key(&it.row)) {
                let mut refused = rejects.swap_remove(index);
                refused.refusal = refusals.get(&refused.row).cloned();
                return Err(refused.into_error());
            }
        }
        if let Some(consumer) = consumer {
            fate.report(rejects, 0, &consumer);
        }
        Ok(())
    }
}
