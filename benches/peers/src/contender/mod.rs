//! The clients under comparison, one to a file, and the task they all get. The Go and Java peers
//! are programs of their own.

#[cfg(feature = "full")]
mod confluent;
mod floor;
mod kacrab;
mod kafletch;
#[cfg(feature = "full")]
mod krafka;
pub mod rdkafka;

use std::fmt::{self, Display, Formatter};

use ::kafletch::{Format, Layout};
use anyhow::{Result, bail};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};
use tokio::runtime;

use crate::{
    meter::Meter,
    trial::argument,
    workload::{Route, Workload},
};

/// kafletch's defaults, under the names that most peers know them by.
const COMMON_SETTINGS: [(&str, &str); 8] = [
    ("auto.offset.reset", "earliest"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    ("fetch.min.bytes", "1"),
    ("fetch.max.bytes", "52428800"),
    ("max.partition.fetch.bytes", "1048576"),
    ("enable.auto.commit", "true"),
    ("auto.commit.interval.ms", "5000"),
];

/// The PLAIN login that `protocol-tests/kafka start --secure` sets up.
const USER: &str = "alice";
const PASSWORD: &str = "alice-secret";

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    Kafletch,
    KafletchMeta,
    Rdkafka,
    Kacrab,
    Krafka,
    Confluent,
    FranzGo,
    Java,
    Floor,
}

/// Join the group, turn the whole topic into batches, commit, and leave.
#[derive(Args, Clone)]
pub struct Task {
    pub workload: Workload,
    pub group: String,
    pub brokers: String,
    pub topic: String,
    /// How many records the topic holds, which tells the peers when to stop.
    pub records: i64,
    /// The root certificate to trust. With it, the protocol is SASL_SSL.
    pub ca: Option<String>,
}

impl Contender {
    pub fn consume(self, task: &Task, meter: &mut Meter) -> Result<()> {
        match self {
            Self::Kafletch => on_this_thread(kafletch::consume(task, Layout::Records, meter)),
            Self::KafletchMeta => on_this_thread(kafletch::consume(task, Layout::Meta, meter)),
            Self::Rdkafka => rdkafka::consume(task, meter),
            Self::Kacrab => on_this_thread(kacrab::consume(task, meter)),
            #[cfg(feature = "full")]
            Self::Krafka => on_this_thread(krafka::consume(task, meter)),
            #[cfg(feature = "full")]
            Self::Confluent => on_this_thread(confluent::consume(task, meter)),
            Self::Floor => floor::consume(task, meter),
            _ => bail!("{self} is not built into this program"),
        }
    }

    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Kafletch | Self::KafletchMeta | Self::Floor)
    }

    /// Whether it makes the columns of the `records` layout, so that every byte can be compared.
    pub fn makes_records(self) -> bool {
        !matches!(self, Self::KafletchMeta | Self::FranzGo | Self::Java | Self::Floor)
    }

    /// Why it does not read this workload.
    pub fn excuse(self, workload: &Workload) -> Option<&'static str> {
        let is_secure = workload.route == Route::SaslSsl;
        let needs_full = match self {
            Self::Krafka | Self::Confluent => true,
            Self::Rdkafka | Self::Kacrab => is_secure,
            _ => false,
        };
        if workload.format() != Format::Bytes && !matches!(self, Self::Kafletch | Self::Rdkafka) {
            Some("typed columns are compared with rdkafka and the usual decoders only")
        } else if self == Self::Floor && (is_secure || workload.codec != "none") {
            Some("it neither decrypts nor decompresses")
        } else if self == Self::Confluent && workload.codec == "snappy" {
            Some("it cannot read snappy as librdkafka writes it, without Java's framing")
        } else if needs_full && !cfg!(feature = "full") {
            Some("it needs the feature `full`")
        } else {
            None
        }
    }
}

impl Display for Contender {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.pad(&argument(self))
    }
}

impl Task {
    fn peer_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        [("bootstrap.servers", self.brokers.as_str()), ("group.id", self.group.as_str())]
            .into_iter()
            .chain(COMMON_SETTINGS)
    }

    /// For the peers that take the settings of the Java client.
    fn java_settings(&self) -> Vec<(String, String)> {
        let batch_rows = crate::columns::BATCH_ROWS.to_string();
        let login = format!(
            "org.apache.kafka.common.security.plain.PlainLoginModule required \
             username=\"{USER}\" password=\"{PASSWORD}\";"
        );
        let tuning = [
            // The default pins the socket's buffer at 64 KiB. The others let the kernel size it.
            ("receive.buffer.bytes", "-1"),
            ("fetch.max.wait.ms", "500"),
            ("max.poll.records", &batch_rows),
        ];
        let security = self.ca.iter().flat_map(|ca| {
            [
                ("security.protocol", "SASL_SSL"),
                ("ssl.truststore.type", "PEM"),
                ("ssl.truststore.location", ca),
                ("sasl.mechanism", "PLAIN"),
                ("sasl.jaas.config", &login),
            ]
        });
        let settings = self.peer_settings().chain(tuning).chain(security);
        settings.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

pub fn on_this_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
