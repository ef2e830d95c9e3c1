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
    /// Those that went to the dead-letter topic.
    pub records_dead_lettered: u64,
    /// Answers to fetch requests.
    pub fetches: u64,
    /// Bytes of record batches fetched, before decompression.
    pub fetched_bytes: u64,
    /// Bytes of the fetch responses that are not yet read to their end. A gauge.
    pub buffered_bytes: u64,
    /// Commits that the broker accepted.
    pub commits: u64,
    /// Generations of its group that it has been in.
    pub rebalances: u64,
    /// Partitions taken away with no chance to commit.
    pub partitions_lost: u64,
    /// Times that records were gone and reading went on without them, each with a warning.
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
    /// Their encoded size, before compression.
    pub bytes: u64,
    /// Records that were given up.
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
