//! Replacing a config's references, and keeping what they stand for from being shown.

use super::{AccessPolicy, Faults};
use crate::config::{Reference, expand};
use crate::runtime::{Config, Properties};

/// What is shown in place of a password.
pub const HIDDEN: &str = "[hidden]";
const MAX_VALUE_BYTES: usize = 1 << 20;
/// Shorter secrets are not masked, as they would match unrelated text by chance.
const SHORTEST: usize = 4;

/// Each secret and what is shown in its place, the longest first.
#[derive(Clone, Default)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// A value whose references cannot be replaced is left out.
    pub fn expand(
        &mut self,
        raw: &Properties,
        access: &AccessPolicy,
        faults: &mut Faults,
    ) -> Config {
        let mut config = Config::new();
        for (key, text) in raw {
            let resolve = |reference: Reference<'_>| {
                let value = access.resolve(reference)?;
                self.add(
                    &value,
                    &match reference {
                        Reference::Variable(name) => format!("${{env:{name}}}"),
                        Reference::File(path, None) => format!("${{file:{path}}}"),
                        Reference::File(path, Some(key)) => format!("${{file:{path}:{key}}}"),
                    },
                );
                Ok(value)
            };
            match expand(&access.aliases.replace(text), MAX_VALUE_BYTES.max(text.len()), resolve) {
                Ok(value) => _ = config.0.insert(key.clone(), value),
                Err(why) => faults
                    .push((key.clone(), format!("has a reference that cannot be used: {why}"))),
            }
        }
        config
    }

    pub fn add(&mut self, secret: &str, shown: &str) {
        if secret.len() >= SHORTEST && self.0.iter().all(|(known, _)| known != secret) {
            let place = self.0.partition_point(|(known, _)| known.len() > secret.len());
            self.0.insert(place, (secret.into(), shown.into()));
        }
    }

    /// Masks the secrets in a message, including their quoted and trimmed forms.
    pub fn mask(&self, text: &str) -> String {
        let mut all = self.clone();
        for (secret, shown) in &self.0 {
            let quoted = format!("{:?}", secret.trim());
            let forms = secret
                .split(',')
                .map(str::trim)
                .chain([secret.trim(), &quoted[1..quoted.len() - 1]]);
            forms.for_each(|form| all.add(form, shown));
        }
        all.replace(text, |rest| rest.into())
    }

    /// Restores the secrets in text that was shown masked.
    pub fn unmask(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (secret, shown)| text.replace(shown, secret))
    }

    /// Gives text whose expansion is `value`.
    pub fn conceal(&self, value: &str) -> String {
        self.replace(value, |rest| rest.replace("${env:", "$${env:").replace("${file:", "$${file:"))
    }

    fn replace(&self, mut text: &str, between: impl Fn(&str) -> String) -> String {
        let mut replaced = String::new();
        let first_in = |text: &str| {
            self.0.iter().filter_map(|it| Some((text.find(&it.0)?, it))).min_by_key(|it| it.0)
        };
        while let Some((start, (secret, shown))) = first_in(text) {
            replaced += &(between(&text[..start]) + shown);
            text = &text[start + secret.len()..];
        }
        replaced + &between(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_connector_derives_from_a_reference_is_stored_and_shown_as_that_reference() {
        let (mut secrets, access) = (Secrets::default(), AccessPolicy::default());
        let mut expand = |text: &str| {
            secrets.expand(&[("k".into(), text.into())].into(), &access, &mut Vec::new())
        };
        assert_eq!(expand("${env:CARGO_PKG_NAME}").get("k"), Some("kafletch"));
        let concealed = "a/${env:CARGO_PKG_NAME}/$${env:HOME}";
        assert_eq!(expand(concealed).get("k"), Some("a/kafletch/${env:HOME}"));
        assert_eq!(secrets.conceal("a/kafletch/${env:HOME}"), concealed);
        secrets.add("a\"b\nc ", "[hidden]");
        assert_eq!(secrets.mask(&format!("not {:?}", "a\"b\nc")), "not \"[hidden]\"");
    }
}
