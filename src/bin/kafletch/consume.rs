//! `kafletch consume`.

use std::io::{self, IsTerminal};

use kafletch::{Event, InputConfig, KafkaInput, Layout, cli_support};
use tokio::task::JoinHandle;
use tokio::time::{MissedTickBehavior, interval};

use crate::args::Consume;
use crate::failure::Failure;
use crate::output::{Format, Output, Settings};
use crate::progress::{Meter, Progress, REFRESH_INTERVAL};

pub async fn run(args: Consume, progress: &Progress) -> Result<(), Failure> {
    let path = args.output.as_deref().filter(|path| path.as_os_str() != "-");
    let format = Format::choose(args.format, path)?;
    let config = configure(&args, format)?;
    let is_on_screen = path.is_none() && io::stdout().is_terminal();
    if is_on_screen && format.is_binary() {
        return Err(Failure::Usage("this format is binary; use -o FILE, or a pipe".into()));
    }
    let commits = config.commits_offsets();
    let is_decoded = cli_support::is_decoded(&config);
    if let Some(group) = config.consumer_group().filter(|_| !commits) {
        tracing::warn!(
            "nothing is committed for group {group:?}, as `enable.auto.commit` or `commit_offsets` is false"
        );
    }
    // Before it joins the group, which would take partitions from the other writer.
    path.map(Output::check_is_free).transpose()?;

    let mut stop = crate::listen_for_signals()?;
    let input = tokio::select! {
        input = KafkaInput::connect(config) => input?,
        _ = &mut stop => return Ok(()),
    };
    // The file is only touched once the cluster has answered.
    let written = async {
        let mut output =
            Output::open(path, Settings { format, schema: input.schema(), is_decoded, commits })?;
        let meter = if is_on_screen { None } else { progress.show() };
        let copied = copy(&input, &mut output, args.count.unwrap_or(u64::MAX), stop, meter).await;
        copied.and(output.finish())
    };
    match (written.await, input.close().await) {
        (Err(failure), closed) if !failure.is_closed_pipe() => {
            _ = closed.inspect_err(|error| tracing::warn!("{error}"));
            Err(failure)
        }
        (_, closed) => Ok(closed?),
    }
}

fn configure(args: &Consume, format: Format) -> Result<InputConfig, Failure> {
    let mut builder = cli_support::automatic_input().layout(Layout::Records);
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

async fn copy(
    input: &KafkaInput,
    output: &mut Output,
    limit: u64,
    mut stop: JoinHandle<()>,
    mut meter: Option<Meter>,
) -> Result<(), Failure> {
    let mut ticks = interval(REFRESH_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut rows = 0;
    while rows < limit {
        let event = tokio::select! {
            biased;
            _ = &mut stop => break,
            _ = ticks.tick(), if meter.is_some() || output.awaits_sync() || output.is_pipe() => {
                if let Some(meter) = &mut meter {
                    meter.update(input, rows);
                }
                output.sync_if_due()?;
                output.check_reader()?;
                continue;
            }
            event = input.next_event() => event?,
        };
        match event {
            None => break,
            Some(Event::Batch(batch, ack)) => {
                let wanted = (limit - rows).min(batch.num_rows() as u64) as usize;
                let (ack, surplus) = ack.split_at(wanted);
                surplus.undo();
                let originals = cli_support::originals(&batch, &ack);
                output.write(&batch.slice(0, wanted), &originals, ack)?;
                rows += wanted as u64;
            }
            Some(Event::Revoking(_)) => output.settle()?,
            Some(_) => {}
        }
    }
    Ok(())
}
