//! Decompressing, always with a bound on the output.

use std::io::Read;

use super::{Codec, RecordError};

/// What Java's snappy library starts its framing with. Eight bytes of versions follow, which
/// some producers write byte-swapped, so they are not looked at.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_SIZE: usize = 16;

/// Most batches fit an output of this many times their size without growing it.
const LIKELY_RATIO: usize = 6;

/// Decompresses batches, and keeps the tables that are costly to set up.
#[derive(Default)]
pub struct Decompressor {
    zstd: Option<zrip::DecompressContext>,
}

impl Decompressor {
    /// Fails as soon as the output is known to pass `limit` bytes.
    pub fn decompress(
        &mut self,
        codec: Codec,
        input: &[u8],
        limit: usize,
    ) -> Result<Vec<u8>, RecordError> {
        let mut output = Output { bytes: Vec::new(), limit };
        let likely_size = input.len().saturating_mul(LIKELY_RATIO).min(limit);
        output.bytes.reserve(if codec == Codec::Snappy { 0 } else { likely_size });
        let outcome = match codec {
            Codec::Gzip => output.read_all(flate2::bufread::MultiGzDecoder::new(input)),
            Codec::Snappy => output.snappy(input),
            Codec::Lz4 => output.lz4(input),
            Codec::Zstd => output.zstd(self.zstd.get_or_insert_default(), input),
        };
        match outcome {
            Ok(()) => Ok(output.bytes),
            Err(Failure::TooLarge) => Err(RecordError::TooLarge { limit }),
            Err(Failure::Invalid(cause)) => Err(RecordError::Compression { codec, cause }),
        }
    }
}

enum Failure {
    TooLarge,
    Invalid(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Invalid(error.to_string())
    }
}

struct Output {
    bytes: Vec<u8>,
    limit: usize,
}

impl Output {
    fn room(&self) -> usize {
        self.limit - self.bytes.len()
    }

    fn read_all(&mut self, stream: impl Read) -> Result<(), Failure> {
        stream.take(self.room() as u64 + 1).read_to_end(&mut self.bytes)?;
        if self.bytes.len() > self.limit { Err(Failure::TooLarge) } else { Ok(()) }
    }

    fn lz4(&mut self, mut input: &[u8]) -> Result<(), Failure> {
        // The decoder stops after each frame, and always takes some input or fails.
        while !input.is_empty() {
            self.read_all(lz4_flex::frame::FrameDecoder::new(&mut input))?;
        }
        Ok(())
    }

    /// Java's frames do not state their size, so the output grows as needed.
    fn zstd(&mut self, context: &mut zrip::DecompressContext, input: &[u8]) -> Result<(), Failure> {
        match context.decompress_into_with_limit(input, &mut self.bytes, self.limit) {
            Ok(_) => Ok(()),
            Err(zrip::DecompressError::OutputTooSmall) => Err(Failure::TooLarge),
            Err(error) => Err(error.into()),
        }
    }

    /// Java writes xerial's framing, and librdkafka one raw block.
    fn snappy(&mut self, input: &[u8]) -> Result<(), Failure> {
        if !input.starts_with(XERIAL_MAGIC) {
            return self.snappy_block(input);
        }
        let cut_short = || Failure::Invalid("a block is cut short".into());
        let mut blocks = input.get(XERIAL_HEADER_SIZE..).ok_or_else(cut_short)?;
        while !blocks.is_empty() {
            let (len, rest) = blocks.split_first_chunk().ok_or_else(cut_short)?;
            let len = u32::from_be_bytes(*len) as usize;
            let (block, rest) = rest.split_at_checked(len).ok_or_else(cut_short)?;
            self.snappy_block(block)?;
            blocks = rest;
        }
        Ok(())
    }

    fn snappy_block(&mut self, block: &[u8]) -> Result<(), Failure> {
        let len = snap::raw::decompress_len(block)?;
        // Three bytes stand for 64 at most, so a larger claim is forged.
        if len / 22 > block.len() {
            return Err(Failure::Invalid("a block claims an impossible size".into()));
        }
        if len > self.room() {
            return Err(Failure::TooLarge);
        }
        let start = self.bytes.len();
        self.bytes.resize(start + len, 0);
        snap::raw::Decoder::new().decompress(block, &mut self.bytes[start..])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, FrameEncoder, FrameInfo};

    use super::*;
    use crate::wire::records::fixture::compress;

    fn text() -> Vec<u8> {
        (0..40_000).flat_map(|n| format!("line {n}\n").into_bytes()).collect()
    }

    fn decompress(codec: Codec, input: &[u8], limit: usize) -> Result<Vec<u8>, RecordError> {
        Decompressor::default().decompress(codec, input, limit)
    }

    #[test]
    fn the_limit_is_exact_in_every_codec() {
        let text = text();
        for codec in Codec::ALL {
            let packed = compress(codec, &text);
            assert_eq!(decompress(codec, &packed, text.len()).as_ref(), Ok(&text), "{codec}");
            let limit = text.len() - 1;
            assert_eq!(decompress(codec, &packed, limit), Err(RecordError::TooLarge { limit }));
        }
    }

    #[test]
    fn xerial_framing_is_read_whatever_its_versions_say() {
        let text = text();
        for versions in [[0, 0, 0, 1, 0, 0, 0, 1], [1, 0, 0, 0, 1, 0, 0, 0]] {
            let mut framed = [XERIAL_MAGIC, &versions].concat();
            for block in text.chunks(32 << 10).map(|chunk| compress(Codec::Snappy, chunk)) {
                framed.extend((block.len() as u32).to_be_bytes());
                framed.extend(block);
            }
            assert_eq!(decompress(Codec::Snappy, &framed, 1 << 20).as_ref(), Ok(&text));
            let cut = decompress(Codec::Snappy, &framed[..framed.len() - 1], 1 << 20);
            assert!(matches!(cut, Err(RecordError::Compression { .. })));
        }
    }

    #[test]
    fn lz4_frames_may_link_blocks_and_carry_sizes_and_checksums() {
        let text = text();
        let info = FrameInfo::new()
            .block_mode(BlockMode::Linked)
            .content_size(Some(text.len() as u64))
            .block_checksums(true)
            .content_checksum(true);
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(&text).unwrap();
        assert_eq!(decompress(Codec::Lz4, &encoder.finish().unwrap(), 1 << 20), Ok(text));
    }

    #[test]
    fn frames_that_follow_each_other_are_all_read() {
        for codec in [Codec::Gzip, Codec::Lz4, Codec::Zstd] {
            let packed = [compress(codec, b"one "), compress(codec, b"two")].concat();
            assert_eq!(decompress(codec, &packed, 100).unwrap(), b"one two", "{codec}");
        }
    }
}
