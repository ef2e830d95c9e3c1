//! Following a changing set of files, through deletion, truncation and rotation.

mod departed;
mod listing;
mod names;
mod rotations;
mod scan;
mod search;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, io};

use tokio::time::sleep;

use self::departed::{Departed, leave_orphan};
pub use self::listing::Listing;
use self::listing::RotatedFiles;
use super::lines::{InvalidText, Lines};
use super::mark::FileOffset;
use super::tail::{Remaining, Tail, identity};
use crate::cluster::TopicName;
use crate::config::is_a;
use crate::error::{Error, Result};
use crate::pipeline::run_blocking;
use crate::pipeline::{Config, Context, Fields, Metric, Setting, SettingType, SourceBatch};
use crate::sync::lock;

/// The field of a partition that names the inode of a file which has left its path.
const DEPARTED: &str = "departed";

/// Which files there are, and how their offsets are written.
pub trait Files: Send + 'static {
    /// The name of the path in a partition.
    const KEY: &'static str;
    const IS_FOLDER: bool;

    /// Everything in the folder.
    fn paths(&self) -> io::Result<Vec<PathBuf>>;

    /// Whether the settings select this path. Rotated files are read even if they are not selected.
    fn selects(&self, path: &Path) -> bool;

    /// The one path that is selected, if there is just one.
    fn only_path(&self) -> Option<&Path> {
        None
    }

    /// The folder, if a pattern selects its files.
    fn filtered_folder(&self) -> Option<&Path> {
        None
    }

    /// Whether the file and its rotations are this task's to read.
    fn owns(&self, _: &Path) -> bool {
        true
    }

    fn partition(path: &Path) -> Fields {
        Fields::new().with_text(Self::KEY, text_of(path))
    }
}

/// The async wrapper around the blocking part of a source task.
pub struct Following<F> {
    follower: Arc<Mutex<Follower<F>>>,
    interval: Duration,
    /// Whether the last poll found nothing, so that the next one waits first.
    is_idle: bool,
}

struct Follower<F> {
    files: F,
    context: Context,
    topic: String,
    batch_size: usize,
    tails: BTreeMap<PathBuf, Tail>,
    departed: Vec<Departed>,
    /// The files that may have lines, in reading order, and whether each file is complete.
    due: VecDeque<(PathBuf, bool)>,
    /// Paths whose stored offsets are those of files that are gone.
    stale_offset_paths: HashSet<PathBuf>,
    /// The files that a warning has already named as skipped.
    left_out: HashSet<PathBuf>,
    /// The files that this scan has reported as gone.
    reported: HashSet<PathBuf>,
    rotated_files: RotatedFiles,
    has_scanned: bool,
    /// When the connector first listed its folder, in microseconds. Rotated files older than this
    /// are ignored.
    watched_since: Option<i64>,
    /// Whether the last poll returned only offsets, so that storing them did not wait for any
    /// lines. The next poll then reads.
    has_put_off_reading: bool,
    /// Whether a read was left until after the next scan.
    needs_scan: bool,
    /// Whether the last poll found nothing but the need for a scan, so that this one follows at once.
    is_retry: bool,
    /// Whether the last scan did not queue a file because it is about to be truncated.
    awaits_truncation: bool,
    next_scan: Instant,
    interval: Duration,
    /// The offsets to send with the next batch. `None` deletes an offset.
    offsets: BTreeMap<Key, Option<FileOffset>>,
}

/// What an offset is stored under.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    path: PathBuf,
    departed: Option<i64>,
}

impl Key {
    fn of(path: &Path) -> Self {
        Self { path: path.into(), departed: None }
    }

    fn departed(path: &Path, mark: &FileOffset) -> Self {
        Self { path: path.into(), departed: mark.inode }
    }
}

pub fn settings() -> [Setting; 3] {
    [
        Setting::new("topic", SettingType::String, "The topic to write each line to.")
            .required()
            .with_check(is_a::<TopicName>),
        Setting::new("batch.size", SettingType::Int, "The most lines in a poll.")
            .with_default(2000)
            .with_range(1..=i32::MAX.into()),
        Setting::new(
            "poll.interval.ms",
            SettingType::Int,
            "How often to look for new lines and files.",
        )
        .with_default(500)
        .with_range(1..=i32::MAX.into()),
    ]
}

