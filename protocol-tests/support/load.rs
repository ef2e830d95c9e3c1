//! The Java producer writing at a steady rate, and what the brokers have acknowledged to it.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread::JoinHandle;

use tempfile::NamedTempFile;

use super::*;

/// The number of each acknowledged record, by its partition and offset.
pub type Acknowledged = BTreeMap<(i32, i64), i64>;

pub struct Load {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<Acknowledged>,
}

impl Load {
    pub fn start(topic: &Topic, per_second: i64) -> Self {
        let (topic, (stop, stopped)) = (topic.clone(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let config = json!({"acks": "all", "enable.idempotence": true, "request.timeout.ms": 4000, "linger.ms": 20});
            let (producer, log) = (Producer::java(&topic, config), NamedTempFile::new().unwrap());
            for second in (0..).take_while(|_| stopped.try_recv() == Err(mpsc::TryRecvError::Empty))
            {
                let fields = json!({
                    "partitions": topic.partitions, "start": second * per_second, "size": 40,
                    "count": per_second, "rate": per_second, "log": log.path(),
                });
                producer.call("fill", fields);
            }
            let entry = |line: &str| match Vec::from_iter(
                line.split(' ').map(|it| it.parse::<i64>().unwrap()),
            )[..]
            {
                [partition, offset, number] => ((partition as i32, offset), number),
                _ => panic!("{line} is no acknowledgement"),
            };
            std::fs::read_to_string(&log).unwrap().lines().map(entry).collect()
        });
        Self { stop, thread }
    }

    pub fn stop(self) -> Acknowledged {
        drop(self.stop);
        self.thread.join().unwrap()
    }
}
