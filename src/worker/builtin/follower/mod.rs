//! Following a changing set of files, through deletion, truncation and rotation.

mod departed;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::time::sleep;

use self::departed::Departed;
use super::lines::Lines;
use super::tail::{Mark, Tail, identity};
use crate::error::{Error, Result};
use crate::runtime::elsewhere;
use crate::sync::lock;
use crate::worker::api::{Config, Context, Fields, Setting, SettingType, SourceBatch};

/// Which files there are, and how their offsets are written.
pub trait Files: Send + 'static {
    /// The name of the path in a partition.
    const KEY: &'static str;
    /// A single file's offsets are as Apache's, which have no fingerprint.
    const IS_FOLDER: bool;

    fn list(&self) -> io::Result<Vec<(PathBuf, Metadata)>>;

    /// Whether it is this task's to read.
    fn owns(&self, _: &Path) -> bool {
        true
    }
}

/// The part of a source task that blocks, behind one that does not.
pub struct Following<F> {
    follower: Arc<Mutex<Follower<F>>>,
    interval: Duration,
}

struct Follower<F> {
    files: F,
    context: Context,
    topic: String,
    batch_size: usize,
    tails: BTreeMap<PathBuf, Tail>,
    departed: Vec<Departed>,
    /// Those that may have lines, in the order of their turns.
    due: VecDeque<PathBuf>,
    /// Paths whose stored offsets are those of files that are gone.
    outlived: HashSet<PathBuf>,
    unreadable: HashSet<PathBuf>,
    next_scan: Instant,
    interval: Duration,
    /// What goes with the next batch.
    offsets: BTreeMap<PathBuf, Option<Mark>>,
}

pub fn settings() -> [Setting; 3] {
    [
        Setting::new("topic", SettingType::String, "The topic to write each line to.")
            .required()
            .of::<crate::cluster::TopicName>(),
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
        let (tails, departed, due, outlived, unreadable, offsets) = Default::default();
        let next_scan = Instant::now();
        let follower = Follower {
            files,
            context,
            topic,
            batch_size,
            tails,
            departed,
            due,
            outlived,
            unreadable,
            next_scan,
            interval,
            offsets,
        };
        Ok(Self { follower: Arc::new(follower.into()), interval })
    }

    pub async fn next_batch(&mut self) -> Result<SourceBatch> {
        loop {
            let follower = self.follower.clone();
            match elsewhere(move || lock(&follower).poll(Instant::now())).await? {
                Some(batch) => return Ok(batch),
                None => sleep(self.interval).await,
            }
        }
    }
}

impl<F: Files> Follower<F> {
    fn poll(&mut self, now: Instant) -> Result<Option<SourceBatch>> {
        if self.due.is_empty() || now >= self.next_scan {
            self.scan(now).map_err(|error| Error::io("list the files", error))?;
            self.next_scan = now + self.interval;
        }
        let mut lines = Lines::new(self.batch_size);
        self.departed.retain_mut(|it| it.read(now, &mut lines, &self.context));
        while let Some(path) = self.due.pop_front_if(|_| lines.room() > 0) {
            self.read(path, &mut lines)?;
        }
        if lines.is_empty() && self.offsets.is_empty() {
            return Ok(None);
        }
        let batch = SourceBatch::records(&self.topic, lines.finish(self.context.keeps_bytes)?);
        Ok(Some(std::mem::take(&mut self.offsets).into_iter().fold(
            batch,
            |batch, (path, mark)| match mark {
                Some(mark) => batch.with_offset(partition::<F>(&path), offset::<F>(mark)),
                None => batch.without_offset(partition::<F>(&path)),
            },
        )))
    }

