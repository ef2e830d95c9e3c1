//! Stderr: a progress bar on a terminal, and log lines that do not tear it.

use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};
use kafletch::{KafkaInput, TopicPartition};

pub const REFRESH_INTERVAL: Duration = Duration::from_millis(200);
const BAR: &str = "{wide_bar} {percent}%  {msg}";
const SPINNER: &str = "{spinner} {msg}";

#[derive(Clone)]
pub struct Progress(ProgressBar);

impl Progress {
    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    /// Shows the bar, unless stderr is no terminal. It goes when the meter is dropped.
    pub fn show(&self) -> Option<Meter> {
        self.0.reset();
        self.0.set_draw_target(ProgressDrawTarget::stderr());
        (!self.0.is_hidden()).then(|| Meter { bar: self.0.clone(), starts: HashMap::new() })
    }
}

impl Write for Progress {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A closed stderr is no reason to stop reading.
        _ = self.0.suspend(|| io::stderr().write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Meter {
    bar: ProgressBar,
    starts: HashMap<TopicPartition, i64>,
}

impl Meter {
    pub fn update(&mut self, input: &KafkaInput, rows: u64) {
        let (mut done, mut left, mut is_bounded) = (0u64, 0u64, false);
        for status in input.partitions() {
            let Some((position, end)) = status.position.zip(status.until.or(status.log_end)) else {
                continue;
            };
            let start = *self.starts.entry(status.partition).or_insert(position);
            done = done.saturating_add((position - start).max(0) as u64);
            left = left.saturating_add((end - position).max(0) as u64);
            is_bounded |= status.until.is_some();
        }
        let template = if is_bounded { BAR } else { SPINNER };
        self.bar.update(|state| {
            state.set_len(done.saturating_add(left));
            state.set_pos(done);
        });
        self.draw(template, rows, &format!(", {} to go", HumanCount(left)));
    }

    pub fn count(&mut self, rows: u64) {
        self.bar.tick();
        self.draw(SPINNER, rows, "");
    }

    pub fn count_to(&mut self, rows: u64, total: u64) {
        self.bar.set_length(total);
        self.draw(BAR, rows, "");
        self.bar.set_position(rows);
    }

    fn draw(&self, template: &str, rows: u64, rest: &str) {
        self.bar
            .set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
        let rate = rows as f64 / self.bar.elapsed().as_secs_f64().max(0.001);
        self.bar.set_message(format!(
            "{} rows, {}/s{rest}",
            HumanCount(rows),
            HumanCount(rate as u64)
        ));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
