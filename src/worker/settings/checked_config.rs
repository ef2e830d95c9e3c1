//! A connector's config, checked and made ready to run.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::converter::Converter;
use super::{
    AccessPolicy, Definition, Faults, HIDDEN, Secrets, SinkClient, SourceClient, WorkerSettings,
    common, is_among,
};
use crate::config::{ConfigError, ConfigProblem, Origin};
use crate::error::Result;
use crate::runtime::Policy;
use crate::worker::api::{Config, Properties, Setting, SettingType};
use crate::worker::plugin::{MakeOutput, Plugin, Plugins, StartSource, Tasks};

/// The keys that are not declared one by one.
const FAMILIES: [&str; 6] = [
    "key.converter.*",
    "value.converter.*",
    "consumer.override.*",
    "producer.override.*",
    "topic.creation.default.*",
    "http.headers.*",
];

pub struct CheckedConfig {
    pub plugin: Arc<Plugin>,
    pub config: Config,
    pub policy: Policy,
    pub access: AccessPolicy,
    pub role: Role,
    /// The keys that have no effect.
    pub inert: Vec<String>,
    /// What references stand for.
    references: Secrets,
    /// Those, and the passwords.
    pub secrets: Secrets,
    raw: Properties,
}

/// How its tasks are made, and the client that they need.
pub enum Role {
    Source(StartSource, Box<SourceClient>),
    Sink(MakeOutput, Box<SinkClient>),
}

/// A connector's own settings, after those that all have. Its own take the place of those of their names.
pub fn all_settings(plugin: &Plugin) -> Vec<Setting> {
    let mut settings = common::settings(plugin.is_source());
    settings.retain(|common| plugin.settings.iter().all(|own| own.name != common.name));
    settings.extend(plugin.settings.iter().cloned());
    settings
}

impl CheckedConfig {
    /// May read files.
    pub fn new(
        definition: &Definition,
        worker: &WorkerSettings,
        plugins: &Plugins,
    ) -> Result<Self, Faults> {
        let plugin = plugins.find(definition.get("connector.class")).ok_or_else(|| {
            let known = Vec::from_iter(plugins.iter().map(|it| it.class)).join(", ");
            vec![(
                "connector.class".into(),
                format!("must be one of {known}; Java's plug-ins are not loaded"),
            )]
        })?;
        let access = worker.access_of(definition);
        let (settings, mut references, mut faults) =
            (all_settings(plugin), Secrets::default(), Faults::new());
        let mut config = references.expand(&definition.properties, &access, &mut faults);
        let mut secrets = references.clone();
        for setting in settings.iter().filter(|it| it.kind == SettingType::Password) {
            secrets.add(config.get(&setting.name).unwrap_or_default(), HIDDEN);
        }
        settle(&mut config, &settings, &access, &mut faults);

        let mut inert = Vec::new();
        for (key, value) in
            config.iter().filter(|(key, _)| settings.iter().all(|it| it.name != *key))
        {
            match common::refusal(key, value) {
                Some(why) => faults.push((key.into(), why)),
                None if is_among(key, &FAMILIES) => {}
                None => inert.push(key.to_owned()),
            }
        }
        let mut converter = |key, of_worker: &Converter| {
            Converter::read(&config, key, &mut faults, &mut inert).unwrap_or(of_worker.clone())
        };
        let converters = [
            converter("key.converter", &worker.converters[0]),
            converter("value.converter", &worker.converters[1]),
        ];

        // Only now may files be read that the config names.
        let mut role = None;
        if faults.is_empty() {
            faults =
                (plugin.validate)(&config).into_iter().map(|it| (it.key, it.message)).collect();
            let outcome = match plugin.tasks {
                Tasks::Source { start, .. } => SourceClient::new(&config, &converters, worker)
                    .map(|client| Role::Source(start, client.into())),
                Tasks::Sink(output) => SinkClient::new(&config, plugin.class, &converters, worker)
                    .map(|client| Role::Sink(output, client.into())),
            };
            role = outcome.map_err(|more| faults.extend(more)).ok();
        }
        let Some(role) = role.filter(|_| faults.is_empty()) else {
            faults.sort();
            faults.dedup();
            return Err(faults.into_iter().map(|(key, why)| (key, secrets.mask(&why))).collect());
        };
        let (plugin, policy, raw) =
            (plugin.clone(), policy(&config, worker.policy), definition.properties.clone());
        Ok(Self { plugin, config, policy, access, role, inert, references, secrets, raw })
    }

