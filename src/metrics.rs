//! Counters and gauges.

/// What an input has done since it connected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InputStats {
    /// Rows delivered, counting those delivered again.
    pub rows: u64,
    /// Tombstones that made no row, which happens in the `meta` layout.
    pub tombstones_skipped: u64,
    /// Records that could not be decoded, and were left out under `on_error: skip`.
    pub records_skipped: u64,
    /// Bad records that were sent to the dead-letter topic.
    pub records_dead_lettered: u64,
    /// Fetch responses received.
    pub fetches: u64,
    /// Bytes of record batches fetched, before decompression.
    pub fetched_bytes: u64,
    /// Bytes of fetch responses that are not yet fully consumed. This is a gauge.
    pub buffered_bytes: u64,
    /// Commits that the broker accepted.
    pub commits: u64,
    /// Generations of the consumer group that the input has joined.
    pub rebalances: u64,
    /// Partitions taken away with no chance to commit.
    pub partitions_lost: u64,
    /// Times that records were missing from the log and reading continued without them. Each logs a
    /// warning.
    pub data_losses: u64,
    /// Requests that failed and were tried again.
    pub retries: u64,
}

/// What an output has done since it connected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutputStats {
    /// Records that the broker confirmed, counting those of aborted transactions.
    pub records: u64,
    /// The encoded size of the confirmed records, before compression.
    pub bytes: u64,
    /// Records that failed and will not be retried.
    pub records_failed: u64,
    /// The memory taken by records that are not yet confirmed. A gauge.
    pub buffered_bytes: u64,
    /// Requests or batches that failed and were tried again.
    pub retries: u64,
    /// Transactions committed.
    pub commits: u64,
    /// Transactions aborted.
    pub aborts: u64,
}
