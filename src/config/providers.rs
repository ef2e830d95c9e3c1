//! The names that a property file gives to Kafka's config providers.

use super::{ConfigProblem, Property};

const KEY: &str = "config.providers";

#[derive(Clone, Copy)]
enum Provider {
    Variables,
    Files,
    /// Each key is a file in a directory.
    Directory,
}

#[derive(Clone, Default)]
pub(crate) struct ProviderAliases(Vec<(String, Provider)>);

impl ProviderAliases {
    /// Removes the `config.providers` keys, and rewrites the references in the remaining properties
    /// to use `env` and `file`.
    pub fn take(properties: &mut Vec<Property>) -> Result<Self, Vec<ConfigProblem>> {
        let is_own = |it: &mut Property| it.key == KEY || it.key.starts_with("config.providers.");
        let own = Vec::from_iter(properties.extract_if(.., is_own).filter(|it| !it.raw.is_empty()));
        let (mut aliases, mut problems) = (Self::default(), Vec::new());
        let class_key = |name: &str| format!("{KEY}.{}.class", name.trim());
        for property in &own {
            let is_known = match property.key[KEY.len()..].strip_prefix('.') {
                None => property.raw.split(',').all(|name| {
                    ["env", "file"].contains(&name.trim())
                        || own.iter().any(|it| it.key == class_key(name))
                }),
                Some(rest) => {
                    let alias = rest.strip_suffix(".class").zip(Provider::of(&property.raw));
                    aliases.0.extend(alias.map(|(name, provider)| (name.into(), provider)));
                    alias.is_some()
                }
            };
            if !is_known {
                let message = "is not implemented: kafletch has the providers for variables, files and \
                               directories, without parameters, and each alias needs its class";
                problems.push(ConfigProblem::of_key(&property.origin, &property.key, message));
            }
        }
        properties.iter_mut().for_each(|it| it.raw = aliases.replace(&it.raw));
        if problems.is_empty() { Ok(aliases) } else { Err(problems) }
    }

    /// Writes each `${ALIAS:...}` as the `${env:...}` or `${file:...}` that means the same.
    pub fn replace(&self, mut text: &str) -> String {
        let mut replaced = String::new();
        while let Some((before, after)) = text.split_once("${") {
            replaced.extend([before, "${"]);
            text = after;
            let Some((name, rest)) = after.split_once(':') else { break };
            // Java's property files may have a backslash before a colon.
            let provider = self.0.iter().rfind(|it| it.0 == name.trim_end_matches('\\'));
            let Some(((_, provider), (target, rest))) = provider.zip(rest.split_once('}')) else {
                continue;
            };
            replaced += &match (provider, target.rsplit_once(':')) {
                (Provider::Variables, _) => format!("env:{target}}}"),
                (Provider::Directory, Some((folder, file))) => {
                    format!("file:{}/{file}}}", folder.trim_end_matches('\\'))
                }
                _ => format!("file:{target}}}"),
            };
            text = rest;
        }
        replaced + text
    }
}

impl Provider {
    fn of(class: &str) -> Option<Self> {
        let name = class.trim();
        match name.strip_prefix("org.apache.kafka.common.config.provider.").unwrap_or(name) {
            "EnvVarConfigProvider" | "io.strimzi.kafka.EnvVarConfigProvider" => {
                Some(Self::Variables)
            }
            "FileConfigProvider" => Some(Self::Files),
            "DirectoryConfigProvider" => Some(Self::Directory),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_properties;

    #[test]
    fn each_provider_works_under_any_alias_and_no_other_is_taken() {
        let text = "config.providers=vars, props,dir\n\
            config.providers.vars.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider\n\
            config.providers.props.class=org.apache.kafka.common.config.provider.FileConfigProvider\n\
            config.providers.dir.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider\n\
            a=${vars:A} ${props:/p:k} ${dir:/run/secrets:word} ${other:B} ${vars\\:C} ${vars:";
        let mut properties = parse_properties(text, "f");
        assert!(ProviderAliases::take(&mut properties).is_ok());
        assert_eq!(
            Vec::from_iter(properties.iter().map(|it| &it.raw)),
            ["${env:A} ${file:/p:k} ${file:/run/secrets/word} ${other:B} ${env:C} ${vars:"]
        );
        for line in ["=vault", ".env.class=a.Vault", ".env.param.allowlist.pattern=A.*"] {
            let mut properties = parse_properties(&format!("config.providers{line}"), "f");
            assert!(ProviderAliases::take(&mut properties).is_err(), "{line}");
        }
    }
}