pub fn check_offset<F: Files>(partition: &Fields, offset: &Fields) -> Result<(), String> {
    match partition.text(F::KEY).and(offset.integer("position")) {
        Some(0..) => Ok(()),
        _ => {
            Err(format!("each partition needs a `{}`, and each offset a `position` from 0", F::KEY))
        }
    }
}

impl<F: Files> Following<F> {
    pub fn new(files: F, config: &Config, context: Context) -> Result<Self> {
        let interval = Duration::from_millis(config.parse("poll.interval.ms")?);
        let (topic, batch_size) = (config.parse("topic")?, config.parse("batch.size")?);
        let (tails, departed, due, stale_offset_paths, left_out, reported, offsets) =
            Default::default();
        let next_scan = Instant::now();
        let follower = Follower {
            files,
            context,
            topic,
            batch_size,
            tails,
            departed,
            due,
            stale_offset_paths,
            left_out,
            reported,
            rotated_files: RotatedFiles::new(),
            has_scanned: false,
            watched_since: None,
            has_put_off_reading: false,
            needs_scan: false,
            is_retry: false,
            awaits_truncation: false,
            next_scan,
            interval,
            offsets,
        };
        Ok(Self { follower: Arc::new(follower.into()), interval, is_idle: false })
    }

    pub async fn next_batch(&mut self) -> Result<SourceBatch> {
        if self.is_idle {
            sleep(self.interval).await;
        }
        let follower = self.follower.clone();
        let (batch, is_idle) = run_blocking(move || {
            let follower = &mut *lock(&follower);
            let batch = follower.poll(Instant::now())?;
            let is_idle = batch.is_none();
            Ok((batch.unwrap_or_else(|| follower.idle_batch()), is_idle))
        })
        .await?;
        self.is_idle = is_idle;
        Ok(batch)
    }
}

impl<F: Files> Follower<F> {
    fn poll(&mut self, now: Instant) -> Result<Option<SourceBatch>> {
        if self.due.is_empty() || now >= self.next_scan {
            self.scan(now).map_err(|error| Error::io("list the files", error))?;
            self.next_scan = now + self.interval;
            self.needs_scan = false;
        }
        // After a crash, a rotated file is found only through its offset. So the offsets of new and
        // moved files are stored at once, and so are their first fingerprints.
        let (mut lines, mut is_urgent) = (Lines::new(self.batch_size), !self.offsets.is_empty());
        if is_urgent && !self.has_put_off_reading {
            self.has_put_off_reading = true;
        } else {
            self.has_put_off_reading = false;
            self.read_departed(now, &mut lines);
            while let Some((path, is_final)) = self.due.pop_front_if(|_| lines.room() > 0) {
                is_urgent |= self.read(path, is_final, &mut lines)?;
            }
        }
        // A read that needs a scan is repeated at once. But a file that is rewritten all the time
        // always needs one, so a retry that finds nothing counts as idle.
        let is_empty = lines.is_empty() && self.offsets.is_empty();
        self.is_retry = is_empty && self.needs_scan && !self.is_retry;
        if is_empty && !self.is_retry {
            return Ok(None);
        }
        let mut batch =
            SourceBatch::records(&self.topic, lines.finish(InvalidText::of(&self.context))?);
        if is_urgent {
            batch = batch.urgent();
        }
        for (Key { path, departed }, mark) in std::mem::take(&mut self.offsets) {
            let mut partition = F::partition(&path);
            if let Some(inode) = departed {
                partition = partition.with_integer(DEPARTED, inode);
            }
            batch = match mark {
                Some(mark) => batch.with_offset(partition, mark.to_offset()),
                None => batch.without_offset(partition),
            };
        }
        Ok(Some(batch))
    }

