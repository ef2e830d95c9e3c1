//! The widest schema of a topic's files, which all tasks and runs share.
//!
//! DuckDB, pandas and Spark take a folder's schema from the first file in name order, and would cut
//! later values to its types. So an empty file that sorts first has the widest schema. Each new
//! schema file sorts before the previous one, and a name can be taken only once, so no writer's
//! columns are lost.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::basic::ConvertedType;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::reader::ChunkReader;
use parquet::file::statistics::Statistics;
use serde_json::Value;

use super::folder::{parse_name, remove};
use super::shape::StoredShape;
use crate::batch::{Extras, Layout, field_name};
use crate::error::{Error, Result};
use crate::format::{Cell, Store, ValueError, Widest};

const VERSION: &str = "1";
const VERSION_KEY: &str = "kafletch.schema_version";
const DIGITS_KEY: &str = "kafletch.digits";
/// The number of the first schema file. Later ones count down.
const FIRST: u32 = 999_999;

pub struct SharedSchema {
    folder: PathBuf,
    pub widest: Widest,
    /// Whether schema files are written. Columns of bytes and strings never change, and need none.
    has_files: bool,
    /// The number of the newest schema file, and what it says.
    stored: Option<(u32, Widest)>,
}

impl SharedSchema {
    /// Without a schema file, the widest schema is that of the files which are there.
    pub fn open(folder: PathBuf, layout: Layout, has_files: bool) -> Result<Self> {
        let names = fs::read_dir(&folder).and_then(|entries| {
            entries.map(|it| Ok(it?.file_name())).collect::<io::Result<Vec<_>>>()
        });
        let names = names.map_err(|error| Error::io(format_args!("use {folder:?}"), error))?;
        let mut names = Vec::from_iter(names.iter().filter_map(|it| it.to_str()));

        let mut shared =
            Self { folder, widest: Widest::new(Store::Folder), has_files, stored: None };
        if let Some(newest) = names.iter().filter_map(|it| number_of(it)).min() {
            shared.adopt(newest)?;
            return Ok(shared);
        }
        names.retain(|name| parse_name(name).is_some());
        names.sort_unstable();
        for path in names.iter().map(|name| shared.folder.join(name)) {
            let file = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                file => file.map_err(|error| Error::io(format_args!("read {path:?}"), error))?,
            };
            // No query engine can read such a file either, so its columns do not matter.
            match admit_file(&mut shared.widest, &file, layout) {
                Ok(true) if !has_files => break,
                Ok(_) => {}
                Err(error) => tracing::warn!("the columns of {path:?} cannot be read: {error}"),
            }
        }
        Ok(shared)
    }

    /// Takes in what other writers have added, and makes sure that a schema file has all columns.
    /// `temporary` is a free path on the same file system.
    pub fn share(&mut self, temporary: &Path) -> Result<()> {
        while self.has_files {
            let (next, is_stored) = match &self.stored {
                Some((number, stored)) => (
                    number
                        .checked_sub(1)
                        .ok_or_else(|| self.unusable(0, "is the last possible"))?,
                    stored.has_same_columns(&self.widest) && self.path(*number).exists(),
                ),
                None => (FIRST, false),
            };
            if self.path(next).exists() {
                self.adopt(next)?;
            } else if is_stored {
                break;
            } else {
                self.publish(next, temporary)?;
            }
        }
        Ok(())
    }

    /// Merges a schema file into the widest schema. The file's columns come first, so that all
    /// writers arrive at the same order.
    fn adopt(&mut self, number: u32) -> Result<()> {
        let path = self.path(number);
        let file =
            File::open(&path).map_err(|error| Error::io(format_args!("read {path:?}"), error))?;
        let stored = parse(&file).map_err(|why| self.unusable(number, &why))?;
        let mut widest = stored.clone();
        widest.absorb(&self.widest).map_err(unwritable)?;
        (self.widest, self.stored) = (widest, Some((number, stored)));
        Ok(())
    }

    /// Does nothing if another writer takes the name first, or removes the temporary file.
    fn publish(&mut self, number: u32, temporary: &Path) -> Result<()> {
        let path = self.path(number);
        let write = || {
            let file = File::create_new(temporary)?;
            let mut writer = ArrowWriter::try_new(&file, self.widest.schema(), None)?;
            let digits = Value::from_iter(self.widest.digits.clone()).to_string();
            for (key, value) in [(VERSION_KEY, VERSION.into()), (DIGITS_KEY, digits)] {
                writer.append_key_value_metadata(KeyValue::new(key.into(), value));
            }
            writer.close()?;
            file.sync_all()?;
            match fs::hard_link(temporary, &path).map_err(|error| (error.kind(), error)) {
                Ok(()) => File::open(&self.folder)?.sync_all().map(|()| true),
                Err((ErrorKind::AlreadyExists, _)) if path.exists() => Ok(false),
                Err((ErrorKind::NotFound, _)) if self.folder.exists() => Ok(false),
                Err((_, error)) => Err(error),
            }
        };
        let outcome = write();
        _ = remove(temporary);
        if outcome.map_err(|error| Error::io(format_args!("write to {path:?}"), error))? {
            self.stored = Some((number, self.widest.clone()));
        }
        Ok(())
    }

    fn path(&self, number: u32) -> PathBuf {
        self.folder.join(format!("+schema-{number:06}.parquet"))
    }

    fn unusable(&self, number: u32, why: &str) -> Error {
        let path = self.path(number);
        Error::Unwritable {
            cause: format!(
                "{path:?} {why}; without any `+schema` file, one is made anew from the others"
            ),
        }
    }
}

