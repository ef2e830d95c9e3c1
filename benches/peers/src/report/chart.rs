//! CPU per record as an SVG bar chart. It has no background, and colours that show on any.

use std::fmt::{self, Display, Formatter};

use crate::{
    contender::Contender,
    meter::Measurement,
    results::{Results, Row},
    workload::{Route, Workload},
};

const WIDTH: usize = 720;
const TITLE_HEIGHT: usize = 52;
const BARS_LEFT: usize = 150;
const LONGEST_BAR: f64 = 410.0;
const BAR_PITCH: usize = 13;
const WORKLOAD_PITCH: usize = 3 * BAR_PITCH + 10;

const TEXT: &str = "#767f89";
const OURS: &str = "#2f81f7";
const BEST_PEER: &str = "#d9822b";
const RDKAFKA: &str = "#8b949e";

pub struct Chart<'a>(pub &'a Results);

impl Display for Chart<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let drawn = Workload::defaults().filter(|workload| workload.route != Route::Replay);
        let rows = Vec::from_iter(drawn.filter_map(|it| self.0.reading.get_key_value(it.name)));
        let height = TITLE_HEIGHT + rows.len() * WORKLOAD_PITCH;
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="11" fill="{TEXT}">
<text y="16" font-size="14" font-weight="bold">Client CPU per record, in nanoseconds. Shorter is better.</text>
<text y="34" font-size="12">kafletch, the cheapest peer, and rdkafka. Each workload has a scale of its own.</text>"#
        )?;
        for (index, (name, row)) in rows.into_iter().enumerate() {
            write_workload(f, name, row, TITLE_HEIGHT + index * WORKLOAD_PITCH)?;
        }
        writeln!(f, "</svg>")
    }
}

fn write_workload(
    f: &mut Formatter<'_>,
    name: &str,
    row: &Row<Measurement>,
    top: usize,
) -> fmt::Result {
    let cpu = Measurement::cpu_ns_per_record;
    let best = row.peers(cpu).first().map(|best| best.0).filter(|it| *it != Contender::Rdkafka);
    let bars =
        [(Some(Contender::Kafletch), OURS), (best, BEST_PEER), (Some(Contender::Rdkafka), RDKAFKA)];
    let bars =
        bars.into_iter().filter_map(|(who, colour)| Some((who?, row.median(who?, cpu)?, colour)));
    let most = bars.clone().map(|(_, ns, _)| ns).fold(0.0, f64::max);

    let (x, y) = (BARS_LEFT - 8, top + BAR_PITCH + 10);
    writeln!(f, r#"<text x="{x}" y="{y}" font-size="12" text-anchor="end">{name}</text>"#)?;
    for (index, (contender, ns, colour)) in bars.enumerate() {
        let (y, width) = (top + index * BAR_PITCH, (LONGEST_BAR * ns / most).ceil() as usize);
        writeln!(
            f,
            r#"<rect x="{BARS_LEFT}" y="{y}" width="{width}" height="11" fill="{colour}"/><text x="{}" y="{}">{ns:.0} {contender}</text>"#,
            BARS_LEFT + width + 5,
            y + 10,
        )?;
    }
    Ok(())
}
