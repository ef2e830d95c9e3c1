//! Reading the lines of stdin as a source.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};

use arrow_array::RecordBatch;
use encoding_rs::UTF_8;
use tokio::sync::mpsc;

use super::lines::{InvalidText, Lines};
use super::tail::MAX_LINE_BYTES;
use crate::error::{Error, Result};
use crate::pipeline::{Context, SourceBatch};
use crate::sync::lock;

/// The process has a single stdin reader, because a blocking read cannot be cancelled.
static LINES: LazyLock<tokio::sync::Mutex<mpsc::Receiver<io::Result<Lines>>>> =
    LazyLock::new(|| {
        let (sender, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            if let Err(error) = read_lines(&sender) {
                _ = sender.blocking_send(Err(error));
            }
        });
        receiver.into()
    });

/// Stdin cannot be read twice, so each batch is kept here until it is acked, and a restarted task
/// sends it again. The key is the connector's name and the batch's number.
static UNACKED: Mutex<BTreeMap<(String, u64), RecordBatch>> = Mutex::new(BTreeMap::new());
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);

pub struct Stdin {
    connector: String,
    topic: String,
    invalid_text: InvalidText,
    /// The batches that an earlier attempt of this task left unacked, with their numbers.
    replay: VecDeque<(u64, RecordBatch)>,
    has_ended: bool,
}

impl Stdin {
    pub fn new(topic: String, context: &Context) -> Self {
        let (connector, unacked) = (context.connector().to_owned(), lock(&UNACKED));
        let own = unacked.iter().filter(|((name, _), _)| *name == connector);
        let replay = own.map(|((_, number), rows)| (*number, rows.clone())).collect();
        Self { connector, topic, invalid_text: InvalidText::of(context), replay, has_ended: false }
    }

    pub async fn poll(&mut self) -> Result<SourceBatch> {
        if let Some((number, rows)) = self.replay.pop_front() {
            return Ok(self.send(number, rows));
        }
        if self.has_ended {
            return std::future::pending().await;
        }
        let Some(lines) = LINES.lock().await.recv().await else {
            self.has_ended = true;
            return Ok(SourceBatch::empty().caught_up());
        };
        let lines =
            lines.map_err(|error| Error::permanent(format_args!("cannot read stdin: {error}")))?;
        let rows = lines.finish(self.invalid_text)?;
        Ok(self.send(NEXT_NUMBER.fetch_add(1, Ordering::Relaxed), rows))
    }

    fn send(&self, number: u64, rows: RecordBatch) -> SourceBatch {
        let key = (self.connector.clone(), number);
        lock(&UNACKED).insert(key.clone(), rows.clone());
        SourceBatch::records(&self.topic, rows).on_ack(move || _ = lock(&UNACKED).remove(&key))
    }
}

fn read_lines(sender: &mpsc::Sender<io::Result<Lines>>) -> io::Result<()> {
    let (mut chunk, mut open) = (vec![0; 64 << 10], Vec::new());
    while open.len() as u64 <= MAX_LINE_BYTES {
        let count = io::stdin().read(&mut chunk)?;
        open.extend(&chunk[..count]);
        loop {
            let mut lines = Lines::new(usize::MAX);
            open.drain(..lines.take(&open, UTF_8, count == 0));
            if lines.is_empty() || sender.blocking_send(Ok(lines)).is_err() {
                break;
            }
        }
        if count == 0 {
            return Ok(());
        }
    }
    Err(io::Error::other(format!("a line is longer than {} MiB", MAX_LINE_BYTES >> 20)))
}
