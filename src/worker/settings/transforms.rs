//! A connector's processors, which Kafka Connect calls its transforms.

use std::sync::Arc;

use super::{Faults, UNSUPPORTED};
use crate::runtime::{Config, Open, Plugin, Processor, Registry, Setting, SettingType};

/// One name of the `transforms` setting, and the processor that it stands for.
pub struct Transform {
    /// `transforms.NAME.`, with which the keys of its settings start.
    prefix: String,
    plugin: Arc<Plugin>,
}

impl Transform {
    /// Returns the config's transforms whose class is known, in the order listed.
    pub fn find_all(config: &Config, registry: &Registry, faults: &mut Faults) -> Vec<Self> {
        let mut transforms = Vec::<Self>::new();
        for name in config.list("transforms") {
            let prefix = format!("transforms.{name}.");
            if transforms.iter().any(|it| it.prefix == prefix) {
                faults.push(("transforms".into(), format!("has {name:?} twice")));
                continue;
            }
            let why = match config.get(&format!("{prefix}type")) {
                None => format!(
                    "{UNSUPPORTED} for {name:?}, which has no `{}type`",
                    prefix.escape_debug()
                ),
                Some(class) => match registry.find("transformation", class) {
                    Some(plugin) => {
                        transforms.push(Self { prefix, plugin: plugin.clone() });
                        continue;
                    }
                    None => format!("has {name:?}, whose class {class:?} {UNSUPPORTED}"),
                },
            };
            faults.push(("transforms".into(), why));
        }
        transforms
    }

    /// Its settings, under the keys that they have in the connector's config.
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        let class = Setting::new("type", SettingType::String, "The processor's class.");
        [class].into_iter().chain(self.plugin.settings.clone()).map(|mut setting| {
            setting.name.insert_str(0, &self.prefix);
            setting.group = "Transforms";
            setting
        })
    }

    /// Whether this key of the connector's config belongs to this transform.
    pub fn owns(&self, key: &str) -> bool {
        key.starts_with(&self.prefix)
    }

    pub fn validate(&self, config: &Config) -> Faults {
        let objections = (self.plugin.validate)(&self.own_config(config)).into_iter();
        objections.map(|it| (format!("{}{}", self.prefix, it.key), it.message)).collect()
    }

    pub fn open(&self, config: &Config) -> Open<dyn Processor> {
        self.plugin.processor_task(self.own_config(config))
    }

    fn own_config(&self, config: &Config) -> Config {
        Config(config.under(&self.prefix).map(|(key, value)| (key.into(), value.into())).collect())
    }
}
