//! What no client can do without: receiving the responses, and checking each batch's CRC.

use anyhow::Result;

use super::Task;
use crate::{meter::Meter, wire::Fetcher};

pub fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let mut fetcher = Fetcher::connect(&task.brokers, &task.topic, task.workload.partitions)?;
    while !meter.is_done() {
        meter.count(fetcher.fetch(|_, batch| batch.check_crc())?);
    }
    Ok(())
}
