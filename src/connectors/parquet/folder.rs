//! The files on disk: their names, the newest of each chain, and publishing the next.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::footer::Footer;
use crate::cluster::TopicName;
use crate::config::FromNode;
use crate::connectors::create_folder;
use crate::consumer::{Position, Provenance};
use crate::error::{Error, Result};
use crate::partition::TopicPartition;

const TEMPORARY: &str = ".tmp";
/// A topic's folder can hold many files, so those that are published together share a listing.
const LISTING_LIFE: Duration = Duration::from_secs(1);

pub struct Folder {
    root: PathBuf,
    listings: HashMap<Arc<str>, Listing>,
}

struct Listing {
    /// By the wall clock, which goes on while the machine is suspended.
    taken_at: SystemTime,
    /// The start of each partition's newest file.
    newest: HashMap<i32, i64>,
}

impl Folder {
    pub fn open(root: &Path) -> Result<Self> {
        let folder = Self { root: root.into(), listings: HashMap::new() };
        let trial = folder.temporary_path(&TopicPartition::new("", 0));
        let is_writable =
            create_folder(&root.join(TEMPORARY)).and_then(|()| File::create_new(&trial));
        is_writable
            .and_then(|_| remove(&trial))
            .map_err(|error| Error::io(format_args!("write to {root:?}"), error))?;
        Ok(folder)
    }

    /// Its name starts with a mark of the partition, so that the next owner can remove it.
    pub fn temporary_path(&self, of: &TopicPartition) -> PathBuf {
        self.root.join(TEMPORARY).join(format!("{}-{:032x}.tmp", mark(of), fastrand::u128(..)))
    }

    /// Removes what earlier owners of these partitions have left, and anything older than `age`.
    pub fn sweep(&mut self, partitions: &[Provenance], age: Duration) -> Result<()> {
        self.forget_listings();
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

    /// Where the partition's chain ends. `None` if it has no file.
    pub fn chain_end(&mut self, of: &Provenance) -> Result<Option<Position>> {
        let Some(start) = self.newest(&of.partition)? else { return Ok(None) };
        let path = self.path(&of.partition, start);
        let failure = |error| Error::io(format_args!("read {path:?}"), error);
        let footer = Footer::read(&File::open(&path).map_err(failure)?).and_then(|footer| {
            footer.check(of)?;
            Some(footer.end)
                .filter(|end| end.offset > start)
                .ok_or("ends before its name says it starts".into())
        });
        footer.map(Some).map_err(|why| Error::ChainBroken {
            partition: of.partition.clone(),
            cause: format!("{path:?} {why}"),
        })
    }

    pub fn forget_listings(&mut self) {
        self.listings.clear();
    }

    /// Gives a synced file its name. Gives false if another writer has got ahead.
    pub fn publish(&mut self, temporary: &Path, at: &TopicPartition, start: i64) -> Result<bool> {
        let path = self.path(at, start);
        if self.newest(at)?.is_some_and(|newest| newest >= start) {
            return Ok(false);
        }
        tracing::debug!("publishing {path:?}");
        // A rename would replace what is there. If the file is gone, a new owner has removed it.
        match fs::hard_link(temporary, &path) {
            Ok(()) => self.sync(at).map(|()| true),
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

    fn newest(&mut self, at: &TopicPartition) -> Result<Option<i64>> {
        if self
            .listings
            .get(&at.topic)
            .is_none_or(|it| it.taken_at.elapsed().map_or(true, |age| age > LISTING_LIFE))
        {
            if TopicName::from_text(at.topic()).is_err()
                || at.topic().eq_ignore_ascii_case(TEMPORARY)
            {
                return Err(Error::Unwritable {
                    cause: format!("topic {:?} cannot have a folder", at.topic()),
                });
            }
            let folder = self.root.join(at.topic());
            let newest =
                list(&folder).map_err(|error| Error::io(format_args!("use {folder:?}"), error))?;
            // Rows will be acked because of these files, whose writer may have died before its sync.
            self.sync(at)?;
            self.listings.insert(at.topic.clone(), Listing { taken_at: SystemTime::now(), newest });
        }
        Ok(self.listings[&at.topic].newest.get(&at.partition).copied())
    }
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

fn parse_name(name: &str) -> Option<(i32, i64)> {
    let (partition, start) = name.strip_suffix(".parquet")?.split_once('-')?;
    let (partition, start) = (partition.parse().ok()?, start.parse().ok()?);
    (name == format!("{partition}-{start:020}.parquet")).then_some((partition, start))
}

/// A topic's name can be too long to be part of a file's.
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