pub fn unwritable(error: ValueError) -> Error {
    Error::Unwritable { cause: format!("a row cannot be stored in Parquet: {error}") }
}

fn number_of(name: &str) -> Option<u32> {
    let digits = name.strip_prefix("+schema-")?.strip_suffix(".parquet")?;
    digits.parse().ok().filter(|number| format!("{number:06}") == digits)
}

/// An error continues a sentence that starts with the file's name.
pub fn parse(file: &impl ChunkReader) -> Result<Widest, String> {
    let metadata = ArrowReaderMetadata::load(file, Default::default())
        .map_err(|error| format!("is not readable: {error}"))?;
    let entries = metadata.metadata().file_metadata().key_value_metadata();
    let find = |key| entries?.iter().find(|entry| entry.key == key)?.value.as_deref();
    let foreign = || "was not written by kafletch, or has been rewritten since".to_owned();
    match find(VERSION_KEY).ok_or_else(foreign)? {
        VERSION => {}
        version => {
            return Err(format!("has format version {version:?}, which needs a newer kafletch"));
        }
    }
    let mut widest = Widest::new(Store::Folder);
    let digits = find(DIGITS_KEY).and_then(|text| serde_json::from_str(text).ok());
    widest.digits = digits.ok_or_else(foreign)?;
    widest.admit_stored(metadata.schema().clone()).map_err(|_| foreign())?;
    Ok(widest)
}

/// Adds a file's columns to `widest`. Returns false for a file of another layout, which older
/// folders may contain.
fn admit_file(widest: &mut Widest, file: &File, layout: Layout) -> io::Result<bool> {
    let metadata = ArrowReaderMetadata::load(file, Default::default())?;
    if StoredShape::infer(metadata.parquet_schema().root_schema()).layout() != layout {
        return Ok(false);
    }
    for column in metadata.metadata().row_groups().iter().flat_map(|group| group.columns()) {
        let (first, others) = column.column_path().parts().split_first().expect("it has a name");
        let start = match (layout, field_name(first)) {
            (Layout::Meta, Some(field)) => format!("value.{field}"),
            _ => Extras::of_column(first).map_or("", |it| it.part).into(),
        };
        if let Some(digits) = whole_digits(column).filter(|_| !start.is_empty()) {
            widest.note_digits(&others.iter().fold(start, |path, step| path + "." + step), digits);
        }
    }
    widest
        .admit_stored(metadata.schema().clone())
        .map_err(|error| io::Error::other(error.to_string()))?;
    Ok(true)
}

