//! Apache's FileStreamSource. Its offsets are Apache's, with more fields.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tokio::sync::{Mutex, mpsc};

use super::follower::{self, Files, Following};
use super::lines::Lines;
use super::tail::MAX_LINE_BYTES;
use crate::error::{Error, Result};
use crate::pipeline::{
    Config, Connector, Context, Fields, Setting, SettingType, SourceBatch, SourceTask,
};
use encoding_rs::UTF_8;

/// The process has a single stdin reader, because a blocking read cannot be cancelled.
static STDIN: LazyLock<Mutex<mpsc::Receiver<io::Result<Lines>>>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        read_stdin(&sender).unwrap_or_else(|error| _ = sender.blocking_send(Err(error)))
    });
    receiver.into()
});

/// Sends each line of one file, or of stdin, as Apache's connector of this name does. In a stream
/// file it is `type: file_stream`.
#[derive(Debug)]
pub struct FileStreamSourceConnector(Config);

pub enum Task {
    File(Following<OneFile>),
    Stdin { topic: String, keeps_bytes: bool, has_ended: bool },
}

pub struct OneFile(PathBuf);

impl Connector for FileStreamSourceConnector {
    type Task = Task;

    const CLASS: &'static str = "org.apache.kafka.connect.file.FileStreamSourceConnector";
    const VERSION: &'static str = crate::connectors::VERSION;

    fn settings() -> Vec<Setting> {
        let file = Setting::new("file", SettingType::Path, "The file to read. By default, stdin.");
        [file].into_iter().chain(follower::settings()).collect()
    }

    async fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self(config))
    }

    async fn plan(&mut self, _: usize) -> Result<Vec<Config>> {
        Ok(vec![self.0.clone()])
    }
}

impl SourceTask for Task {
    async fn start(config: Config, context: Context) -> Result<Self> {
        let Some(path) = config.get("file").map(PathBuf::from) else {
            return Ok(Self::Stdin {
                topic: config.parse("topic")?,
                keeps_bytes: context.keeps_bytes(),
                has_ended: false,
            });
        };
        if !path.exists() {
            tracing::warn!("its file does not exist yet");
        }
        Following::new(OneFile(path), &config, context).map(Self::File)
    }

    async fn poll(&mut self) -> Result<SourceBatch> {
        match self {
            Self::File(following) => following.next_batch().await,
            Self::Stdin { has_ended: true, .. } => std::future::pending().await,
            Self::Stdin { topic, keeps_bytes, has_ended } => {
                let Some(lines) = STDIN.lock().await.recv().await else {
                    *has_ended = true;
                    return Ok(SourceBatch::empty().caught_up());
                };
                let lines = lines.map_err(|error| {
                    Error::permanent(format_args!("cannot read stdin: {error}"))
                })?;
                Ok(SourceBatch::records(&*topic, lines.finish(*keeps_bytes)?))
            }
        }
    }

    fn check_offset(partition: &Fields, offset: &Fields) -> Result<(), String> {
        follower::check_offset::<OneFile>(partition, offset)
    }
}

impl Files for OneFile {
    const KEY: &'static str = "filename";
    const IS_FOLDER: bool = false;

    fn paths(&self) -> io::Result<Vec<PathBuf>> {
        let folder =
            self.0.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut paths = vec![self.0.clone()];
        match fs::read_dir(folder) {
            Ok(entries) => {
                for entry in entries {
                    paths.extend(
                        Some(self.0.with_file_name(entry?.file_name())).filter(|it| *it != self.0),
                    );
                }
            }
            // The folder cannot be listed, but the file may still be readable.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            Err(error) => return Err(error),
        }
        Ok(paths)
    }

    fn selects(&self, path: &Path) -> bool {
        path == self.0
    }

    fn only_path(&self) -> Option<&Path> {
        Some(&self.0)
    }
}

fn read_stdin(sender: &mpsc::Sender<io::Result<Lines>>) -> io::Result<()> {
    let (mut chunk, mut open) = (vec![0; 64 << 10], Vec::new());
    while open.len() as u64 <= MAX_LINE_BYTES {
        let count = io::stdin().read(&mut chunk)?;
        open.extend(&chunk[..count]);
        loop {
            let mut lines = Lines::new(usize::MAX);
            open.drain(..lines.take(&open, UTF_8, count == 0));
            if lines.is_empty() || sender.blocking_send(Ok(lines)).is_err() {
                break;
            }
        }
        if count == 0 {
            return Ok(());
        }
    }
    Err(io::Error::other(format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20)))
}
