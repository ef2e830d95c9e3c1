//! One contender reading or writing one topic once, in a process of its own.

use std::{
    env,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};

use crate::{
    contender::{Contender, Task},
    digest::Depth,
    meter::{Measurement, Meter},
    writer::Supply,
};

/// A peer that loses a record would wait for it for ever.
const TIME_LIMIT: Duration = Duration::from_secs(900);

#[derive(Args)]
pub struct Trial {
    pub contender: Contender,
    pub depth: Depth,
    #[command(flatten)]
    pub task: Task,
    /// Write, in place of reading
    #[arg(long)]
    pub write: bool,
}

impl Trial {
    /// Starts this program again, so that the CPU time and the memory are the contender's alone.
    pub fn run_in_child(&self) -> Result<Measurement> {
        let mut child = Command::new(env::current_exe()?)
            .args(["trial", &argument(&self.contender), &argument(&self.depth)])
            .args([&self.task.brokers, &self.task.topic, &self.task.group])
            .arg(self.task.records.to_string())
            .arg(self.task.workload.name)
            .args(self.write.then_some("--write"))
            .stdout(Stdio::piped())
            .spawn()?;
        wait_within_limit(&mut child)?;

        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "its process ended with {}", output.status);
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    pub fn run_here(&self) -> Result<Measurement> {
        if self.write {
            let supply = Supply::new(&self.task.workload)?;
            return Measurement::of(self.task.records, || {
                self.contender.produce(&self.task, &supply)
            });
        }
        let mut meter = Meter::new(self.depth);
        self.contender.consume(&self.task, &mut meter)?;
        meter.finish()
    }
}

fn argument(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no variant is skipped");
    value.get_name().to_owned()
}

fn wait_within_limit(child: &mut Child) -> Result<()> {
    let started = Instant::now();
    while child.try_wait()?.is_none() {
        if started.elapsed() > TIME_LIMIT {
            child.kill()?;
            child.wait()?;
            bail!("it had not finished after {TIME_LIMIT:?}");
        }
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