    /// Returns the empty batch for a poll that found no line. The batch says whether the task has
    /// caught up.
    fn idle_batch(&self) -> SourceBatch {
        // A deleted file may yet get its last lines, and a copied one is read once it is truncated.
        if !self.departed.is_empty() || self.awaits_truncation {
            return SourceBatch::empty();
        }
        if self.context.runs_to_end() {
            for (path, _) in self.tails.iter().filter(|(_, tail)| tail.mark.has_more) {
                self.context.warn(format_args!(
                    "the last line of {path:?} has no line break, so it is left for a later run"
                ));
            }
        }
        SourceBatch::empty().caught_up()
    }

    fn read_departed(&mut self, now: Instant, lines: &mut Lines) {
        for mut file in std::mem::take(&mut self.departed) {
            let before = file.tail.mark.clone();
            let is_kept = file.read(now, lines).unwrap_or_else(|error| {
                self.report(format_args!(
                    "the rest of what was {:?} cannot be read: {error}",
                    file.path
                ));
                false
            });
            if !is_kept || file.tail.mark != before {
                self.offsets.insert(
                    Key::departed(&file.path, &before),
                    is_kept.then(|| file.tail.mark.clone()),
                );
            }
            if is_kept {
                self.departed.push(file);
            }
        }
    }

    /// Reads lines from one file, and returns whether they were the file's first.
    fn read(&mut self, path: PathBuf, is_final: bool, lines: &mut Lines) -> Result<bool> {
        let Some(tail) = self.tails.get_mut(&path) else { return Ok(false) };
        let before = tail.mark.clone();
        let outcome = tail.read(|| open(&path, &self.context), is_final, lines);
        let mark = tail.mark.clone();
        let remaining = match outcome {
            Ok(remaining) => remaining,
            Err(error) if error.kind() == io::ErrorKind::NotFound => Remaining::Scan,
            // One file must not hold up a whole folder.
            Err(error)
                if (F::IS_FOLDER || mark.rotated_from.is_some())
                    && matches!(
                        error.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidData
                    ) =>
            {
                self.leave_out(&path, error);
                Remaining::Nothing
            }
            Err(error) => return Err(Error::io(format_args!("read {path:?}"), error)),
        };
        let (is_first, is_rotated) =
            (before.position == 0 && mark.position > 0, mark.rotated_from.is_some());
        if mark != before {
            self.offsets.insert(Key::of(&path), Some(mark));
        }
        match remaining {
            Remaining::Lines if is_rotated => self.due.push_front((path, is_final)),
            Remaining::Lines => self.due.push_back((path, is_final)),
            // The newer files must wait for this one.
            Remaining::Scan if is_rotated => self.due.clear(),
            Remaining::Scan | Remaining::Nothing => {}
        }
        self.needs_scan |= remaining == Remaining::Scan;
        Ok(is_first)
    }

    fn leave_out(&mut self, path: &Path, why: impl fmt::Display) {
        if self.left_out.insert(path.into()) {
            self.context.warn(format_args!("{path:?} is left out until it can be read: {why}"));
        }
    }

    /// Warns that lines are or may be lost, and counts a data loss.
    fn report(&mut self, message: fmt::Arguments<'_>) {
        self.context.warn(message);
        self.context.metrics().count(Metric::DATA_LOSSES, 1);
    }
}

impl<F> Drop for Follower<F> {
    fn drop(&mut self) {
        let has_left = |path: &PathBuf, tail: &mut Tail| {
            tail.held().is_some() && path.metadata().ok().as_ref().map(identity) != tail.identity
        };
        let unnoticed = self.tails.extract_if(.., has_left).map(|(_, tail)| tail);
        for tail in self.departed.drain(..).map(|it| it.tail).chain(unnoticed) {
            leave_orphan(&self.context, tail);
        }
    }
}

fn open(path: &Path, context: &Context) -> io::Result<File> {
    context
        .check_path(path)
        .map_err(|error| io::Error::new(io::ErrorKind::PermissionDenied, error))?;
    File::open(path)
}

/// Names that are not UTF-8 must stay distinct.
fn text_of(path: &Path) -> String {
    path.to_str().map_or_else(|| format!("{path:?}"), String::from)
}

#[cfg(test)]
mod tests;
