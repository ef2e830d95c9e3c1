//! Which partition a key belongs to.

use crate::config::named_values;

/// How a record's key chooses its partition. The names and the results match librdkafka's.
///
/// The variants whose names end in `Random` spread records without a key over all partitions. The
/// others hash a missing key as an empty one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Partitioner {
    /// Hashes the key with Murmur2, and spreads keyless records. This is the Java client's default.
    #[default]
    Murmur2Random,
    /// Hashes the key with Murmur2.
    Murmur2,
    /// Hashes the key with CRC-32, and spreads records whose key is missing or empty. This is
    /// librdkafka's default.
    ConsistentRandom,
    /// Hashes the key with CRC-32.
    Consistent,
    /// Hashes the key with FNV-1a, and spreads keyless records. This is Sarama's default.
    Fnv1aRandom,
    /// Hashes the key with FNV-1a.
    Fnv1a,
    /// Spreads all records, whatever their keys.
    Random,
}

named_values!(Partitioner {
    Murmur2Random = "murmur2_random",
    Murmur2 = "murmur2",
    ConsistentRandom = "consistent_random",
    Consistent = "consistent",
    Fnv1aRandom = "fnv1a_random",
    Fnv1a = "fnv1a",
    Random = "random",
});

impl Partitioner {
    /// Gives the key's partition, or `None` if any partition will do. `count` must not be 0.
    #[inline]
    pub(super) fn partition_of(self, key: Option<&[u8]>, count: u32) -> Option<u32> {
        let hash = match self {
            Self::Murmur2Random => murmur2(key?) & 0x7fff_ffff,
            Self::Murmur2 => murmur2(key.unwrap_or_default()) & 0x7fff_ffff,
            Self::ConsistentRandom => crc_fast::crc32_iso_hdlc(key.filter(|it| !it.is_empty())?),
            Self::Consistent => crc_fast::crc32_iso_hdlc(key.unwrap_or_default()),
            Self::Fnv1aRandom => fnv1a(key?),
            Self::Fnv1a => fnv1a(key.unwrap_or_default()),
            Self::Random => return None,
        };
        Some(hash % count)
    }
}

/// Sarama takes the hash as a signed number and drops the sign, and librdkafka follows it.
fn fnv1a(key: &[u8]) -> u32 {
    let step = |hash: u32, byte: &u8| (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
    key.iter().fold(0x811c_9dc5, step).cast_signed().unsigned_abs()
}

/// MurmurHash2, with Kafka's seed.
#[inline]
fn murmur2(key: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_b28c;
    const MIX: u32 = 0x5bd1_e995;

    let (words, tail) = key.as_chunks();
    let mut hash = words.iter().fold(SEED ^ key.len() as u32, |hash, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX)
    });
    if !tail.is_empty() {
        let word = tail.iter().rfold(0, |word, byte| word << 8 | u32::from(*byte));
        hash = (hash ^ word).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}
