//! `${env:NAME}` and `${file:PATH}` in the strings of a config file.

use std::env::{self, VarError};
use std::path::Path;

use super::{Node, Problem, Value, read_text};

const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// Each can take the reading of a large file.
const MAX_PROBLEMS: usize = 20;

/// Replaces the references in every string of the tree. Gives those that cannot be replaced.
pub(crate) fn expand_references(tree: &mut Node) -> Vec<Problem> {
    let mut problems = Vec::new();
    expand_all(tree, &mut { MAX_EXPANDED_BYTES }, &mut problems);
    problems
}

fn expand_all(node: &mut Node, room: &mut usize, problems: &mut Vec<Problem>) {
    match &mut node.value {
        Value::Null => {}
        Value::Text(_) if problems.len() >= MAX_PROBLEMS => {}
        Value::Text(text) => match expand(text, *room) {
            Ok(expanded) => (*room, *text) = (room.saturating_sub(expanded.len()), expanded),
            Err(message) => problems.push(Problem::new(&node.origin, message)),
        },
        Value::List(items) => items.iter_mut().for_each(|item| expand_all(item, room, problems)),
        Value::Map(entries) => {
            entries.iter_mut().for_each(|(_, it)| expand_all(it, room, problems))
        }
    }
}

/// Replaces the references in `text`. What they bring is not searched again.
///
/// `$${env:` and `$${file:` stand for themselves with one `$`. Any other `$` is plain text, as
/// passwords and patterns have them.
fn expand(mut text: &str, room: usize) -> Result<String, String> {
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
        expanded.push_str(&if kind == "env" { variable(name) } else { contents(name) }?);
        if expanded.len() > room {
            return Err("references make this too large".into());
        }
        text = rest;
    }
    Ok(expanded + text)
}

fn variable(name: &str) -> Result<String, String> {
    env::var(name).map_err(|error| match error {
        VarError::NotPresent => format!("the environment variable {name:?} is not set"),
        VarError::NotUnicode(_) => format!("the environment variable {name:?} is not UTF-8"),
    })
}

/// The newline that ends a file is no part of the password in it.
fn contents(path: &str) -> Result<String, String> {
    match read_text(Path::new(path)) {
        Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).into()),
        Err(error) => Err(format!("cannot read {path:?}: {error}")),
    }
}

#[cfg(test)]
mod tests {
    fn expand(text: &str) -> Result<String, String> {
        super::expand(text, 100)
    }

    #[test]
    fn references_are_replaced_once() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "${env:HOME}\r\n").unwrap();
        let text = format!("${{env:CARGO_PKG_NAME}}/${{file:{}}}!", file.path().display());
        assert_eq!(expand(&text).unwrap(), "kafletch/${env:HOME}!");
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
