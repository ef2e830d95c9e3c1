//! A source of every line of every file in a folder.
//!
//! Each task has a range of the hashes of the files' names. So a plan stays small for any number of
//! files, and a new file has its task at once. The ranges are cut anew only when they are uneven.
//! A rotated file goes by the name of its original, so that it stays with its task.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex_lite::Regex;
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::follower::{self, Files, Following, Listing};
use crate::config::{FromNode, is_a};
use crate::error::{Error, Result};
use crate::folder::resolve;
use crate::pipeline::run_blocking;
use crate::pipeline::{
    Config, Connector, Context, Fields, Setting, SettingType, SourceBatch, SourceTask,
};

/// Sends each line of every file in a folder. In a stream file it is `type: file_monitor`.
pub struct FileMonitorSourceConnector {
    config: Config,
    context: Context,
    folder: Folder,
    max_tasks: usize,
    ranges: Vec<RangeInclusive<u64>>,
}

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    pattern: Option<Regex>,
    range: RangeInclusive<u64>,
}

impl Connector for FileMonitorSourceConnector {
    type Task = Following<Folder>;

    const CLASS: &'static str = "kafletch.FileMonitorSourceConnector";
    const VERSION: &'static str = crate::connectors::VERSION;
    const IN_ANY_PACKAGE: bool = true;

    fn settings() -> Vec<Setting> {
        let own = [
            Setting::new(
                "monitor.dir",
                SettingType::Path,
                "The folder, which all workers must share. Its subfolders are left out.",
            )
            .required(),
            Setting::new(
                "monitor.pattern",
                SettingType::String,
                "What a file's whole name must match. By default, any.",
            )
            .with_check(is_a::<Regex>),
        ];
        own.into_iter().chain(follower::settings()).collect()
    }

    async fn start(config: Config, context: Context) -> Result<Self> {
        let folder = Folder::new(&config)?;
        if context.runs_to_end() && !folder.path.is_dir() {
            let why = format!("is {:?}, which is not a folder", folder.path);
            return Err(Error::setting("monitor_dir", why));
        }
        Ok(Self { folder, config, context, max_tasks: 1, ranges: Vec::new() })
    }

    async fn plan(&mut self, max_tasks: usize) -> Result<Vec<Config>> {
        (self.ranges, self.max_tasks) = (divide(&self.hashes().await?, max_tasks), max_tasks);
        let task = |range: &RangeInclusive<u64>| {
            self.config.clone().with("hashes.first", range.start()).with("hashes.last", range.end())
        };
        Ok(self.ranges.iter().map(task).collect())
    }

    async fn changed(&mut self) -> Result<()> {
        let interval = 4 * Duration::from_millis(self.config.parse("poll.interval.ms")?);
        loop {
            sleep(interval).await;
            if !is_even(&self.hashes().await?, &self.ranges, self.max_tasks) {
                return Ok(());
            }
        }
    }
}

impl FileMonitorSourceConnector {
    /// The hashes of the selected files' names, in order.
    async fn hashes(&self) -> Result<Vec<u64>> {
        let (folder, context) = (self.folder.clone(), self.context.clone());
        run_blocking(move || {
            let listing = Listing::take(&folder, |_| false)
                .map_err(|error| Error::io(format_args!("list {:?}", folder.path), error))?;
            let selected = listing.files.keys().filter(|path| folder.selects(path));
            let mut hashes = Vec::from_iter(
                selected.map(|path| hash(&listing.head_of(path, &folder, &context))),
            );
            hashes.sort_unstable();
            hashes.dedup();
            Ok(hashes)
        })
        .await
    }
}

impl SourceTask for Following<Folder> {
    async fn start(config: Config, context: Context) -> Result<Self> {
        let range = config.parse("hashes.first")?..=config.parse("hashes.last")?;
        Self::new(Folder { range, ..Folder::new(&config)? }, &config, context)
    }

