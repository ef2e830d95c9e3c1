//! What the topics hold, how they are reached, and what kafletch aims for on each.

use clap::{ValueEnum, builder::PossibleValue};
use kafletch::Format;

pub const PARTITIONS: i32 = 6;

const SMALL: Workload = Workload {
    name: "100B",
    topic_name: None,
    records: 1_500_000,
    values: Values::Text,
    value_bytes: 100,
    has_headers: false,
    codec: "none",
    partitions: PARTITIONS,
    is_batched: true,
    route: Route::Plaintext,
};
const LARGE: Workload = Workload { name: "1KB", records: 600_000, value_bytes: 1024, ..SMALL };
const SMALL_EVENTS: Workload =
    Workload { records: 450_000, values: Values::Json, has_headers: true, ..SMALL };
const LARGE_EVENTS: Workload = Workload { records: 250_000, values: Values::Json, ..LARGE };
const HUGE: Workload = Workload { name: "100KB", records: 8000, value_bytes: 100 << 10, ..LARGE };
const WIDE: Workload =
    Workload { name: "1KB-1000-partitions", partitions: 1000, records: 400_000, ..LARGE };
const UNBATCHED: Workload =
    Workload { name: "100B-unbatched", is_batched: false, records: 400_000, ..SMALL };
const TYPED: Workload = Workload { records: 300_000, ..SMALL };

const AHEAD: Targets = Targets { best_peer: Some(1.1), rdkafka: Some(1.3), ..NO_TARGETS };
const WELL_AHEAD: Targets = Targets { best_peer: Some(2.0), rdkafka: Some(3.0), ..NO_TARGETS };
const NO_TARGETS: Targets =
    Targets { best_peer: None, rdkafka: None, floor: None, is_for_both_layouts: false };

/// The default comparison. Each topic is so large that a typical peer reads for about a second.
pub const GROUPS: &[Group] = &[
    Group {
        title: "100 B, uncompressed",
        targets: Targets {
            best_peer: Some(4.0),
            rdkafka: Some(8.0),
            floor: Some(2.5),
            is_for_both_layouts: true,
        },
        workloads: &[SMALL],
    },
    Group {
        title: "1 KB, uncompressed",
        targets: Targets { floor: Some(1.3), ..WELL_AHEAD },
        workloads: &[LARGE],
    },
    Group {
        title: "100 B JSON events with three headers",
        targets: WELL_AHEAD,
        workloads: &[
            Workload { name: "100B-lz4", codec: "lz4", ..SMALL_EVENTS },
            Workload { name: "100B-snappy", codec: "snappy", ..SMALL_EVENTS },
            Workload { name: "100B-zstd", codec: "zstd", records: 350_000, ..SMALL_EVENTS },
        ],
    },
    Group {
        title: "1 KB JSON events",
        targets: AHEAD,
        workloads: &[
            Workload { name: "1KB-gzip", codec: "gzip", records: 110_000, ..LARGE_EVENTS },
            Workload { name: "1KB-snappy", codec: "snappy", ..LARGE_EVENTS },
            Workload { name: "1KB-lz4", codec: "lz4", ..LARGE_EVENTS },
            Workload { name: "1KB-zstd", codec: "zstd", records: 160_000, ..LARGE_EVENTS },
        ],
    },
    Group {
        title: "TLS, large values, many partitions, and one record to a batch",
        targets: AHEAD,
        workloads: &[
            Workload { name: "1KB-sasl-ssl", route: Route::SaslSsl, records: 150_000, ..LARGE },
            HUGE,
            WIDE,
            UNBATCHED,
        ],
    },
    Group {
        title: "Replayed responses",
        targets: NO_TARGETS,
        workloads: &[SMALL.replayed("100B-replayed"), LARGE.replayed("1KB-replayed")],
    },
];

/// These run only when named.
const OTHERS: &[Workload] = &[
    Workload { name: "100B-headers", ..SMALL_EVENTS },
    HUGE.replayed("100KB-replayed"),
    WIDE.replayed("1KB-1000-partitions-replayed"),
    UNBATCHED.replayed("100B-unbatched-replayed"),
    Workload { name: "avro", values: Values::Typed(Format::Avro), ..TYPED },
    Workload { name: "protobuf", values: Values::Typed(Format::Protobuf), ..TYPED },
    Workload { name: "json", values: Values::Typed(Format::Json), ..TYPED },
];

/// Workloads that share a table and its targets.
pub struct Group {
    pub title: &'static str,
    pub targets: Targets,
    pub workloads: &'static [Workload],
}

/// Ratios of CPU per record.
pub struct Targets {
    /// The least for the cheapest peer over kafletch.
    pub best_peer: Option<f64>,
    /// The least for rdkafka over kafletch.
    pub rdkafka: Option<f64>,
    /// The most for kafletch over the floor.
    pub floor: Option<f64>,
    /// Whether the `meta` layout is held to the first two as well.
    pub is_for_both_layouts: bool,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    /// The workload whose topic this one reads, if it has none of its own.
    topic_name: Option<&'static str>,
    pub records: i64,
    pub values: Values,
    pub value_bytes: usize,
    pub has_headers: bool,
    /// A `compression.codec` of librdkafka.
    pub codec: &'static str,
    pub partitions: i32,
    /// Whether a producer's batch holds 64 KiB, or else one record.
    pub is_batched: bool,
    pub route: Route,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    Text,
    /// Events that are read as bytes.
    Json,
    /// Events that are read into typed columns.
    Typed(Format),
}

/// The way from a contender to the records.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Plaintext,
    SaslSsl,
    Replay,
}

impl Workload {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        Self::defaults().chain(OTHERS)
    }

    pub fn defaults() -> impl Iterator<Item = &'static Self> {
        GROUPS.iter().flat_map(|group| group.workloads)
    }

    /// Names the size too, so that a quick run and a full one can share a cluster.
    pub fn topic(&self) -> String {
        format!("peers-{}-{}", self.topic_name.unwrap_or(self.name), self.records)
    }

    /// Where a partition ends once the records are spread evenly.
    pub fn end_offset(&self, partition: i32) -> i64 {
        (self.records + i64::from(partition)) / i64::from(self.partitions)
    }

    pub fn format(&self) -> Format {
        match self.values {
            Values::Typed(format) => format,
            Values::Text | Values::Json => Format::Bytes,
        }
    }

    /// The writers send bare keys and values, in plaintext, to a topic of the usual width.
    pub fn is_writable(&self) -> bool {
        self.values == Values::Text
            && self.route == Route::Plaintext
            && self.partitions == PARTITIONS
            && self.is_batched
            && self.value_bytes <= LARGE.value_bytes
    }

    const fn replayed(self, name: &'static str) -> Self {
        Self { name, topic_name: Some(self.name), route: Route::Replay, ..self }
    }
}

impl ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        Vec::from_iter(Self::all().copied()).leak()
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}
