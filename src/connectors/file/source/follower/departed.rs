//! Files that were deleted or moved away, and are still read, as their writers may not have
//! noticed.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::connectors::file::source::lines::Lines;
use crate::connectors::file::source::mark::FileOffset;
use crate::connectors::file::source::tail::{Remaining, Tail};
use crate::pipeline::Context;
use crate::sync::lock;

/// How long a file that is no longer written to must have had no new line for it to count as
/// complete.
pub const GRACE: Duration = Duration::from_secs(5);
const ORPHAN_LIFE: Duration = Duration::from_secs(60);

/// The open files of tasks that have ended, with their connectors and the time. No path leads to
/// them, so the next task in this process takes them from here.
static ORPHANS: Mutex<Vec<(String, Tail, Instant)>> = Mutex::new(Vec::new());

pub struct Departed {
    /// The path that the file had before it was deleted or moved.
    pub path: PathBuf,
    pub tail: Tail,
    pub active_at: Instant,
}

impl Departed {
    /// Reads lines, and returns whether to keep following the file. After the grace period, an
    /// unfinished last line is sent too.
    pub fn read(&mut self, now: Instant, lines: &mut Lines) -> io::Result<bool> {
        let mut is_final = false;
        while lines.room() > 0 {
            let before = self.tail.mark.position;
            let remaining =
                self.tail.read(|| Err(io::ErrorKind::NotFound.into()), is_final, lines)?;
            if self.tail.mark.position != before && !is_final {
                self.active_at = now;
            }
            match remaining {
                Remaining::Lines => {}
                // No rotation can touch the file any more, so it is read again without a scan. If it
                // was overwritten, that would never succeed.
                Remaining::Scan if !self.tail.is_overwritten => {}
                _ if is_final => return Ok(false),
                _ if now >= self.active_at + GRACE => is_final = true,
                _ => break,
            }
        }
        Ok(true)
    }
}

pub fn leave_orphan(context: &Context, tail: Tail) {
    lock(&ORPHANS).push((context.connector().into(), tail, Instant::now()));
}

/// Takes the orphaned file that `mark` belongs to, and rewinds it to `mark`. The previous task may
/// have read further, but those lines may not have reached Kafka.
pub fn take_orphan(context: &Context, mark: &FileOffset) -> Option<Tail> {
    let is_wanted = |(connector, tail, _): &mut (String, Tail, Instant)| {
        connector == context.connector()
            && tail.mark.inode == mark.inode
            && tail.held().is_some_and(|file| mark.fits(file).unwrap_or(false))
    };
    let (_, mut tail, _) = lock(&ORPHANS).extract_if(.., is_wanted).next()?;
    tail.mark = mark.clone();
    Some(tail)
}

/// Closes the orphans that no task has taken in time. Their offsets are still stored, so a task
/// that looks for them reports that they are gone.
pub fn close_old_orphans() {
    lock(&ORPHANS).retain(|(.., since)| since.elapsed() < ORPHAN_LIFE);
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn an_overwritten_file_yields_nothing_and_is_read_to_its_end_once_it_is_restored() {
        let (file, now) = (tempfile::NamedTempFile::new().unwrap(), Instant::now());
        let (path, mut tail, mut lines) = (file.path(), Tail::default(), Lines::new(10));
        fs::write(path, "first\n").unwrap();
        tail.bind(&path.metadata().unwrap());
        while tail.read(|| File::open(path), false, &mut lines).unwrap() != Remaining::Nothing {}
        let mut departed = Departed { path: path.into(), tail, active_at: now };

        fs::write(path, "other\n").unwrap();
        assert!(departed.read(now, &mut lines).unwrap());
        assert_eq!(lines.room(), 9);

        // Each of these lines takes a read of its own.
        fs::write(path, format!("first\n{}", format!("{}\n", "x".repeat(3000)).repeat(3))).unwrap();
        assert!(departed.read(now, &mut lines).unwrap());
        assert_eq!(lines.room(), 6);
    }
}
