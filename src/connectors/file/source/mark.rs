//! How far a file is read, and how to know that file again by its content.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use sha2::{Digest, Sha256};

use super::lines::{encoding_of, line_ends};
use crate::pipeline::Fields;
use encoding_rs::UTF_8;

/// How many bytes a fingerprint covers, once that many are read.
pub const FINGERPRINT_BYTES: u64 = 1024;
const LONGEST_STEP_BACK: u64 = 1 << 20;

/// A file's source offset. Offsets from Apache's connector have only the position, and older
/// kafletch offsets have little more.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct FileOffset {
    pub position: u64,
    /// The fingerprint of the file's first bytes.
    pub fingerprint: Option<String>,
    /// The fingerprint of the bytes just before the position. It is needed because many files start
    /// alike.
    pub end_fingerprint: Option<String>,
    /// The inode is only a hint: a copy has a different one, and a new file may reuse the inode of
    /// a deleted file.
    pub inode: Option<i64>,
    /// Whether the file had bytes beyond the position when it was last checked.
    pub has_more: bool,
    /// For a rotated file, the name under which it was written.
    pub rotated_from: Option<String>,
    /// For a file that is not itself rotated, a time in microseconds. Its rotated files that are
    /// newer than this have lines to send.
    pub rotated_after: Option<i64>,
}

impl FileOffset {
    pub fn from_offset(offset: &Fields) -> Self {
        let text = |name| offset.text(name).map(String::from);
        Self {
            position: offset.integer("position").and_then(|it| it.try_into().ok()).unwrap_or(0),
            fingerprint: text("fingerprint"),
            end_fingerprint: text("end_fingerprint"),
            inode: offset.integer("inode"),
            has_more: offset.flag("has_more").unwrap_or(false),
            rotated_from: text("rotated_from"),
            rotated_after: offset.integer("rotated_after"),
        }
    }

    pub fn to_offset(&self) -> Fields {
        let mut offset = Fields::new().with_integer("position", self.position as i64);
        for (name, text) in [
            ("fingerprint", &self.fingerprint),
            ("end_fingerprint", &self.end_fingerprint),
            ("rotated_from", &self.rotated_from),
        ] {
            if let Some(text) = text {
                offset = offset.with_text(name, text);
            }
        }
        for (name, number) in [("inode", self.inode), ("rotated_after", self.rotated_after)] {
            if let Some(number) = number {
                offset = offset.with_integer(name, number);
            }
        }
        if self.has_more { offset.with_flag("has_more", true) } else { offset }
    }

    /// Whether the file still has the content that was read. Without a fingerprint, this can only
    /// check that a line ends at the position.
    pub fn fits(&self, file: &File) -> io::Result<bool> {
        let (head, end) = edges(file, self.position)?;
        let Some(expected) = &self.fingerprint else {
            return Ok(self.position == 0 || (self.is_within(&end) && ends_a_line(&head, &end)));
        };
        Ok(self.is_within(&end)
            && *expected == fingerprint(&head)
            && self.end_fingerprint.as_ref().is_none_or(|it| *it == fingerprint(&end)))
    }

    /// `edges` are the first and the last bytes before the position.
    pub fn move_to(&mut self, position: u64, (head, end): &(Vec<u8>, Vec<u8>)) {
        self.position = position;
        self.fingerprint = (position > 0).then(|| fingerprint(head));
        self.end_fingerprint = (position > FINGERPRINT_BYTES).then(|| fingerprint(end));
    }

    /// Moves back to the start of the line that the position lies in. Apache's offsets count UTF-16
    /// units, so they lie too early in text that is not ASCII.
    pub fn move_to_line_start(&mut self, file: &File) -> io::Result<()> {
        let from = self.position.saturating_sub(LONGEST_STEP_BACK);
        let before = read_at(file, from, self.position - from)?;
        let start = match memchr::memrchr2(b'\n', b'\r', &before) {
            _ if encoding_of(&read_at(file, 0, 2)?).0 != UTF_8 => self.position,
            Some(end) => from + end as u64 + 1,
            None => 0,
        };
        self.move_to(start, &edges(file, start)?);
        Ok(())
    }

    fn is_within(&self, end: &[u8]) -> bool {
        end.len() as u64 == self.position.min(FINGERPRINT_BYTES)
    }
}

/// The first and the last bytes before `position`. They are cut short if the file is.
pub fn edges(file: &File, position: u64) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let length = position.min(FINGERPRINT_BYTES);
    Ok((read_at(file, 0, length)?, read_at(file, position - length, length)?))
}

fn ends_a_line(head: &[u8], end: &[u8]) -> bool {
    line_ends(encoding_of(head).0).iter().any(|it| end.ends_with(it))
}

pub fn read_at(mut file: &File, position: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(256 << 10) as usize);
    file.seek(SeekFrom::Start(position))?;
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn fingerprint(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
