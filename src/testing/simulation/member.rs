//! One process: a consumer, and a reader that holds its acks.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::checker::{Checker, MemberId, RecordId, id_of};
use crate::cluster::Machine;
use crate::consumer::{
    Access, Call, Consumer, Notice, PollContext, Reader, Reply, Segment, Settings, StartPlan,
    Verdict,
};
use crate::wire::messages::OffsetCommitRequest;
use crate::wire::records::{Parsed, RecordSink, Room};

pub struct Member {
    pub id: MemberId,
    pub consumer: RefCell<Consumer>,
    reader: Reader,
    pub deliveries: Vec<Delivery>,
    /// For each partition, the offsets that were undone and not acked since, with a probe segment
    /// that becomes void when the ownership ends.
    owed: BTreeMap<i32, (Segment, BTreeSet<i64>)>,
    /// The partitions that the reader has been told it owns.
    announced: BTreeSet<i32>,
    pub wake_at: Option<Instant>,
    pub frozen_until: Instant,
    pub is_closing: bool,
    /// Whether an ack was dropped. That holds back the frontier, so this member must leave before
    /// the group can finish.
    pub has_dropped: bool,
    pub is_bounded: bool,
}

pub struct Delivery {
    segment: Segment,
    ids: Vec<RecordId>,
    pub is_open: bool,
}

impl Access for RefCell<Consumer> {
    fn with<T>(&self, act: impl FnOnce(&mut Consumer) -> T) -> T {
        act(&mut self.borrow_mut())
    }
}

impl Member {
    pub fn new(id: MemberId, settings: Settings, plan: StartPlan, now: Instant) -> Self {
        let (reader, is_bounded) = (Reader::new(&settings), settings.until.is_some());
        let consumer = RefCell::new(Consumer::new(Arc::new(settings), plan, now));
        let (deliveries, owed, announced) = Default::default();
        Self {
            id,
            consumer,
            reader,
            deliveries,
            owed,
            announced,
            wake_at: Some(now),
            frozen_until: now,
            is_closing: false,
            has_dropped: false,
            is_bounded,
        }
    }

    /// Hands the consumer a reply, if any, and polls it once. The log has no gaps, so a reply may
    /// move a position only by reporting data loss.
    pub fn poll(&mut self, reply: Option<Reply>, checker: &mut Checker, now: Instant) -> Vec<Call> {
        let consumer = self.consumer.get_mut();
        let (before, losses) = (consumer.statuses(), consumer.stats().data_losses);
        if let Some(reply) = reply {
            tracing::trace!("member {} gets {reply:?}", self.id);
            consumer.handle(reply, now);
        }
        for (before, after) in before.iter().zip(consumer.statuses()) {
            if let Some((_, to)) =
                before.position.zip(after.position).filter(|(from, to)| from != to)
            {
                assert!(
                    consumer.stats().data_losses > losses,
                    "{} has moved in silence",
                    after.partition
                );
                checker.went_back(self.id, after.partition.partition, to, now);
            }
        }
        let mut context = PollContext::new(now);
        consumer.poll(&mut context);
        self.wake_at = context.wake_at;
        context.calls
    }

    /// Takes all notices and one batch, and returns whether there were rows.
    pub fn read(&mut self, max_rows: usize, now: Instant) -> bool {
        if self.is_closing {
            return false;
        }
        while let Some(notice) = self.consumer.with(|consumer| consumer.take_notice(now)) {
            match notice {
                Notice::Assigned(all) => assert!(
                    all.iter().all(|at| self.announced.insert(at.partition)),
                    "assigned twice"
                ),
                // A partition can still be lost while it is being revoked.
                Notice::Lost(all) => {
                    all.iter().for_each(|at| _ = self.announced.remove(&at.partition))
                }
                Notice::Revoking(all) => {
                    assert!(
                        all.iter().all(|at| self.announced.remove(&at.partition)),
                        "taken away, but never assigned"
                    );
                }
                Notice::Error(error) => panic!("no fault here is worth an error, but: {error}"),
            }
        }
        let mut sink = Sink { max_rows, offsets: Vec::new(), ids: Vec::new() };
        for segment in self.reader.fill(&self.consumer, &mut sink, now) {
            assert!(
                self.announced.contains(&segment.partition.partition),
                "rows of a partition that is not assigned"
            );
            assert!(
                sink.offsets[segment.rows()].iter().copied().eq(segment.offsets()),
                "rows out of order"
            );
            self.deliveries.push(Delivery {
                ids: sink.ids[segment.rows()].into(),
                segment,
                is_open: true,
            });
        }
        !sink.ids.is_empty()
    }

    pub fn settle(&mut self, index: usize, verdict: Verdict, checker: &mut Checker, now: Instant) {
        let Delivery { segment, ids, is_open } = &mut self.deliveries[index];
        let partition = segment.partition.partition;
        self.owed.retain(|_, (probe, _)| !probe.is_void());
        match verdict {
            Verdict::Dropped if !*is_open => return,
            Verdict::Dropped => self.has_dropped = true,
            // The sink has the rows even if their ack is void.
            Verdict::Acked => checker.acked(ids.iter().copied()),
            Verdict::Undone => {}
        }
        if !segment.is_void() {
            // A probe at the lowest offset becomes void only after the ownership ends, or after a
            // seek.
            let mut probe = segment.clone();
            probe.offsets = i64::MIN..i64::MIN + 1;
            let (_, owed) = self.owed.entry(partition).or_insert((probe, BTreeSet::new()));
            match verdict {
                Verdict::Acked => owed.retain(|offset| !segment.offsets.contains(offset)),
                Verdict::Dropped => {}
                Verdict::Undone => {
                    owed.insert(segment.offsets.start);
                    checker.went_back(self.id, partition, segment.offsets.start, now);
                }
            }
        }
        *is_open = false;
        self.consumer.with(|consumer| consumer.settle(segment, verdict));
    }

    /// Checks that no commit passes an undone row. Retention may delete such a row before it is
    /// read again, so only rows still in the log count.
    pub fn check_against_undos(
        &self,
        request: &OffsetCommitRequest,
        mut log_start: impl FnMut(i32) -> i64,
    ) {
        for commit in request.topics.iter().flat_map(|topic| &topic.partitions) {
            let (partition, offset) = (commit.partition_index, commit.committed_offset);
            let owed = self.owed.get(&partition).filter(|(probe, _)| !probe.is_void());
            let first = owed.and_then(|(_, owed)| owed.range(log_start(partition)..).next());
            assert!(
                first.is_none_or(|first| offset <= *first),
                "commit {offset} of partition {partition} passes the undone row {first:?}"
            );
        }
    }
}

struct Sink {
    max_rows: usize,
    offsets: Vec<i64>,
    ids: Vec<RecordId>,
}

impl RecordSink for Sink {
    fn room(&self) -> Room {
        Room { rows: self.max_rows - self.offsets.len(), bytes: usize::MAX, keeps_tombstones: true }
    }

    fn push(&mut self, buffer: &bytes::Bytes, parsed: &Parsed) {
        for record in parsed.records() {
            self.offsets.push(record.offset);
            self.ids.extend(record.value.of(buffer).map(id_of));
        }
    }

    fn offsets(&self) -> &[i64] {
        &self.offsets
    }

    fn truncate(&mut self, rows: usize) {
        self.offsets.truncate(rows);
        self.ids.truncate(rows);
    }
}
