//! A whole worker with two connectors of your own: one counts into a topic, and one adds up what it reads.
//!
//! Arguments: worker.properties [connector.properties|.json ...]

use std::process::ExitCode;
use std::sync::Arc;

use kafletch::arrow_array::cast::AsArray;
use kafletch::arrow_array::types::Int64Type;
use kafletch::arrow_array::{Int64Array, RecordBatch};
use kafletch::pipeline::Sink;
use kafletch::worker::*;
use kafletch::{Ack, Error, Result};

fn main() -> ExitCode {
    Worker::new().with_source::<Counter>().with_sink::<Adder>().main()
}

struct Counter(Config);

impl Connector for Counter {
    type Task = CounterTask;

    const CLASS: &'static str = "example.CounterConnector";

    fn settings() -> Vec<Setting> {
        vec![
            Setting::new("topic", SettingType::String, "Where to count.").required(),
            Setting::new("count", SettingType::Long, "How far.")
                .with_default(100)
                .with_range(0..=i64::MAX),
        ]
    }

    async fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self(config))
    }

    async fn plan(&mut self, _max_tasks: usize) -> Result<Vec<Config>> {
        Ok(vec![self.0.clone()])
    }
}

struct CounterTask {
    topic: String,
    next: i64,
    end: i64,
}

impl SourceTask for CounterTask {
    async fn start(config: Config, context: Context) -> Result<Self> {
        let next = context.offset(&Fields::new()).and_then(|it| it.integer("next")).unwrap_or(0);
        Ok(Self { topic: config.parse("topic")?, next, end: config.parse("count")? })
    }

    async fn poll(&mut self) -> Result<SourceBatch> {
        if self.next >= self.end {
            return std::future::pending().await;
        }
        let numbers = self.next..self.end.min(self.next + 1000);
        self.next = numbers.end;
        let rows = RecordBatch::try_from_iter([(
            "n",
            Arc::new(Int64Array::from_iter_values(numbers)) as _,
        )])?;
        let offset = Fields::new().with_integer("next", self.next);
        Ok(SourceBatch::rows(&self.topic, rows).with_offset(Fields::new(), offset))
    }
}

struct Adder(Config);

impl Connector for Adder {
    type Task = AdderTask;

    const CLASS: &'static str = "example.AdderConnector";

    fn settings() -> Vec<Setting> {
        Vec::new()
    }

    async fn start(config: Config, _: Context) -> Result<Self> {
        Ok(Self(config))
    }

    async fn plan(&mut self, max_tasks: usize) -> Result<Vec<Config>> {
        Ok(vec![self.0.clone(); max_tasks])
    }
}

struct AdderTask;

impl SinkTask for AdderTask {
    async fn start(_: Config, _: Context) -> Result<Self> {
        Ok(Self)
    }
}

impl Sink for AdderTask {
    async fn write(&mut self, batch: RecordBatch, ack: Ack) -> Result<()> {
        let column = batch["value"].as_struct_opt().and_then(|it| it.column_by_name("n"));
        let numbers = column.and_then(|it| it.as_primitive_opt::<Int64Type>());
        let numbers = numbers.ok_or(Error::permanent("the values have no number `n`"))?;
        println!("{} more", numbers.iter().flatten().sum::<i64>());
        ack.ack();
        Ok(())
    }
}
