//! Kafka to Arrow in pure Rust, with no librdkafka and no C.
//!
//! A [`KafkaInput`] gives Arrow record batches whose keys and values point into the fetch
//! responses. Each comes with an [`Ack`], and only acked rows are ever committed.
//!
//! ```no_run
//! use kafletch::{InputConfig, KafkaInput, Until};
//!
//! # async fn example() -> kafletch::Result<()> {
//! let config = InputConfig::builder()
//!     .brokers(["localhost:9092"])
//!     .topics(["events"])
//!     .consumer_group("g1")
//!     .until(Until::End)
//!     .build()?;
//! let input = KafkaInput::connect(config).await?;
//! while let Some((batch, ack)) = input.read().await? {
//!     println!("{} rows", batch.num_rows());
//!     ack.ack();
//! }
//! input.close().await
//! # }
//! ```
//!
//! A [`KafkaOutput`] writes batches and single records, and the two can be paired so that each
//! record arrives exactly once.
//!
//! The crate runs on tokio, with its I/O and time drivers enabled, and logs through `tracing`.
//! Types of Arrow and rustls are part of its API, so it re-exports the versions that it uses.

// Without the layers above the client, the parts of it that only they call are unused.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// Each module uses only those above it, and the small ones at the end.
mod config;

mod metrics;

#[allow(missing_docs, reason = "only `internals` shows any of it")]
mod wire;

mod security;

mod cluster;

mod consumer;

mod producer;

mod batch;

mod format;

mod settings;

mod input;

mod output;

#[cfg(feature = "pipelines")]
mod runtime;

#[cfg(feature = "pipelines")]
mod connectors;

#[cfg(feature = "pipelines")]
mod stream;

/// Streams of tasks that move batches from a source to sinks, and restart when they fail.
#[cfg(feature = "pipelines")]
pub mod pipeline {
    pub use crate::runtime::{Monitor, Sink, Source, TaskContext, TaskState, TaskStatus};
    pub use crate::stream::{Pipeline, Stream};

    /// Calling an HTTP service, or a function, with a topic's records.
    pub mod trigger {
        pub use crate::connectors::trigger::{
            Entry, Envelope, Failure, TriggerConfig, TriggerConfigBuilder,
        };
    }
}

#[cfg(feature = "worker")]
pub mod worker;

#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;

/// What the binary shares with the library. Not part of the API.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli_support {
    pub use crate::connectors::{has_lost_its_reader, own_file};
    pub use crate::descriptors::raise_open_file_limit;
    pub use crate::format::{
        Cell, LineDecoder, LineFormat, Store, ValueError, Widest, conform, escape, write_jsonl,
        write_values,
    };
    pub use crate::signals::listen as listen_for_signals;
    pub use crate::stream::Logging;

    /// A builder for a reader that acks all that it reads, and so honours `enable.auto.commit`.
    pub fn automatic_input() -> crate::InputConfigBuilder {
        crate::InputConfig::builder().acking_automatically()
    }

    /// The JSON that a batch's keys and values were decoded from.
    pub type Originals = [Option<std::sync::Arc<crate::format::OriginalJson>>; 2];

    pub fn originals(batch: &arrow_array::RecordBatch, ack: &crate::Ack) -> Originals {
        ["key", "value"].map(|part| ack.original_json(batch, part))
    }

    /// Whether the key and the value are decoded into typed columns.
    pub fn is_decoded(config: &crate::InputConfig) -> [bool; 2] {
        config.formats.parts().map(|part| part.format.has_typed_columns())
    }

    pub fn logging(pipeline: &crate::pipeline::Pipeline) -> Logging {
        pipeline.logging
    }
}

#[cfg(feature = "pipelines")]
mod descriptors;
mod error;
#[cfg(feature = "pipelines")]
mod listener;
#[cfg(all(test, feature = "worker"))]
mod manual;
mod net;
mod partition;
#[cfg(feature = "worker")]
mod signals;
mod sync;

pub use {arrow_array, arrow_buffer, arrow_schema, rustls};

pub use crate::batch::{Layout, compact};
pub use crate::cluster::{IsolationLevel, MemberInfo};
pub use crate::config::{ConfigError, ConfigProblem};
pub use crate::consumer::{
    Assignor, GroupProtocol, OffsetReset, PartitionStatus, Segment, Start, Until,
};
pub use crate::error::{Error, FailedRows, LossCause, Result};
pub use crate::format::Format;
pub use crate::input::{
    Ack, Admin, AdminConfig, AdminConfigBuilder, Event, GroupInfo, GroupOffset, InputConfig,
    InputConfigBuilder, KafkaInput, NewTopic, OnError, PartitionInfo, TopicInfo,
};
pub use crate::metrics::{InputStats, OutputStats};
pub use crate::output::{KafkaOutput, OutputConfig, OutputConfigBuilder, Record};
pub use crate::partition::{TopicId, TopicPartition};
pub use crate::producer::{Compression, Delivery, Partitioner, RequiredAcks, Written};
pub use crate::security::Security;
pub use crate::security::sasl::{SaslMechanism, Token, TokenProvider};
pub use crate::wire::ErrorCode;

/// Has the examples of the manual compiled.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/reading.md")]
#[doc = include_str!("../docs/writing.md")]
#[cfg_attr(feature = "testing", doc = include_str!("../docs/testing.md"))]
#[cfg_attr(feature = "pipelines", doc = include_str!("../docs/trigger.md"))]
struct Manual;
