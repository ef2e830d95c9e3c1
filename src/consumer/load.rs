//! Detecting when a single core limits throughput. Other cores are used only then, since spreading
//! the work costs some extra CPU.

use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_millis(50);
/// Work that takes this share of the time means that the reader's thread is saturated. The rest of
/// its time goes to the socket, to building rows and to the code that consumes them.
const BUSY_SHARE: f64 = 0.4;

/// Measures the share of wall-clock time that one kind of work takes, summed over all threads.
pub struct Load {
    since: Instant,
    work: Duration,
    is_limit: bool,
}

impl Load {
    pub fn new(now: Instant) -> Self {
        Self { since: now, work: Duration::ZERO, is_limit: false }
    }

    pub fn add(&mut self, work: Duration, now: Instant) {
        self.work += work;
        if now >= self.since + WINDOW {
            let is_limit = self.work >= (now - self.since).mul_f64(BUSY_SHARE);
            *self = Self { is_limit, ..Self::new(now) };
        }
    }

    pub fn is_limit(&self) -> bool {
        self.is_limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_follows_the_last_window() {
        let start = Instant::now();
        let mut load = Load::new(start);
        for (work, at, is_limit) in
            [(30, 30, false), (10, 60, true), (1, 70, true), (10, 200, false)]
        {
            load.add(Duration::from_millis(work), start + Duration::from_millis(at));
            assert_eq!(load.is_limit(), is_limit);
        }
    }
}
