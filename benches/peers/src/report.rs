//! Turns measurements into figures, and figures into a Markdown table.

use std::fmt::{self, Display, Formatter};

use clap::ValueEnum;

use crate::{contender::Contender, meter::Measurement, workload::Workload};

const HEADING: &str = "\
| Workload | Records | Client | CPU ns/record | Range | CPU ÷ kafletch | Million records/s | Peak RSS, MiB | Seconds |
|---|--:|---|--:|--:|--:|--:|--:|--:|";

#[derive(Default)]
pub struct Report {
    workloads: Vec<(Workload, Vec<Run>)>,
}

impl Report {
    pub fn add(&mut self, workload: Workload, runs: Vec<Run>) {
        self.workloads.push((workload, runs));
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADING}")?;
        for (workload, runs) in &self.workloads {
            for &contender in Contender::value_variants() {
                write_row(f, workload, runs, contender)?;
            }
        }
        Ok(())
    }
}

pub struct Run {
    pub contender: Contender,
    pub measurement: Measurement,
}

impl Run {
    fn cpu_ns_per_record(&self) -> f64 {
        self.measurement.cpu.as_nanos() as f64 / self.measurement.digest.rows as f64
    }

    fn million_records_per_second(&self) -> f64 {
        self.measurement.rows_while_reading as f64 / self.seconds() / 1e6
    }

    fn peak_rss_mib(&self) -> f64 {
        self.measurement.peak_rss_kib as f64 / 1024.0
    }

    fn seconds(&self) -> f64 {
        self.measurement.reading.as_secs_f64()
    }
}

impl Display for Run {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:<8} {:>5.0} ns/record {:>6.2} M/s {:>4.0} MiB  checksum {:016x}",
            self.contender,
            self.cpu_ns_per_record(),
            self.million_records_per_second(),
            self.peak_rss_mib(),
            self.measurement.digest.checksum,
        )
    }
}

/// Writes nothing for a contender that did not run.
fn write_row(
    f: &mut Formatter<'_>,
    workload: &Workload,
    runs: &[Run],
    contender: Contender,
) -> fmt::Result {
    let spread = |figure| Spread::of(runs, contender, figure);
    let (Some(cpu), Some(rate), Some(rss), Some(seconds)) = (
        spread(Run::cpu_ns_per_record),
        spread(Run::million_records_per_second),
        spread(Run::peak_rss_mib),
        spread(Run::seconds),
    ) else {
        return Ok(());
    };
    let ratio = match Spread::of(runs, Contender::Kafletch, Run::cpu_ns_per_record) {
        Some(baseline) => format!("{:.2}", cpu.median / baseline.median),
        None => "–".to_owned(),
    };
    writeln!(
        f,
        "| {} | {} | {contender} | {:.0} | {:.0}–{:.0} | {ratio} | {:.2} | {:.0} | {:.1} |",
        workload.name,
        workload.records,
        cpu.median,
        cpu.least,
        cpu.most,
        rate.median,
        rss.median,
        seconds.median,
    )
}

/// One figure over all the runs of one contender.
struct Spread {
    least: f64,
    median: f64,
    most: f64,
}

impl Spread {
    fn of(runs: &[Run], contender: Contender, figure: fn(&Run) -> f64) -> Option<Self> {
        let own = runs.iter().filter(|run| run.contender == contender);
        let mut figures: Vec<f64> = own.map(figure).collect();
        figures.sort_by(f64::total_cmp);

        let last = figures.len().checked_sub(1)?;
        Some(Self {
            least: figures[0],
            median: figures[last / 2].midpoint(figures[last.div_ceil(2)]),
            most: figures[last],
        })
    }
}
