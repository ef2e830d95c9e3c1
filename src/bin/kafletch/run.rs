//! `kafletch run`, `check` and `worker`.

use std::io::{self, Write};
use std::path::Path;

use kafletch::pipeline::Pipeline;
use kafletch::worker::Worker;

use crate::args::{self, Run};
use crate::failure::Failure;
use crate::logs::Logs;

pub async fn run(args: Run, logs: Logs) -> Result<(), Failure> {
    let pipeline = Pipeline::from_yaml_file(&args.file);
    logs.start(pipeline.as_ref().map(Pipeline::logging).unwrap_or_default());
    let pipeline = if args.until.is_some() { pipeline?.until_end() } else { pipeline? };
    let stop = crate::listen_for_signals()?;
    Ok(pipeline.run_until(async { _ = stop.await }).await?)
}

pub async fn worker(args: args::Worker, logs: Logs) -> Result<(), Failure> {
    logs.start(Default::default());
    let stop = crate::listen_for_signals()?;
    let worker = args.connectors.iter().fold(Worker::new(), Worker::with_connector_file);
    Ok(worker.run_until(args.file, async { _ = stop.await }).await?)
}

pub fn check(file: &Path) -> Result<(), Failure> {
    let _ = Pipeline::from_yaml_file(file)?;
    writeln!(io::stdout(), "{file:?} is valid")
        .map_err(|error| Failure::io("write to stdout", error))
}
