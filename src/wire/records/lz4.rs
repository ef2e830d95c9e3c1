//! A parser for LZ4's frame format that decompresses blocks straight into the output. lz4_flex's
//! own reader would allocate two buffers for each record batch, and copy every byte once more.

use lz4_flex::block::{DecompressError, decompress_into, decompress_into_with_dict};
use twox_hash::XxHash32;

use super::output::{Failure, Output};

const MAGIC: u32 = 0x184d_2204;
const SKIPPABLE: std::ops::RangeInclusive<u32> = 0x184d_2a50..=0x184d_2a5f;

// The flags of a frame.
const VERSION_AND_UNSUPPORTED: u8 = 0b1100_0011;
const VERSION_1: u8 = 0b0100_0000;
const INDEPENDENT_BLOCKS: u8 = 1 << 5;
const BLOCK_CHECKSUMS: u8 = 1 << 4;
const CONTENT_SIZE: u8 = 1 << 3;
const CONTENT_CHECKSUM: u8 = 1 << 2;

/// The bit in a block's size field that marks the block as uncompressed.
const STORED: u32 = 1 << 31;

pub(super) fn decompress(mut input: &[u8], output: &mut Output) -> Result<(), Failure> {
    while !input.is_empty() {
        match word(&mut input)? {
            MAGIC => frame(&mut input, output)?,
            magic if SKIPPABLE.contains(&magic) => {
                _ = word(&mut input).and_then(|size| take(&mut input, size as usize))?
            }
            _ => return Err("it is no frame".into()),
        }
    }
    Ok(())
}

fn frame(input: &mut &[u8], output: &mut Output) -> Result<(), Failure> {
    let flags = input.first().copied().unwrap_or(0);
    let has = |flag: u8| flags & flag != 0;
    let descriptor = take(input, if has(CONTENT_SIZE) { 10 } else { 2 })?;
    if flags & VERSION_AND_UNSUPPORTED != VERSION_1
        || take(input, 1)?[0] != (checksum(descriptor) >> 8) as u8
    {
        return Err("its frame's header is damaged, or asks for a dictionary".into());
    }
    let start = output.filled;
    while let size @ 1.. = word(input)? {
        let bytes = take(input, (size & !STORED) as usize)?;
        if has(BLOCK_CHECKSUMS) && word(input)? != checksum(bytes) {
            return Err("a block's checksum is wrong".into());
        }
        match size & STORED {
            0 => block(bytes, (!has(INDEPENDENT_BLOCKS)).then_some(start), output)?,
            _ => output.extend(bytes.len())?.copy_from_slice(bytes),
        }
    }
    let content = &output.bytes[start..output.filled];
    let is_wrong_size =
        has(CONTENT_SIZE) && descriptor[2..] != (content.len() as u64).to_le_bytes();
    if is_wrong_size || (has(CONTENT_CHECKSUM) && word(input)? != checksum(content)) {
        return Err("its size or its checksum is not the stated one".into());
    }
    Ok(())
}

/// Decompresses one block. A linked block may refer back to the output from position `history` on.
/// Blocks do not state their decompressed size, so the output grows until the block fits.
fn block(bytes: &[u8], history: Option<usize>, output: &mut Output) -> Result<(), Failure> {
    loop {
        let (written, room) = output.split();
        let outcome = match history {
            Some(start) => decompress_into_with_dict(bytes, room, &written[start..]),
            None => decompress_into(bytes, room),
        };
        match outcome {
            Ok(size) => return output.extend(size).map(drop),
            Err(DecompressError::OutputTooSmall { .. }) => output.grow()?,
            Err(error) => return Err(Failure::invalid(error)),
        }
    }
}

fn take<'a>(input: &mut &'a [u8], size: usize) -> Result<&'a [u8], Failure> {
    input.split_off(..size).ok_or("it is cut short".into())
}

fn word(input: &mut &[u8]) -> Result<u32, Failure> {
    take(input, 4).map(|it| u32::from_le_bytes([it[0], it[1], it[2], it[3]]))
}

fn checksum(bytes: &[u8]) -> u32 {
    XxHash32::oneshot(0, bytes)
}
