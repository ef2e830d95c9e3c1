//! The `kafletch` command: a thin caller of the library.

mod allocator;
mod args;
mod broker;
mod consent;
mod consume;
mod demo;
mod failure;
mod groups;
mod lake;
mod listing;
mod logs;
mod place;
mod produce;
mod profile;
mod progress;
mod redrive;
mod run;
mod source;
mod topics;

use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::failure::Failure;
use crate::logs::Logs;

fn main() -> ExitCode {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::limit_arenas();
    #[cfg(any(
        all(target_os = "linux", target_env = "gnu"),
        all(feature = "allocator", target_env = "musl")
    ))]
    allocator::release_memory_sooner();
    let cli = Cli::try_parse().unwrap_or_else(|error| args::with_tip(error).exit());
    kafletch::process::raise_open_file_limit();
    let logs = Logs::new(cli.log_level(), cli.log_format.map(|format| format == "json"));
    match run(cli.command, logs.clone()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) if failure.is_closed_pipe() => ExitCode::SUCCESS,
        Err(failure) => {
            failure.to_string().lines().for_each(|line| logs.last_word(line));
            failure.exit_code()
        }
    }
}

fn run(command: Command, logs: Logs) -> Result<(), Failure> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    if !matches!(command, Command::Run(_) | Command::Worker(_)) {
        logs.start(Default::default());
        // Writes block this thread. The worker keeps the heartbeats and the fetches going meanwhile.
        runtime.worker_threads(1);
    }
    let runtime = runtime.enable_all().build().map_err(|error| Failure::io("start", error))?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args, &logs.progress).await,
            Command::Broker(args) => broker::run(args).await,
            Command::Consume(args) => consume::run(args, &logs.progress).await,
            Command::Produce(args) => produce::run(args, &logs.progress).await,
            Command::Redrive(args) => redrive::run(args).await,
            Command::Cluster(args) => topics::cluster(args).await,
            Command::Topics(args) => topics::run(args).await,
            Command::Groups(args) => groups::run(args).await,
            Command::Lake(action) => lake::run(action).await,
            Command::Worker(args) => run::worker(args, logs).await,
            Command::Completions { shell } => print_completions(shell),
            Command::Man { folder } => write_man_pages(&folder),
            Command::Check { files } => run::check(&files),
            Command::Run(args) => run::run(args, logs).await,
        }
    });
    // A DNS look-up that hangs must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

fn listen_for_signals() -> Result<tokio::task::JoinHandle<()>, Failure> {
    kafletch::process::listen_for_signals()
        .map_err(|error| Failure::io("listen for signals", error))
}

fn print_completions(shell: clap_complete::Shell) -> Result<(), Failure> {
    // Given stdout, it would panic at a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kafletch", &mut script);
    listing::print(&script)
}

fn write_man_pages(folder: &Path) -> Result<(), Failure> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .map_err(|error| Failure::io(format_args!("write to {folder:?}"), error))
}
