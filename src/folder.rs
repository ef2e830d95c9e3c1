//! Creating folders durably.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Creates a folder and those above it, so that they outlast a power cut.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
