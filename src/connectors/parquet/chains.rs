//! Which rows go into a partition's next file, and when that is published.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_record_batch;
use tokio::time::Instant;

use super::encoder::ROW_GROUP_BYTES;
use super::folder::Folder;
use super::footer::{Footer, LogId};
use super::part::Part;
use super::progress::Progress;
use super::schema::{SharedSchema, unwritable};
use super::settings::ParquetSettings;
use super::shape::{RowShape, StoredShape};
use crate::batch::contiguous_batch;
use crate::pipeline::{Flush, Frontiers, Gaps, StoredEnd};
use crate::{Ack, AckGuard, Error, PartitionLog, Position, Result, TopicPartition};

/// A temporary file that is untouched for this long beyond the roll interval has no writer.
const ORPHAN_AGE: Duration = Duration::from_secs(24 * 3600);
/// How often a partition's progress is stored while it brings no row.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

/// The chains of files of one task's partitions. Its methods block.
pub struct Chains {
    lake: SharedState,
    chains: HashMap<TopicPartition, Chain>,
}

/// What all chains share.
struct SharedState {
    settings: ParquetSettings,
    shape: RowShape,
    /// Whether the columns can change, so that a topic needs a schema file.
    has_changing_columns: bool,
    folder: Folder,
    /// The shared schema of each topic.
    schemas: HashMap<Arc<str>, SharedSchema>,
}

impl SharedState {
    fn schema(&mut self, of: &TopicPartition) -> Result<&mut SharedSchema> {
        Ok(match self.schemas.entry(of.topic().into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(SharedSchema::open(
                self.settings.path.join(of.topic()),
                self.shape.layout,
                self.has_changing_columns,
            )?),
        })
    }

    /// Updates the topic's schema file to cover the part's rows, and fixes the part's columns.
    fn settle_columns(&mut self, part: &mut Part, of: &TopicPartition) -> Result<()> {
        self.folder.check_presence()?;
        let temporary = self.folder.temporary_path(of);
        let schema = self.schema(of)?;
        schema.share(&temporary)?;
        part.columns.get_or_insert_with(|| schema.widest.clone());
        Ok(())
    }
}

struct Chain {
    of: PartitionLog,
    end: Option<Position>,
    /// The shape of the topic's existing files. It is kept until this chain has added a file.
    stored_shape: Option<StoredShape>,
    /// The position in its progress file, unless that file is outdated.
    progress: Option<Position>,
    progress_stored_at: Option<Instant>,
    part: Option<Part>,
    has_warned: bool,
}

impl Chains {
    pub fn open(settings: ParquetSettings, shape: RowShape, has_processors: bool) -> Result<Self> {
        let has_changing_columns = shape.is_decoded() || has_processors;
        let folder = Folder::open(&settings.path)?;
        Ok(Self {
            lake: SharedState {
                settings,
                shape,
                has_changing_columns,
                folder,
                schemas: HashMap::new(),
            },
            chains: HashMap::new(),
        })
    }

    /// A quarter of the budget is for the metadata of row groups, and the rest for waiting rows.
    fn keep_budget(&mut self) -> Result<()> {
        let budget = self.lake.settings.buffer_max_bytes;
        while let Some(chain) =
            fullest(&mut self.chains, |part| part.waiting_bytes, budget - budget / 4)
        {
            chain.write_row_group(&mut self.lake)?;
        }
        while let Some(chain) = fullest(&mut self.chains, Part::metadata_bytes, budget / 4) {
            chain.publish(&mut self.lake)?;
        }
        Ok(())
    }
}

/// Returns the chain that takes the most memory, if all chains together exceed the budget.
fn fullest(
    chains: &mut HashMap<TopicPartition, Chain>,
    size: fn(&Part) -> usize,
    budget: usize,
) -> Option<&mut Chain> {
    let size = |chain: &Chain| chain.part.as_ref().map_or(0, size);
    let is_over = chains.values().map(size).sum::<usize>() > budget;
    is_over.then(|| chains.values_mut().max_by_key(|chain| size(chain)))?
}

impl Chains {
    pub fn assign(&mut self, partitions: Vec<PartitionLog>) -> Result<Vec<StoredEnd>> {
        let lake = &mut self.lake;
        lake.folder.sweep(&partitions, lake.settings.roll_interval + ORPHAN_AGE)?;
        let assign = |of: PartitionLog| {
            let chain = Chain::open(of, lake)?;
            let gaps = match chain.lacks_progress_file() {
                _ if lake.settings.allows_gaps => Gaps::Allowed,
                true => Gaps::RefusedAfterCommit,
                false => Gaps::Refused,
            };
            let end = StoredEnd::new(chain.progress.or(chain.end)).with_gaps(gaps);
            self.chains.insert(chain.of.partition.clone(), chain);
            Ok(end)
        };
        partitions.into_iter().map(assign).collect()
    }

