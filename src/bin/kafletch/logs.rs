//! Log lines on stderr, as text or JSON.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kafletch::files::escape;
use kafletch::pipeline::Logging;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::progress::Progress;

#[derive(Clone)]
pub struct Logs {
    pub progress: Progress,
    /// What the flags say, which wins over a file.
    flags: (Option<Level>, Option<bool>),
    is_json: Arc<AtomicBool>,
}

impl Logs {
    pub fn new(level: Option<Level>, is_json: Option<bool>) -> Self {
        Self { progress: Progress::hidden(), flags: (level, is_json), is_json: Arc::default() }
    }

    /// Other crates' logs are left out: rskafka's could show the bytes of a login.
    pub fn start(&self, file: Logging) {
        let (level, is_json) = (
            self.flags.0.or(file.level).unwrap_or(Level::INFO),
            self.flags.1.unwrap_or(file.is_json),
        );
        self.is_json.store(is_json, Ordering::Relaxed);
        let progress = self.progress.clone();
        let lines = tracing_subscriber::fmt::layer()
            .with_target(false)
            .with_writer(move || progress.clone());
        let lines = if is_json {
            lines.json().flatten_event(true).with_span_list(false).boxed()
        } else {
            lines.boxed()
        };
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("kafletch", level))
            .init();
    }

    /// Says why the command has failed.
    pub fn last_word(&self, line: &str) {
        match self.is_json.load(Ordering::Relaxed) {
            true => tracing::error!("{line}"),
            false => _ = writeln!(io::stderr(), "error: {}", escape(line.as_bytes())),
        }
    }
}
