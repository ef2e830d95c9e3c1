//! Record batches to Arrow, with no consumer around it.

use std::time::UNIX_EPOCH;

use arrow_array::RecordBatch;
use bytes::Bytes;

use crate::batch::{Batcher, Run};
use crate::consumer::{Chunk, Decoder, Progress};
use crate::wire::records::RecordSink;
use crate::{InputConfig, TopicPartition};

/// Decodes one partition's record batches as an input with these settings would.
pub struct Decoding {
    partition: TopicPartition,
    decoder: Decoder,
    batcher: Batcher,
}

impl Decoding {
    pub fn new(config: InputConfig) -> Self {
        let (decoder, batcher) = (Decoder::new(&config.consumer.fetch), Batcher::new(config.batch));
        Self { partition: TopicPartition::new("topic", 0), decoder, batcher }
    }

    /// Stops at the first record batch that cannot be read.
    pub fn run(&mut self, bytes: Bytes, mut accept: impl FnMut(RecordBatch)) {
        let mut chunk = Chunk::new(bytes, Default::default(), Default::default());
        let mut progress = Progress { position: 0, end: i64::MAX };
        let mut is_readable = true;
        while is_readable && !chunk.is_finished(&progress) {
            let mut rows = self.batcher.rows();
            self.decoder.start_batch();
            is_readable = chunk.read(&mut progress, &mut self.decoder, &mut rows).is_ok();
            let run = Run { partition: &self.partition, rows: rows.offsets().len() };
            accept(
                self.batcher
                    .seal(rows, &[run], UNIX_EPOCH, |_| {})
                    .expect("rows can always be sealed")
                    .0,
            );
        }
    }
}
