//! Markdown tables with a line for each contender, and notes on what is missing from them.

use std::{
    collections::BTreeMap,
    fmt::{self, Display, Formatter},
};

use crate::{
    contender::Contender,
    latency::{Latency, RECORDS_PER_SECOND},
    meter::Measurement,
    results::{Results, Row},
    workload::Workload,
};

const COSTS_HEADING: &str = "\
| Workload | Records | Client | CPU ns per record | Range | CPU ÷ kafletch | Thousand records/s | Peak RSS, MiB | Seconds |
|---|--:|---|--:|--:|--:|--:|--:|--:|";

const LATENCY_HEADING: &str = "\
| Client | p50, µs | p99, µs | Range of the p99 | Slowest, µs |
|---|--:|--:|--:|--:|";

pub struct Details<'a>(pub &'a Results);

impl Display for Details<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_latency(f, &self.0.latency)?;
        write_costs(f, "Reading, by contender", &self.0.reading)?;
        write_costs(f, "Writing", &self.0.writing)
    }
}

/// Says who was left out and why, and which runs did not take turns.
pub fn write_notes<T>(f: &mut Formatter<'_>, name: &str, row: &Row<T>) -> fmt::Result {
    let mut notes = Vec::new();
    for cell in &row.cells {
        let contender = cell.contender;
        notes.extend(cell.left_out.iter().map(|why| format!("{contender} is left out, as {why}.")));
    }
    let ran = row.cells.iter().filter(|cell| cell.left_out.is_none());
    let first = ran.clone().map(|cell| cell.sitting).min();
    let later = ran.filter(|cell| Some(cell.sitting) != first);
    let later = Vec::from_iter(later.map(|cell| cell.contender.to_string()));
    if !later.is_empty() {
        notes.push(format!("{} ran later, not in turn with the others.", later.join(", ")));
    }
    match notes.is_empty() {
        true => Ok(()),
        false => writeln!(f, "\n{name}: {}", notes.join(" ")),
    }
}

fn write_costs(
    f: &mut Formatter<'_>,
    title: &str,
    rows: &BTreeMap<String, Row<Measurement>>,
) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(f, "### {title}\n\n{COSTS_HEADING}")?;
    let rows = || Workload::all().filter_map(|workload| rows.get_key_value(workload.name));
    for (name, row) in rows() {
        let ours = row.median(Contender::Kafletch, Measurement::cpu_ns_per_record);
        for cell in &row.cells {
            let (Some(cpu), Some(rate), Some(rss), Some(seconds)) = (
                cell.spread(Measurement::cpu_ns_per_record),
                cell.spread(Measurement::thousand_records_per_second),
                cell.spread(Measurement::peak_rss_mib),
                cell.spread(Measurement::seconds),
            ) else {
                continue;
            };
            writeln!(
                f,
                "| {name} | {} | {} | {:.0} | {:.0}–{:.0} | {} | {:.0} | {:.0} | {:.1} |",
                row.records,
                cell.contender,
                cpu.median,
                cpu.least,
                cpu.most,
                ours.map_or("–".to_owned(), |ours| format!("{:.2}", cpu.median / ours)),
                rate.median,
                rss.median,
                seconds.median,
            )?;
        }
    }
    rows().try_for_each(|(name, row)| write_notes(f, name, row))?;
    writeln!(f)
}

fn write_latency(f: &mut Formatter<'_>, row: &Row<Latency>) -> fmt::Result {
    if row.cells.is_empty() {
        return Ok(());
    }
    writeln!(
        f,
        "### From produce to read, at {RECORDS_PER_SECOND} records/s\n\n{LATENCY_HEADING}"
    )?;
    for cell in &row.cells {
        let (Some(p50), Some(p99), Some(max)) = (
            cell.spread(|run| run.p50_us),
            cell.spread(|run| run.p99_us),
            cell.spread(|run| run.max_us),
        ) else {
            continue;
        };
        writeln!(
            f,
            "| {} | {:.0} | {:.0} | {:.0}–{:.0} | {:.0} |",
            cell.contender, p50.median, p99.median, p99.least, p99.most, max.most,
        )?;
    }
    write_notes(f, "Latency", row)?;
    writeln!(f)
}
