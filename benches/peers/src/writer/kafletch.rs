//! kafletch, with its default settings.

use anyhow::Result;
use arrow_array::RecordBatch;
use kafletch::{KafkaOutput, OutputConfig};

use crate::contender::Task;

pub async fn produce(task: &Task, batches: impl Iterator<Item = RecordBatch>) -> Result<()> {
    let config = OutputConfig::builder().brokers([&task.brokers]).topic(&task.topic).build()?;
    let output = KafkaOutput::connect(config).await?;
    for batch in batches {
        output.send_batch(&batch).await?;
    }
    Ok(output.close().await?)
}
