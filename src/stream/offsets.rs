//! Keeping the offsets of a stream's source connector in a file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;

use crate::error::Result;
use crate::runtime::{Fields, Host, Offset, OffsetFile, run_blocking};
use crate::sync::lock;

/// Each partition with its offset, keyed by the connector and the identity of the partition.
type Rows = BTreeMap<(String, String), (Fields, Fields)>;

/// The offsets are stored under the connector's class, so that renaming or reordering streams loses
/// none. Those of other connectors in the file are kept as they are.
pub struct FileOffsets {
    class: &'static str,
    file: Arc<tokio::sync::Mutex<OffsetFile>>,
    rows: Arc<Mutex<Rows>>,
}

impl FileOffsets {
    pub fn open(path: &Path, class: &'static str) -> Result<Self> {
        let (file, rows) = OffsetFile::open(path, "offset_file")?;
        let rows = rows.into_iter().map(|(connector, partition, offset)| {
            ((connector, partition.identity()), (partition, offset))
        });
        Ok(Self {
            class,
            file: Arc::new(file.into()),
            rows: Arc::new(Rows::from_iter(rows).into()),
        })
    }
}

impl Host for FileOffsets {
    fn offset(&self, partition: &Fields) -> Option<Fields> {
        let key = (self.class.into(), partition.identity());
        lock(&self.rows).get(&key).map(|(_, offset)| offset.clone())
    }

    fn offsets(&self) -> Vec<(Fields, Fields)> {
        let rows = lock(&self.rows);
        rows.iter().filter(|(key, _)| key.0 == self.class).map(|(_, row)| row.clone()).collect()
    }

    fn store_offsets<'a>(&'a self, offsets: &'a [Offset]) -> BoxFuture<'a, Result<()>> {
        let (class, offsets, rows) = (self.class, offsets.to_vec(), self.rows.clone());
        Box::pin(async move {
            // The lock goes along with the write, so that a cancelled call cannot undo a later one.
            let file = self.file.clone().lock_owned().await;
            run_blocking(move || {
                let mut next = lock(&rows).clone();
                for (partition, offset) in offsets {
                    let key = (class.into(), partition.identity());
                    match offset {
                        Some(offset) => next.insert(key, (partition, offset)),
                        None => next.remove(&key),
                    };
                }
                file.save(next.iter().map(|(key, row)| (key.0.as_str(), &row.0, &row.1)))?;
                *lock(&rows) = next;
                Ok(())
            })
            .await
        })
    }
}
