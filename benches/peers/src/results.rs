//! Every timed run so far, as it is saved. A later comparison replaces only what it ran again.

use std::{collections::BTreeMap, fs, io::ErrorKind, path::Path};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{contender::Contender, latency::Latency, meter::Measurement};

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    /// By the name of the workload.
    pub reading: BTreeMap<String, Row<Measurement>>,
    pub writing: BTreeMap<String, Row<Measurement>>,
    pub latency: Row<Latency>,
}

/// The contenders on one workload.
#[derive(Serialize, Deserialize)]
pub struct Row<T> {
    pub records: i64,
    pub cells: Vec<Cell<T>>,
}

#[derive(Serialize, Deserialize)]
pub struct Cell<T> {
    pub contender: Contender,
    /// Cells whose runs took turns have the same.
    pub sitting: u32,
    pub runs: Vec<T>,
    /// Why there are no runs.
    pub left_out: Option<String>,
}

/// One figure over all the runs of one contender.
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Results {
    pub fn load(path: &Path) -> Result<Self> {
        match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            read => serde_json::from_slice(&read?)
                .with_context(|| format!("{} holds no results", path.display())),
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Ok(fs::write(path, serde_json::to_vec_pretty(self)?)?)
    }
}

impl<T> Row<T> {
    /// Runs on another number of records are dropped, as they do not compare.
    pub fn update(&mut self, records: i64, cells: Vec<Cell<T>>) {
        let is_kept = |old: &Cell<T>| cells.iter().all(|new| new.contender != old.contender);
        self.cells.retain(|old| self.records == records && is_kept(old));
        let sitting = self.cells.iter().map(|old| old.sitting + 1).max().unwrap_or(0);
        self.cells.extend(cells.into_iter().map(|new| Cell { sitting, ..new }));
        self.cells.sort_by_key(|cell| cell.contender as u8);
        self.records = records;
    }

    pub fn median(&self, contender: Contender, figure: fn(&T) -> f64) -> Option<f64> {
        let cell = self.cells.iter().find(|cell| cell.contender == contender)?;
        Some(cell.spread(figure)?.median)
    }

    /// Each peer's median, from the least to the most.
    pub fn peers(&self, figure: fn(&T) -> f64) -> Vec<(Contender, f64)> {
        let peers = self.cells.iter().map(|cell| cell.contender).filter(|it| it.is_peer());
        let mut peers = Vec::from_iter(peers.filter_map(|it| Some((it, self.median(it, figure)?))));
        peers.sort_by(|one, other| one.1.total_cmp(&other.1));
        peers
    }
}

impl<T> Default for Row<T> {
    fn default() -> Self {
        Self { records: 0, cells: Vec::new() }
    }
}

impl<T> Cell<T> {
    pub fn new(contender: Contender, left_out: Option<&str>) -> Self {
        Self { contender, sitting: 0, runs: Vec::new(), left_out: left_out.map(str::to_owned) }
    }

    pub fn spread(&self, figure: fn(&T) -> f64) -> Option<Spread> {
        let mut figures: Vec<f64> = self.runs.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);

        let last = figures.len().checked_sub(1)?;
        Some(Spread {
            least: figures[0],
            median: figures[last / 2].midpoint(figures[last.div_ceil(2)]),
            most: figures[last],
        })
    }
}
