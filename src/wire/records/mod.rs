//! Record batches in message format 2, written once and read where they lie.

mod batch;
mod compress;
mod decompress;
mod draft;
#[cfg(any(test, feature = "testing"))]
pub mod fixture;
mod lz4;
mod new_record;
mod output;
mod record;
mod scan;
mod spares;

pub use batch::{BatchHeader, ProducerSequence};
pub use compress::{Codec, Compressor};
pub use decompress::{Decompressed, Decompressor};
pub use draft::{Body, Draft, now_millis};
pub use new_record::{Header, NewRecord};
pub use record::{MAX_HEADERS, Parsed, Records, Room};
pub use scan::Span;

/// Why a record batch cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RecordError {
    #[error(
        "message format {0} is not supported; format 2 came with Kafka 0.11, and older records \
         must be copied to a new topic with another client"
    )]
    Format(i8),
    #[error("the record batch is corrupt: its CRC is {computed:08x}, not the stated {stated:08x}")]
    Crc { stated: u32, computed: u32 },
    #[error("the record batch is corrupt: {0}")]
    Malformed(&'static str),
    #[error("compression codec {0} is unknown")]
    UnknownCodec(i16),
    #[error("the record batch is not valid {codec}: {cause}")]
    Compression { codec: Codec, cause: String },
    #[error("the record batch decompresses to more than {limit} bytes")]
    TooLarge { limit: usize },
    #[error("a record has more than {} headers", record::MAX_HEADERS)]
    TooManyHeaders,
}

/// Takes records and makes rows of them.
pub trait RecordSink {
    /// How much more it takes.
    fn room(&self) -> Room;

    /// Makes a row of each record. They lie in `buffer`.
    fn push(&mut self, buffer: &bytes::Bytes, parsed: &Parsed);

    #[inline]
    fn is_full(&self) -> bool {
        let room = self.room();
        room.rows == 0 || room.bytes == 0
    }

    /// The offset of each row so far.
    fn offsets(&self) -> &[i64];

    /// Takes back all but the first `rows` rows.
    fn truncate(&mut self, rows: usize);
}
