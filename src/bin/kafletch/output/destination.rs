//! The file or pipe that bytes go to, with no buffer in between.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use kafletch::cli_support::{has_lost_its_reader, own_file};

pub struct Destination {
    file: File,
    is_regular: bool,
    /// The size after the last whole write, if the file is our own.
    size: Option<u64>,
}

impl Destination {
    pub fn stdout() -> io::Result<Self> {
        Self::new(io::stdout().as_fd().try_clone_to_owned()?.into(), None)
    }

    /// Fails if another process is writing to the file.
    pub fn check_is_free(path: &Path) -> io::Result<()> {
        if path.is_file() {
            own_file(path, false)?;
        }
        Ok(())
    }

    /// With `commits`, an existing file may hold the only copy of committed rows, so it is moved
    /// aside instead of overwritten. No other writer can open the file until this is dropped.
    pub fn create(path: &Path, commits: bool) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|it| !it.is_file()) {
            return Self::new(File::create(path)?, None);
        }
        let mut file = own_file(path, true)?;
        while commits && file.metadata()?.len() > 0 {
            let old = fs::canonicalize(path)?;
            let aside = free_name_beside(&old);
            fs::rename(&old, &aside)?;
            tracing::warn!(
                "moved the earlier {path:?} to {aside:?}, as the group will not read its rows again"
            );
            file = own_file(path, true)?;
        }
        file.set_len(0)?;
        let destination = Self::new(file, Some(0))?;
        if commits {
            // The file's name must outlast a power cut too. Not every file system can do this.
            _ = fs::canonicalize(path)
                .and_then(|path| File::open(path.with_file_name(""))?.sync_all());
        }
        Ok(destination)
    }

    fn new(file: File, size: Option<u64>) -> io::Result<Self> {
        Ok(Self { is_regular: file.metadata()?.is_file(), file, size })
    }

    pub fn is_terminal(&self) -> bool {
        self.file.is_terminal()
    }

    /// Fails as a write would if nobody reads the pipe any more.
    pub fn check_reader(&self) -> io::Result<()> {
        if has_lost_its_reader(&self.file) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        Ok(())
    }

    pub fn can_sync(&self) -> bool {
        self.is_regular
    }

    /// A failure, as on a full disk, leaves our own file as it was: readable to its end.
    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let outcome = self.file.write_all(bytes);
        match (&outcome, &mut self.size) {
            (Ok(()), Some(size)) => *size += bytes.len() as u64,
            (Err(_), Some(size)) => _ = self.file.set_len(*size),
            (_, None) => {}
        }
        outcome
    }

    pub fn sync(&self) -> io::Result<()> {
        if self.is_regular { self.file.sync_data() } else { Ok(()) }
    }
}

/// `events.arrows` becomes `events.1.arrows`, or the next number that is free.
fn free_name_beside(path: &Path) -> PathBuf {
    let numbered = |number: u64| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!(".{number}"));
        if let Some(extension) = path.extension() {
            name.push(".");
            name.push(extension);
        }
        path.with_file_name(name)
    };
    (1..)
        .map(numbered)
        .find(|name| name.symlink_metadata().is_err())
        .expect("numbers do not run out")
}
