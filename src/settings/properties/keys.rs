//! Every property of the Java clients and of librdkafka, grouped by how kafletch treats it.
//!
//! A key is honoured, harmless or refused. A test compares these lists with those of both clients.

use crate::settings::Side;

/// Properties that map directly to one of our settings. The Java client's values have backslash
/// escapes, and librdkafka's do not.
pub const JAVA: &[(&str, &str)] = &[
    ("bootstrap.servers", "brokers"),
    ("client.id", "client_id"),
    ("request.timeout.ms", "request_timeout_ms"),
    ("metadata.max.age.ms", "metadata_max_age_ms"),
    ("security.protocol", "security.protocol"),
    ("ssl.truststore.location", "security.tls.ca"),
    ("ssl.truststore.certificates", "security.tls.ca"),
    ("ssl.truststore.password", "security.tls.ca_password"),
    ("ssl.keystore.location", "security.tls.key"),
    ("ssl.keystore.key", "security.tls.key"),
    ("ssl.keystore.certificate.chain", "security.tls.cert"),
    ("ssl.keystore.password", "security.tls.key_password"),
    ("ssl.key.password", "security.tls.key_password"),
    ("sasl.mechanism", "security.sasl.mechanism"),
    ("sasl.kerberos.service.name", "security.sasl.kerberos.service_name"),
    ("sasl.oauthbearer.client.credentials.client.id", "security.sasl.oauth.client_id"),
    ("sasl.oauthbearer.client.credentials.client.secret", "security.sasl.oauth.client_secret"),
    ("sasl.oauthbearer.header.urlencode", "security.sasl.oauth.encode_credentials"),
    ("sasl.oauthbearer.scope", "security.sasl.oauth.scope"),
];

pub const LIBRDKAFKA: &[(&str, &str)] = &[
    ("metadata.broker.list", "brokers"),
    ("ssl.ca.location", "security.tls.ca"),
    ("ssl.ca.pem", "security.tls.ca"),
    ("ssl.certificate.location", "security.tls.cert"),
    ("ssl.certificate.pem", "security.tls.cert"),
    ("ssl.key.location", "security.tls.key"),
    ("ssl.key.pem", "security.tls.key"),
    ("https.ca.location", "security.sasl.oauth.tls.ca"),
    ("sasl.mechanisms", "security.sasl.mechanism"),
    ("sasl.username", "security.sasl.username"),
    ("sasl.password", "security.sasl.password"),
    ("sasl.kerberos.principal", "security.sasl.kerberos.principal"),
    ("sasl.kerberos.keytab", "security.sasl.kerberos.keytab"),
    ("sasl.oauthbearer.client.id", "security.sasl.oauth.client_id"),
    ("sasl.oauthbearer.client.secret", "security.sasl.oauth.client_secret"),
    ("sasl.oauthbearer.extensions", "security.sasl.oauth.extensions"),
];

pub const READING: &[(&str, &str)] = &[
    ("group.id", "consumer_group"),
    ("group.instance.id", "group_instance_id"),
    ("group.protocol", "group_protocol"),
    ("client.rack", "client_rack"),
    ("isolation.level", "isolation_level"),
    ("check.crcs", "check_crcs"),
    ("session.timeout.ms", "session_timeout_ms"),
    ("max.poll.interval.ms", "max_poll_interval_ms"),
    ("max.poll.records", "batch_max_rows"),
    ("auto.commit.interval.ms", "auto_commit_interval_ms"),
    ("fetch.min.bytes", "fetch_min_bytes"),
    ("fetch.max.bytes", "fetch_max_bytes"),
    ("fetch.max.wait.ms", "fetch_wait_max_ms"),
    ("max.partition.fetch.bytes", "fetch_max_partition_bytes"),
    ("fetch.wait.max.ms", "fetch_wait_max_ms"),
    ("fetch.message.max.bytes", "fetch_max_partition_bytes"),
    ("auto.offset.reset", "auto_offset_reset"),
    ("partition.assignment.strategy", "assignors"),
];

pub const WRITING: &[(&str, &str)] = &[
    ("acks", "acks"),
    ("request.required.acks", "acks"),
    ("compression.type", "compression"),
    ("compression.codec", "compression"),
    ("enable.idempotence", "idempotent"),
    ("linger.ms", "linger_ms"),
    ("queue.buffering.max.ms", "linger_ms"),
    ("batch.size", "batch_max_bytes"),
    ("buffer.memory", "buffer_max_bytes"),
    ("max.request.size", "request_max_bytes"),
    ("message.max.bytes", "request_max_bytes"),
    ("partitioner", "partitioner"),
    ("delivery.timeout.ms", "delivery_timeout_ms"),
    ("message.timeout.ms", "delivery_timeout_ms"),
    ("transactional.id", "transactional_id"),
    ("transaction.timeout.ms", "transaction_timeout_ms"),
];

pub const SECURITY_PREFIXES: [&str; 6] =
    ["ssl.", "sasl.", "security.", "https.", "enable.ssl.", "enable.sasl."];
/// These only tune when a login is renewed or retried, so ignoring them weakens nothing.
const TIMING_PREFIXES: [&str; 6] = [
    "sasl.login.refresh.",
    "sasl.login.retry.",
    "sasl.login.connect.",
    "sasl.login.read.",
    "sasl.kerberos.ticket.renew.",
    "sasl.kerberos.min.time.",
];

