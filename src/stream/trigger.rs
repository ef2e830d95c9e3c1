//! Adding a trigger to a stream from its typed settings.

use std::sync::Arc;

use futures_util::{FutureExt, TryFutureExt};

use super::Stream;
use super::definition::{Configured, Output};
use crate::config::{ConfigProblem, Origin};
use crate::connectors::http::{
    Callee, Envelope, Failure, HttpSinkConnector, TriggerConfig, TriggerSink,
};
use crate::runtime::{AnySink, Open, Plugin, SinkTask};

impl Stream {
    /// Adds a trigger that posts the records to the `url` of `config`.
    pub fn with_http_trigger(mut self, TriggerConfig(config): TriggerConfig) -> Self {
        if config.get("url").is_none() {
            self.problems.push(ConfigProblem::of_key(&Origin::Code, "url", "is required"));
        }
        let plugin = Plugin::sink::<HttpSinkConnector>().into();
        self.with_records_for(Output::Connector(Configured { plugin, config }))
    }

    /// Adds a trigger that calls a function. A panic or a timeout counts as an outage. The calls of one
    /// task share a tokio task, so they must not block.
    pub fn with_fn_trigger<F>(
        mut self,
        TriggerConfig(config): TriggerConfig,
        function: impl Fn(Envelope) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        if config.get("url").is_some() {
            let why = "is not used, as a function takes the service's place";
            self.problems.push(ConfigProblem::of_key(&Origin::Code, "url", why));
        }
        let (callee, settings) = (Callee::function(function), config.clone());
        let open: Open<dyn AnySink> = Arc::new(move |context| {
            let sink = TriggerSink::open(settings.clone(), Some(callee.clone()), context);
            sink.map_ok(|it| Box::new(it) as _).boxed()
        });
        let check = Box::new(move |input: Option<&_>| TriggerSink::check_input(&config, input));
        self.with_records_for(Output::Custom(open, check))
    }
}
