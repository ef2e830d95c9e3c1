//! `kafletch run`, `check` and `worker`.

use std::io::{self, Write};
use std::path::Path;

use kafletch::pipeline::Pipeline;

use crate::args::{Run, Worker};
use crate::failure::Failure;
use crate::logs::Logs;

pub async fn run(args: Run, logs: Logs) -> Result<(), Failure> {
    let pipeline = Pipeline::from_yaml_file(&args.file);
    logs.start(pipeline.as_ref().map(kafletch::cli_support::logging).unwrap_or_default());
    let pipeline = if args.until.is_some() { pipeline?.until_end() } else { pipeline? };
    let stop = crate::listen_for_signals()?;
    Ok(pipeline.run_until(async { _ = stop.await }).await?)
}

pub async fn worker(args: Worker, logs: Logs) -> Result<(), Failure> {
    logs.start(Default::default());
    let stop = crate::listen_for_signals()?;
    Ok(kafletch::worker::Worker::new()
        .run_until(args.file, &args.connectors, async { _ = stop.await })
        .await?)
}

pub fn check(file: &Path) -> Result<(), Failure> {
    let _ = Pipeline::from_yaml_file(file)?;
    writeln!(io::stdout(), "{file:?} is valid")
        .map_err(|error| Failure::io("write to stdout", error))
}
