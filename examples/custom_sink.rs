//! A sink of your own: `cargo run --example custom_sink -- HOST:PORT TOPIC GROUP`.

use kafletch::arrow_array::RecordBatch;
use kafletch::pipeline::{Pipeline, Sink, Stream};
use kafletch::{Ack, InputConfig, Result};

#[derive(Default)]
struct Tally {
    rows: usize,
    acks: Vec<Ack>,
}

impl Sink for Tally {
    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        self.rows += batch.num_rows();
        self.acks.push(ack);
        Ok(())
    }

    /// A real sink would make its rows durable here, and ack only then.
    async fn flush(&mut self) -> Result<()> {
        println!("{} rows", std::mem::take(&mut self.rows));
        self.acks.drain(..).for_each(|ack| ack.ack());
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let arg = |number| std::env::args().nth(number).unwrap_or_default();
    let input = InputConfig::builder().brokers([arg(1)]).topics([arg(2)]).consumer_group(arg(3));
    let stream = Stream::from_kafka("tally", input.build()?);
    let stream = stream.with_tasks(2).with_sink(|_| async { Ok(Tally::default()) });
    Pipeline::new().with_stream(stream).until_end().run().await
}
