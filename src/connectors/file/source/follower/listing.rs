//! The files of a folder at one moment, and which of them are rotations of which.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Files;
use super::names::{Form, named_log, originals};
use crate::connectors::file::claim::is_marker;
use crate::connectors::file::source::tail::{Identity, identity, inode};
use crate::pipeline::Context;

/// How many times to look again while files are being renamed. A rotation takes only a moment.
pub const ATTEMPTS: usize = 8;

/// Which file is at the path of each rotation.
pub type RotatedFiles = HashMap<PathBuf, Identity>;

#[derive(Default)]
pub struct Listing {
    pub files: BTreeMap<PathBuf, Metadata>,
    /// The rotated files, keyed by the selected file that they are named after. That file need not
    /// exist.
    rotations: HashMap<PathBuf, Vec<(PathBuf, Form)>>,
    by_inode: HashMap<i64, PathBuf>,
    later: RefCell<LaterListings>,
}

/// The listings that [`Listing::find_moved`] has taken.
#[derive(Default)]
struct LaterListings {
    count: usize,
    /// The paths by inode in the last one.
    paths: HashMap<i64, PathBuf>,
}

impl Listing {
    /// Lists the selected files, their rotations, and any other files that are `wanted`.
    pub fn take<F: Files>(files: &F, wanted: impl Fn(&Path) -> bool) -> io::Result<Self> {
        let (mut listing, mut links) = (Self::default(), Vec::new());
        for path in files.paths()?.into_iter().filter(|path| !is_marker(path)) {
            let mut originals = originals(&path);
            originals.retain(|(original, _)| files.selects(original));
            let is_selected = files.selects(&path);
            if !is_selected && originals.is_empty() && !wanted(&path) {
                continue;
            }
            let is_link = path.is_symlink();
            match fs::metadata(&path) {
                Ok(found) if found.is_file() && is_link => links.push((path, found, originals)),
                Ok(found) if found.is_file() => listing.add(path, found, originals),
                Ok(_) if is_selected && !F::IS_FOLDER => {
                    return Err(io::Error::other("`file` is not a regular file"));
                }
                Ok(_) => {}
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        || !is_selected
                        || (is_link && F::IS_FOLDER) => {}
                // Treating the file as deleted would delete its offset.
                Err(error) => return Err(error),
            }
        }
        // A link such as `current` must not cause a file to be read twice.
        let selected = listing.files.iter().filter(|(path, _)| files.selects(path));
        let selected = HashSet::<_>::from_iter(selected.map(|(_, it)| identity(it)));
        for (path, found, originals) in links {
            if !selected.contains(&identity(&found)) {
                if let Some(target) = listing.by_inode.get(&inode(&found)).cloned() {
                    listing.files.remove(&target);
                }
                listing.add(path, found, originals);
            }
        }
        Ok(listing)
    }

    /// Lists the folder until two listings in a row agree on the rotated files, since a listing can
    /// miss a file that is renamed meanwhile. `last_seen` holds the result of the previous listing.
    pub fn take_steady<F: Files>(
        files: &F,
        wanted: impl Fn(&Path) -> bool,
        last_seen: &mut RotatedFiles,
    ) -> io::Result<Self> {
        for _ in 1..ATTEMPTS {
            let listing = Self::take(files, &wanted)?;
            // The files of a spool folder look rotated too, but they have no original.
            let logs = listing.rotations.iter().filter(|(log, _)| listing.files.contains_key(*log));
            let rotated = logs.flat_map(|(_, rotations)| rotations);
            let seen =
                RotatedFiles::from_iter(rotated.filter_map(|(path, _)| {
                    Some((path.clone(), identity(listing.files.get(path)?)))
                }));
            if seen == *last_seen {
                return Ok(listing);
            }
            *last_seen = seen;
        }
        Self::take(files, wanted)
    }

    /// Finds a listed file that is no longer at `tried`. The files share the later listings, as a
    /// clean-up may remove thousands at once.
    pub fn find_moved(
        &self,
        files: &impl Files,
        listed: &Metadata,
        tried: &Path,
    ) -> io::Result<Option<PathBuf>> {
        let mut later = self.later.borrow_mut();
        let is_outdated = later.paths.get(&inode(listed)).is_some_and(|path| path == tried);
        if later.count == 0 || is_outdated {
            if later.count == ATTEMPTS {
                return Ok(None);
            }
            later.paths = Self::take_steady(files, |_| true, &mut RotatedFiles::new())?.by_inode;
            later.count += 1;
        }
        Ok(later.paths.get(&inode(listed)).cloned())
    }

    fn add(&mut self, path: PathBuf, found: Metadata, originals: Vec<(PathBuf, Form)>) {
        for (original, form) in originals {
            self.rotations.entry(original).or_default().push((path.clone(), form));
        }
        self.by_inode.insert(inode(&found), path.clone());
        self.files.insert(path, found);
    }

    pub fn with_inode(&self, inode: Option<i64>) -> Option<(&PathBuf, &Metadata)> {
        self.files.get_key_value(self.by_inode.get(&inode?)?)
    }

    /// The files that have rotations, and need not exist themselves.
    pub fn rotated_logs(&self) -> impl Iterator<Item = &PathBuf> {
        self.rotations.keys()
    }

    /// Returns the rotated files of `original`, newest first.
    pub fn rotations_of(&self, original: &Path) -> Vec<(&PathBuf, &Metadata, Form)> {
        let named = self.rotations.get(original).into_iter().flatten();
        let mut found = Vec::from_iter(
            named.filter_map(|(path, form)| Some((path, self.files.get(path)?, *form))),
        );
        found.sort_by_key(|(_, found, _)| std::cmp::Reverse(modified_at(found)));
        found
    }

    /// The file that this one is named after, if that exists or has an offset.
    pub fn original_of<F: Files>(
        &self,
        path: &Path,
        files: &F,
        context: &Context,
    ) -> Option<(PathBuf, Form)> {
        originals(path).into_iter().find(|(original, _)| {
            files.selects(original)
                && (self.files.contains_key(original)
                    || context.offset(&F::partition(original)).is_some())
        })
    }

    /// Returns the base name that a file shares with all its rotations. That name decides which
    /// task owns them.
    pub fn head_of(&self, path: &Path, files: &impl Files, context: &Context) -> PathBuf {
        let mut head = path.to_owned();
        while let Some((original, _)) = self.original_of(&head, files, context) {
            head = original;
        }
        named_log(&head).unwrap_or(head)
    }
}

/// Returns the modification time in microseconds.
pub fn modified_at(metadata: &Metadata) -> i64 {
    metadata.mtime().saturating_mul(1_000_000).saturating_add(metadata.mtime_nsec() / 1000)
}