    async fn poll(&mut self) -> Result<SourceBatch> {
        self.next_batch().await
    }

    fn reads_file(config: &Config, path: &Path) -> bool {
        Folder::new(config).is_ok_and(|it| Folder { path: resolve(&it.path), ..it }.selects(path))
    }

    fn check_offset(partition: &Fields, offset: &Fields) -> Result<(), String> {
        follower::check_offset::<Folder>(partition, offset)
    }
}

impl Folder {
    pub(super) fn new(config: &Config) -> Result<Self> {
        let pattern = config.get("monitor.pattern").map(Regex::from_text).transpose();
        let pattern = pattern.map_err(|why| Error::setting("monitor.pattern", why))?;
        Ok(Self { path: config.parse("monitor.dir")?, pattern, range: 0..=u64::MAX })
    }
}

impl Files for Folder {
    const KEY: &'static str = "file";
    const IS_FOLDER: bool = true;

    fn paths(&self) -> io::Result<Vec<PathBuf>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.path())).collect()
    }

    fn selects(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        path.parent() == Some(&self.path)
            && self.pattern.as_ref().is_none_or(|it| it.is_match(&name))
    }

    fn filtered_folder(&self) -> Option<&Path> {
        self.pattern.is_some().then_some(&self.path)
    }

    fn owns(&self, path: &Path) -> bool {
        self.range.contains(&hash(path))
    }
}

fn hash(path: &Path) -> u64 {
    let digest = Sha256::digest(path.file_name().map_or(&[][..], OsStr::as_encoded_bytes));
    digest[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// Divides the hashes among the tasks. The ranges cover every possible hash, even if there are no
/// files yet.
fn divide(hashes: &[u64], max_tasks: usize) -> Vec<RangeInclusive<u64>> {
    let tasks = hashes.len().clamp(1, max_tasks);
    let start = |task: usize| if task == 0 { 0 } else { hashes[task * hashes.len() / tasks] };
    (0..tasks)
        .map(|task| start(task)..=if task + 1 == tasks { u64::MAX } else { start(task + 1) - 1 })
        .collect()
}

/// Whether the ranges are balanced enough to keep. A new plan restarts the tasks, so their file
/// counts may differ by one plus a tenth, and some tasks may be idle.
fn is_even(hashes: &[u64], ranges: &[RangeInclusive<u64>], max_tasks: usize) -> bool {
    let count = |range: &RangeInclusive<u64>| {
        hashes.partition_point(|it| it <= range.end())
            - hashes.partition_point(|it| it < range.start())
    };
    let (fewest, most) = ranges
        .iter()
        .map(count)
        .fold((usize::MAX, 0), |(fewest, most), it| (fewest.min(it), most.max(it)));
    ranges.len() >= hashes.len().clamp(1, max_tasks) && most <= fewest + 1 + fewest / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_files_is_divided_evenly_and_every_hash_has_one_task() {
        for (files, max_tasks) in
            (0..60).chain([10_000]).flat_map(|files| (1..9).map(move |tasks| (files, tasks)))
        {
            let mut hashes =
                Vec::from_iter((0..files).map(|it| hash(Path::new(&format!("{it}.log")))));
            hashes.sort_unstable();
            let ranges = divide(&hashes, max_tasks);
            assert_eq!(
                (*ranges[0].start(), *ranges.last().unwrap().end(), ranges.len()),
                (0, u64::MAX, files.clamp(1, max_tasks))
            );
            assert!(ranges.windows(2).all(|pair| pair[0].end() + 1 == *pair[1].start()));
            let counts =
                ranges.iter().map(|range| hashes.iter().filter(|it| range.contains(it)).count());
            assert!(
                counts.clone().max().unwrap() - counts.min().unwrap() <= 1
                    && is_even(&hashes, &ranges, max_tasks)
            );
            assert!(
                files < 32 || max_tasks == 1 || !is_even(&hashes[files / 2..], &ranges, max_tasks)
            );
        }
    }
}
