//! The `kafletch` command: a thin caller of the library.

mod args;
mod consume;
mod failure;
mod listing;
mod output;
mod place;
mod produce;
mod progress;
mod signals;
mod source;
mod table;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;
use kafletch::cli_support::escape;

use crate::args::{Cli, Command};
use crate::failure::Failure;
use crate::progress::Progress;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let progress = Progress::hidden();
    progress.route_logs(cli.log_level());
    match run(cli.command, &progress) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) if failure.is_closed_pipe() => ExitCode::SUCCESS,
        Err(failure) => {
            for line in failure.to_string().lines() {
                _ = writeln!(std::io::stderr(), "error: {}", escape(line.as_bytes()));
            }
            failure.exit_code()
        }
    }
}

fn run(command: Command, progress: &Progress) -> Result<(), Failure> {
    // Writes block this thread. The worker keeps the heartbeats and the fetches going meanwhile.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::io("start", error))?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Consume(args) => consume::run(args, progress).await,
            Command::Produce(args) => produce::run(args, progress).await,
            Command::Topics(args) => listing::topics(args).await,
            Command::Groups(args) => listing::groups(args).await,
        }
    });
    // A DNS look-up that hangs must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
