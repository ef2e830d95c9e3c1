//! The interface between a state machine and the task that drives it.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::sync::lock;

/// A state machine that does no I/O. It takes replies and the time, and gives calls to make and a
/// deadline.
pub trait Machine: Send + 'static {
    /// One attempt at a request. Each gets exactly one reply.
    type Call: Send;
    type Reply: Send;

    /// Decides what to do now. Call it after each reply, whenever `take_needs_poll` gives true, and
    /// at `PollContext::wake_at`.
    fn poll(&mut self, context: &mut PollContext<Self::Call>);

    fn handle(&mut self, reply: Self::Reply, now: Instant);

    /// Whether anything that needs a poll has happened since the last call to this method.
    fn take_needs_poll(&mut self) -> bool;

    fn is_closed(&self) -> bool;

    /// Tells the machine that its driving task has ended, so it will not be polled again.
    fn abandon(&mut self, now: Instant);
}

/// The input and output of one poll: the current time, the calls to make and the next deadline.
pub struct PollContext<Call> {
    pub now: Instant,
    pub calls: Vec<Call>,
    pub wake_at: Option<Instant>,
}

impl<Call> PollContext<Call> {
    pub fn new(now: Instant) -> Self {
        Self { now, calls: Vec::new(), wake_at: None }
    }

    /// Whether `deadline` has passed. If it has not, schedules a poll for that time.
    pub fn reached(&mut self, deadline: Instant) -> bool {
        if deadline > self.now {
            self.wake_at = Some(self.wake_at.map_or(deadline, |earlier| earlier.min(deadline)));
        }
        deadline <= self.now
    }

    pub fn send(&mut self, call: impl Into<Call>) {
        self.calls.push(call.into());
    }
}

/// A state machine behind a lock, shared by its users and the task that drives it.
pub struct Shared<M> {
    machine: Mutex<M>,
    poll_requested: Notify,
    polled: Notify,
}

impl<M: Machine> Shared<M> {
    pub fn new(machine: M) -> Arc<Self> {
        Arc::new(Self {
            machine: machine.into(),
            poll_requested: Notify::new(),
            polled: Notify::new(),
        })
    }

    pub fn with<T>(&self, act: impl FnOnce(&mut M) -> T) -> T {
        let mut machine = lock(&self.machine);
        let value = act(&mut machine);
        if machine.take_needs_poll() {
            drop(machine);
            self.poll_requested.notify_one();
        }
        value
    }

    /// Completes after the next poll that follows this call.
    pub fn next_poll(&self) -> impl Future<Output = ()> {
        self.polled.notified()
    }

    /// Calls `ask` now and after each poll, until it gives `Some`.
    pub async fn wait_for<T>(&self, mut ask: impl FnMut(&mut M) -> Option<T>) -> T {
        loop {
            let next_poll = self.next_poll();
            if let Some(answer) = self.with(&mut ask) {
                return answer;
            }
            next_poll.await;
        }
    }

    /// Polls the machine and has its calls performed, until the machine is closed.
    pub async fn drive<F: Future<Output = M::Reply>>(&self, perform: impl Fn(M::Call) -> F) {
        let mut calls = FuturesUnordered::new();
        let mut timer = pin!(sleep_until(Instant::now()));
        let mut reply = None;
        loop {
            let mut context = PollContext::new(Instant::now());
            let is_closed = self.with(|machine| {
                if let Some(reply) = reply.take() {
                    machine.handle(reply, context.now);
                }
                machine.poll(&mut context);
                machine.is_closed()
            });
            if is_closed {
                return;
            }
            calls.extend(context.calls.into_iter().map(&perform));
            self.polled.notify_waiters();
            if let Some(deadline) = context.wake_at.filter(|it| *it != timer.deadline()) {
                timer.as_mut().reset(deadline);
            }
            tokio::select! {
                Some(next) = calls.next() => reply = Some(next),
                () = self.poll_requested.notified() => {}
                () = &mut timer, if context.wake_at.is_some() => {}
            }
        }
    }
}

/// A guard that the driving task holds, and that abandons the machine when it is dropped. That
/// happens even if the runtime shuts down before the task has run, so nobody waits for a poll that
/// cannot come.
pub struct DriverGuard<M: Machine>(pub Arc<Shared<M>>);

impl<M: Machine> Drop for DriverGuard<M> {
    fn drop(&mut self) {
        self.0.with(|machine| machine.abandon(Instant::now()));
        self.0.polled.notify_waiters();
    }
}
