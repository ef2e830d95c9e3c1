//! Keeping a second writer away from a file that is in use.
//!
//! A file has either one writer that owns it, or any number that append whole lines. An owner keeps
//! the file's lock. Appenders take that lock for each write, so they show that they are there by a
//! shared lock on a hidden file beside it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// No appender holds the lock this long for one write, so a longer holder must be an owner.
const LONGEST_APPEND: Duration = Duration::from_secs(10);

/// Opens a regular file as its owner, and leaves its content alone. It is owned until it is closed.
pub fn own_file(path: &Path, creates: bool) -> io::Result<File> {
    loop {
        let file = File::options().write(true).create(creates).truncate(false).open(path)?;
        file.try_lock().map_err(in_use)?;
        if let Ok(marker) = File::options().write(true).open(marker_of(path)?) {
            marker.try_lock().map_err(in_use)?;
        }
        // If the file is no longer at `path`, its previous owner has moved it aside since it was
        // opened.
        if is_at(&file, path) {
            return Ok(file);
        }
    }
}

/// Announces an appender until the result is dropped. If the marker file may not be created in the
/// folder, the appender goes unannounced, and only its writes keep an owner away.
pub fn announce_appender(path: &Path) -> io::Result<Option<File>> {
    match File::options().read(true).append(true).create(true).open(marker_of(path)?) {
        Ok(marker) => marker.lock_shared().map(|()| Some(marker)),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
            ) =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Waits for the other appenders, but not for an owner.
pub fn lock_for_appending(file: &File) -> io::Result<()> {
    let started = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if started.elapsed() < LONGEST_APPEND => {
                std::thread::sleep(Duration::from_millis(1))
            }
            outcome => return outcome.map_err(in_use),
        }
    }
}

pub fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
    identity(file.metadata()) == identity(fs::metadata(path))
}

pub fn is_marker(path: &Path) -> bool {
    path.file_name()
        .and_then(|it| it.to_str())
        .is_some_and(|it| it.starts_with(".kafletch-") && it.ends_with(".lock"))
}

/// The name is made from a hash, as the file's own may be too long to add to.
fn marker_of(path: &Path) -> io::Result<PathBuf> {
    let path = fs::canonicalize(path)?;
    let hash = crc_fast::crc64_nvme(path.file_name().unwrap_or_default().as_encoded_bytes());
    Ok(path.with_file_name(format!(".kafletch-{hash:016x}.lock")))
}

fn in_use(error: TryLockError) -> io::Error {
    match error {
        TryLockError::WouldBlock => io::Error::new(
            ErrorKind::ResourceBusy,
            "another process is writing to it; stop that one, or choose another file",
        ),
        TryLockError::Error(error) => error,
    }
}
