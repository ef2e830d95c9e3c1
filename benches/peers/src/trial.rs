//! One contender reading or writing one topic once, in a process of its own.

use std::{env, process::Command, time::Duration};

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::{
    contender::{Contender, Task},
    digest::Depth,
    meter::{Measurement, Meter},
    process::Process,
    writer::Supply,
};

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

/// Starts the trials, so that the CPU time and the memory are a contender's alone.
#[derive(Default)]
pub struct Launcher {
    /// Kept from run to run, so that its code stays compiled.
    jvm: Option<Process>,
}

impl Trial {
    pub fn run_here(&self) -> Result<Measurement> {
        if self.write {
            let supply = Supply::new(&self.task.workload)?;
            return Measurement::of(self.task.records, || {
                self.contender.produce(&self.task, &supply)
            });
        }
        let mut meter = Meter::new(self.depth, self.task.records);
        self.contender.consume(&self.task, &mut meter)?;
        meter.finish()
    }
}

impl Launcher {
    pub fn has_jvm(&self) -> bool {
        self.jvm.is_some()
    }

    pub fn run(&mut self, trial: &Trial) -> Result<Measurement> {
        let task = &trial.task;
        let limit = Duration::from_secs(60 + task.records as u64 / 50_000);
        // `run` builds the Go and Java peers beside this program.
        let program = env::current_exe()?;

        match trial.contender {
            Contender::FranzGo => {
                let mut command = Command::new(program.with_file_name("franz-go"));
                Process::start(command.args(task.arguments()))?.answer(limit)
            }
            Contender::Java => {
                let mut jvm = match self.jvm.take() {
                    Some(jvm) => jvm,
                    None => {
                        let options = format!("@{}.args", program.with_file_name("java").display());
                        Process::start(Command::new("java").arg(options))?
                    }
                };
                jvm.tell(&task.arguments().join("\t"))?;
                let measurement = jvm.answer(limit)?;
                self.jvm = Some(jvm);
                Ok(measurement)
            }
            _ => {
                let mut command = Command::new(program);
                command
                    .args(["trial", &argument(&trial.contender), &argument(&trial.depth)])
                    .args(trial.write.then_some("--write"))
                    .arg(task.workload.name);
                Process::start(command.args(task.arguments()))?.answer(limit)
            }
        }
    }
}

impl Task {
    /// As every contender takes them.
    fn arguments(&self) -> Vec<String> {
        let records = self.records.to_string();
        let required = [&self.group, &self.brokers, &self.topic, &records];
        required.into_iter().chain(&self.ca).cloned().collect()
    }
}

pub fn argument(value: &impl ValueEnum) -> String {
    let value = value.to_possible_value().expect("no variant is skipped");
    value.get_name().to_owned()
}
