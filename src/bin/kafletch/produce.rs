//! `kafletch produce`.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use kafletch::files::{FileFormat, LineFormat, ReadFormat};
use kafletch::{Error, FailedRows, KafkaOutput, OutputConfig};
use tokio::task::JoinHandle;
use tokio::time::interval;

use crate::args::{Produce, choose_format};
use crate::failure::Failure;

use crate::progress::{Meter, Progress, REFRESH_INTERVAL};
use crate::source::Source;

/// How many refused records of one batch are named.
const NAMED_RECORDS: usize = 10;

pub async fn run(args: Produce, progress: &Progress) -> Result<(), Failure> {
    let path = args.input.as_deref().filter(|path| path.as_os_str() != "-");
    let (format, config) = (choose_format(args.format, path)?, configure(&args)?);
    let format = read_format(&args, format, &config)?;
    let is_atomic = config.is_exactly_once();
    let mut source = Source::open(path, format)?;

    let mut stop = crate::listen_for_signals()?;
    let output = tokio::select! {
        output = KafkaOutput::connect(config) => output?,
        _ = &mut stop => return Err(Failure::Incomplete("stopped before anything was sent".into())),
    };
    // A bar would get in the way of someone who is typing.
    let meter = path.and_then(|_| progress.show());
    let sent = send_all(&mut source, &output, stop, meter).await;
    match sent {
        Ok(()) if is_atomic => output.commit().await?,
        Err(_) if is_atomic => {
            _ = output.abort().await.inspect(|()| tracing::warn!("the transaction is aborted"))
        }
        _ => {}
    }
    sent
}

fn read_format(
    args: &Produce,
    format: FileFormat,
    config: &OutputConfig,
) -> Result<ReadFormat, Failure> {
    let is_shaped =
        args.key_separator.is_some() || !args.headers.is_empty() || args.partition.is_some();
    match format {
        FileFormat::Text => Ok(ReadFormat::Lines(LineFormat::Text {
            key_separator: args.key_separator.as_ref().map(|it| it.replace("\\t", "\t")),
            headers: args.headers.clone(),
            partition: args.partition,
        })),
        _ if is_shaped && format != FileFormat::Table => {
            Err(Failure::Usage("-K, -H and -p are for text; other formats bring their own".into()))
        }
        FileFormat::Jsonl => {
            let formats = [config.key_format(), config.value_format()];
            let [is_key_typed, is_value_typed] = formats.map(|it| it != kafletch::Format::Bytes);
            Ok(ReadFormat::Lines(LineFormat::Jsonl { is_key_typed, is_value_typed }))
        }
        FileFormat::Arrow => Ok(ReadFormat::Arrow),
        FileFormat::Parquet => Ok(ReadFormat::Parquet),
        _ => Err(Failure::Usage("a table cannot be read back; use jsonl".into())),
    }
}

fn configure(args: &Produce) -> Result<OutputConfig, Failure> {
    let mut builder = args.settings.for_output(OutputConfig::builder().keep_partitions(false))?;
    if args.keep_partitions || args.partition.is_some() {
        builder = builder.keep_partitions(true);
    }
    let flags = [("topic", &args.topic), ("compression", &args.compression)];
    for (key, flag) in flags.into_iter().chain(args.formats.settings()) {
        if let Some(value) = flag {
            builder = builder.set(key, value);
        }
    }
    Ok(builder.build()?)
}

/// Whatever ends the reading, what was queued is waited for.
async fn send_all(
    source: &mut Source,
    output: &KafkaOutput,
    mut stop: JoinHandle<()>,
    mut meter: Option<Meter>,
) -> Result<(), Failure> {
    let (mut deliveries, mut ticks) = (FuturesUnordered::new(), interval(REFRESH_INTERVAL));
    let (mut sent, mut refused, mut ending) = (0, 0, None);
    while ending.is_none() || !deliveries.is_empty() {
        tokio::select! {
            biased;
            Some((first, delivered)) = deliveries.next() => match count_refused(first, delivered) {
                Ok(count) => refused += count,
                Err(error) => return Err(error.into()),
            },
            _ = &mut stop, if ending.is_none() => {
                ending = Some(Err(Failure::Incomplete(format!("stopped after {sent} records"))));
            }
            _ = ticks.tick(), if meter.is_some() => {
                if let Some(meter) = &mut meter {
                    meter.count(output.stats().records);
                }
            }
            next = source.next(), if ending.is_none() => match next {
                Ok(Some(batch)) => match output.send_batch(&batch).await {
                    Ok(delivery) => {
                        let first = sent + 1;
                        sent += batch.num_rows();
                        deliveries.push(async move { (first, delivery.await) });
                    }
                    Err(error) => ending = Some(Err(error.into())),
                },
                end => ending = Some(end.map(drop)),
            },
        }
    }
    ending.unwrap_or(Ok(()))?;
    match refused {
        0 => Ok(()),
        _ => Err(Failure::Incomplete(format!("{refused} of {sent} records were not written"))),
    }
}

/// Logs records that failed through their own fault. Any other failure would meet the rest too.
fn count_refused(first: usize, delivered: kafletch::Result<()>) -> kafletch::Result<usize> {
    let Err(Error::RowsNotWritten { failures, .. }) = delivered else {
        return delivered.map(|()| 0);
    };
    let count = |FailedRows { rows, cause, .. }| match cause {
        cause if cause.is_bad_record() => {
            let numbers: Vec<_> =
                rows.iter().take(NAMED_RECORDS).map(|row| (first + row).to_string()).collect();
            let more = if rows.len() > NAMED_RECORDS { " and more" } else { "" };
            tracing::error!("record {}{more}: {cause}", numbers.join(", "));
            Ok(rows.len())
        }
        cause => Err(cause),
    };
    failures.into_iter().map(count).sum()
}
