//! Connect's converters, as settings of our formats.

use super::{Faults, UNSUPPORTED, is_among};
use crate::config::{FromNode, Node, Value};
use crate::format::{Defaults, Format, Formats, SubjectStrategy};
use crate::runtime::is_alias;
use crate::runtime::{Config, Setting, SettingType};

pub const CLASSES: [(&str, Format); 6] = [
    ("org.apache.kafka.connect.converters.ByteArrayConverter", Format::Bytes),
    ("org.apache.kafka.connect.storage.StringConverter", Format::String),
    ("org.apache.kafka.connect.json.JsonConverter", Format::ConnectJson),
    ("io.confluent.connect.avro.AvroConverter", Format::Avro),
    ("io.confluent.connect.protobuf.ProtobufConverter", Format::Protobuf),
    ("io.confluent.connect.json.JsonSchemaConverter", Format::Json),
];

/// Each option of the registry, its key in our `schema_registry` block, and its type.
const REGISTRY: [(&str, &str, SettingType); 8] = [
    ("schema.registry.url", "url", SettingType::String),
    ("auto.register.schemas", "auto_register", SettingType::Boolean),
    ("bearer.auth.token", "token", SettingType::Password),
    ("schema.registry.ssl.truststore.location", "tls.ca", SettingType::Path),
    ("schema.registry.ssl.truststore.password", "tls.ca_password", SettingType::Password),
    ("schema.registry.ssl.keystore.location", "tls.key", SettingType::Path),
    ("schema.registry.ssl.keystore.password", "tls.key_password", SettingType::Password),
    ("schema.registry.ssl.key.password", "tls.key_password", SettingType::Password),
];

/// Options that may be set to what we do anyway.
const FIXED: [(&str, &str); 4] = [
    ("converter.encoding", "utf8"),
    ("basic.auth.credentials.source", "user_info"),
    ("bearer.auth.credentials.source", "static_token"),
    ("decimal.format", "base64"),
];

const INERT: [&str; 7] = [
    "schemas.*",
    "converter.type",
    "connect.meta.data",
    "enhanced.*",
    "plugin.version",
    "schema.registry.ssl.truststore.type",
    "schema.registry.ssl.keystore.type",
];

#[derive(Clone, Default)]
pub struct Converter {
    pub class: &'static str,
    pub format: Format,
    /// Keys of the `schema_registry` block, and their values.
    registry: Vec<(&'static str, String)>,
    uses_latest: bool,
    /// The subject name strategies for the key and for the value, as one converter's options may
    /// name both.
    subject_strategies: [SubjectStrategy; 2],
    keeps_nulls: bool,
    /// Whether decimals are written as JSON numbers. Numbers are accepted on reading in either
    /// case.
    writes_numeric_decimals: bool,
}

impl FromNode for Converter {
    fn from_text(text: &str) -> Result<Self, String> {
        let found =
            CLASSES.into_iter().find(|(class, _)| is_alias(text.trim(), class, "Converter"));
        let (class, format) = found.ok_or_else(|| {
            format!("must be one of {}, not {text:?}", CLASSES.map(|it| it.0).join(", "))
        })?;
        Ok(Self { class, format, ..Self::default() })
    }
}

impl Converter {
    /// `key` is `key.converter` or `value.converter`. `None` if that is not set.
    pub fn read(
        config: &Config,
        key: &str,
        faults: &mut Faults,
        inert: &mut Vec<String>,
    ) -> Option<Self> {
        let prefix = format!("{key}.");
        let Some(class) = config.get(key) else {
            inert.extend(config.under(&prefix).map(|(option, _)| format!("{prefix}{option}")));
            return None;
        };
        let mut converter =
            Self::from_text(class).map_err(|why| faults.push((key.into(), why))).ok()?;
        let has_registry =
            matches!(converter.format, Format::Avro | Format::Protobuf | Format::Json);
        for (option, value) in config.under(&prefix).filter(|(_, value)| !value.is_empty()) {
            match converter.take(option, value, has_registry) {
                Ok(true) => {}
                Ok(false) => inert.push(format!("{prefix}{option}")),
                Err(why) => faults.push((format!("{prefix}{option}"), why)),
            }
        }
        if has_registry && converter.registry.iter().all(|(key, _)| *key != "url") {
            faults.push((key.into(), format!("needs `{prefix}schema.registry.url`")));
        }
        Some(converter)
    }