    /// For a config that cannot be used just now, and so has no checked config.
    pub fn fallback_policy(definition: &Definition, worker: &WorkerSettings) -> Policy {
        policy(&Config(definition.properties.clone()), worker.policy)
    }

    /// Gives the faults as an error, each with where its key stands.
    pub fn error(faults: Faults, origin: impl Fn(&str) -> Origin) -> ConfigError {
        ConfigError {
            problems: faults
                .iter()
                .map(|(key, why)| ConfigProblem::of_key(&origin(key), key, why))
                .collect(),
        }
    }

    /// A task's config as it is stored and shown: with references, and without what is only a default.
    pub fn conceal(&self, task: &Config) -> Properties {
        let entry = |(key, value): (&String, &String)| match self.config.0.get(key) == Some(value) {
            true if self.raw.contains_key(key) => Some((key.clone(), self.raw[key].clone())),
            true if self.plugin.settings.iter().all(|it| it.name != *key) => None,
            _ => Some((key.clone(), self.references.conceal(value))),
        };
        task.0.iter().filter_map(entry).collect()
    }

    /// The way back. May read files.
    pub fn reveal(&self, stored: &Properties) -> Result<Config> {
        let mut faults = Faults::new();
        let mut config = Secrets::default().expand(stored, &self.access, &mut faults);
        let mut settings = self.plugin.settings.clone();
        settings.iter_mut().for_each(|it| it.is_required = false);
        settle(&mut config, &settings, &self.access, &mut faults);
        if faults.is_empty() {
            Ok(config)
        } else {
            Err(Self::error(faults, |_| Origin::Code).into())
        }
    }
}

/// Checks each setting, and fills in the defaults.
fn settle(config: &mut Config, settings: &[Setting], access: &AccessPolicy, faults: &mut Faults) {
    for setting in settings {
        let accepted = match config
            .get(&setting.name)
            .filter(|it| !it.trim().is_empty())
            .or(setting.default.as_deref())
        {
            Some(text) => setting.accept(text),
            None if setting.is_required && faults.iter().all(|(key, _)| *key != setting.name) => {
                Err("is required".into())
            }
            None => Ok(String::new()),
        };
        match accepted {
            Ok(text) if text.is_empty() => _ = config.0.remove(&setting.name),
            Ok(text) => _ = config.0.insert(setting.name.clone(), text),
            Err(why) => faults.push((setting.name.clone(), why)),
        }
    }
    let declared = settings.iter().filter(|it| it.kind == SettingType::Path);
    for (key, path) in declared
        .filter_map(|it| Some((&*it.name, config.get(&it.name)?)))
        .chain(Converter::paths(config))
    {
        faults.extend(access.check_path(Path::new(path)).err().map(|why| (key.into(), why)));
    }
}

fn policy(config: &Config, of_worker: Policy) -> Policy {
    let number = |key| config.parse::<i64>(key).ok();
    let millis =
        |key| number(key).map(|it| it.try_into().map_or(Duration::MAX, Duration::from_millis));
    let backoff = millis("retry.backoff.ms").unwrap_or(of_worker.backoff);
    Policy {
        max_retries: number("max.retries").map_or(of_worker.max_retries, |it| it.try_into().ok()),
        backoff,
        max_backoff: millis("retry.backoff.max.ms").unwrap_or(of_worker.max_backoff.max(backoff)),
        grace: millis("errors.retry.timeout")
            .zip(millis("errors.retry.delay.max.ms"))
            .unwrap_or_default(),
        ..of_worker
    }
}
