//! kafletch, with its default settings.

use anyhow::Result;
use kafletch::{Format, InputConfig, KafkaInput, Layout, Until};

use super::{PASSWORD, Task, USER};
use crate::{event, meter::Meter};

pub async fn consume(task: &Task, layout: Layout, meter: &mut Meter) -> Result<()> {
    let mut config = InputConfig::builder()
        .brokers([&task.brokers])
        .topics([&task.topic])
        .consumer_group(&task.group)
        .layout(layout)
        .until(Until::End);
    let format = task.workload.format();
    if format != Format::Bytes {
        config = config.value_format(format).value_schema(event::schema(format));
    }
    if let Some(ca) = &task.ca {
        config = config
            .set("security.tls.ca", ca)
            .set("security.sasl.mechanism", "plain")
            .set("security.sasl.username", USER)
            .set("security.sasl.password", PASSWORD);
    }
    let input = KafkaInput::connect(config.build()?).await?;
    while let Some((batch, ack)) = input.read().await? {
        meter.accept(&batch);
        ack.ack();
    }
    Ok(input.close().await?)
}
