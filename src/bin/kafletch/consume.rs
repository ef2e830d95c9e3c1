//! `kafletch consume`.

use std::io::{self, IsTerminal};

use kafletch::files::{FileFormat, FileWriter};
use kafletch::pipeline::{Source, run_once};
use kafletch::{Event, InputConfig, KafkaInput, Layout};
use tokio::time::{Interval, MissedTickBehavior, interval};

use crate::args::{Consume, choose_format};
use crate::failure::Failure;
use crate::progress::{Meter, Progress, REFRESH_INTERVAL};

/// The input, with the limit of `-n` and the progress bar.
struct Counted {
    input: KafkaInput,
    rows: u64,
    limit: u64,
    meter: Option<Meter>,
    ticks: Interval,
}

pub async fn run(args: Consume, progress: &Progress) -> Result<(), Failure> {
    let path = args.output.as_deref().filter(|path| path.as_os_str() != "-");
    let format = choose_format(args.format, path)?;
    let config = configure(&args, format)?;
    let is_on_screen = path.is_none() && io::stdout().is_terminal();
    if is_on_screen && format.is_binary() {
        return Err(Failure::Usage("this format is binary; use -o FILE, or a pipe".into()));
    }

    if let Some(group) = config.consumer_group().filter(|_| !config.commits_offsets()) {
        tracing::warn!(
            "nothing is committed for group {group:?}, as `enable.auto.commit` or `commit_offsets` is false"
        );
    }
    if let Some(path) = path {
        FileWriter::check_is_free(path)?;
    }

    let mut stop = crate::listen_for_signals()?;
    let input = tokio::select! {
        input = KafkaInput::connect(config.clone()) => input?,
        _ = &mut stop => return Ok(()),
    };
    // The file is only touched once the cluster has answered.
    let writer = match FileWriter::create(path, format, &config, input.schema()) {
        Ok(writer) => writer,
        Err(error) => {
            _ = input.close().await;
            return Err(error.into());
        }
    };
    let meter = if is_on_screen { None } else { progress.show() };
    let mut ticks = interval(REFRESH_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let source = Counted { input, rows: 0, limit: args.count.unwrap_or(u64::MAX), meter, ticks };
    Ok(run_once(source, writer, async { _ = stop.await }).await?)
}

fn configure(args: &Consume, format: FileFormat) -> Result<InputConfig, Failure> {
    let mut builder = InputConfig::builder().acking_automatically().layout(Layout::Records);
    builder = args.settings.for_input(builder)?;
    if !args.topics.is_empty() {
        builder = builder.topics(&args.topics);
    }
    let flags = [
        ("consumer_group", &args.group),
        ("partitions", &args.partitions),
        ("layout", &args.layout),
    ];
    for (key, flag) in flags.into_iter().chain(args.formats.settings()) {
        if let Some(value) = flag {
            builder = builder.set(key, value);
        }
    }
    if let Some(start) = args.from {
        builder = builder.start(start);
    }
    if let Some(until) = args.until {
        builder = builder.until(until);
    }
    // Views would take whole fetch responses into a file, aborted records and all.
    if format.is_binary() {
        builder = builder.contiguous(true);
    }
    Ok(builder.fixed_schema(true).build()?)
}

impl Source for Counted {
    async fn next_event(&mut self) -> kafletch::Result<Option<Event>> {
        while self.rows < self.limit {
            let event = tokio::select! {
                biased;
                _ = self.ticks.tick(), if self.meter.is_some() => {
                    if let Some(meter) = &mut self.meter {
                        meter.update(&self.input, self.rows);
                    }
                    continue;
                }
                event = self.input.next_event() => event?,
            };
            match event {
                // The file is finished at the end, so no row may come after that.
                None => self.limit = self.rows,
                Some(Event::Batch(batch, ack)) => {
                    let wanted = (self.limit - self.rows).min(batch.num_rows() as u64) as usize;
                    let (batch, ack) = ack.truncate(batch, wanted);
                    self.rows += wanted as u64;
                    return Ok(Some(Event::Batch(batch, ack)));
                }
                Some(Event::Revoking(partitions)) => return Ok(Some(Event::Revoking(partitions))),
                Some(_) => {}
            }
        }
        Ok(None)
    }

    async fn close(&mut self) -> kafletch::Result<()> {
        self.input.close().await
    }
}