    /// Applies one option, and returns whether the option has an effect.
    fn take(&mut self, option: &str, value: &str, has_registry: bool) -> Result<bool, String> {
        let plain = value.trim().to_lowercase().replace('-', "");
        match option {
            "schemas.enable" if self.class.ends_with(".JsonConverter") => {
                self.format =
                    if bool::from_text(value)? { Format::ConnectJson } else { Format::Json };
            }
            "decimal.format" if plain == "numeric" => self.writes_numeric_decimals = true,
            "replace.null.with.default" => self.keeps_nulls = !bool::from_text(value)?,
            "key.subject.name.strategy" => self.subject_strategies[0] = FromNode::from_text(value)?,
            "value.subject.name.strategy" => {
                self.subject_strategies[1] = FromNode::from_text(value)?
            }
            "use.latest.version" => self.uses_latest = bool::from_text(value)? && has_registry,
            "basic.auth.user.info" | "schema.registry.basic.auth.user.info" if has_registry => {
                let (user, password) = value.split_once(':').ok_or("must be USER:PASSWORD")?;
                self.registry.extend([("username", user.into()), ("password", password.into())]);
            }
            _ if let Some((_, key, _)) = REGISTRY.iter().find(|it| it.0 == option) => {
                if has_registry {
                    self.registry.push((*key, value.into()));
                }
                return Ok(has_registry);
            }
            _ if FIXED.contains(&(option, &plain)) => {}
            _ if is_among(option, &INERT) || option.ends_with("user.info") => return Ok(false),
            _ => return Err(UNSUPPORTED.into()),
        }
        Ok(true)
    }

    /// Returns the keys and paths of the files that the converters read.
    pub fn paths(config: &Config) -> impl Iterator<Item = (&str, &str)> {
        let is_path =
            |key: &str| REGISTRY.iter().any(|it| it.2 == SettingType::Path && key.ends_with(it.0));
        config.iter().filter(move |(key, value)| is_path(key) && !value.is_empty())
    }

    pub fn settings(&self) -> Vec<Setting> {
        let of_registry =
            |(name, _, kind)| Setting::new(name, kind, "As for Confluent's converters.");
        match self.format {
            Format::Bytes | Format::String => Vec::new(),
            Format::ConnectJson => vec![
                Setting::new(
                    "schemas.enable",
                    SettingType::Boolean,
                    "Whether each record has its schema.",
                )
                .with_default(true),
            ],
            _ => REGISTRY.map(of_registry).into(),
        }
    }
}

/// Sets the formats of an input or an output.
pub fn apply(
    [key, value]: &[Converter; 2],
    is_source: bool,
    tree: &mut Node,
) -> Result<(), String> {
    if !key.registry.is_empty() && !value.registry.is_empty() && key.registry != value.registry {
        return Err("must have the same registry options as `key.converter`".into());
    }
    for (part, converter) in [("key", key), ("value", value)] {
        tree.set(&format!("{part}_format"), Node::text(converter.format.name()));
        if is_source && converter.uses_latest {
            tree.set(&format!("{part}_schema"), Node::text("latest"));
        }
        if is_source && converter.writes_numeric_decimals {
            return Err(format!("has `decimal.format=NUMERIC`, which for sources {UNSUPPORTED}"));
        }
        for (key, value) in &converter.registry {
            tree.set(&format!("schema_registry.{key}"), Value::Text(value.clone()).into());
        }
    }
    Ok(())
}

/// Sets what an input or an output has no setting for.
pub fn refine(converters: &[Converter; 2], formats: &mut Formats) {
    for (converter, part) in converters.iter().zip([&mut formats.key, &mut formats.value]) {
        part.omits_schema_id = converter.registry.is_empty();
        if !part.omits_schema_id {
            part.subject_strategy = converter.subject_strategies[usize::from(part.name == "value")];
        }
        part.defaults =
            if converter.keeps_nulls { Defaults::Unused } else { Defaults::ForAbsentAndNull };
    }
}
