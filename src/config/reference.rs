//! `${env:NAME}` and `${file:PATH}` in the strings of a config file.

use std::env::{self, VarError};
use std::path::Path;

use super::{ConfigProblem, Node, Value, parse_properties, read_text};

const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// The problems are capped, because finding each one may involve reading a large file.
const MAX_PROBLEMS: usize = 20;

#[derive(Clone, Copy)]
pub(crate) enum Reference<'a> {
    Variable(&'a str),
    /// A path and an optional key. With a key, the file is a property file, as for Kafka's
    /// FileConfigProvider.
    File(&'a str, Option<&'a str>),
}

/// Replaces the references in every string of the tree. Gives those that cannot be replaced.
pub(crate) fn expand_references(tree: &mut Node) -> Vec<ConfigProblem> {
    let mut problems = Vec::new();
    expand_all(tree, &mut { MAX_EXPANDED_BYTES }, &mut problems);
    problems
}

fn expand_all(node: &mut Node, room: &mut usize, problems: &mut Vec<ConfigProblem>) {
    match &mut node.value {
        Value::Null => {}
        Value::Text(_) if problems.len() >= MAX_PROBLEMS => {}
        Value::Text(text) => match expand(text, *room, |reference| reference.resolve()) {
            Ok(expanded) => (*room, *text) = (room.saturating_sub(expanded.len()), expanded),
            Err(message) => problems.push(ConfigProblem::new(&node.origin, message)),
        },
        Value::List(items) => items.iter_mut().for_each(|item| expand_all(item, room, problems)),
        Value::Map(entries) => {
            entries.iter_mut().for_each(|(_, it)| expand_all(it, room, problems))
        }
    }
}

/// Replaces the references in `text`. The substituted values are not expanded again.
///
/// `$${env:` and `$${file:` are escapes for the literal `${env:` and `${file:`. Any other `$` is
/// plain text, because passwords and patterns contain that character.
pub(crate) fn expand(
    mut text: &str,
    room: usize,
    mut resolve: impl FnMut(Reference<'_>) -> Result<String, String>,
) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        text = after;
        let Some((kind @ ("env" | "file"), rest)) = after.split_once(':') else {
            expanded.push_str("${");
            continue;
        };
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let (name, rest) = rest.split_once('}').ok_or(format!("`${{{kind}:` lacks its `}}`"))?;
        expanded.push_str(&resolve(Reference::new(kind, name))?);
        if expanded.len() > room {
            return Err("references make this too large".into());
        }
        text = rest;
    }
    Ok(expanded + text)
}

impl<'a> Reference<'a> {
    fn new(kind: &str, name: &'a str) -> Self {
        match name.rsplit_once(':') {
            _ if kind == "env" => Self::Variable(name),
            Some((path, key)) if !Path::new(name).exists() => Self::File(path, Some(key)),
            _ => Self::File(name, None),
        }
    }

    pub fn resolve(self) -> Result<String, String> {
        match self {
            Self::Variable(name) => env::var(name).map_err(|error| match error {
                VarError::NotPresent => format!("the environment variable {name:?} is not set"),
                VarError::NotUnicode(_) => {
                    format!("the environment variable {name:?} is not UTF-8")
                }
            }),
            Self::File(path, key) => {
                let text = read_text(Path::new(path))
                    .map_err(|error| format!("cannot read {path:?}: {error}"))?;
                // The newline that ends a file is no part of the password in it.
                let Some(key) = key else { return Ok(text.trim_end_matches(['\r', '\n']).into()) };
                let found = parse_properties(&text, path).into_iter().rfind(|it| it.key == key);
                found.map(|it| it.unescaped()).ok_or(format!("{path:?} has no key {key:?}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    fn expand(text: &str) -> Result<String, String> {
        super::expand(text, 100, |reference| reference.resolve())
    }

    #[test]
    fn references_are_replaced_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "${env:HOME}\r\n").unwrap();
        let text = format!("${{env:CARGO_PKG_NAME}}/${{file:{}}}!", file.path().display());
        assert_eq!(expand(&text).unwrap(), "kafletch/${env:HOME}!");
    }

    #[test]
    fn a_key_is_looked_up_in_a_property_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a=1\nb = x\\:y\n").unwrap();
        let look_up = |key| expand(&format!("${{file:{}:{key}}}", file.path().display()));
        assert_eq!(look_up("b").unwrap(), "x:y");
        assert!(look_up("c").unwrap_err().contains("has no key \"c\""));
    }

    #[test]
    fn other_dollars_are_text() {
        assert_eq!(expand("a$ ${b} $${c:d} ${").unwrap(), "a$ ${b} $${c:d} ${");
        assert_eq!(expand("$${env:HOME}").unwrap(), "${env:HOME}");
    }

    #[test]
    fn a_reference_that_leads_nowhere_is_an_error() {
        assert!(expand("${env:KAFLETCH_UNSET}").unwrap_err().contains("is not set"));
        assert!(expand("${env:}").unwrap_err().contains("is not set"));
        assert!(expand("${file:/no/such}").unwrap_err().contains("cannot read \"/no/such\""));
        assert!(expand(&"${env:CARGO_PKG_NAME}".repeat(13)).unwrap_err().contains("too large"));
        assert!(expand("${env:HOME").unwrap_err().contains("lacks its `}`"));
    }
}