/// How many digits the numbers of a column have before the point, by its statistics.
fn whole_digits(column: &ColumnChunkMetaData) -> Option<u8> {
    let (descriptor, statistics) = (column.column_descr(), column.statistics()?);
    let is_decimal = descriptor.type_precision() > 0;
    let (least, most) = (statistics.min_bytes_opt()?, statistics.max_bytes_opt()?);
    match statistics {
        Statistics::FixedLenByteArray(_) if is_decimal => {
            let scale = descriptor.type_scale().try_into().ok()?;
            let whole = |bytes| Some(Cell::decimal_from_bytes(bytes, scale)?.count_digits()?.0);
            whole(least)?.max(whole(most)?).try_into().ok()
        }
        _ if is_decimal => (descriptor.type_precision() - descriptor.type_scale()).try_into().ok(),
        Statistics::Int32(_) => Some(10),
        Statistics::Int64(values) => {
            let (least, most) = (*values.min_opt()?, *values.max_opt()?);

            let is_unsigned = descriptor.converted_type() == ConvertedType::UINT_64;
            let largest = if is_unsigned {
                most as u64
            } else {
                least.unsigned_abs().max(most.unsigned_abs())
            };
            Some(Widest::digits_of_integers(largest))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::RecordBatch;
    use arrow_schema::{DataType, Field, Schema, TimeUnit};

    use super::*;

    const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/protocol-tests/stored/1");

    /// A folder with one stored file, under this name.
    fn open_with(stored: &str, name: &str, layout: Layout) -> (tempfile::TempDir, SharedSchema) {
        let dir = tempfile::TempDir::new().unwrap();
        fs::copy(format!("{STORED}/{stored}"), dir.path().join(name)).unwrap();

        let shared = SharedSchema::open(dir.path().into(), layout, true).unwrap();
        (dir, shared)
    }

    #[test]
    fn a_schema_file_of_version_1_is_read_and_needs_no_successor() {
        let (dir, mut shared) =
            open_with("schema.parquet", "+schema-999998.parquet", Layout::Records);
        assert_eq!(Vec::from_iter(shared.widest.digits.keys()), ["value.k", "value.p.x"]);
        shared.share(&dir.path().join("temporary")).unwrap();
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn two_writers_arrive_at_one_schema_with_the_columns_of_both() {
        let (dir, first) =
            open_with("json.parquet", "0-00000000000000000000.parquet", Layout::Records);

        let mut writers =
            [first, SharedSchema::open(dir.path().into(), Layout::Records, true).unwrap()];
        for (writer, name) in writers.iter_mut().zip(["a", "b"]) {
            let field =
                Field::new_struct("value", vec![Field::new(name, DataType::Boolean, true)], true);
            writer.widest.admit(&RecordBatch::new_empty(Schema::new(vec![field]).into())).unwrap();
        }
        for turn in [0, 1, 0, 1] {
            writers[turn].share(&dir.path().join("temporary")).unwrap();
        }
        let value = writers[0].widest.fields().find("value").unwrap().1.data_type().to_string();
        assert_eq!(value, r#"Struct("n": Int64, "a": Boolean, "b": Boolean)"#);
        assert!(writers[0].widest.has_same_columns(&writers[1].widest));
        assert_eq!(dir.path().read_dir().unwrap().count(), 3);
    }

    /// DuckDB would shift one of the two kinds by the local zone.
    #[test]
    fn a_folder_of_the_first_release_keeps_its_times_without_a_zone() {
        let (_dir, mut shared) =
            open_with("meta.parquet", "0-00000000000000000000.parquet", Layout::Meta);
        let before = shared.widest.schema();
        shared.widest.admit(&RecordBatch::new_empty(before)).unwrap();
        let (_, time) = shared.widest.fields().find("__meta_timestamp").unwrap();
        assert_eq!(*time.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, None));
    }
}