/// Keys that change no record, no offset and no guarantee. A `*` at the end makes a prefix.
#[rustfmt::skip]
const HARMLESS: &[&str] = &[
    // Connections and the timing of requests. If ignoring one of these matters, an error shows it.
    "allow.auto.create.topics", "api.version.*", "bootstrap.controllers",
    "bootstrap.resolve.timeout.ms", "broker.address.*", "broker.version.fallback",
    "builtin.features", "client.dns.lookup", "client.software.*", "connections.max.idle.ms",
    "coordinator.query.interval.ms", "default.api.timeout.ms", "fetch.error.backoff.ms",
    "fetch.queue.backoff.ms", "heartbeat.interval.ms", "max.block.ms", "max.in.flight*",
    "message.send.max.retries", "metadata.cluster.check.enable", "metadata.max.idle.ms",
    "metadata.recovery.*", "reconnect.backoff.*", "retries", "retry.backoff.*", "socket.*",
    "topic.metadata.*",
    // Buffers, batches and compression.
    "batch.num.messages", "buffer.memory.allocation.strategy", "compression.gzip.level",
    "compression.level", "compression.lz4.level", "compression.zstd.level",
    "consume.callback.max.messages", "message.copy.max.bytes",
    "queue.buffering.backpressure.threshold", "queue.buffering.max.kbytes",
    "queue.buffering.max.messages", "queued.*", "receive.buffer.bytes", "receive.message.max.bytes",
    "send.buffer.bytes",
    // Which of the partitions gets the records without a key.
    "partitioner.adaptive.partitioning.enable", "partitioner.availability.timeout.ms",
    "partitioner.rack.aware", "sticky.partitioning.linger.ms",
    // Logs, metrics, and what the client tells its program.
    "auto.include.jmx.reporter", "debug", "delivery.report.only.error", "enable.metrics.push",
    "enable.partition.eof", "enable.random.seed", "enabled_events", "internal.*", "log.*",
    "log_level", "metric.reporters", "metrics.*", "produce.offset.report", "statistics.interval.ms",
    // Share consumers, and the file offset store, which `offset.store.method` refuses.
    "offset.store.path", "offset.store.sync.interval.ms", "share.*",
];

/// Keys that would change the result, each with its harmless values and the reason to refuse
/// others.
pub const REFUSED: &[(&str, &[&str], &str)] = &[
    (
        "enable.gapless.guarantee",
        &["false"],
        "would stop the writer at a refused record; use `exactly_once`",
    ),
    (
        "exclude.internal.topics",
        &["true"],
        "would let a pattern match internal topics; name them in `topics`",
    ),
    ("group.protocol.type", &["consumer"], "would make the group one of another kind"),
    (
        "group.remote.assignor",
        &["uniform"],
        "would choose another assignor than the broker's first",
    ),
    ("interceptor.classes", &[], "names Java classes that may change the records"),
    ("offset.store.method", &["broker"], "would keep the offsets elsewhere than in Kafka"),
    (
        "partitioner.class",
        &[],
        "names a Java class that chooses the partitions; see the setting `partitioner`",
    ),
    ("plugin.library.paths", &[], "names libraries that may change the records"),
    ("queuing.strategy", &["fifo"], "would change the order of the records"),
    ("topic.blacklist", &[], "would hide topics; leave them out of `topic_pattern`"),
    (
        "transaction.two.phase.commit.enable",
        &["false"],
        "would leave transactions to another coordinator",
    ),
];

/// If any of these is false, an offset is committed only when the program asks for that.
pub const AUTO_COMMIT: [&str; 3] =
    ["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"];

/// The keys that name Java's serializers and deserializers, and the setting that takes their place.
pub const SERDES: [(&str, Side, &str); 4] = [
    ("key.deserializer", Side::Input, "key_format"),
    ("value.deserializer", Side::Input, "value_format"),
    ("key.serializer", Side::Output, "key_format"),
    ("value.serializer", Side::Output, "value_format"),
];

/// The keys that concern only consumers or only producers, besides those in [`READING`] and
/// [`WRITING`].
const OF_READERS: [&str; 5] = [
    "exclude.internal.topics",
    "group.protocol.type",
    "group.remote.assignor",
    "offset.store.method",
    "topic.blacklist",
];
const OF_WRITERS: [&str; 5] = [
    "enable.gapless.guarantee",
    "partitioner.class",
    "partitioner.ignore.keys",
    "queuing.strategy",
    "transaction.two.phase.commit.enable",
];

pub fn is_harmless(key: &str) -> bool {
    let matches =
        |it: &&str| it.strip_suffix('*').map_or(key == *it, |start| key.starts_with(start));
    HARMLESS.iter().any(matches) || TIMING_PREFIXES.iter().any(|it| key.starts_with(it))
}

/// Whether the key applies to this side. One file often serves both consumers and producers, and
/// each ignores the keys of the other.
pub fn concerns(key: &str, side: Side) -> bool {
    let is_among = |table: &[(&str, &str)], others: &[&str]| {
        table.iter().any(|it| it.0 == key) || others.contains(&key)
    };
    let (is_of_readers, is_of_writers) =
        (is_among(READING, &OF_READERS), is_among(WRITING, &OF_WRITERS));
    match side {
        Side::Input => !is_of_writers,
        Side::Output => !is_of_readers,
        Side::Admin => !is_of_readers && !is_of_writers && REFUSED.iter().all(|it| it.0 != key),
    }
}

/// Our settings, as dotted keys and their values. A value of `None` creates an empty block.
pub type Settings = Vec<(String, Option<String>)>;

/// Gives the setting for a token endpoint. Java takes a `file:` URL for a file of tokens.
pub fn token_endpoint(url: &str) -> (String, Option<String>) {
    match url.strip_prefix("file:") {
        Some(path) => (
            "security.sasl.oauth.token_file".into(),
            Some(path.strip_prefix("//").unwrap_or(path).into()),
        ),
        None => ("security.sasl.oauth.token_endpoint".into(), Some(url.into())),
    }
}
