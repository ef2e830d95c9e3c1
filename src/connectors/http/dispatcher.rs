//! Which records go out together, when they go again, and when they are acked. No I/O.
//!
//! Each partition has a queue, called a lane. At most one call carries a lane's records at a time,
//! so they arrive in order, while other lanes proceed in parallel. Under `auto_commit` there is no
//! such limit, and no retry.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::envelope::OVERHEAD;
use super::run::{Fault, FaultKind, Run};
use super::settings::TriggerSettings;
use super::sizing::CallSize;
use super::{Envelope, Failure};
use crate::cluster::{Machine, PollContext, WarningLimiter, doubled};
use crate::consumer::FAILURE_GRACE;
use crate::pipeline::{Metric, Readings};
use crate::{BadRecord, Error, FlowControl, Result, TopicPartition};

const CALLS: Metric = Metric::new("trigger_calls_total", "Calls of the trigger, counting retries.");
const FAILURES: Metric =
    Metric::new("trigger_failures_total", "Calls of the trigger that have failed.");
const RECORDS: Metric =
    Metric::new("trigger_records_total", "Records in the calls that have succeeded.");

/// How soon waiting records are released after a revocation, even if the task is blocked.
const SWEEP_INTERVAL: Duration = Duration::from_millis(200);
/// A partition with this share of the buffer is paused, so that it cannot starve the others.
const LANE_SHARE: usize = 8;
/// After this many failures that one record could cause, a call is split so that the others get
/// through.
const FAILURES_BEFORE_SPLITTING: u32 = 3;

pub struct Dispatcher {
    settings: Arc<TriggerSettings>,
    flow_control: Option<FlowControl>,
    lanes: HashMap<TopicPartition, Lane>,
    /// The lanes that have records, and no call.
    ready: VecDeque<TopicPartition>,
    /// The calls that wait for another try, keyed by when they are due and by their number.
    waiting: BTreeMap<(Instant, u64), CallRecords>,
    /// The calls that are out, with the time at which each was sent.
    in_flight: HashMap<u64, (CallRecords, Instant)>,
    call_size: CallSize,
    last_number: u64,
    weight: usize,
    /// The time before which the service has asked not to be called.
    held_until: Instant,
    next_sweep: Instant,
    lifecycle: Lifecycle,
    counters: Counters,
    warning_limiter: WarningLimiter,
    needs_poll: bool,
}

#[derive(Clone, Copy, Default)]
struct Counters {
    calls: u64,
    calls_failed: u64,
    records_delivered: u64,
}

enum Lifecycle {
    Open,
    /// Calls in flight run to completion, and all other unacked records are released.
    Ending(Result<()>),
    Closed,
}

#[derive(Default)]
struct Lane {
    runs: VecDeque<Run>,
    /// The sizes of the lane's next calls, in reverse order, while a refused call is retried in
    /// parts.
    cuts: Vec<usize>,
    /// The memory that its records take, including those in a call.
    weight: usize,
    is_busy: bool,
    is_paused: bool,
    /// When the lane's first record began to fail.
    failing_since: Option<Instant>,
}

/// The records of one call, or those that go to `on_error` together.
#[derive(Default)]
struct CallRecords {
    runs: Vec<Run>,
    failures: u32,
    refusals: u32,
}

pub enum Call {
    Send(u64, Envelope),
    Dispose(u64, Disposal),
}

pub struct Disposal {
    pub kind: FaultKind,
    pub records: Vec<BadRecord>,
}

pub enum Reply {
    Sent(u64, Result<(), Failure>),
    Disposed(u64, Result<()>),
}

impl Dispatcher {
    pub fn new(settings: Arc<TriggerSettings>, now: Instant) -> Self {
        let most = if settings.send_batch { settings.max_poll_records } else { 1 };
        Self {
            call_size: CallSize::new(most, settings.timeout),
            settings,
            flow_control: None,
            lanes: HashMap::new(),
            ready: VecDeque::new(),
            waiting: BTreeMap::new(),
            in_flight: HashMap::new(),
            last_number: 0,
            weight: 0,
            held_until: now,
            next_sweep: now,
            lifecycle: Lifecycle::Open,
            counters: Counters::default(),
            warning_limiter: WarningLimiter::default(),
            needs_poll: false,
        }
    }

