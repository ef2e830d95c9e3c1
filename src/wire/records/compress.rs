//! The four codecs, and compressing with them in the forms that every client reads.

use std::fmt;
use std::io::Write;

use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

use super::RecordError;

/// The level that other Kafka clients use by default.
const ZSTD_LEVEL: i32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Gzip = 1,
    Snappy = 2,
    Lz4 = 3,
    Zstd = 4,
}

impl Codec {
    pub const ALL: [Self; 4] = [Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd];

    pub(super) fn from_id(id: i16) -> Result<Option<Self>, RecordError> {
        match Self::ALL.into_iter().find(|codec| *codec as i16 == id) {
            None if id != 0 => Err(RecordError::UnknownCodec(id)),
            codec => Ok(codec),
        }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Compresses batches, and keeps the tables that are costly to set up.
#[derive(Default)]
pub struct Compressor {
    zstd: Option<zrip::CompressContext>,
}

impl Compressor {
    pub fn compress(&mut self, codec: Codec, bytes: &[u8]) -> Vec<u8> {
        const IN_MEMORY: &str = "compressing less than 2 GiB into memory does not fail";
        match codec {
            Codec::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                encoder.write_all(bytes).and_then(|()| encoder.finish()).expect(IN_MEMORY)
            }
            // The output is one raw block, as librdkafka writes it.
            Codec::Snappy => snap::raw::Encoder::new().compress_vec(bytes).expect(IN_MEMORY),
            Codec::Lz4 => {
                // Brokers refuse linked blocks.
                let info = FrameInfo::new()
                    .block_mode(BlockMode::Independent)
                    .block_size(BlockSize::Max64KB);
                let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
                encoder.write_all(bytes).expect(IN_MEMORY);
                encoder.finish().expect(IN_MEMORY)
            }
            Codec::Zstd => {
                let new = || zrip::CompressContext::new(ZSTD_LEVEL).expect("the level exists");
                self.zstd.get_or_insert_with(new).compress(bytes).expect(IN_MEMORY).into_owned()
            }
        }
    }
}
