//! Where the results are kept, and what is made of them.

mod chart;
mod details;
mod summary;

use std::{env, fs, path::PathBuf};

use anyhow::Result;
use clap::Args;

use self::{chart::Chart, details::Details, summary::Summary};
use crate::results::Results;

#[derive(Args)]
pub struct Report {
    /// Where every run is saved, and earlier ones are taken from [default: beside this program]
    #[arg(long, value_name = "FILE.json")]
    results: Option<PathBuf>,

    /// Also draw the CPU per record as a bar chart
    #[arg(long, value_name = "FILE.svg")]
    chart: Option<PathBuf>,
}

impl Report {
    pub fn load(&self) -> Result<Results> {
        Results::load(&self.path()?)
    }

    pub fn save(&self, results: &Results) -> Result<()> {
        results.save(&self.path()?)
    }

    pub fn publish(&self, results: &Results) -> Result<()> {
        print!("{}{}", Summary(results), Details(results));
        if let Some(path) = &self.chart {
            fs::write(path, Chart(results).to_string())?;
        }
        eprintln!("The runs are in {}", self.path()?.display());
        Ok(())
    }

    fn path(&self) -> Result<PathBuf> {
        match &self.results {
            Some(path) => Ok(path.clone()),
            None => Ok(env::current_exe()?.with_file_name("results.json")),
        }
    }
}
