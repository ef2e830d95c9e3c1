//! Reading on in one file as it grows.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::SystemTime;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::lines::{Lines, encoding_of};
use super::mark::{FINGERPRINT_BYTES, FileOffset, edges, read_at};
use crate::process::open_file_limit;

pub const MAX_LINE_BYTES: u64 = 64 << 20;
const READ_BYTES: u64 = 256 << 10;

/// Limits the files that the process holds open. Beyond the limit, a file is opened for each read.
/// The other descriptors are left for sockets.
static OPEN_FILES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((open_file_limit() / 4).min(4096) as usize));

/// The device and the inode.
pub type Identity = (u64, u64);

/// What is left to do after a read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Remaining {
    /// The file may have more lines.
    Lines,
    /// The file has no whole line left.
    Nothing,
    /// Nothing was read, as the file may have been rotated. The folder must be listed first.
    Scan,
}

#[derive(Default)]
pub struct Tail {
    /// `None` until its file is found.
    pub identity: Option<Identity>,
    pub mark: FileOffset,
    /// Set when a read finds that the file no longer has what was read before.
    pub is_overwritten: bool,
    /// The open file. It can be read to its end even if it is moved or deleted, and no other file
    /// can reuse its inode.
    held: Option<(File, SemaphorePermit<'static>)>,
    /// The file's size and modification time when it last had no whole line left, and whether that
    /// read was final.
    exhausted_at: Option<(u64, Option<SystemTime>, bool)>,
    /// How the file started at the previous read. While nothing is sent, the mark has no fingerprint
    /// to show a truncation. So the first lines are sent only once two reads have seen the same
    /// start, and the scan between them has found any earlier rotation.
    first_bytes: Vec<u8>,
}

pub fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

pub fn inode(metadata: &Metadata) -> i64 {
    metadata.ino().cast_signed()
}

impl Tail {
    pub fn new(mark: FileOffset) -> Self {
        Self { mark, ..Self::default() }
    }

    /// Makes the tail read this file from now on.
    pub fn bind(&mut self, found: &Metadata) {
        if self.identity != Some(identity(found)) {
            *self = Self { identity: Some(identity(found)), ..Self::new(self.mark.clone()) };
        }
        self.mark.inode = Some(inode(found));
        self.mark.has_more = found.len() > self.mark.position;
    }

    pub fn held(&self) -> Option<&File> {
        self.held.as_ref().map(|(file, _)| file)
    }

    /// Whether the held file is deleted, and `new` matches it up to its end and may continue from
    /// there. That is how rsync and editors append to a file.
    pub fn is_continued_in(&self, new: &File) -> io::Result<bool> {
        let Some(old) = self.held() else { return Ok(false) };
        let found = old.metadata()?;
        Ok(found.nlink() == 0
            && edges(old, found.len())? == edges(new, found.len())?
            && self.mark.fits(new)?)
    }

    pub fn may_have_lines(&self, now: &Metadata, is_final: bool) -> bool {
        self.exhausted_at.is_none_or(|(size, time, was_final)| {
            (size, time) != (now.len(), now.modified().ok()) || (is_final && !was_final)
        })
    }

    /// Takes lines. `open` is called unless the file is held. With `is_final`, the end of the file
    /// ends a line too.
    pub fn read(
        &mut self,
        open: impl FnOnce() -> io::Result<File>,
        is_final: bool,
        lines: &mut Lines,
    ) -> io::Result<Remaining> {
        let (file, permit) = match self.held.take() {
            Some((file, permit)) => (file, Some(permit)),
            None => (open()?, OPEN_FILES.try_acquire().ok()),
        };
        let metadata = file.metadata()?;
        // The file was replaced since the folder was listed.
        if Some(identity(&metadata)) != self.identity {
            return Ok(Remaining::Scan);
        }
        let outcome = self.read_from(&file, is_final, lines);
        if !self.is_overwritten {
            self.mark.has_more = metadata.len() > self.mark.position;
        }
        self.exhausted_at = matches!(outcome, Ok(Remaining::Nothing) | Err(_))
            .then(|| (metadata.len(), metadata.modified().ok(), is_final));
        self.held = permit.map(|permit| (file, permit));
        outcome
    }

    fn read_from(
        &mut self,
        file: &File,
        is_final: bool,
        lines: &mut Lines,
    ) -> io::Result<Remaining> {
        let mut length = READ_BYTES.min(128 * (lines.room() as u64).max(32));
        loop {
            let position = self.mark.position;
            let (bytes, (mut head, mut end)) =
                (read_at(file, position, length)?, edges(file, position)?);
            // Check the fingerprints after reading, so that the bytes cannot come from a file that
            // was rewritten in between.
            if !self.mark.fits(file)? {
                self.is_overwritten = true;
                return Ok(Remaining::Scan);
            }
            if position == 0 && self.mark.rotated_from.is_none() && self.has_new_start(&bytes) {
                return Ok(Remaining::Scan);
            }
            let (encoding, mark_length) = encoding_of(if position == 0 { &bytes } else { &head });
            let (skipped, is_at_end) =
                (if position == 0 { mark_length } else { 0 }, (bytes.len() as u64) < length);
            let taken = skipped + lines.take(&bytes[skipped..], encoding, is_final && is_at_end);
            if taken > skipped {
                let most = FINGERPRINT_BYTES as usize;
                head.extend(bytes[..taken].iter().take(most - head.len()));
                end.extend(&bytes[taken.saturating_sub(most)..taken]);
                end.drain(..end.len().saturating_sub(most));
                self.mark.move_to(position + taken as u64, &(head, end));
                self.first_bytes = Vec::new();
                let has_more = !is_at_end || lines.room() == 0;
                return Ok(if has_more { Remaining::Lines } else { Remaining::Nothing });
            }
            if is_at_end {
                return Ok(Remaining::Nothing);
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

    /// Remembers how the file starts, and returns whether the previous read saw something else.
    fn has_new_start(&mut self, bytes: &[u8]) -> bool {
        let is_known = !self.first_bytes.is_empty() && bytes.starts_with(&self.first_bytes);
        self.first_bytes = bytes[..bytes.len().min(FINGERPRINT_BYTES as usize)].into();
        !is_known && !bytes.is_empty()
    }
}
