//! Each client writing the same Arrow batches, keyed, with `acks=all` and idempotence.

mod kacrab;
mod kafletch;
mod rdkafka;

use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, builder::BinaryBuilder, cast::AsArray};

use crate::{
    columns::BATCH_ROWS,
    contender::{Contender, Task, on_this_thread},
    contents::Contents,
    workload::Workload,
};

pub const WRITERS: [Contender; 3] = [Contender::Kafletch, Contender::Rdkafka, Contender::Kacrab];

/// kafletch's defaults, under the names that both peers know them by.
const COMMON_SETTINGS: [(&str, &str); 4] = [
    ("acks", "all"),
    ("enable.idempotence", "true"),
    ("linger.ms", "5"),
    ("batch.size", "1000000"),
];

/// Batches that are made beforehand, and then sent in a circle.
pub struct Supply {
    batches: Vec<RecordBatch>,
}

impl Supply {
    const BATCHES: usize = 16;

    pub fn new(workload: &Workload) -> Result<Self> {
        let mut contents = Contents::new(workload)?;
        let batch = |_| {
            let (mut keys, mut values) = (BinaryBuilder::new(), BinaryBuilder::new());
            for _ in 0..BATCH_ROWS {
                let (key, value) = contents.next_key_and_value();
                keys.append_value(key);
                values.append_value(value);
            }
            let [keys, values] = [keys, values].map(|mut it| Arc::new(it.finish()) as ArrayRef);
            RecordBatch::try_from_iter([("key", keys), ("value", values)])
        };
        Ok(Self { batches: (0..Self::BATCHES).map(batch).collect::<Result<_, _>>()? })
    }

    fn take(&self, records: i64) -> impl Iterator<Item = RecordBatch> {
        let lengths =
            (1..=records as usize).rev().step_by(BATCH_ROWS).map(|left| left.min(BATCH_ROWS));
        self.batches.iter().cycle().zip(lengths).map(|(batch, length)| batch.slice(0, length))
    }
}

impl Contender {
    /// Returns when the broker has confirmed every record.
    pub fn produce(self, task: &Task, supply: &Supply) -> Result<()> {
        let batches = supply.take(task.records);
        match self {
            Self::Kafletch => on_this_thread(kafletch::produce(task, batches)),
            Self::Rdkafka => rdkafka::produce(task, batches),
            Self::Kacrab => on_this_thread(kacrab::produce(task, batches)),
            _ => bail!("the writing of {self} is not measured"),
        }
    }
}

fn keys_and_values(batch: &RecordBatch) -> [&BinaryArray; 2] {
    ["key", "value"].map(|name| batch[name].as_binary())
}
