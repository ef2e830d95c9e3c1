//! The settings of a trigger.

use std::time::Duration;

use super::charset::Charset;
use crate::batch::Layout;
use crate::config::{ConfigError, Section};
use crate::input::{InputConfig, OnError, RejectSettings};
use crate::security::Hooks;
use crate::security::http::Service;
use crate::settings::{Layers, setters, text};

/// The settings of a trigger, all checked. `docs/trigger.md` describes them.
#[derive(Debug, Clone)]
pub struct TriggerConfig {
    pub(super) service: Option<Service>,
    pub(super) refusal_statuses: Vec<i64>,
    pub(super) timeout: Duration,
    pub(super) auto_commit: bool,
    pub(super) send_batch: bool,
    pub(crate) max_poll_records: usize,
    pub(super) max_request_bytes: usize,
    pub(super) max_in_flight: usize,
    pub(super) buffer_max_bytes: usize,
    pub(super) max_attempts: Option<u32>,
    pub(super) backoff: (Duration, Duration),
    pub(super) include_tombstones: bool,
    /// `None` leaves them out.
    pub(super) headers: Option<Charset>,
    /// `None` is as in the input.
    pub(super) on_error: Option<RejectSettings>,
    /// A setting that the `meta` layout cannot serve.
    needs_records: Option<&'static str>,
}

/// Gathers a trigger's settings. The methods have their names.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct TriggerConfigBuilder {
    layers: Layers,
}

impl TriggerConfig {
    /// Starts with the defaults.
    pub fn builder() -> TriggerConfigBuilder {
        TriggerConfigBuilder::default()
    }

    pub(crate) fn read(section: &mut Section<'_>, hooks: &Hooks) -> Self {
        let refusal_statuses = section.get("refusal_statuses").unwrap_or(vec![400, 413, 422]);
        if refusal_statuses.iter().any(|status| !(300..600).contains(status)) {
            section.reject("refusal_statuses", "must be HTTP status codes from 300 to 599");
        }
        let flags = ["include_headers", "binary_headers", "include_tombstones"]
            .map(|key| section.get(key).unwrap_or(false).then_some(key));
        let [include_headers, binary_headers, include_tombstones] = flags.map(|it| it.is_some());
        let charset = section.get("headers_charset");
        let most = i32::MAX.into();
        let max_attempts = section.number("max_attempts", -1, -1..=most);
        if max_attempts == 0 {
            section.reject("max_attempts", "must be at least 1, or -1 for no limit");
        }
        section.allow(&["url"]);
        let timeout = section.millis("timeout_ms", 30_000, 1);
        let on_error = RejectSettings::read(section);
        Self {
            service: section.has("url").then(|| Service::read(section, hooks, timeout)).flatten(),
            refusal_statuses,
            timeout,
            auto_commit: section.get("auto_commit").unwrap_or(false),
            send_batch: section.get("send_batch").unwrap_or(true),
            max_poll_records: section.number("max_poll_records", 500, 1..=1 << 24) as usize,
            max_request_bytes: section.number("max_request_bytes", 5_000_000, 100..=most) as usize,
            max_in_flight: section.number("max_in_flight", 64, 1..=10_000) as usize,
            buffer_max_bytes: section.number("buffer_max_bytes", 64 << 20, 1..=most) as usize,
            max_attempts: max_attempts.try_into().ok(),
            backoff: (
                section.millis("retry_backoff_ms", 100, 1),
                section.millis("retry_backoff_max_ms", 10_000, 1),
            ),
            include_tombstones,
            headers: include_headers.then(|| {
                if binary_headers { Charset::Base64 } else { charset.unwrap_or_default() }
            }),
            on_error: on_error.is_stated.then_some(on_error),
            needs_records: flags
                .into_iter()
                .flatten()
                .next()
                .or(charset.map(|_| "headers_charset")),
        }
    }

    /// The rules that concern its stream. A message continues a sentence that starts with the key.
    pub(crate) fn check(
        &self,
        input: Option<&InputConfig>,
        is_function: bool,
        mut object: impl FnMut(&'static str, &str),
    ) {
        match (is_function, &self.service) {
            (false, None) => object("url", "is required"),
            (true, Some(_)) => {
                object("url", "is not used, as a function takes the service's place")
            }
            _ => {}
        }
        let Some(input) = input else {
            return object("type", "is a trigger, which needs a Kafka input");
        };
        if input.consumer.has_transactional_offsets {
            object(
                "type",
                "is `http`, which cannot share a stream with an exactly-once Kafka output; put it in a stream and a group of its own",
            );
        }
        if let Some(key) = self.needs_records.filter(|_| input.layout() == Layout::Meta) {
            object(key, "needs the records as they are, which `layout: meta` does not keep");
        }
        if let Some(why) =
            self.on_error.as_ref().and_then(|it| it.goes_round(&input.consumer.topics))
        {
            object("dead_letter_topic", why);
        }
    }
}

impl TriggerConfigBuilder {
    setters! {
        /// The service, for [`Stream::with_http_trigger`](crate::pipeline::Stream::with_http_trigger).
        url(impl AsRef<str>) by text;
        /// Whether records are acked on receipt and sent once, with no guarantee. Default: false.
        auto_commit(bool);
        /// Whether a call has a poll's records, and not just one. Default: true.
        send_batch(bool);
        /// The most records in a poll. Default: 500.
        max_poll_records(u32);
        /// The most that a call's JSON may take. Default: 5,000,000.
        max_request_bytes(u32);
        /// The most calls at one time, for each task. Default: 64.
        max_in_flight(u32);
        /// How often a record may be refused before `on_error` applies. Default: without end.
        max_attempts(u32);
        /// How long one call may take. Default: 30000.
        timeout_ms(u32);
        /// Whether tombstones are sent. Default: false.
        include_tombstones(bool);
        /// Whether the records' headers are sent. Default: false.
        include_headers(bool);
        /// Whether their values are sent in base64. Default: false.
        binary_headers(bool);
        /// What their values are written in otherwise. Default: UTF-8.
        headers_charset(impl AsRef<str>) by text;
        /// What becomes of a record that is refused or too large. Default: as in the input.
        on_error(OnError) by |it: OnError| text(it.name());
        /// Where such records go under [`OnError::DeadLetter`]. It must exist.
        dead_letter_topic(impl AsRef<str>) by text;
    }

    /// Sets any setting by its dotted key, from text. A list is comma-separated.
    pub fn set(mut self, key: &str, value: impl AsRef<str>) -> Self {
        self.layers.put(key, text(value));
        self
    }

    /// Checks the settings, and gives every problem found.
    pub fn build(self) -> Result<TriggerConfig, ConfigError> {
        self.layers.read(TriggerConfig::read)
    }
}