    fn scan(&mut self, now: Instant) -> io::Result<()> {
        let listing = BTreeMap::from_iter(self.files.list()?);
        let places: HashMap<_, _> = listing.iter().map(|(path, it)| (identity(it), path)).collect();
        self.departed.extend(Departed::adopt(&self.context, now));
        for (path, tail) in &mut self.tails {
            let replacement = listing.get(path).map(identity).filter(|it| *it != tail.identity);
            if let Some(identity) = replacement.filter(|_| tail.is_continued_at(path)) {
                *tail = Tail::new(identity, tail.mark.clone());
            }
        }
        let has_left = |path: &PathBuf, tail: &mut Tail| {
            listing.get(path).map(identity) != Some(tail.identity)
        };
        for (path, tail) in self.tails.extract_if(.., has_left) {
            self.offsets.insert(path.clone(), None);
            self.outlived.extend(self.context.offset(&partition::<F>(&path)).map(|_| path.clone()));
            self.departed.extend(tail.is_held().then_some(Departed { path, tail, active_at: now }));
        }
        // One that was renamed goes on under its new name. If that is another task's, it starts over there.
        for Departed { tail, .. } in
            self.departed.extract_if(.., |it| places.contains_key(&it.tail.identity))
        {
            let path = places[&tail.identity];
            if self.files.owns(path) && !self.tails.contains_key(path) {
                self.offsets.insert(path.clone(), Some(tail.mark.clone()));
                self.tails.insert(path.clone(), tail);
            }
        }
        self.outlived.retain(|path| self.context.offset(&partition::<F>(path)).is_some());
        self.unreadable.retain(|path| listing.contains_key(path));

        let queued = HashSet::<_>::from_iter(self.due.iter().cloned());
        for (path, metadata) in listing.iter().filter(|(path, _)| self.files.owns(path)) {
            let stored = || {
                self.context.offset(&partition::<F>(path)).filter(|_| !self.outlived.contains(path))
            };
            let tail = self.tails.entry(path.clone()).or_insert_with(|| {
                Tail::new(identity(metadata), stored().map(mark).unwrap_or_default())
            });
            if tail.may_have_lines(metadata) && !queued.contains(path) {
                self.due.push_back(path.clone());
            }
        }
        Ok(())
    }

    fn read(&mut self, path: PathBuf, lines: &mut Lines) -> Result<()> {
        let Some(tail) = self.tails.get_mut(&path) else { return Ok(()) };
        let open = || {
            self.context
                .check_path(&path)
                .map_err(|error| io::Error::new(io::ErrorKind::PermissionDenied, error))?;
            File::open(&path)
        };
        let before = tail.mark.clone();
        let has_more = match tail.read(open, false, lines) {
            Ok(has_more) => has_more,
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            // One file must not hold up a whole folder.
            Err(error)
                if F::IS_FOLDER
                    && matches!(
                        error.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidData
                    ) =>
            {
                if self.unreadable.insert(path.clone()) {
                    self.context
                        .warn(format_args!("{path:?} is left out until it can be read: {error}"));
                }
                false
            }
            Err(error) => return Err(Error::io(format_args!("read {path:?}"), error)),
        };
        if std::mem::take(&mut tail.has_started_over) {
            self.context.warn(format_args!(
                "{path:?} is not the file that was read to byte {}, so it is read from its start",
                before.position
            ));
        }
        if tail.mark != before {
            self.offsets.insert(path.clone(), Some(tail.mark.clone()));
        }
        self.due.extend(has_more.then_some(path));
        Ok(())
    }
}

impl<F> Drop for Follower<F> {
    fn drop(&mut self) {
        let has_left = |path: &PathBuf, tail: &mut Tail| tail.is_held() && !path.exists();
        let active_at = Instant::now();
        let unnoticed = self.tails.extract_if(.., has_left).map(|(path, tail)| Departed {
            path,
            tail,
            active_at,
        });
        self.departed
            .drain(..)
            .chain(unnoticed)
            .for_each(|it| it.leave_to_successor(&self.context));
    }
}

fn partition<F: Files>(path: &Path) -> Fields {
    // Names that are not UTF-8 must stay distinct.
    Fields::new().with_text(F::KEY, path.to_str().map_or_else(|| format!("{path:?}"), String::from))
}

fn offset<F: Files>(Mark { position, fingerprint }: Mark) -> Fields {
    let offset = Fields::new().with_integer("position", position as i64);
    fingerprint
        .into_iter()
        .filter(|_| F::IS_FOLDER)
        .fold(offset, |offset, it| offset.with_text("fingerprint", it))
}

fn mark(offset: Fields) -> Mark {
    let position = offset.integer("position").and_then(|it| it.try_into().ok()).unwrap_or(0);
    Mark { position, fingerprint: offset.text("fingerprint").map(String::from) }
}

#[cfg(test)]
mod tests;
