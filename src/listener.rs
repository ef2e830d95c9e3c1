//! Accepting connections, so that a request gets through however many others are open.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use nix::errno::Errno;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep};

use crate::cluster::WarningLimiter;
use crate::process::open_file_limit;
use crate::sync::lock;

/// Beyond this many, a new connection takes the place of the one that has been idle for longest.
const MAX_CONNECTIONS: usize = 256;
/// File descriptors held in reserve. They are released to accept connections when the process has
/// run out.
const SPARE_DESCRIPTORS: usize = 8;
/// A client gets this long to send its request before its connection counts as idle.
const LEAST_IDLE_TIME: Duration = Duration::from_millis(100);

/// The time at which a connection became idle, or `None` while one of its requests is being
/// answered.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<Option<Instant>>>);

/// Keeps its connection from being closed as idle.
pub struct Busy(Activity);

struct Listener {
    socket: TcpListener,
    tasks: JoinSet<()>,
    connections: HashMap<Id, (AbortHandle, Activity)>,
    spares: Vec<OwnedFd>,
    warning_limiter: WarningLimiter,
}

/// Serves each connection with `talk`. The future never completes, and dropping it closes every
/// connection.
pub async fn accept_all<F>(socket: TcpListener, talk: impl Fn(TcpStream, Activity) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let (tasks, connections, spares, warning_limiter) = Default::default();
    let mut listener = Listener { socket, tasks, connections, spares, warning_limiter };
    loop {
        let Some(socket) = listener.next().await else { continue };
        while listener.connections.len() >= MAX_CONNECTIONS {
            listener.make_room().await;
        }
        let activity = Activity(Arc::new(Some(Instant::now()).into()));
        let task = listener.tasks.spawn(talk(socket, activity.clone()));
        listener.connections.insert(task.id(), (task, activity));
    }
}

impl Listener {
    async fn next(&mut self) -> Option<TcpStream> {
        while self.spares.len() < SPARE_DESCRIPTORS
            && let Ok(spare) = self.socket.as_fd().try_clone_to_owned()
        {
            self.spares.push(spare);
        }
        let accepted = tokio::select! {
            biased;
            Some(ended) = self.tasks.join_next_with_id() => {
                self.forget(ended);
                return None;
            }
            accepted = self.socket.accept() => accepted,
        };
        match accepted {
            Ok((socket, _)) => Some(socket),
            Err(error) => self.recover(&error).await,
        }
    }

    async fn recover(&mut self, error: &io::Error) -> Option<TcpStream> {
        let now = Instant::now();
        if !matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::EMFILE | Errno::ENFILE))
        {
            self.warning_limiter.mention(format_args!("cannot accept a connection: {error}"), now);
            sleep(LEAST_IDLE_TIME).await;
            return None;
        }
        let limit = open_file_limit();
        self.warning_limiter.mention(
            format_args!(
                "{error}: this process may have {limit}; raise `ulimit -n` or LimitNOFILE"
            ),
            now,
        );
        if self.spares.pop().is_none() {
            self.make_room().await;
        }
        // Accept without waiting, or another part of the process would take the freed descriptor.
        Some(self.socket.accept().now_or_never()?.ok()?.0)
    }

    /// Closes the connection that has been idle for longest, or else waits for a moment.
    async fn make_room(&mut self) {
        let idle = self
            .connections
            .values()
            .filter_map(|(task, activity)| Some(((*lock(&activity.0))?, task)));
        if let Some((since, task)) = idle.min_by_key(|(since, _)| *since)
            && since.elapsed() >= LEAST_IDLE_TIME
        {
            task.abort();
        }
        tokio::select! {
            Some(ended) = self.tasks.join_next_with_id() => self.forget(ended),
            () = sleep(LEAST_IDLE_TIME) => {}
        }
    }

    fn forget(&mut self, ended: Result<(Id, ()), tokio::task::JoinError>) {
        self.connections.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
    }
}

impl Activity {
    pub fn begin_answer(&self) -> Busy {
        *lock(&self.0) = None;
        Busy(self.clone())
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        *lock(&self.0.0) = Some(Instant::now());
    }
}
