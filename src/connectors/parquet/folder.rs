//! The files on disk: their names, the newest of each chain, and publishing the next.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::footer::Footer;
use super::progress::Progress;
use super::shape::{RowShape, StoredShape};
use crate::PartitionLog;
use crate::cluster::TopicName;
use crate::config::FromNode;
use crate::error::{Error, Result};
use crate::folder::create_folder;
use crate::partition::TopicPartition;

const TEMPORARY: &str = ".tmp";
const PROGRESS: &str = ".offsets";
const MAX_PROGRESS_BYTES: u64 = 64 << 10;
/// A topic's folder can hold many files, so those that are published together share a listing.
const LISTING_LIFE: Duration = Duration::from_secs(1);

pub struct Folder {
    root: PathBuf,
    listings: HashMap<Arc<str>, Listing>,
    /// The topic folders seen so far, with the start offset of each partition's newest file. It is
    /// an error if any of them vanishes.
    seen: HashMap<Arc<str>, HashMap<i32, i64>>,
}

struct Listing {
    /// When the listing was taken, by the wall clock, which keeps running while the machine is
    /// suspended.
    taken_at: SystemTime,
    /// The start of each partition's newest file.
    newest: HashMap<i32, i64>,
}

impl Folder {
    pub fn open(root: &Path) -> Result<Self> {
        let folder = Self { root: root.into(), listings: HashMap::new(), seen: HashMap::new() };
        let probe = folder.temporary_path(&TopicPartition::new("", 0));
        let is_writable =
            create_folder(&root.join(TEMPORARY)).and_then(|()| File::create_new(&probe));
        is_writable
            .and_then(|_| remove(&probe))
            .map_err(|error| Error::io(format_args!("write to {root:?}"), error))?;
        Ok(folder)
    }

    /// Returns a new temporary path. The name starts with a prefix for the partition, so that the
    /// partition's next owner can remove the file.
    pub fn temporary_path(&self, of: &TopicPartition) -> PathBuf {
        self.root.join(TEMPORARY).join(format!("{}-{:032x}.tmp", mark(of), fastrand::u128(..)))
    }

