//! Bytes to values and back: primitives, messages, record batches and compression. No I/O.

mod codec;
mod declare;
mod error_code;
pub mod messages;
pub mod records;

#[cfg(test)]
mod oracle;

use std::ops::RangeInclusive;

pub use codec::{DecodeError, Field, Reader, Writer};
pub use error_code::ErrorCode;

/// A message that a broker answers.
pub trait Request: Field + Send + Sync + 'static {
    type Response: Response;

    const KEY: i16;
    const NAME: &'static str;
    /// The versions that this crate can write and read.
    const VERSIONS: RangeInclusive<i16>;
    /// The first version with compact lengths and tagged fields (KIP-482).
    const FLEXIBLE_FROM: i16;

    /// The versions that can carry this very request.
    fn versions(&self) -> RangeInclusive<i16> {
        Self::VERSIONS
    }

    /// How much room to make for it, if it is large.
    fn size_hint(&self) -> usize {
        0
    }

    /// Appends the header's tagged fields, where the version has them, and the request's body.
    fn encode(&self, version: i16, frame: Vec<u8>) -> Vec<u8> {
        let mut writer = Writer::onto(frame, version, version >= Self::FLEXIBLE_FROM);
        writer.tagged_fields(Vec::new());
        self.write(&mut writer);
        writer.finish()
    }

    /// Reads what follows the correlation id in the answer.
    fn decode_response(bytes: bytes::Bytes, version: i16) -> Result<Self::Response, DecodeError> {
        let mut reader = Reader::new(bytes, version, version >= Self::FLEXIBLE_FROM);
        reader.tagged_fields(|_, _| Ok(()))?;
        reader.read_to_end()
    }
}

/// A broker's answer.
pub trait Response: Field + Send + 'static {
    /// How long the broker wants no request on this connection (KIP-219).
    fn throttle_time_ms(&self) -> i32 {
        0
    }

    /// The error that applies to the answer as a whole.
    fn error_code(&self) -> ErrorCode {
        ErrorCode::NONE
    }
}