    pub fn accept(&mut self, runs: Vec<Run>) {
        for mut run in runs.into_iter().filter(|_| matches!(self.lifecycle, Lifecycle::Open)) {
            self.flow_control = run.ack.as_ref().and_then(|guard| guard.get().flow_control());
            // A record that cannot be sent must stay uncommitted until `on_error` has handled it.
            if self.settings.auto_commit && run.items.iter().all(|item| item.fault.is_none()) {
                run.ack();
            }
            let (at, weight) = (run.partition.clone(), run.weight());
            let lane = self.lanes.entry(at.clone()).or_default();
            if lane.runs.is_empty() && !lane.is_busy {
                self.ready.push_back(at.clone());
            }
            lane.runs.push_back(run);
            lane.weight += weight;
            self.weight += weight;
            let is_greedy = lane.weight > self.settings.buffer_max_bytes / LANE_SHARE;
            if let Some(flow_control) =
                self.flow_control.as_ref().filter(|_| is_greedy && !self.settings.auto_commit)
            {
                lane.is_paused = true;
                flow_control.pause(&at);
            }
        }
        self.needs_poll = true;
    }

    /// Returns `None` while the dispatcher has no room for more records.
    pub fn room(&self) -> Option<Result<()>> {
        match &self.lifecycle {
            Lifecycle::Open if self.settings.auto_commit => self
                .lanes
                .values()
                .all(|lane| lane.runs.is_empty() && !lane.is_busy)
                .then_some(Ok(())),
            Lifecycle::Open => (self.weight < self.settings.buffer_max_bytes).then_some(Ok(())),
            Lifecycle::Ending(_) | Lifecycle::Closed => self.drained(),
        }
    }

    /// Returns `None` while the dispatcher still holds records.
    pub fn drained(&self) -> Option<Result<()>> {
        match &self.lifecycle {
            Lifecycle::Closed => Some(Err(Error::Closed)),
            _ if !self.lanes.is_empty() => None,
            Lifecycle::Ending(outcome) => Some(outcome.clone()),
            Lifecycle::Open => Some(Ok(())),
        }
    }

    pub fn end(&mut self, outcome: Result<()>) {
        match &mut self.lifecycle {
            Lifecycle::Open => self.lifecycle = Lifecycle::Ending(outcome),
            Lifecycle::Ending(first @ Ok(())) => *first = outcome,
            Lifecycle::Ending(Err(_)) | Lifecycle::Closed => {}
        }
        self.sweep();
    }

    /// Lets go of the waiting records that will be read again.
    pub fn sweep(&mut self) {
        let is_open = matches!(self.lifecycle, Lifecycle::Open);
        let is_spent = |run: &mut Run| run.is_stale() || (!is_open && run.ack.is_some());
        let mut spent = Vec::new();
        for lane in self.lanes.values_mut() {
            // Stale runs are at the front, unless an undo has voided just the end of the lane.
            if !is_open || lane.runs.front().is_some_and(Run::is_stale) {
                let mut runs = Vec::from(std::mem::take(&mut lane.runs));
                spent.extend(runs.extract_if(.., is_spent));
                (lane.runs, lane.cuts) = (runs.into(), Vec::new());
            }
        }
        self.ready.retain(|at| !self.lanes[at].runs.is_empty());
        spent.into_iter().for_each(|run| self.let_go(run));

        for (due, mut call_records) in std::mem::take(&mut self.waiting) {
            let spent = Vec::from_iter(call_records.runs.extract_if(.., is_spent));
            for run in spent {
                if call_records.runs.iter().all(|kept| kept.partition != run.partition) {
                    self.free(&run.partition);
                }
                self.let_go(run);
            }
            if !call_records.runs.is_empty() {
                self.waiting.insert(due, call_records);
            }
        }
        self.needs_poll = true;
    }