    /// Removes what earlier owners of these partitions have left, and anything older than `age`.
    pub fn sweep(&mut self, partitions: &[PartitionLog], age: Duration) -> Result<()> {
        self.forget_listings();
        self.check_presence()?;
        let marks: BTreeSet<_> = partitions.iter().map(|it| mark(&it.partition)).collect();
        let folder = self.root.join(TEMPORARY);
        let sweep = || {
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                let name = entry.file_name();
                let Some((owner, _)) =
                    name.to_str().and_then(|it| it.strip_suffix(".tmp")?.rsplit_once('-'))
                else {
                    continue;
                };
                let idle = entry
                    .metadata()
                    .and_then(|it| it.modified())
                    .ok()
                    .and_then(|at| at.elapsed().ok());
                if marks.contains(owner) || idle.is_some_and(|idle| idle > age) {
                    remove(&entry.path())?;
                }
            }
            Ok(())
        };
        sweep().map_err(|error| Error::io(format_args!("clean {folder:?}"), error))
    }

    /// The footer of the partition's newest file. `None` if it has no file.
    pub fn last_footer(&mut self, of: &PartitionLog, shape: RowShape) -> Result<Option<Footer>> {
        let Some(start) = self.newest(&of.partition)? else { return Ok(None) };
        let path = self.path(&of.partition, start);
        let footer = read_footer(&path)?.and_then(|footer| {
            footer.log.check(of)?;
            footer.shape.check(shape)?;
            Some(footer)
                .filter(|it| it.end.offset > start)
                .ok_or("ends before its name says it starts".into())
        });
        footer.map(Some).map_err(|why| broken(&of.partition, &path, why))
    }

    /// For a partition without files, the shape of another partition's newest one.
    pub fn shape_of_others(
        &mut self,
        at: &TopicPartition,
        shape: RowShape,
    ) -> Result<Option<StoredShape>> {
        self.newest(at)?;
        let Some((&partition, &start)) = self.listings[&at.topic].newest.iter().min() else {
            return Ok(None);
        };
        let path = self.path(&TopicPartition::new(at.topic.clone(), partition), start);
        let stored =
            read_footer(&path)?.and_then(|footer| footer.shape.check(shape).map(|()| footer.shape));
        stored.map(Some).map_err(|why| broken(at, &path, why))
    }

    pub fn read_progress(&self, at: &TopicPartition) -> Result<Option<Progress>> {
        let path = self.progress_path(at);
        let mut bytes = Vec::new();
        match File::open(&path)
            .and_then(|file| file.take(MAX_PROGRESS_BYTES).read_to_end(&mut bytes))
        {
            Ok(_) => Progress::parse(&bytes).map(Some).map_err(|why| broken(at, &path, why)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::io(format_args!("read {path:?}"), error)),
        }
    }

    /// Writes the partition's progress file. A former owner may overwrite it with older progress,
    /// which only causes some offsets to be read again.
    pub fn write_progress(&self, at: &TopicPartition, progress: &Progress) -> Result<()> {
        self.check_presence()?;
        let (path, temporary) = (self.progress_path(at), self.temporary_path(at));
        let write = || {
            create_folder(&path.with_file_name(""))?;
            let mut file = File::create_new(&temporary)?;
            file.write_all(progress.to_json().as_bytes())?;
            file.sync_all()?;
            fs::rename(&temporary, &path)
        };
        let written = write();
        if written.is_err() {
            _ = remove(&temporary);
        }
        match written {
            // A new owner has removed the temporary file.
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map_err(|error| Error::io(format_args!("write to {path:?}"), error)),
        }
    }

    pub fn remove_progress(&self, at: &TopicPartition) -> Result<()> {
        let path = self.progress_path(at);
        remove(&path).map_err(|error| Error::io(format_args!("remove {path:?}"), error))
    }

    /// Fails if a folder that was in use is gone. Creating it again would hide the loss of its
    /// files.
    pub fn check_presence(&self) -> Result<()> {
        for name in self.seen.keys().map(|topic| &**topic).chain([TEMPORARY]) {
            let folder = self.root.join(name);
            if !folder
                .try_exists()
                .map_err(|error| Error::io(format_args!("use {folder:?}"), error))?
            {
                return Err(removed(&folder));
            }
        }
        Ok(())
    }

    pub fn forget_listings(&mut self) {
        self.listings.clear();
    }

    /// Links a synced file to its final name. Returns false if another writer has got ahead.
    pub fn publish(&mut self, temporary: &Path, at: &TopicPartition, start: i64) -> Result<bool> {
        let path = self.path(at, start);
        if self.newest(at)?.is_some_and(|newest| newest >= start) {
            return Ok(false);
        }
        tracing::debug!("publishing {path:?}");
        // A rename would replace what is there. If the file is gone, a new owner has removed it.
        match fs::hard_link(temporary, &path) {
            Ok(()) => {
                self.seen.entry(at.topic.clone()).or_default().insert(at.partition, start);
                if let Some(listing) = self.listings.get_mut(&at.topic) {
                    listing.newest.insert(at.partition, start);
                }
                self.sync(at).map(|()| true)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound) =>
            {
                Ok(false)
            }
            Err(error) => Err(Error::io(format_args!("make a hard link at {path:?}"), error)),
        }
    }

    fn sync(&self, at: &TopicPartition) -> Result<()> {
        let folder = self.root.join(at.topic());
        File::open(&folder)
            .and_then(|it| it.sync_all())
            .map_err(|error| Error::io(format_args!("sync {folder:?}"), error))
    }

    fn path(&self, at: &TopicPartition, start: i64) -> PathBuf {
        self.root.join(at.topic()).join(format!("{}-{start:020}.parquet", at.partition))
    }

    fn progress_path(&self, at: &TopicPartition) -> PathBuf {
        self.root.join(PROGRESS).join(at.topic()).join(format!("{}.json", at.partition))
    }

    fn newest(&mut self, at: &TopicPartition) -> Result<Option<i64>> {
        if self
            .listings
            .get(&at.topic)
            .is_none_or(|it| it.taken_at.elapsed().map_or(true, |age| age > LISTING_LIFE))
        {
            if TopicName::from_text(at.topic()).is_err()
                || [TEMPORARY, PROGRESS].iter().any(|it| at.topic().eq_ignore_ascii_case(it))
            {
                return Err(Error::Unwritable {
                    cause: format!("topic {:?} cannot have a folder", at.topic()),
                });
            }
            self.check_presence()?;
            let folder = self.root.join(at.topic());
            let newest =
                list(&folder).map_err(|error| Error::io(format_args!("use {folder:?}"), error))?;
            // Rows will be acked because of these files, whose writer may have died before its
            // sync.
            self.sync(at)?;
            self.listings.insert(at.topic.clone(), Listing { taken_at: SystemTime::now(), newest });
        }
        let newest = self.listings[&at.topic].newest.get(&at.partition).copied();
        let seen = self.seen.entry(at.topic.clone()).or_default();
        match seen.get(&at.partition).copied() {
            Some(start) if Some(start) > newest => return Err(removed(&self.path(at, start))),
            _ => seen.extend(newest.map(|start| (at.partition, start))),
        }
        Ok(newest)
    }
}

