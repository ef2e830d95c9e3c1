//! The keys of Confluent's registry client, which cloud consoles put in a client's file.

use super::jaas;
use crate::config::{ConfigProblem, Node, Property, expand_references};

/// Each key may have this prefix. Those of TLS must, or else they are the brokers'.
const PREFIX: &str = "schema.registry.";

const RENAMED: [(&str, &str); 12] = [
    ("auto.register.schemas", "auto_register"),
    ("bearer.auth.token", "token"),
    ("bearer.auth.logical.cluster", "headers.target-sr-cluster"),
    ("bearer.auth.identity.pool.id", "headers.Confluent-Identity-Pool-Id"),
    ("ssl.truststore.location", "tls.ca"),
    ("ssl.truststore.certificates", "tls.ca"),
    ("ssl.truststore.password", "tls.ca_password"),
    ("ssl.keystore.location", "tls.key"),
    ("ssl.keystore.key", "tls.key"),
    ("ssl.keystore.certificate.chain", "tls.cert"),
    ("ssl.keystore.password", "tls.key_password"),
    ("ssl.key.password", "tls.key_password"),
];

/// Keys that start so change nothing here.
const HARMLESS: [&str; 8] = [
    "http.",
    "latest.cache.",
    "max.retries",
    "missing.",
    "retries.",
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.truststore.type",
];

pub(crate) fn is_registry_key(key: &str) -> bool {
    [PREFIX, "basic.auth.", "bearer.auth.", "auto.register.schemas"]
        .iter()
        .any(|it| key.starts_with(it))
}

/// Gives a `schema_registry` block, or each key that cannot be honoured. `properties` are a whole file's.
pub(crate) fn translate_registry(properties: &[Property]) -> Result<Node, Vec<ConfigProblem>> {
    let mut own = Vec::from_iter(
        properties.iter().filter(|it| is_registry_key(&it.key) && !it.raw.is_empty()),
    );
    // A key's own password wins over that of its store, and a login of its own over that in the URL.
    own.sort_by_key(|it| (!it.key.ends_with("url"), it.key.ends_with("ssl.key.password")));
    let (mut block, mut problems) = (Node::default(), Vec::new());
    for property in own {
        match expanded(property.unescaped())
            .and_then(|value| settings_for(&property.key, value, properties))
        {
            Ok(settings) => {
                for (key, value) in settings {
                    block.set(key, Node { origin: property.origin.clone(), ..Node::text(value) });
                }
            }
            Err(why) => problems.push(ConfigProblem::of_key(&property.origin, &property.key, why)),
        }
    }
    if problems.is_empty() { Ok(block) } else { Err(problems) }
}

fn expanded(text: String) -> Result<String, String> {
    let mut node = Node::text(text);
    match expand_references(&mut node).pop() {
        Some(problem) => Err(format!("has a reference that fails: {problem}")),
        None => <String as crate::config::FromNode>::from_node(&node),
    }
}

fn settings_for(
    key: &str,
    value: String,
    properties: &[Property],
) -> Result<Vec<(&'static str, String)>, String> {
    let login =
        |user: &str, password: &str| vec![("username", user.into()), ("password", password.into())];
    match (key.strip_prefix(PREFIX).unwrap_or(key), value.to_uppercase().as_str()) {
        // Java's client turns to the others only when the first fails.
        ("url", _) => {
            let first = value.split(',').next().unwrap_or_default().trim();
            let Some((scheme, (user_info, host))) =
                first.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?)))
            else {
                return Ok(vec![("url", first.into())]);
            };
            let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
            let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
            Ok([login(&decoded(user), &decoded(password)), vec![("url", format!("{scheme}://{host}"))]].concat())
        }
        ("basic.auth.user.info", _) => {
            let (user, password) = value.split_once(':').ok_or("must be USER:PASSWORD")?;
            Ok(login(user, password))
        }
        ("basic.auth.credentials.source", "USER_INFO" | "URL") | ("bearer.auth.credentials.source", "STATIC_TOKEN") => Ok(Vec::new()),
        ("basic.auth.credentials.source", "SASL_INHERIT") => {
            let module = properties.iter().find(|it| it.key == "sasl.jaas.config");
            let options = module.map(|it| jaas::translate(&it.unescaped())).transpose()?.unwrap_or_default();
            let option = |name: &str| {
                let found = options.iter().find(|(key, _)| key.strip_prefix("security.sasl.") == Some(name));
                expanded(found.and_then(|it| it.1.clone()).ok_or("needs a `sasl.jaas.config` with a password")?)
            };
            Ok(login(&option("username")?, &option("password")?))
        }
        (key, _) if let Some((_, setting)) = RENAMED.iter().find(|it| it.0 == key) => Ok(vec![(*setting, value)]),
        (key, _) if HARMLESS.iter().any(|it| key.starts_with(it)) => Ok(Vec::new()),
        _ => Err("concerns the schema registry, and kafletch cannot honour it; see the `schema_registry` block".into()),
    }
}
