//! Finding the rotated files that no tail has ever had, by their names and times.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::listing::{Listing, modified_at};
use super::names::{Form, have_one_pattern, is_compressed};
use super::{Files, Follower, Key};
use crate::connectors::file::source::mark::FileOffset;
use crate::connectors::file::source::tail::Tail;

/// Files get their times from a coarser clock, which is behind by up to this much.
const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

/// What is known of the last rotation of a file.
pub struct Rotation {
    /// The file's [`FileOffset::rotated_after`] before the rotation.
    after: Option<i64>,
    /// The path that the file's content moved to.
    pub moved_to: Option<PathBuf>,
    /// The time of its last write, if it is deleted and still open.
    pub departed_at: Option<i64>,
}

pub type Rotations = BTreeMap<PathBuf, Rotation>;

impl Rotation {
    pub fn after(after: Option<i64>) -> Self {
        Self { after, moved_to: None, departed_at: None }
    }
}

impl<F: Files> Follower<F> {
    /// A log may appear and be rotated before it is ever seen. So the folder has an offset too,
    /// with the time from which rotated files count.
    pub(super) fn start_watching(&mut self) {
        let Some(folder) = self.files.filtered_folder() else { return };
        let stored = self.context.offset(&F::partition(folder));
        self.watched_since = stored.and_then(|it| FileOffset::from_offset(&it).rotated_after);
        if self.watched_since.is_none() {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(FILE_CLOCK_LAG);
            self.watched_since = i64::try_from(now.as_micros()).ok();
            let mark = FileOffset { rotated_after: self.watched_since, ..FileOffset::default() };
            self.offsets.insert(Key::of(folder), Some(mark));
        }
    }

    /// Takes up the rotated files that were written and rotated between two looks at the folder.
    pub(super) fn add_unseen_rotations(
        &mut self,
        mut rotations: Rotations,
        listing: &Listing,
        is_first: bool,
    ) {
        for path in listing.rotated_logs() {
            if !rotations.contains_key(path)
                && let Some(rotation) = self.find_rotation(path, listing)
            {
                rotations.insert(path.clone(), rotation);
            }
        }
        for (original, Rotation { after, moved_to, departed_at }) in rotations {
            let moved_to = moved_to.filter(|to| *to != original);
            let after = after.or(moved_to.as_ref().map(|to| modified_at(&listing.files[to])));
            let mut compressed = Vec::new();
            for (path, found, form) in listing.rotations_of(&original) {
                let is_named_so = form == Form::Suffix
                    || moved_to.as_ref().is_some_and(|to| have_one_pattern(to, path));
                if !is_named_so
                    || after.is_none_or(|after| modified_at(found) <= after)
                    || self.tails.contains_key(path)
                {
                    continue;
                }
                if !is_compressed(path) {
                    if !self.is_backup(path, found, &original, listing) {
                        self.settle(&original, path.clone(), Tail::default(), listing);
                    }
                } else if departed_at.map_or(is_first, |at| modified_at(found) >= at) {
                    compressed.push(path);
                }
            }
            // The oldest is the file that is still open.
            compressed.pop_if(|_| departed_at.is_some());
            if moved_to.is_none() && !self.reported.contains(&original) {
                for path in compressed {
                    self.report(format_args!("{path:?} was rotated and compressed before it was read, so its lines are not sent"));
                }
            }
            self.await_file(original, after, listing);
        }
        self.reported.clear();
    }

    /// Notices a rotation that has displaced no tail.
    fn find_rotation(&mut self, path: &Path, listing: &Listing) -> Option<Rotation> {
        let own_time = listing.files.get(path).map(modified_at);
        let has_one_after = |after: i64, is_wanted: &dyn Fn(&Path, &Metadata) -> bool| {
            listing.rotations_of(path).into_iter().any(|(path, found, form)| {
                form == Form::Suffix && modified_at(found) > after && is_wanted(path, found)
            })
        };
        let Some(mark) = self.tails.get(path).map(|tail| tail.mark.clone()) else {
            // The file is new. Its rotated files that are selected are read like any other new
            // file.
            let is_rotated = own_time.is_some()
                && has_one_after(self.watched_since?, &|path, _| !self.files.selects(path))
                && self.owns(path, &FileOffset::default(), listing);
            return is_rotated.then(|| Rotation::after(self.watched_since));
        };
        let after = mark.rotated_after.filter(|_| mark.rotated_from.is_none())?;
        let mut rotation = Rotation::after(Some(after));
        if mark.position == 0 {
            // With nothing read, only the times can tell.
            let is_earlier =
                |_: &Path, found: &Metadata| own_time.is_none_or(|own| modified_at(found) <= own);
            return has_one_after(after, &is_earlier).then_some(rotation);
        }
        let copy = self.find_diverging_copy(path, &mark, listing)?;
        self.tails.remove(path);
        self.forget(path);
        self.settle(path, copy.clone(), Tail::new(mark), listing);
        rotation.moved_to = Some(copy);
        Some(rotation)
    }

    /// Keeps a tail at this path, whether or not a file exists there. The tail's `rotated_after`
    /// distinguishes the existing rotated files from later ones.
    pub(super) fn await_file(&mut self, path: PathBuf, after: Option<i64>, listing: &Listing) {
        let mut tail = self.tails.remove(&path).unwrap_or_default();
        let found = listing.files.get(&path);
        let times = listing.rotations_of(&path).into_iter().map(|(_, found, _)| modified_at(found));
        let own_time = found.map(|it| modified_at(it).saturating_sub(1));
        tail.mark.rotated_after = times.chain(own_time).chain(after).max().or(Some(0));
        if let Some(found) = found {
            tail.bind(found);
        }
        self.track(path, tail);
    }
}
