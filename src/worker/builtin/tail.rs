//! Reading on in one file as it grows.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::lines::{Encoding, Lines};

/// How many of a file's first bytes its fingerprint covers, once that many are read.
const HEAD_BYTES: u64 = 1024;
pub const MAX_LINE_BYTES: u64 = 64 << 20;
const READ_BYTES: u64 = 256 << 10;

/// Beyond this many in the process, a file is opened for each read.
static OPEN_FILES: Semaphore = Semaphore::const_new(512);

/// How far a file is read, and how to tell that it is still the same.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Mark {
    pub position: u64,
    /// `None` fits any file that is long enough.
    pub fingerprint: Option<String>,
}

/// The device and the inode.
pub type Identity = (u64, u64);

pub struct Tail {
    pub identity: Identity,
    pub mark: Mark,
    /// Set when it turns out not to be the file that was read before.
    pub has_started_over: bool,
    /// While it is open, it can be read to its end wherever it goes, and no other file gets its inode.
    held: Option<(File, SemaphorePermit<'static>)>,
    /// The size and the time at which it last had no whole line left.
    exhausted_at: Option<(u64, Option<SystemTime>)>,
}

pub fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

impl Tail {
    pub fn new(identity: Identity, mark: Mark) -> Self {
        Self { identity, mark, has_started_over: false, held: None, exhausted_at: None }
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// Whether it is deleted, and the file at `path` ends as it did and may go on from there. That is how
    /// rsync and editors add to a file.
    pub fn is_continued_at(&self, path: &Path) -> bool {
        let compare = |old: &File| {
            let (found, new) = (old.metadata()?, File::open(path)?);
            let (start, length) =
                (found.len().saturating_sub(HEAD_BYTES), found.len().min(HEAD_BYTES));
            io::Result::Ok(
                found.nlink() == 0 && read_at(old, start, length)? == read_at(&new, start, length)?,
            )
        };
        self.held.as_ref().is_some_and(|(old, _)| compare(old).unwrap_or(false))
    }

    pub fn may_have_lines(&self, now: &Metadata) -> bool {
        self.exhausted_at != Some((now.len(), now.modified().ok()))
    }

    /// Takes lines, and gives whether there may be more. `open` is called unless the file is held.
    pub fn read(
        &mut self,
        open: impl FnOnce() -> io::Result<File>,
        is_final: bool,
        lines: &mut Lines,
    ) -> io::Result<bool> {
        let (file, permit) = match self.held.take() {
            Some((file, permit)) => (file, Some(permit)),
            None => (open()?, OPEN_FILES.try_acquire().ok()),
        };
        let metadata = file.metadata()?;
        // It was replaced since the folder was listed.
        if identity(&metadata) != self.identity {
            return Ok(false);
        }
        let outcome = self.read_from(&file, is_final, lines);
        self.exhausted_at =
            (!matches!(outcome, Ok(true))).then(|| (metadata.len(), metadata.modified().ok()));
        self.held = permit.map(|permit| (file, permit));
        outcome
    }

    fn read_from(&mut self, file: &File, is_final: bool, lines: &mut Lines) -> io::Result<bool> {
        let mut length = READ_BYTES.min(128 * (lines.room() as u64).max(32));
        loop {
            let position = self.mark.position;
            let bytes = read_at(file, position, length)?;
            // After the bytes, so that they cannot be those of a file that was rewritten in between.
            let mut head = read_at(file, 0, HEAD_BYTES.min(position))?;
            if file.metadata()?.len() < position
                || self.mark.fingerprint.as_ref().is_some_and(|it| *it != fingerprint(&head))
            {
                (self.mark, self.has_started_over) = (Mark::default(), true);
                continue;
            }
            let (encoding, mark_length) = Encoding::of(if position == 0 { &bytes } else { &head });
            let (skipped, is_at_end) =
                (if position == 0 { mark_length } else { 0 }, (bytes.len() as u64) < length);
            let taken = skipped + lines.take(&bytes[skipped..], encoding, is_final && is_at_end);
            if taken > skipped {
                head.extend(bytes[..taken].iter().take(HEAD_BYTES as usize - head.len()));
                self.mark = Mark {
                    position: position + taken as u64,
                    fingerprint: Some(fingerprint(&head)),
                };
                return Ok(!is_at_end || lines.room() == 0);
            }
            if is_at_end {
                return Ok(false);
            }
            if length > MAX_LINE_BYTES {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    format!(
                        "the line at byte {position} is longer than {} MiB",
                        MAX_LINE_BYTES >> 20
                    ),
                ));
            }
            length = (4 * length).min(MAX_LINE_BYTES + 1);
        }
    }
}

fn read_at(mut file: &File, position: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(READ_BYTES) as usize);
    file.seek(SeekFrom::Start(position))?;
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}

fn fingerprint(head: &[u8]) -> String {
    Sha256::digest(head)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
