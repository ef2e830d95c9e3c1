//! Runs the contenders on one workload, with the checks that each run must pass before it counts.

use anyhow::{Result, ensure};

use crate::{
    cluster::Cluster,
    contender::{Contender, Task},
    digest::{Depth, Digest},
    meter::Measurement,
    trial::{Launcher, Trial},
};

/// A JVM counts as warm once its compiler takes at most this share of what a pass costs.
const WARM_PERCENT: i64 = 10;
const MOST_WARMING_PASSES: usize = 20;
/// What runs once a fetch is compiled late, so a new JVM gains for about ten passes, with lulls.
const PASSES_OF_A_NEW_JVM: usize = 15;

pub struct Referee<'a> {
    cluster: &'a Cluster,
    launcher: &'a mut Launcher,
    task: Task,
    /// The checksum to match at each depth, and whose it is.
    edges: Option<(u64, String)>,
    full: Option<(u64, String)>,
}

impl<'a> Referee<'a> {
    /// Without the digest of what was written, the first contender's is the one to match.
    pub fn new(
        cluster: &'a Cluster,
        launcher: &'a mut Launcher,
        task: Task,
        written: Option<Digest>,
    ) -> Self {
        let edges = written.map(|digest| (digest.checksum, "the producer".to_owned()));
        Self { cluster, launcher, task, edges, full: None }
    }

    /// Compares every byte where there are columns to compare, and repeats while a JIT is at work.
    pub fn rehearse(&mut self, contender: Contender) -> Result<Measurement> {
        let depth = if contender.makes_records() { Depth::Full } else { Depth::Edges };
        let is_cold = contender == Contender::Java && !self.launcher.has_jvm();
        let least = if is_cold { PASSES_OF_A_NEW_JVM } else { 1 };
        let mut run = self.read_to(contender, depth)?;
        for passes in 1..MOST_WARMING_PASSES {
            if passes >= least && 100 * run.compiling_cpu_ns <= WARM_PERCENT * run.cpu_ns {
                break;
            }
            run = self.read_to(contender, depth)?;
        }
        Ok(run)
    }

    pub fn read(&mut self, contender: Contender) -> Result<Measurement> {
        self.read_to(contender, Depth::Edges)
    }

    /// Has the contender fill a new topic, and then reads that for the checksum.
    pub fn write(&mut self, contender: Contender) -> Result<Measurement> {
        let mut task = self.task_for(contender);
        task.topic = task.group.clone();
        self.cluster.create_topic(&task.topic, task.workload.partitions)?;
        let writing = Trial { contender, depth: Depth::Edges, task, write: true };
        let measurement = self.launcher.run(&writing)?;

        let reading = Trial { contender: Contender::Kafletch, write: false, ..writing };
        let digest = self.launcher.run(&reading)?.digest;
        self.cluster.delete_group(&reading.task.group)?;
        self.cluster.delete_topic(&reading.task.topic)?;
        self.judge(contender, Depth::Edges, Measurement { digest, ..measurement })
    }

    fn read_to(&mut self, contender: Contender, depth: Depth) -> Result<Measurement> {
        let trial = Trial { contender, depth, task: self.task_for(contender), write: false };
        let measurement = self.launcher.run(&trial)?;
        if contender != Contender::Floor {
            self.cluster.check_commits(&trial.task.group, &trial.task.workload)?;
            self.cluster.delete_group(&trial.task.group)?;
        }
        self.judge(contender, depth, measurement)
    }

    fn task_for(&self, contender: Contender) -> Task {
        Task { group: format!("peers-{contender}-{:016x}", fastrand::u64(..)), ..self.task.clone() }
    }

    fn judge(
        &mut self,
        contender: Contender,
        depth: Depth,
        run: Measurement,
    ) -> Result<Measurement> {
        eprintln!(
            "  {contender:<13} {:>6.0} ns/record {:>6.0} k/s {:>5.2} s {:>4.0} MiB, uncounted CPU {:>3} ms",
            run.cpu_ns_per_record(),
            run.thousand_records_per_second(),
            run.seconds(),
            run.peak_rss_mib(),
            (run.starting_cpu_ns + run.compiling_cpu_ns) / 1_000_000,
        );
        let (Digest { rows, checksum }, records) = (run.digest, self.task.records);
        ensure!(rows == records, "there are {rows} rows for {records} records");
        ensure!(run.timed_rows > 0, "all rows came in its first batch");

        // The floor looks into no record. Its checksums are the CRCs, and it allows no gap.
        if contender != Contender::Floor {
            let standard = match depth {
                Depth::Edges => &mut self.edges,
                Depth::Full => &mut self.full,
            };
            let (expected, whose) = standard.get_or_insert((checksum, contender.to_string()));
            ensure!(
                checksum == *expected,
                "its checksum is {checksum:016x}, and that of {whose} is {expected:016x}"
            );
        }
        Ok(run)
    }
}
