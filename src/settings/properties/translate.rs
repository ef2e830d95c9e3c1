//! Which of our settings each property stands for.

use std::collections::HashSet;

use super::jaas;
use crate::config::{ConfigProblem, Node, Property, Value, expand_references};
use crate::settings::Side;

/// Dotted keys and their values. `None` is a block that is merely present.
pub type Settings = Vec<(String, Option<String>)>;

/// Properties whose value is ours as it stands. The Java client's have backslash escapes.
const JAVA: &[(&str, &str)] = &[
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

const LIBRDKAFKA: &[(&str, &str)] = &[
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

const READING: &[(&str, &str)] = &[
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

const WRITING: &[(&str, &str)] = &[
    ("acks", "acks"),
    ("request.required.acks", "acks"),
    ("compression.type", "compression"),
    ("compression.codec", "compression"),
    ("enable.idempotence", "idempotent"),
    ("linger.ms", "linger_ms"),
    ("queue.buffering.max.ms", "linger_ms"),
    ("batch.size", "batch_max_bytes"),
    ("buffer.memory", "buffer_max_bytes"),
    ("delivery.timeout.ms", "delivery_timeout_ms"),
    ("message.timeout.ms", "delivery_timeout_ms"),
    ("transactional.id", "transactional_id"),
    ("transaction.timeout.ms", "transaction_timeout_ms"),
];

const SECURITY_PREFIXES: [&str; 6] =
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

/// Gives a tree of our settings, or each property that concerns security and cannot be honoured.
pub(crate) fn translate(
    mut properties: Vec<Property>,
    side: Side,
) -> Result<Node, Vec<ConfigProblem>> {
    // The last line of a key wins, and a key's own password over that of its store.
    let mut seen = HashSet::new();
    properties.reverse();
    properties.retain(|property| seen.insert(property.key.clone()));
    properties.reverse();
    properties.sort_by_key(|property| property.key == "ssl.key.password");
    drop_leftovers(&mut properties);
    // One file often serves both readers and writers.
    let foreign = if side == Side::Input { WRITING } else { READING };
    properties.retain(|property| foreign.iter().all(|(key, _)| *key != property.key));

    let (mut tree, mut problems) = (Node::from(Value::Map(Vec::new())), Vec::new());
    for property in &properties {
        let Property { origin, key, .. } = property;
        match settings_for(property) {
            Ok(Some(settings)) => {
                for (key, value) in settings {
                    tree.set(
                        &key,
                        Node {
                            value: value.map_or(Value::Map(Vec::new()), Value::Text),
                            origin: origin.clone(),
                        },
                    );
                }
            }
            // What is not shaped like a key may be a stray line of a secret.
            Ok(None) if !is_key(key) => {
                tracing::warn!("{origin}this line is not a property, and is ignored")
            }
            Ok(None) => {
                tracing::warn!("{origin}`{key}` has no counterpart in kafletch, and is ignored")
            }
            Err(message) => problems.push(ConfigProblem::of_key(origin, key, message)),
        }
    }
    problems.extend(apply_their_defaults(&mut tree).err());
    problems.extend(expand_references(&mut tree));
    if problems.is_empty() { Ok(tree) } else { Err(problems) }
}

/// Whether it says where the cluster is, or how to talk to it.
#[cfg(feature = "worker")]
pub(crate) fn is_connection_key(key: &str) -> bool {
    JAVA.iter().chain(LIBRDKAFKA).any(|it| it.0 == key)
        || SECURITY_PREFIXES.iter().any(|it| key.starts_with(it))
}

/// Whether it says how to read or to write, and nothing of whom to trust.
#[cfg(feature = "worker")]
pub(crate) fn is_tuning_key(key: &str, side: Side) -> bool {
    let table = if side == Side::Input { READING } else { WRITING };
    let is_common = ["client.id", "request.timeout.ms", "metadata.max.age.ms"].contains(&key);
    is_common || (table.iter().any(|it| it.0 == key) && !key.starts_with("transaction"))
}

/// Templates carry options of TLS and Kerberos also where neither is used.
fn drop_leftovers(properties: &mut Vec<Property>) {
    let value_of = |prefix| {
        properties.iter().find(|it| it.key.starts_with(prefix)).map(|it| it.raw.to_lowercase())
    };
    let has_no_tls = value_of("security.protocol").is_some_and(|it| it.ends_with("plaintext"));
    let has_no_kerberos = value_of("sasl.mechanism").is_some_and(|it| it != "gssapi");
    properties.retain(|property| match property.key.as_str() {
        "ssl.endpoint.identification.algorithm"
        | "ssl.enabled.protocols"
        | "enable.ssl.certificate.verification" => !has_no_tls,
        "sasl.kerberos.service.name" => !has_no_kerberos,
        _ => true,
    });
}

/// Where the other clients' defaults differ from ours.
fn apply_their_defaults(tree: &mut Node) -> Result<(), ConfigProblem> {
    let find = |tree: &Node, path: &str| {
        path.split('.').try_fold(tree, Node::get).map(|node| node.origin.clone())
    };
    for (key, default, beside) in [
        ("security.sasl.mechanism", "gssapi", "security.sasl.kerberos"),
        ("security.sasl.oauth.encode_credentials", "false", "security.sasl.oauth.token_endpoint"),
    ] {
        if find(tree, beside).is_some() && find(tree, key).is_none() {
            tree.set(key, Node::text(default));
        }
    }
    // They would not log in at all, so a misspelt protocol must not send a password in the clear.
    match (find(tree, "security.sasl"), find(tree, "security.protocol")) {
        (Some(origin), None) => Err(ConfigProblem::of_key(
            &origin,
            "security.protocol",
            "is required beside the `sasl` keys",
        )),
        _ => Ok(()),
    }
}

fn is_key(text: &str) -> bool {
    text == "acks"
        || (text.contains('.')
            && text
                .bytes()
                .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"._-".contains(&it)))
}

/// `None` for a property that means nothing here.
fn settings_for(property: &Property) -> Result<Option<Settings>, String> {
    let one = |key: &str, value: &str| Ok(Some(vec![(key.into(), Some(value.into()))]));
    let nothing = Ok(Some(Vec::new()));
    let renamed = |table: &[(&str, &'static str)]| {
        table.iter().find(|it| it.0 == property.key).map(|it| it.1)
    };
    let value = property.unescaped();
    match (property.key.as_str(), value.to_lowercase().as_str()) {
        ("ssl.endpoint.identification.algorithm", "" | "none") => {
            one("security.tls.insecure_skip_host_name", "true")
        }
        ("ssl.endpoint.identification.algorithm", "https") => nothing,
        ("enable.ssl.certificate.verification", "false") => {
            one("security.tls.insecure_skip_verify", "true")
        }
        ("enable.ssl.certificate.verification", "true") => nothing,
        // Templates leave unused properties empty.
        (key, "") if is_key(key) => nothing,
        ("ssl.ca.location", "probe") => nothing,
        ("ssl.protocol", "tls" | "tlsv1.2" | "tlsv1.3") => nothing,
        ("ssl.truststore.type" | "ssl.keystore.type", "jks" | "pkcs12" | "pem") => nothing,
        ("ssl.enabled.protocols", list) if list.contains("tlsv1.2") || list.contains("tlsv1.3") => {
            let versions = ["1.2", "1.3"].into_iter().filter(|version| list.contains(version));
            one("security.tls.versions", &Vec::from_iter(versions).join(","))
        }
        ("sasl.jaas.config", _) => jaas::translate(&value).map(Some),
        ("sasl.oauthbearer.token.endpoint.url", _) => Ok(Some(vec![token_endpoint(&value)])),
        ("sasl.oauthbearer.method", "oidc")
        | ("sasl.oauthbearer.grant.type", "client_credentials") => nothing,
        ("sasl.login.callback.handler.class" | "sasl.oauthbearer.jwt.retriever.class", class)
            if is_standard(class) =>
        {
            nothing
        }
        ("auto.offset.reset", "smallest" | "beginning") => one("auto_offset_reset", "earliest"),
        ("auto.offset.reset", "largest" | "end") => one("auto_offset_reset", "latest"),
        ("auto.offset.reset", "none") => one("auto_offset_reset", "error"),
        ("transactional.id", _) => Ok(Some(vec![
            ("transactional_id".into(), Some(value)),
            ("exactly_once".into(), Some("true".into())),
        ])),
        ("partition.assignment.strategy", list) => {
            let list =
                list.replace("org.apache.kafka.clients.consumer.", "").replace("assignor", "");
            one("assignors", &list.replace("cooperativesticky", "cooperative-sticky"))
        }
        // What kafletch always does.
        ("client.dns.lookup", "use_all_dns_ips") => nothing,
        (key, _) => match (
            [JAVA, READING, WRITING].into_iter().find_map(renamed),
            renamed(LIBRDKAFKA),
        ) {
            (Some(key), _) => one(key, &value),
            (_, Some(key)) => one(key, &property.raw),
            _ if TIMING_PREFIXES.iter().any(|it| key.starts_with(it)) => Ok(None),
            _ if SECURITY_PREFIXES.iter().any(|it| key.starts_with(it)) => Err(
                "concerns security, and kafletch cannot honour it; remove it if you can do without"
                    .into(),
            ),
            _ => Ok(None),
        },
    }
}

/// The classes that get a token by client credentials or from a file, as we do.
fn is_standard(class: &str) -> bool {
    let known = [
        "oauthbearerlogincallbackhandler",
        "jaasclientoauthlogincallbackhandler",
        "clientcredentialsjwtretriever",
        "filejwtretriever",
    ];
    (class.starts_with("org.apache.kafka.") || class.starts_with("io.strimzi."))
        && known.iter().any(|it| class.ends_with(it))
}

pub fn token_endpoint(url: &str) -> (String, Option<String>) {
    match url.strip_prefix("file:") {
        Some(path) => (
            "security.sasl.oauth.token_file".into(),
            Some(path.strip_prefix("//").unwrap_or(path).into()),
        ),
        None => ("security.sasl.oauth.token_endpoint".into(), Some(url.into())),
    }
}
