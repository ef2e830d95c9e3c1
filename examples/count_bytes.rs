//! Adds up the value bytes that a group has not yet read: `count_bytes HOST:PORT TOPIC GROUP`.

use std::error::Error;

use kafletch::arrow_array::cast::AsArray;
use kafletch::{InputConfig, KafkaInput, Until};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [brokers, topic, group] = &arguments[..] else {
        return Err("usage: count_bytes HOST:PORT TOPIC GROUP".into());
    };
    let config = InputConfig::builder().brokers([brokers]).topics([topic]).consumer_group(group);
    let input = KafkaInput::connect(config.until(Until::End).build()?).await?;

    let mut bytes = 0;
    while let Some((batch, ack)) = input.read().await? {
        bytes += batch["__value__"].as_binary_view().lengths().map(u64::from).sum::<u64>();
        ack.ack();
    }
    input.close().await?;
    println!("{bytes} bytes in {} rows", input.stats().rows);
    Ok(())
}
