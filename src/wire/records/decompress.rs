//! Decompressing, always with a bound on the output.

use std::io::Read;

use bytes::Bytes;
use zrip::frame::header::parse_frame_header;

use super::output::{Failure, Output};
use super::spares::Spares;
use super::{Codec, RecordError, lz4};

/// The magic bytes at the start of Java's snappy framing. Eight bytes of version numbers follow.
/// They are ignored, because some producers write them byte-swapped.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_HEADER_SIZE: usize = 16;

/// The compression ratio that is assumed for the first batch.
const FIRST_RATIO: f32 = 6.0;
/// The factor by which the output buffer is oversized, so that a batch that expands a little more
/// than the last one still fits.
const MARGIN: f32 = 1.125;

/// Decompresses batches, and keeps the tables and buffers that are costly to set up.
#[derive(Default)]
pub struct Decompressor {
    zstd: Option<zrip::DecompressContext>,
    spares: Spares,
    last_ratio: Option<f32>,
}

pub struct Decompressed {
    pub bytes: Bytes,
    /// The size of the allocation that `bytes` keeps alive.
    pub weight: usize,
}

impl Decompressor {
    /// Creates a decompressor for another thread. The two share their pool of buffers.
    pub fn sibling(&self) -> Self {
        Self { zstd: None, spares: self.spares.clone(), last_ratio: self.last_ratio }
    }

    /// Fails as soon as the output is known to pass `limit` bytes.
    pub fn decompress(
        &mut self,
        codec: Codec,
        input: &[u8],
        limit: usize,
    ) -> Result<Decompressed, RecordError> {
        // One batch of zeros must not make the next buffer huge.
        let ratio = self.last_ratio.unwrap_or(FIRST_RATIO).clamp(1.0, 32.0);
        let likely_size = ((input.len() as f32 * ratio * MARGIN) as usize).min(limit);
        let mut output = Output { bytes: self.spares.take(likely_size), filled: 0, limit };
        let outcome = match codec {
            Codec::Gzip => output.gzip(input),
            Codec::Snappy => output.snappy(input),
            Codec::Lz4 => lz4::decompress(input, &mut output),
            Codec::Zstd => output.zstd(self.zstd.get_or_insert_default(), input),
        };
        outcome.map_err(|failure| match failure {
            Failure::TooLarge => RecordError::TooLarge { limit },
            Failure::Invalid(cause) => RecordError::Compression { codec, cause },
        })?;
        self.last_ratio = Some(output.filled as f32 / input.len().max(1) as f32);
        Ok(Decompressed {
            weight: output.bytes.capacity(),
            bytes: self.spares.lend(output.bytes, output.filled),
        })
    }
}

impl Output {
    fn gzip(&mut self, input: &[u8]) -> Result<(), Failure> {
        let mut stream = flate2::bufread::MultiGzDecoder::new(input);
        loop {
            // Once the output has reached the limit, the stream must end.
            let is_at_limit = self.split().1.is_empty() && self.grow().is_err();
            let room = if is_at_limit { &mut [0] } else { self.split().1 };
            match stream.read(room).map_err(Failure::invalid)? {
                0 => return Ok(()),
                size => _ = self.extend(size)?,
            }
        }
    }

    /// The Java client's frames do not state their decompressed size, so decompression starts over
    /// if the output buffer turns out too small.
    fn zstd(&mut self, context: &mut zrip::DecompressContext, input: &[u8]) -> Result<(), Failure> {
        if let Some(stated) = parse_frame_header(input).ok().and_then(|it| it.frame_content_size) {
            let size = usize::try_from(stated).ok().filter(|size| *size <= self.limit);
            self.bytes
                .reserve_exact(size.ok_or(Failure::TooLarge)?.saturating_sub(self.bytes.len()));
        }
        loop {
            match context.decompress_to_slice(input, self.split().1) {
                Ok(size) => return self.extend(size).map(drop),
                Err(zrip::DecompressError::OutputTooSmall) => self.grow()?,
                Err(error) => return Err(Failure::invalid(error)),
            }
        }
    }

    /// Java writes xerial's framing, and librdkafka one raw block.
    fn snappy(&mut self, input: &[u8]) -> Result<(), Failure> {
        const CUT_SHORT: &str = "a block is cut short";
        if !input.starts_with(XERIAL_MAGIC) {
            return self.snappy_block(input);
        }
        let mut blocks = input.get(XERIAL_HEADER_SIZE..).ok_or(CUT_SHORT)?;
        while !blocks.is_empty() {
            let (len, rest) = blocks.split_first_chunk().ok_or(CUT_SHORT)?;
            let (block, rest) =
                rest.split_at_checked(u32::from_be_bytes(*len) as usize).ok_or(CUT_SHORT)?;
            self.snappy_block(block)?;
            blocks = rest;
        }
        Ok(())
    }

    fn snappy_block(&mut self, block: &[u8]) -> Result<(), Failure> {
        let len = snap::raw::decompress_len(block).map_err(Failure::invalid)?;
        // In snappy, three bytes expand to 64 at most, so a larger stated size must be forged.
        if len / 22 > block.len() {
            return Err("a block claims an impossible size".into());
        }
        snap::raw::Decoder::new()
            .decompress(block, self.extend(len)?)
            .map(drop)
            .map_err(Failure::invalid)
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
        Decompressor::default().decompress(codec, input, limit).map(|it| it.bytes.into())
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
    fn a_zstd_frame_that_states_its_size_gets_just_that_room_or_none() {
        let text = text();
        let packed = zrip::compress(&text, 1).unwrap();
        for (limit, room) in [(1 << 30, text.len()), (text.len() - 1, 0)] {
            let mut output = Output { bytes: Vec::new(), filled: 0, limit };
            assert_eq!(output.zstd(&mut Default::default(), &packed).is_ok(), room > 0);
            assert_eq!(output.bytes.capacity(), room);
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
    fn lz4_with_checksums_is_refused_whatever_byte_is_damaged_or_missing() {
        let info =
            FrameInfo::new().content_size(Some(300)).block_checksums(true).content_checksum(true);
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(&text()[..300]).unwrap();
        let whole = encoder.finish().unwrap();
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 0x10;
            assert!(decompress(Codec::Lz4, &damaged, 1 << 20).is_err(), "{at}");
            assert!(decompress(Codec::Lz4, &whole[..at], 1 << 20).is_err() || at == 0, "{at}");
        }
    }

    #[test]
    fn a_buffer_that_is_used_again_shows_nothing_of_the_batch_before() {
        let (mut decompressor, mut random, text) =
            (Decompressor::default(), fastrand::Rng::with_seed(0), text());
        let mut addresses = std::collections::HashSet::new();
        for round in 0..40 {
            let (codec, part) =
                (Codec::ALL[round / 10], &text[random.usize(..9000)..random.usize(80_000..99_000)]);
            let output = decompressor
                .decompress(codec, &compress(codec, part), part.len() + round % 2 * 99_000)
                .unwrap();
            assert!(output.bytes == part && output.weight < 4 * part.len(), "{codec}");
            addresses.insert(output.bytes.as_ptr());
        }
        assert!(addresses.len() < 20);
    }

    #[test]
    fn frames_that_follow_each_other_are_all_read() {
        for codec in [Codec::Gzip, Codec::Lz4, Codec::Zstd] {
            let packed = [compress(codec, b"one "), compress(codec, b"two")].concat();
            assert_eq!(decompress(codec, &packed, 100).unwrap(), b"one two", "{codec}");
        }
    }
}