    pub fn note_frontiers(
        &mut self,
        Frontiers { positions, is_after_flush, .. }: Frontiers,
    ) -> Result<()> {
        self.lake.folder.check_presence()?;
        for (at, frontier) in positions {
            let Some(chain) = self.chains.get_mut(&at) else { continue };
            if is_after_flush
                || chain.progress_stored_at.is_none_or(|at| at.elapsed() >= PROGRESS_INTERVAL)
            {
                chain.store_progress(frontier, &self.lake)?;
            }
        }
        Ok(())
    }

    pub fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        let acks: Vec<_> = ack.split_by_partition().into_iter().map(AckGuard::new).collect();
        for guard in acks {
            let chain =
                guard.get().segments().first().and_then(|it| self.chains.get_mut(it.partition()));
            let unassigned =
                || Error::Unwritable { cause: "Parquet takes rows only from a Kafka input".into() };
            chain.ok_or_else(unassigned)?.write(&batch, guard, &mut self.lake)?;
        }
        self.keep_budget()
    }

    pub fn flush(&mut self, reason: Flush) -> Result<()> {
        let (now, interval) = (Instant::now(), self.lake.settings.roll_interval);
        for (at, chain) in &mut self.chains {
            let is_wanted = match &reason {
                Flush::All | Flush::Last => true,
                Flush::Due => {
                    chain.part.as_ref().is_some_and(|part| part.opened_at + interval <= now)
                }
                Flush::Partitions(partitions) => partitions.binary_search(at).is_ok(),
            };
            if is_wanted {
                chain.publish(&mut self.lake)?;
            }
        }
        Ok(())
    }

    pub fn due_at(&self) -> Option<Instant> {
        let parts = self.chains.values().filter_map(|chain| chain.part.as_ref());
        parts.map(|part| part.opened_at + self.lake.settings.roll_interval).min()
    }

    pub fn buffered_bytes(&self) -> usize {
        let parts = self.chains.values().filter_map(|chain| chain.part.as_ref());
        parts.map(|part| part.waiting_bytes + part.metadata_bytes()).sum()
    }
}

impl Chain {
    fn open(of: PartitionLog, lake: &mut SharedState) -> Result<Self> {
        let footer = lake.folder.last_footer(&of, lake.shape)?;
        let end = footer.as_ref().map(|it| it.end);
        let stored_shape = match footer {
            Some(footer) => Some(footer.shape),
            None => lake.folder.shape_of_others(&of.partition, lake.shape)?,
        };
        let holds =
            |it: &Progress| it.files_end == end.map(|end| end.offset) && it.log.check(&of).is_ok();
        let progress =
            lake.folder.read_progress(&of.partition)?.filter(holds).map(|it| it.position);
        Ok(Self {
            of,
            end,
            stored_shape,
            progress,
            progress_stored_at: None,
            part: None,
            has_warned: false,
        })
    }

    /// Whether the chain's newest file is from a version that stored no progress, and no progress
    /// was stored since.
    fn lacks_progress_file(&self) -> bool {
        self.end.is_some()
            && self.progress.is_none()
            && matches!(self.stored_shape, Some(StoredShape::Inferred { .. }))
    }

    /// With no open part, every row before the frontier is in the files.
    fn store_progress(&mut self, frontier: Position, lake: &SharedState) -> Result<()> {
        let files_end = self.end.map(|end| end.offset);
        let known = self.progress.map(|it| it.offset).or(files_end);
        let is_news = Some(frontier.offset) != known || self.lacks_progress_file();
        if self.part.is_none() && is_news && Some(frontier.offset) >= files_end {
            let progress = Progress { log: LogId::of(&self.of), files_end, position: frontier };
            lake.folder.write_progress(&self.of.partition, &progress)?;
            (self.progress, self.progress_stored_at) = (Some(frontier), Some(Instant::now()));
        }
        Ok(())
    }

    /// `guard` has one segment.
    fn write(
        &mut self,
        batch: &RecordBatch,
        guard: AckGuard,
        lake: &mut SharedState,
    ) -> Result<()> {
        let segment = guard.get().segments()[0].clone();
        self.part.take_if(|part| part.is_void());
        let Some(first_new) = self.skip_stored(guard.get())? else { return Ok(()) };
        if first_new == segment.rows().end {
            guard.ack();
            return Ok(());
        }
        let indices = UInt32Array::from_iter_values(first_new as u32..segment.rows().end as u32);
        let rows = contiguous_batch(&take_record_batch(batch, &indices)?)?;
        if let Some(Err(why)) = self.stored_shape.map(|it| it.check_columns(rows.schema_ref())) {
            let cause = format!(
                "the files in {:?} {why}",
                lake.settings.path.join(self.of.partition.topic())
            );
            return Err(Error::ChainBroken { partition: self.of.partition.clone(), cause });
        }
        let widest = &mut lake.schema(&self.of.partition)?.widest;
        widest.admit(&rows).map_err(unwritable)?;
        let settled = self.part.as_ref().and_then(|part| part.columns.as_ref());
        if settled.is_some_and(|columns| columns.fields() != widest.fields()) {
            self.publish(lake)?;
        }
        let Some(end) = guard.get().position_after(segment.rows().end - 1) else { return Ok(()) };
        let new =
            || Part::new(lake.folder.temporary_path(&self.of.partition), segment.clone(), end);
        let part = self.part.get_or_insert_with(new);
        (part.last, part.end) = (segment, end);
        part.push(rows);
        match part.first {
            Some(_) => guard.ack(),
            None => part.first = Some(guard),
        }

        let roll_bytes = lake.settings.roll_bytes;
        let room = roll_bytes.saturating_sub(part.written_bytes()).max(roll_bytes / 8);
        if part.waiting_bytes >= room.min(ROW_GROUP_BYTES) {
            self.write_row_group(lake)?;
        }
        Ok(())
    }

