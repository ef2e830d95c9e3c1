//! Files that were deleted or moved away, and are still read, as their writers may not have noticed.

use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;
use crate::worker::api::Context;
use crate::worker::builtin::lines::Lines;
use crate::worker::builtin::tail::Tail;

/// How long one must have had no new line for it to be let go.
pub const GRACE: Duration = Duration::from_secs(5);
const ADOPTION_PATIENCE: Duration = Duration::from_secs(60);

/// Those of tasks that have ended, by their connectors. No offset can name them, so they are handed to
/// the next task in this process.
static ORPHANS: Mutex<Vec<(String, Departed)>> = Mutex::new(Vec::new());

pub struct Departed {
    /// Where it was.
    pub path: PathBuf,
    pub tail: Tail,
    pub active_at: Instant,
}

impl Departed {
    /// Gives whether to keep it. In the end, an unfinished last line counts too.
    pub fn read(&mut self, now: Instant, lines: &mut Lines, context: &Context) -> bool {
        let mut is_final = false;
        while lines.room() > 0 {
            let before = self.tail.mark.position;
            let outcome = self.tail.read(|| Err(io::ErrorKind::NotFound.into()), is_final, lines);
            if self.tail.mark.position != before && !is_final {
                self.active_at = now;
            }
            match outcome {
                Ok(true) => {}
                Ok(false) if is_final => return false,
                Ok(false) if now >= self.active_at + GRACE => is_final = true,
                Ok(false) => break,
                Err(error) => {
                    context.warn(format_args!(
                        "the rest of what was {:?} cannot be read: {error}",
                        self.path
                    ));
                    return false;
                }
            }
        }
        true
    }

    pub fn leave_to_successor(self, context: &Context) {
        lock(&ORPHANS).push((context.connector().into(), self));
    }

    pub fn adopt(context: &Context, now: Instant) -> Vec<Self> {
        let orphans = &mut *lock(&ORPHANS);
        for (connector, _) in
            orphans.extract_if(.., |(_, it)| now > it.active_at + ADOPTION_PATIENCE)
        {
            tracing::warn!(
                "a file of connector {connector:?} was moved or deleted as its task ended, and may not be read to its end"
            );
        }
        orphans
            .extract_if(.., |(connector, _)| connector == context.connector())
            .map(|(_, it)| it)
            .collect()
    }
}
