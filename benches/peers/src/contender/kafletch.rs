//! kafletch, with its default settings and the `records` layout.

use anyhow::Result;
use kafletch::{Format, InputConfig, KafkaInput, Layout, Until};

use super::Task;
use crate::{event, meter::Meter};

pub async fn consume(task: &Task, meter: &mut Meter) -> Result<()> {
    let mut config = InputConfig::builder()
        .brokers([&task.brokers])
        .topics([&task.topic])
        .consumer_group(&task.group)
        .layout(Layout::Records)
        .until(Until::End);
    if task.workload.format != Format::Bytes {
        config = config
            .value_format(task.workload.format)
            .value_schema(event::schema(task.workload.format));
    }
    let input = KafkaInput::connect(config.build()?).await?;
    while let Some((batch, ack)) = input.read().await? {
        meter.accept(&batch);
        ack.ack();
    }
    Ok(input.close().await?)
}
