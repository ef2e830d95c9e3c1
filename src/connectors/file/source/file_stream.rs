//! Apache's FileStreamSource. Its offsets are Apache's, with more fields.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::follower::{self, Files, Following};
use super::stdin::Stdin;
use crate::error::{Error, Result};
use crate::folder::resolve;
use crate::pipeline::{
    Config, Connector, Context, Fields, Setting, SettingType, SourceBatch, SourceTask,
};

/// Sends each line of one file, or of stdin, as Apache's connector of this name does. In a stream
/// file it is `type: file_stream`.
#[derive(Debug)]
pub struct FileStreamSourceConnector(Config);

pub enum Task {
    File(Following<OneFile>),
    Stdin(Stdin),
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
            return Ok(Self::Stdin(Stdin::new(config.parse("topic")?, &context)));
        };
        if !path.exists() {
            // With an offset, the file was there before and may only have been rotated.
            if context.runs_to_end() && context.offset(&OneFile::partition(&path)).is_none() {
                return Err(Error::setting(
                    "file",
                    format_args!("is {path:?}, which does not exist"),
                ));
            }
            context.warn(format_args!("its file does not exist yet: {path:?}"));
        }
        Following::new(OneFile(path), &config, context).map(Self::File)
    }

    async fn poll(&mut self) -> Result<SourceBatch> {
        match self {
            Self::File(following) => following.next_batch().await,
            Self::Stdin(stdin) => stdin.poll().await,
        }
    }

    fn reads_file(config: &Config, path: &Path) -> bool {
        config.get("file").is_some_and(|file| resolve(file.as_ref()) == path)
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