    /// A partition is stuck once its next record has been failing for a while.
    pub fn report(&self, readings: &mut Readings, now: Instant) {
        readings.add(CALLS, self.counters.calls);
        readings.add(FAILURES, self.counters.calls_failed);
        readings.add(RECORDS, self.counters.records_delivered);
        readings.add(Metric::OUTPUT_BUFFER_BYTES, self.weight as u64);
        for (partition, lane) in &self.lanes {
            if let Some(since) = lane.failing_since.filter(|since| now - *since >= FAILURE_GRACE) {
                readings.stuck(partition.clone(), since);
            }
        }
    }

    /// Takes records from the ready lanes in turn. A lane with a bad record, or one whose call is
    /// being split, gets a call to itself.
    fn next_call_records(&mut self) -> Option<CallRecords> {
        let mut room = (self.call_size.records(), self.settings.max_request_bytes - OVERHEAD);
        let mut call_records = CallRecords::default();
        while let Some(lane) = self.ready.front().and_then(|at| self.lanes.get_mut(at)) {
            let has_fault = lane.runs[0].fault().is_some();
            let goes_alone = has_fault || !lane.cuts.is_empty();
            if goes_alone && !call_records.runs.is_empty() {
                break;
            }
            room.0 = lane.cuts.pop().map_or(room.0, |cut| cut.min(room.0));
            let runs = lane.take(&mut room);
            if runs.is_empty() {
                break;
            }
            call_records.runs.extend(runs);
            // What follows a bad record must wait, as `on_error` may end the task there.
            lane.is_busy = !self.settings.auto_commit || has_fault;
            let at = self.ready.pop_front()?;
            let has_more = !lane.is_busy && !lane.runs.is_empty();
            if has_more {
                self.ready.push_back(at);
            }
            if goes_alone || has_more {
                break;
            }
        }
        (!call_records.runs.is_empty()).then_some(call_records)
    }

    fn launch(&mut self, mut call_records: CallRecords, context: &mut PollContext<Call>) {
        if call_records.runs.iter().any(Run::is_stale) {
            self.wait(call_records, context.now);
            return self.sweep();
        }
        self.last_number += 1;
        let (number, first) = (self.last_number, &call_records.runs[0]);
        if let Some(Fault { kind, .. }) = first.fault() {
            context.send(Call::Dispose(
                number,
                Disposal { kind: *kind, records: first.bad_records() },
            ));
        } else {
            let is_success =
                call_records.runs.iter().flat_map(|run| &run.items).all(|it| it.is_success);
            let envelope =
                Envelope::new(call_records.runs.iter().map(|run| &run.json[..]), is_success);
            context.send(Call::Send(number, envelope));
            self.counters.calls += 1;
            if self.settings.auto_commit {
                call_records.runs.iter_mut().for_each(Run::ack);
            }
        }
        self.in_flight.insert(number, (call_records, context.now));
    }

    fn handle_failure(
        &mut self,
        mut call_records: CallRecords,
        failure: &Failure,
        took: Duration,
        now: Instant,
    ) {
        self.counters.calls_failed += 1;
        let is_too_large =
            !failure.is_refusal && self.call_size.note_failure(call_records.count(), took);
        if self.settings.auto_commit {
            self.warning_limiter
                .mention(format_args!("{failure}; its records are not sent again"), now);
            return self.finish(call_records);
        }
        self.held_until = self.held_until.max(now + failure.retry_after);
        self.note_outcome(&call_records, Some(now));
        if is_too_large {
            let records = self.call_size.records();
            self.warning_limiter.mention(
                format_args!("{failure}; the next calls have at most {records} records"),
                now,
            );
            return self.put_back(call_records);
        }
        let may_be_one_record =
            failure.may_be_one_record && call_records.failures >= FAILURES_BEFORE_SPLITTING;
        if (failure.is_refusal || may_be_one_record) && call_records.count() > 1 {
            tracing::debug!("{failure}; looking for the record at fault");
            return self.cut(call_records);
        }
        call_records.refusals += u32::from(failure.is_refusal);
        let Run { partition, items, .. } = &mut call_records.runs[0];
        if self.settings.max_attempts.is_some_and(|most| call_records.refusals >= most) {
            let cause = format!("it is refused at attempt {}: {failure}", call_records.refusals);
            items[0].fault =
                Some(Fault { cause, kind: FaultKind::Undeliverable, part: None }.into());
            return self.wait(call_records, now);
        }
        let offset = items[0].offset;
        let advice = match self.settings.max_attempts {
            None if failure.is_refusal => {
                "; to pass that record, set `max_attempts` and `on_error`"
            }
            _ if failure.may_be_one_record && !failure.is_refusal => {
                "; if that record is at fault, add 500 to `refusal_statuses` and set `max_attempts` and `on_error`"
            }
            _ if took >= self.settings.timeout => {
                "; if the service needs longer for that record, raise `timeout_ms`"
            }
            _ => "",
        };
        self.warning_limiter
            .mention(format_args!("{failure}; {partition} waits at offset {offset}{advice}"), now);
        self.back_off(call_records, now);
    }

