//! kafletch, with its default settings and the `records` layout.

use anyhow::Result;
use kafletch::{InputConfig, KafkaInput, Layout, Until};

use super::Task;
use crate::meter::Meter;

pub async fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let config = InputConfig::builder()
        .brokers([&task.brokers])
        .topics([&task.topic])
        .consumer_group(&task.group)
        .layout(Layout::Records)
        .until(Until::End)
        .build()?;
    let input = KafkaInput::connect(config).await?;
    while let Some((batch, ack)) = input.read().await? {
        meter.accept(&batch);
        ack.ack();
    }
    Ok(input.close().await?)
}
