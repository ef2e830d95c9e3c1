//! The order of the runs, and the checks that each must pass before its figures count.

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use kafletch::Format;

use crate::{
    cluster::Cluster,
    contender::{Contender, Task},
    digest::Depth,
    meter::Measurement,
    report::{Report, Run},
    trial::Trial,
    workload::Workload,
};

#[derive(Args)]
pub struct Comparison {
    /// Use this cluster, and leave the filled topics there for the next time
    #[arg(long, value_name = "HOST:PORT")]
    brokers: String,

    /// Timed runs of each contender
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    runs: u16,

    /// Records in each topic, at least 10000 [default: what takes some seconds]
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(10_000..))]
    records: Option<i64>,

    /// What the topics hold
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', default_value = "100B,1KB")]
    workload: Vec<Workload>,

    /// Compare writing, in place of reading. Each run writes a third of the records
    #[arg(long)]
    write: bool,

    /// Run just these contenders
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<Contender>,
}

impl Comparison {
    /// Progress goes to stderr.
    pub fn run(&self) -> Result<Report> {
        let cluster = Cluster::new(&self.brokers)?;
        let mut report = Report::default();

        for mut workload in self.workload.iter().copied() {
            ensure!(
                !self.write || workload.format == Format::Bytes,
                "{} is only for reading",
                workload.name
            );
            workload.records =
                self.records.unwrap_or(workload.records / if self.write { 3 } else { 1 });
            if !self.write {
                eprintln!("{}: filling {}", workload.name, workload.topic());
                cluster.fill(&workload)?;
            }

            // Also warms the broker's JIT and page cache. Writers each stamp their own times.
            eprintln!("{}: untimed run", workload.name);
            self.take_turns(
                &cluster,
                &workload,
                if self.write { Depth::Edges } else { Depth::Full },
                1,
            )?;

            eprintln!("{}: timed runs", workload.name);
            let runs = self.take_turns(&cluster, &workload, Depth::Edges, self.runs)?;
            report.add(workload, runs);
        }
        Ok(report)
    }

    /// Runs every contender once a round, and fails at the first checksum that differs.
    fn take_turns(
        &self,
        cluster: &Cluster,
        workload: &Workload,
        depth: Depth,
        rounds: u16,
    ) -> Result<Vec<Run>> {
        let mut order = self.contenders(workload);
        let mut runs = Vec::new();

        for _ in 0..rounds {
            for &contender in &order {
                let measurement = self
                    .measure(cluster, workload, contender, depth)
                    .with_context(|| format!("{contender} failed on {}", workload.name))?;
                let run = Run { contender, measurement };
                eprintln!("  {run}");
                if let Some(first) = runs.first() {
                    check_agreement(first, &run)?;
                }
                runs.push(run);
            }
            // So that no contender always goes first.
            order.rotate_left(1);
        }
        Ok(runs)
    }

    fn contenders(&self, workload: &Workload) -> Vec<Contender> {
        let mut contenders = Contender::value_variants().to_vec();
        contenders.retain(|contender| self.only.is_empty() || self.only.contains(contender));
        contenders.retain(|contender| {
            workload.format == Format::Bytes || *contender != Contender::Kacrab
        });
        contenders
    }

    fn measure(
        &self,
        cluster: &Cluster,
        workload: &Workload,
        contender: Contender,
        depth: Depth,
    ) -> Result<Measurement> {
        let task = Task {
            brokers: self.brokers.clone(),
            topic: workload.topic(),
            group: format!("peers-{contender}-{:016x}", fastrand::u64(..)),
            records: workload.records,
            workload: *workload,
        };
        let measurement = match self.write {
            true => write(cluster, contender, Task { topic: task.group.clone(), ..task.clone() })?,
            false => Trial { contender, depth, task: task.clone(), write: false }.run_in_child()?,
        };
        let (rows, records) = (measurement.digest.rows, workload.records);
        ensure!(rows == records, "there are {rows} rows for {records} records");
        if !self.write {
            cluster.check_commits(&task.group, workload)?;
        }
        cluster.delete_group(&task.group)?;
        Ok(measurement)
    }
}

/// Has the contender fill a new topic, and then reads that for the checksum.
fn write(cluster: &Cluster, contender: Contender, task: Task) -> Result<Measurement> {
    cluster.create_topic(&task.topic)?;
    let writing = Trial { contender, depth: Depth::Edges, task, write: true };
    let measurement = writing.run_in_child()?;
    let reading = Trial { contender: Contender::Kafletch, write: false, ..writing };
    let digest = reading.run_in_child()?.digest;
    cluster.delete_topic(&reading.task.topic)?;
    Ok(Measurement { digest, ..measurement })
}

fn check_agreement(one: &Run, other: &Run) -> Result<()> {
    ensure!(
        one.measurement.digest == other.measurement.digest,
        "the checksums differ: {} has {:016x} and {} has {:016x}",
        one.contender,
        one.measurement.digest.checksum,
        other.contender,
        other.measurement.digest.checksum,
    );
    Ok(())
}