    /// Splits a refused call into one call for each partition, or into halves if it has just one
    /// partition.
    fn cut(&mut self, call_records: CallRecords) {
        let shares = call_records.shares();
        for (at, count) in &shares {
            let cuts = &mut self.lanes.entry(at.clone()).or_default().cuts;
            if shares.len() == 1 {
                cuts.extend([count.div_ceil(2), count / 2])
            } else {
                cuts.push(*count)
            }
        }
        self.put_back(call_records);
    }

    /// Returns a call's records to their lanes, to be sent in new calls.
    fn put_back(&mut self, call_records: CallRecords) {
        let shares = call_records.shares();
        for run in call_records.runs.into_iter().rev() {
            self.lanes.entry(run.partition.clone()).or_default().runs.push_front(run);
        }
        shares.iter().for_each(|(at, _)| self.free(at));
        if !matches!(self.lifecycle, Lifecycle::Open) {
            self.sweep();
        }
    }

    /// `failed_at` is `None` after a success.
    fn note_outcome(&mut self, call_records: &CallRecords, failed_at: Option<Instant>) {
        for run in &call_records.runs {
            if let Some(lane) = self.lanes.get_mut(&run.partition) {
                lane.failing_since = failed_at.map(|now| lane.failing_since.unwrap_or(now));
            }
        }
    }

    fn back_off(&mut self, mut call_records: CallRecords, now: Instant) {
        call_records.failures = call_records.failures.saturating_add(1);
        let pause = doubled(self.settings.backoff, call_records.failures);
        self.wait(call_records, now + pause);
        if !matches!(self.lifecycle, Lifecycle::Open) {
            self.sweep();
        }
    }

    fn wait(&mut self, call_records: CallRecords, due: Instant) {
        self.last_number += 1;
        self.waiting.insert((due, self.last_number), call_records);
    }

    fn finish(&mut self, call_records: CallRecords) {
        if !self.settings.auto_commit || call_records.runs[0].fault().is_some() {
            call_records.shares().iter().for_each(|(at, _)| self.free(at));
        }
        call_records.runs.into_iter().for_each(|run| self.let_go(run));
    }

    /// Lets a lane have its next call.
    fn free(&mut self, at: &TopicPartition) {
        let Some(lane) = self.lanes.get_mut(at) else { return };
        if std::mem::take(&mut lane.is_busy) && !lane.runs.is_empty() {
            self.ready.push_back(at.clone());
        }
    }

    /// Releases a run from the buffer. Unless the run is acked, its records are read again.
    fn let_go(&mut self, run: Run) {
        let Some(lane) = self.lanes.get_mut(&run.partition) else { return };
        let weight = run.weight();
        lane.weight -= weight;
        self.weight -= weight;
        if lane.is_paused && lane.weight <= self.settings.buffer_max_bytes / LANE_SHARE / 2 {
            lane.is_paused = false;
            if let Some(flow_control) = &self.flow_control {
                flow_control.resume(&run.partition);
            }
        }
        if lane.weight == 0 {
            self.lanes.remove(&run.partition);
        }
    }
}

