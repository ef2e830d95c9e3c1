//! Decompressing a chunk's next record batches on other threads.
//!
//! The reader still takes the batches in order. It decompresses a batch itself if no helper thread
//! has started on it or a helper has failed, so errors and limits are the same as without helpers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::pool::decode_pool;
use crate::sync::lock;
use crate::wire::records::{BatchHeader, Decompressed, Decompressor, RecordError};

/// Less than this is not worth waking a thread for.
const LEAST_BYTES: usize = 32 << 10;
const MOST_BATCHES: usize = 256;

/// A handle on the decompression of one chunk. The helper threads stop when it is dropped.
pub struct Ahead(Arc<Work>);

struct Work {
    chunk: Bytes,
    slots: Vec<Slot>,
    /// The first slot that nobody has begun.
    next: AtomicUsize,
    /// The most that each thread may decompress ahead.
    share: usize,
    checks_crcs: bool,
}

struct Slot {
    at: usize,
    header: BatchHeader,
    /// The decompressed batch and the time that it took. The lock is held during decompression.
    outcome: Mutex<Option<(Decompressed, Duration)>>,
}

/// What the reader lends to the work of decompressing ahead.
pub struct AheadResources<'a> {
    pub decompressor: &'a Decompressor,
    pub helpers: usize,
    pub budget: usize,
    pub checks_crcs: bool,
}

impl Ahead {
    /// Starts decompressing the batches from byte `at`, if they are large enough to be worth it.
    pub fn start(chunk: &Bytes, mut at: usize, resources: AheadResources<'_>) -> Option<Self> {
        let (start, mut slots) = (at, Vec::new());
        while let Some(header) =
            BatchHeader::parse(&chunk[at..]).ok().flatten().filter(|_| slots.len() < MOST_BATCHES)
        {
            slots.push(Slot { at, header, outcome: Mutex::default() });
            at += header.size;
        }
        if at - start < LEAST_BYTES {
            return None;
        }
        let pool = decode_pool()?;
        let (share, checks_crcs) =
            (resources.budget / (resources.helpers + 1), resources.checks_crcs);
        let work =
            Arc::new(Work { chunk: chunk.clone(), slots, next: 0.into(), share, checks_crcs });
        for _ in 0..resources.helpers.min(work.slots.len()) {
            let (work, mut decompressor) =
                (Arc::downgrade(&work), resources.decompressor.sibling());
            pool.spawn(move || {
                let mut room = share;
                while work.upgrade().is_some_and(|work| work.step(&mut decompressor, &mut room)) {}
            });
        }
        Some(Self(work))
    }

    /// Whether all helpers have stopped without reaching the batch at `at`.
    pub fn is_spent(&self, at: usize) -> bool {
        let begun = &self.0.slots[..self.0.next.load(Ordering::Relaxed).min(self.0.slots.len())];
        let has_helpers = Arc::weak_count(&self.0) > 0;
        begun.last().is_none_or(|last| last.at < at) && !has_helpers
    }

    /// Takes the decompressed batch at `at`, or returns `None` if the reader must decompress it
    /// itself. While a helper is working on that batch, the reader decompresses later ones.
    pub fn take(
        &self,
        at: usize,
        limit: usize,
        decompressor: &mut Decompressor,
    ) -> Option<Result<(Decompressed, Duration), RecordError>> {
        let index = self.0.slots.binary_search_by_key(&at, |slot| slot.at).ok()?;
        self.0.next.fetch_max(index + 1, Ordering::Relaxed);
        let (slot, mut room) =
            (&self.0.slots[index], self.0.share.saturating_sub(self.0.waiting_bytes(index)));
        while slot.outcome.try_lock().is_err() && self.0.step(decompressor, &mut room) {}
        let outcome = &mut *lock(&slot.outcome);
        match outcome.as_ref()?.0.bytes.len() <= limit {
            true => outcome.take().map(Ok),
            false => Some(Err(RecordError::TooLarge { limit })),
        }
    }
}

impl Work {
    /// Decompresses the next slot, and returns whether to continue.
    fn step(&self, decompressor: &mut Decompressor, room: &mut usize) -> bool {
        let Some(slot) = self.slots.get(self.next.fetch_add(1, Ordering::Relaxed)) else {
            return false;
        };
        let (mut outcome, started) = (lock(&slot.outcome), Instant::now());
        let Ok(Some(codec)) = slot.header.codec() else { return true };
        let batch = &self.chunk[slot.at..][..slot.header.size];
        if self.checks_crcs && slot.header.check_crc(batch).is_err() {
            return false;
        }
        let Ok(done) = decompressor.decompress(codec, &batch[BatchHeader::SIZE..], *room) else {
            return false;
        };
        *room = room.saturating_sub(done.weight);
        let has_room = *room > done.weight;
        *outcome = Some((done, started.elapsed()));
        has_room
    }

    /// Returns the decompressed bytes that are waiting in the slots from `from` on.
    fn waiting_bytes(&self, from: usize) -> usize {
        let weight = |slot: &Slot| Some(slot.outcome.try_lock().ok()?.as_ref()?.0.weight);
        self.slots[from..].iter().filter_map(weight).sum()
    }
}
