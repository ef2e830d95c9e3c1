//! A Markdown table for each group of workloads, with the medians beside their targets.

use std::fmt::{self, Display, Formatter};

use clap::ValueEnum;

use crate::{
    contender::Contender::{self, Floor, Kafletch, KafletchMeta, Rdkafka},
    meter::Measurement,
    results::{Results, Row},
    workload::{GROUPS, Group, PARTITIONS, Workload},
};

type Figure = fn(&Measurement) -> f64;

const CPU: Figure = Measurement::cpu_ns_per_record;
const RATE: Figure = Measurement::thousand_records_per_second;
const RSS: Figure = Measurement::peak_rss_mib;

/// On [`PARTITIONS`] partitions.
const RSS_TARGET: Target = Target::AtMost(64.0);

pub struct Summary<'a>(pub &'a Results);

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for group in GROUPS {
            let saved =
                |workload: &'static Workload| Some((workload, self.0.reading.get(workload.name)?));
            let table =
                Table { group, columns: group.workloads.iter().filter_map(saved).collect() };
            if !table.columns.is_empty() {
                writeln!(f, "{table}")?;
            }
        }
        Ok(())
    }
}

struct Table<'a> {
    group: &'a Group,
    columns: Vec<(&'a Workload, &'a Row<Measurement>)>,
}

impl Display for Table<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "### {}\n", self.group.title)?;
        self.line(f, "", Some("Target"), |workload, _| Some(workload.name.to_owned()))?;
        writeln!(f, "|---|--:|{}", "--:|".repeat(self.columns.len()))?;
        self.cpu(f)?;
        self.rates(f)?;
        self.line(f, "Peak RSS of kafletch, MiB", Some(RSS_TARGET), |workload, row| {
            let target = (workload.partitions == PARTITIONS).then_some(RSS_TARGET);
            Some(judged(row.median(Kafletch, RSS)?, 0, target))
        })?;
        self.line(f, "Peak RSS of the smallest peer", None::<Target>, |_, row| {
            row.peers(RSS).first().map(named)
        })?;
        for (workload, row) in &self.columns {
            super::details::write_notes(f, workload.name, row)?;
        }
        Ok(())
    }
}

impl Table<'_> {
    fn cpu(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for &contender in Contender::value_variants() {
            self.line(f, &format!("CPU ns per record: {contender}"), None::<Target>, |_, row| {
                Some(format!("{:.0}", row.median(contender, CPU)?))
            })?;
        }
        let targets = &self.group.targets;
        let layouts =
            if targets.is_for_both_layouts { &[Kafletch, KafletchMeta][..] } else { &[Kafletch] };
        for &ours in layouts {
            let label = format!("Best peer ÷ {ours}");
            self.ratio(f, &label, targets.best_peer.map(Target::AtLeast), |row| {
                Some(row.peers(CPU).first()?.1 / row.median(ours, CPU)?)
            })?;
            let label = format!("rdkafka ÷ {ours}");
            self.ratio(f, &label, targets.rdkafka.map(Target::AtLeast), |row| {
                Some(row.median(Rdkafka, CPU)? / row.median(ours, CPU)?)
            })?;
        }
        self.ratio(f, "kafletch ÷ floor", targets.floor.map(Target::AtMost), |row| {
            Some(row.median(Kafletch, CPU)? / row.median(Floor, CPU)?)
        })
    }

    fn rates(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.line(f, "Thousand records/s: kafletch", None::<Target>, |_, row| {
            Some(format!("{:.0}", row.median(Kafletch, RATE)?))
        })?;
        self.line(f, "Thousand records/s: fastest peer", None::<Target>, |_, row| {
            row.peers(RATE).last().map(named)
        })?;
        self.ratio(f, "kafletch ÷ fastest peer", Some(Target::AtLeast(1.0)), |row| {
            Some(row.median(Kafletch, RATE)? / row.peers(RATE).last()?.1)
        })
    }

    fn ratio(
        &self,
        f: &mut Formatter<'_>,
        label: &str,
        target: Option<Target>,
        ratio: impl Fn(&Row<Measurement>) -> Option<f64>,
    ) -> fmt::Result {
        self.line(f, label, target, |_, row| Some(judged(ratio(row)?, 2, target)))
    }

    /// Writes nothing if no workload has a figure.
    fn line(
        &self,
        f: &mut Formatter<'_>,
        label: &str,
        target: Option<impl Display>,
        cell: impl Fn(&Workload, &Row<Measurement>) -> Option<String>,
    ) -> fmt::Result {
        let cells = Vec::from_iter(self.columns.iter().map(|(workload, row)| cell(workload, row)));
        if cells.iter().all(Option::is_none) {
            return Ok(());
        }
        write!(f, "| {label} | {} |", target.map(|it| it.to_string()).unwrap_or_default())?;
        cells.iter().try_for_each(|cell| write!(f, " {} |", cell.as_deref().unwrap_or("–")))?;
        writeln!(f)
    }
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "≥ {least}"),
            Self::AtMost(most) => write!(f, "≤ {most}"),
        }
    }
}

fn judged(figure: f64, decimals: usize, target: Option<Target>) -> String {
    let is_missed = target.is_some_and(|target| match target {
        Target::AtLeast(least) => figure < least,
        Target::AtMost(most) => figure > most,
    });
    match is_missed {
        true => format!("**{figure:.decimals$}, missed**"),
        false => format!("{figure:.decimals$}"),
    }
}

fn named((peer, figure): &(Contender, f64)) -> String {
    format!("{figure:.0} ({peer})")
}
