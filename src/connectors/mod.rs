//! The sources and sinks that are built in.

mod claim;
mod kafka;
mod lines;
pub mod parquet;
pub mod trigger;

#[cfg(feature = "cli")]
pub use self::{claim::own_file, lines::has_lost_its_reader};
#[cfg(feature = "worker")]
pub use claim::is_marker;
pub use kafka::{KafkaSink, KafkaSource, probe};
pub use lines::{LineSettings, LineSink};

/// Creates a folder and those above it, so that they outlast a power cut.
pub fn create_folder(path: &std::path::Path) -> std::io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    std::fs::create_dir_all(&path)?;
    path.ancestors()
        .skip(1)
        .take(missing)
        .try_for_each(|parent| std::fs::File::open(parent)?.sync_all())
}