fn read_footer(path: &Path) -> Result<Result<Footer, String>> {
    let footer = File::open(path).and_then(|file| Footer::read(&file));
    footer.map_err(|error| Error::io(format_args!("read {path:?}"), error))
}

fn broken(at: &TopicPartition, path: &Path, why: String) -> Error {
    Error::ChainBroken { partition: at.clone(), cause: format!("{path:?} {why}") }
}

fn removed(path: &Path) -> Error {
    let cause = format!(
        "{path:?} was removed while the task ran; put it back, or start the task again to land what Kafka still has"
    );
    Error::Unwritable { cause }
}

fn list(folder: &Path) -> io::Result<HashMap<i32, i64>> {
    create_folder(folder)?;
    let mut newest = HashMap::new();
    for entry in fs::read_dir(folder)? {
        if let Some((partition, start)) = entry?.file_name().to_str().and_then(parse_name) {
            newest
                .entry(partition)
                .and_modify(|it: &mut i64| *it = start.max(*it))
                .or_insert(start);
        }
    }
    Ok(newest)
}

pub fn parse_name(name: &str) -> Option<(i32, i64)> {
    let (partition, start) = name.strip_suffix(".parquet")?.split_once('-')?;
    let (partition, start) = (partition.parse().ok()?, start.parse().ok()?);
    (name == format!("{partition}-{start:020}.parquet")).then_some((partition, start))
}

/// Returns the partition's prefix for temporary files. It uses a hash, as a topic's name can be too
/// long for a file name.
fn mark(of: &TopicPartition) -> String {
    format!("{:016x}-{}", crc_fast::crc64_nvme(of.topic().as_bytes()), of.partition)
}

pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_two_writers_that_both_saw_a_name_free_the_second_leaves_the_file_alone() {
        let (dir, at) = (tempfile::TempDir::new().unwrap(), TopicPartition::new("t", 0));
        let mut writers = ["first", "second"].map(|text| {
            let mut folder = Folder::open(dir.path()).unwrap();
            let temporary = folder.temporary_path(&at);
            fs::write(&temporary, text).unwrap();
            assert_eq!(folder.newest(&at), Ok(None));
            (folder, temporary)
        });
        let published = writers.each_mut().map(|(folder, temporary)| {
            folder.listings.values_mut().for_each(|it| it.taken_at = SystemTime::now());
            folder.publish(temporary, &at, 0)
        });
        assert_eq!(published, [Ok(true), Ok(false)]);
        assert_eq!(fs::read_to_string(writers[0].0.path(&at, 0)).unwrap(), "first");
    }
}
