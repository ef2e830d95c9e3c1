//! kafletch against other Rust Kafka clients, on a real broker. `docs/performance.md` has the method.

mod cluster;
mod columns;
mod compare;
mod contender;
mod decoders;
mod digest;
mod event;
mod meter;
mod report;
mod trial;
mod workload;
mod writer;

use clap::Parser;

use crate::{compare::Comparison, trial::Trial};

#[derive(Parser)]
enum Command {
    /// Fills the topics, runs the contenders and prints a Markdown table.
    Compare(Comparison),
    /// Reads or writes one topic with one client and prints the measurement as JSON.
    Trial(Trial),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Compare(comparison) => print!("{}", comparison.run()?),
        Command::Trial(trial) => println!("{}", serde_json::to_string(&trial.run_here()?)?),
    }
    Ok(())
}