impl Machine for Dispatcher {
    type Call = Call;
    type Reply = Reply;

    fn poll(&mut self, context: &mut PollContext<Call>) {
        while !self.lanes.is_empty() && context.reached(self.next_sweep) {
            self.next_sweep = context.now + SWEEP_INTERVAL;
            self.sweep();
        }
        while self.in_flight.len() < self.settings.max_in_flight && context.reached(self.held_until)
        {
            let due = self.waiting.first_entry().filter(|it| context.reached(it.key().0));
            match due.map(|it| it.remove()).or_else(|| self.next_call_records()) {
                Some(call_records) => self.launch(call_records, context),
                None => break,
            }
        }
    }

    fn handle(&mut self, reply: Reply, now: Instant) {
        let (Reply::Sent(number, _) | Reply::Disposed(number, _)) = reply;
        let Some((mut call_records, sent_at)) = self.in_flight.remove(&number) else { return };
        match reply {
            Reply::Sent(_, Err(failure)) => {
                return self.handle_failure(call_records, &failure, now - sent_at, now);
            }
            Reply::Disposed(_, Err(error)) if error.is_retriable() => {
                self.warning_limiter.warn(&error, now);
                self.note_outcome(&call_records, Some(now));
                return self.back_off(call_records, now);
            }
            Reply::Disposed(_, Err(error)) => {
                self.finish(call_records);
                return self.end(Err(error));
            }
            Reply::Sent(_, Ok(())) => {
                self.counters.records_delivered += call_records.count() as u64;
                self.call_size.note_success(call_records.count(), now - sent_at);
            }
            Reply::Disposed(_, Ok(())) => {}
        }
        self.note_outcome(&call_records, None);
        call_records.runs.iter_mut().for_each(Run::ack);
        self.finish(call_records);
    }

    fn take_needs_poll(&mut self) -> bool {
        std::mem::take(&mut self.needs_poll)
    }

    fn is_closed(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Closed)
    }

    fn abandon(&mut self, now: Instant) {
        let waiting = self.lanes.values().flat_map(|lane| &lane.runs);
        match waiting.filter(|run| run.ack.is_none()).map(|run| run.items.len()).sum() {
            0usize => {}
            count => tracing::warn!("{count} records that `auto_commit` has acked were never sent"),
        }
        let counters = self.counters;
        *self = Self {
            lifecycle: Lifecycle::Closed,
            counters,
            needs_poll: true,
            ..Self::new(self.settings.clone(), now)
        };
    }
}

impl Lane {
    /// Takes as many records as fit `room` (a count and bytes), or else consecutive records with
    /// the same kind of fault.
    fn take(&mut self, room: &mut (usize, usize)) -> Vec<Run> {
        let kind = self.runs[0].fault().map(|fault| fault.kind);
        let mut taken = Vec::new();
        while let Some(run) = self.runs.front_mut().filter(|_| kind.is_none() || taken.is_empty()) {
            let fitting = run.items.iter().take_while(|item| {
                let fits = item.fault.as_ref().map(|it| it.kind) == kind
                    && room.0 > 0
                    && room.1 >= item.size;
                if fits {
                    *room = (room.0 - 1, room.1 - item.size);
                }
                fits
            });
            match fitting.count() {
                0 => break,
                count if count == run.items.len() => taken.extend(self.runs.pop_front()),
                count => taken.push(run.split_off_front(count)),
            }
        }
        taken
    }
}

impl CallRecords {
    fn count(&self) -> usize {
        self.runs.iter().map(|run| run.items.len()).sum()
    }

    /// Returns the number of records that the call has from each partition.
    fn shares(&self) -> Vec<(TopicPartition, usize)> {
        let lanes = self.runs.chunk_by(|one, next| one.partition == next.partition);
        lanes
            .map(|runs| (runs[0].partition.clone(), runs.iter().map(|run| run.items.len()).sum()))
            .collect()
    }
}
