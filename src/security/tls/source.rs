//! Where certificates and keys come from: a file, a folder, or the setting's own text.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use super::pem;
use crate::config::{FromNode, Secret, read_bytes, read_text};

#[derive(Clone)]
pub enum Source {
    File(PathBuf),
    Inline(Secret),
}

impl Source {
    pub fn read(&self) -> Result<Vec<u8>, String> {
        match self {
            Self::Inline(text) => Ok(text.reveal().into()),
            // A folder of roots, as librdkafka allows. It may also hold other files.
            Self::File(path) if path.is_dir() => {
                let files: BTreeSet<_> = path
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|entry| entry.path())
                    .collect();
                let texts = files
                    .iter()
                    .filter(|file| file.is_file())
                    .filter_map(|file| read_text(file).ok());
                Ok(texts.filter(|text| text.contains(pem::BEGIN)).collect::<String>().into())
            }
            Self::File(path) => {
                read_bytes(path).map_err(|error| format!("cannot be read from {self:?}: {error}"))
            }
        }
    }
}

impl FromNode for Source {
    fn from_text(text: &str) -> Result<Self, String> {
        let secret = Secret::from_text(text)?;
        Ok(if text.contains(pem::BEGIN) { Self::Inline(secret) } else { Self::File(text.into()) })
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // A key that has lost its BEGIN line is taken for a path, and must not be shown. Base64
            // has no dots, so a path with an extension is safe.
            Self::File(path) if path.is_absolute() || path.extension().is_some() => path.fmt(f),
            Self::File(_) => f.write_str("that path (PEM text must have its -----BEGIN line)"),
            Self::Inline(text) => text.fmt(f),
        }
    }
}