    /// Gives the first row that the files and the part lack. `None` if the rows are void.
    fn skip_stored(&mut self, ack: &Ack) -> Result<Option<usize>> {
        let (at, first) = (&self.of.partition, ack.segments()[0].rows().start);
        let stored = self.end.map_or(Ok(0), |end| count_before(end, ack));
        let stored = stored.map_err(|cause| Error::ChainBroken { partition: at.clone(), cause })?;
        if let Some(end) = self.end
            && stored > 0
            && !std::mem::replace(&mut self.has_warned, true)
        {
            tracing::warn!(
                "the files hold {at} up to offset {}, so rows before it are left out",
                end.offset
            );
        }
        let known = self.part.as_ref().map_or(Ok(stored), |part| count_before(part.end, ack));
        if known.is_err() {
            self.part = None;
        }
        Ok(known.ok().map(|count| first + count))
    }

    fn write_row_group(&mut self, lake: &mut SharedState) -> Result<()> {
        let Some(part) = &mut self.part else { return Ok(()) };
        lake.settle_columns(part, &self.of.partition)?;
        if !is_still_there(part.write_row_group(&lake.settings), part, lake)? {
            return self.reopen_after_collision(lake);
        }
        if part.written_bytes() >= lake.settings.roll_bytes { self.publish(lake) } else { Ok(()) }
    }

    fn publish(&mut self, lake: &mut SharedState) -> Result<()> {
        self.part.take_if(|part| part.is_void());
        let Some(part) = &mut self.part else { return Ok(()) };
        lake.settle_columns(part, &self.of.partition)?;
        let start = self.end.map_or(0, |end| end.offset);
        let finished = part.finish(&lake.settings, &Footer::new(&self.of, part.end, lake.shape));
        if !(is_still_there(finished, part, lake)?
            && lake.folder.publish(&part.path, &self.of.partition, start)?)
        {
            return self.reopen_after_collision(lake);
        }
        self.end = Some(part.end);
        if let Some(guard) = part.first.take() {
            guard.ack();
        }
        (self.part, self.stored_shape, self.progress_stored_at) = (None, None, None);
        // Remove the old progress file. It would be valid again if the new file were removed, but
        // Kafka may have deleted its offsets by then.
        match self.progress.take() {
            Some(_) => lake.folder.remove_progress(&self.of.partition),
            None => Ok(()),
        }
    }

    /// Drops the part and reopens the chain. The part's rows are read again, and those that the
    /// other writer's files lack are kept.
    fn reopen_after_collision(&mut self, lake: &mut SharedState) -> Result<()> {
        self.part = None;
        lake.folder.forget_listings();
        *self = Self::open(self.of.clone(), lake)?;
        tracing::warn!(
            "the next file of {} collides with another writer's, and is dropped",
            self.of.partition
        );
        Ok(())
    }
}

/// How many of the ack's rows lie before `end`. Fails if `end` is not from the same log.
fn count_before(end: Position, ack: &Ack) -> Result<usize, String> {
    let rows = ack.segments()[0].rows();
    let offsets = &ack.offsets()[rows.clone()];
    let count = offsets.partition_point(|offset| *offset < end.offset);
    let Some(offset) = offsets[..count].last() else { return Ok(0) };
    let epoch = ack.position_after(rows.start + count - 1).map_or(-1, |it| it.epoch);
    // Leader epochs never decrease along a log, so no earlier row can have a higher epoch than the
    // last stored row.
    let is_last = offset + 1 == end.offset;
    if epoch.min(end.epoch) >= 0 && (epoch > end.epoch || (is_last && epoch < end.epoch)) {
        return Err(format!(
            "the log has diverged: offset {offset} now has leader epoch {epoch}, but the files \
             end at offset {} with epoch {}",
            end.offset, end.epoch
        ));
    }
    Ok(count)
}

/// Returns false if the part's temporary file is gone, as a partition's new owner removes the files
/// of the previous owner.
fn is_still_there(written: io::Result<()>, part: &Part, lake: &SharedState) -> Result<bool> {
    match written {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            lake.folder.check_presence().map(|()| false)
        }
        Err(error) => Err(Error::io(format_args!("write to {:?}", part.path), error)),
    }
}
