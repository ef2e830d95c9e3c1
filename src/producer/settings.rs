//! The settings that concern writing, with their defaults and checks.

use std::time::Duration;

use super::Partitioner;
use crate::cluster::Name;
use crate::config::{FromNode, Section, named_values};
use crate::wire::records::{BatchHeader, Codec};

const MIB: i64 = 1 << 20;
/// Azure Event Hubs closes the connection on a request of more than 1,046,528 bytes.
pub(super) const USUAL_REQUEST_BYTES: usize = 1_000_000;
/// What Java's producer adds to a record's size before it compares that with `max.request.size`.
const RECORD_OVERHEAD: usize = BatchHeader::SIZE + 21;

/// Which replicas must have a record before it counts as written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RequiredAcks {
    /// Every in-sync replica must have the record.
    #[default]
    All = -1,
    /// Only the leader must have the record. If the leader fails, confirmed records can be lost.
    Leader = 1,
}

impl FromNode for RequiredAcks {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "all" | "-1" => Ok(Self::All),
            "1" => Ok(Self::Leader),
            "0" => Err("cannot be 0, which confirms nothing; use all or 1".into()),
            _ => Err(format!("must be all or 1, not {text:?}")),
        }
    }
}

/// How record batches are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are Kafka's")]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

named_values!(Compression {
    None = "none",
    Gzip = "gzip",
    Snappy = "snappy",
    Lz4 = "lz4",
    Zstd = "zstd",
});

impl Compression {
    fn codec(self) -> Option<Codec> {
        match self {
            Self::None => None,
            Self::Gzip => Some(Codec::Gzip),
            Self::Snappy => Some(Codec::Snappy),
            Self::Lz4 => Some(Codec::Lz4),
            Self::Zstd => Some(Codec::Zstd),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub acks: RequiredAcks,
    pub is_idempotent: bool,
    pub codec: Option<Codec>,
    pub linger: Duration,
    pub batch_max_bytes: usize,
    pub record_limit: RecordLimit,
    /// The size limit for all batches of one request together. A larger batch is sent alone.
    pub request_bytes: usize,
    pub partitioner: Partitioner,
    pub buffer_max_bytes: usize,
    pub delivery_timeout: Duration,
    pub metadata_max_age: Duration,
    pub transaction: Option<TransactionSettings>,
}

/// How large one record may be.
#[derive(Debug, Clone, Copy)]
pub struct RecordLimit {
    pub bytes: usize,
    /// The bytes that count towards the limit besides the record's key, value and headers.
    pub overhead: usize,
    pub setting: &'static str,
}

#[derive(Debug, Clone)]
pub struct TransactionSettings {
    pub id: String,
    pub timeout: Duration,
    /// The consumer group whose offsets the transactions commit.
    pub group: Option<String>,
}

impl Settings {
    pub fn read(section: &mut Section<'_>) -> Self {
        let acks = section.get("acks").unwrap_or_default();
        let is_idempotent = section.get("idempotent").unwrap_or(acks == RequiredAcks::All);
        let transaction = TransactionSettings::read(section);
        if is_idempotent && acks != RequiredAcks::All {
            section.reject("idempotent", "needs `acks: all`");
        } else if transaction.is_some() && !is_idempotent {
            section.reject("exactly_once", "needs `acks: all` and `idempotent: true`");
        }
        let linger = section.millis("linger_ms", 5, 0);
        let delivery_timeout = section.millis("delivery_timeout_ms", 120_000, 100);
        if linger >= delivery_timeout {
            section.reject("linger_ms", "must be less than `delivery_timeout_ms`");
        }
        let batch_max_bytes = section.number("batch_max_bytes", 1_000_000, 1..=64 * MIB) as usize;
        let buffer_max_bytes =
            section.number("buffer_max_bytes", 64 * MIB, 1..=1024 * MIB) as usize;
        let request_max_bytes =
            usize::try_from(section.number("request_max_bytes", -1, -1..=i32::MAX.into())).ok();
        Self {
            acks,
            is_idempotent,
            codec: section.get::<Compression>("compression").unwrap_or_default().codec(),
            linger,
            batch_max_bytes: batch_max_bytes.min(request_max_bytes.unwrap_or(usize::MAX)),
            record_limit: match request_max_bytes {
                Some(most) if most < buffer_max_bytes => RecordLimit {
                    bytes: most,
                    overhead: RECORD_OVERHEAD,
                    setting: "`request_max_bytes`",
                },
                _ => RecordLimit {
                    bytes: buffer_max_bytes,
                    overhead: 0,
                    setting: "`buffer_max_bytes`",
                },
            },
            request_bytes: request_max_bytes.unwrap_or(USUAL_REQUEST_BYTES),
            partitioner: section.get("partitioner").unwrap_or_default(),
            buffer_max_bytes,
            delivery_timeout,
            metadata_max_age: section.millis("metadata_max_age_ms", 30_000, 100),
            transaction,
        }
    }
}

impl TransactionSettings {
    fn read(section: &mut Section<'_>) -> Option<Self> {
        let is_on = section.get("exactly_once").unwrap_or(false);
        let id = section.get("transactional_id").map(|Name(id)| id);
        let timeout = section.millis("transaction_timeout_ms", 10_000, 100);
        match (is_on, section.has("transactional_id")) {
            (true, false) => section.reject("exactly_once", "needs a `transactional_id`"),
            (false, true) if !section.has("exactly_once") => {
                section.reject("transactional_id", "needs `exactly_once: true`");
            }
            _ => {}
        }
        is_on.then(|| Self { id: id.unwrap_or_default(), timeout, group: None })
    }
}
