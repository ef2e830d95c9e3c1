//! The header of a record batch.

use super::{Codec, RecordError};

/// The size of the base offset and the length field. A batch's length does not count these bytes.
pub const LENGTH_END: usize = 12;
const MAGIC_AT: usize = 16;
pub const CRC_AT: usize = 17;
/// The CRC covers everything from here on.
pub const ATTRIBUTES_AT: usize = 21;

const CODEC_MASK: i16 = 0b111;
const LOG_APPEND_TIME: i16 = 1 << 3;
pub const TRANSACTIONAL: i16 = 1 << 4;
const CONTROL: i16 = 1 << 5;

/// The parsed header of a record batch.
#[derive(Debug, Clone, Copy, Default)]
pub struct BatchHeader {
    /// The size of the whole batch, with this header.
    pub size: usize,
    pub base_offset: i64,
    /// The offset at which reading continues after this batch. It comes from the header, because
    /// compaction can remove a batch's last records, or all of them.
    pub next_offset: i64,
    pub leader_epoch: i32,
    pub base_timestamp: i64,
    /// The broker's LogAppendTime, which overrides the timestamp of every record.
    pub log_append_time: Option<i64>,
    pub stamp: ProducerSequence,
    pub record_count: u32,
    attributes: i16,
    crc: u32,
}

impl BatchHeader {
    pub const SIZE: usize = 61;

    /// Reads the header of the batch that `bytes` starts with.
    ///
    /// Gives `None` unless the whole batch is there: brokers cut the last one at the size limit.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Option<Self>, RecordError> {
        let Some(start) = bytes.first_chunk::<{ MAGIC_AT + 1 }>() else { return Ok(None) };
        match start[MAGIC_AT] as i8 {
            2 => {}
            magic @ (0 | 1) => return Err(RecordError::Format(magic)),
            _ => return Err(RecordError::Malformed("unknown magic byte")),
        }
        let size = usize::try_from(i32::from_be_bytes(field(start, 8)))
            .map(|length| length + LENGTH_END)
            .ok()
            .filter(|size| *size >= Self::SIZE)
            .ok_or(RecordError::Malformed("it is shorter than its header"))?;
        let Some(header) = bytes.get(..size).and_then(<[u8]>::first_chunk::<{ Self::SIZE }>) else {
            return Ok(None);
        };

        let base_offset = i64::from_be_bytes(field(header, 0));
        let last_offset_delta = i32::from_be_bytes(field(header, 23));
        let next_offset = base_offset
            .checked_add(i64::from(last_offset_delta) + 1)
            .filter(|next| (0..=*next).contains(&base_offset))
            .ok_or(RecordError::Malformed("its offsets are impossible"))?;
        let attributes = i16::from_be_bytes(field(header, ATTRIBUTES_AT));
        let max_timestamp = i64::from_be_bytes(field(header, 35));
        Ok(Some(Self {
            size,
            base_offset,
            next_offset,
            leader_epoch: i32::from_be_bytes(field(header, 12)),
            base_timestamp: i64::from_be_bytes(field(header, 27)),
            log_append_time: (attributes & LOG_APPEND_TIME != 0).then_some(max_timestamp),
            stamp: ProducerSequence {
                producer_id: i64::from_be_bytes(field(header, 43)),
                epoch: i16::from_be_bytes(field(header, 51)),
                sequence: i32::from_be_bytes(field(header, 53)),
            },
            record_count: u32::try_from(i32::from_be_bytes(field(header, 57)))
                .map_err(|_| RecordError::Malformed("its record count is negative"))?,
            attributes,
            crc: u32::from_be_bytes(field(header, CRC_AT)),
        }))
    }

    /// Creates a header with just the fields that are needed to read back a batch that is not yet
    /// sealed.
    pub(super) fn of_draft(count: i32, base_timestamp: i64) -> Self {
        Self {
            next_offset: count.into(),
            record_count: count as u32,
            base_timestamp,
            ..Self::default()
        }
    }

    /// Verifies the batch's CRC. `bytes` must be the bytes that this header was parsed from.
    #[inline]
    pub fn check_crc(&self, bytes: &[u8]) -> Result<(), RecordError> {
        match crc_fast::crc32_iscsi(&bytes[ATTRIBUTES_AT..self.size]) {
            computed if computed == self.crc => Ok(()),
            computed => Err(RecordError::Crc { stated: self.crc, computed }),
        }
    }

    #[inline]
    pub fn codec(&self) -> Result<Option<Codec>, RecordError> {
        Codec::from_id(self.attributes & CODEC_MASK)
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL != 0
    }

    /// Whether the batch holds a transaction marker in place of records.
    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL != 0
    }
}

#[inline(always)]
fn field<const N: usize, const LEN: usize>(header: &[u8; LEN], at: usize) -> [u8; N] {
    *header[at..].first_chunk().expect("the places are constants within the header")
}

/// The producer id, producer epoch and base sequence of a batch. The default is -1 for each, as a
/// producer without idempotence writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProducerSequence {
    pub producer_id: i64,
    pub epoch: i16,
    pub sequence: i32,
}

impl Default for ProducerSequence {
    fn default() -> Self {
        Self { producer_id: -1, epoch: -1, sequence: -1 }
    }
}

impl ProducerSequence {
    /// The stamp of the batch that follows `count` records. Sequences wrap to 0, not to a negative.
    pub fn after(self, count: usize) -> Self {
        Self { sequence: self.sequence.wrapping_add(count as i32) & i32::MAX, ..self }
    }
}
