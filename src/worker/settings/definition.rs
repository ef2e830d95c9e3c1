//! A connector as its user has written it, in a file or a request.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use crate::config::{
    ConfigError, ConfigProblem, FromNode, Origin, named_values, parse_properties, read_text,
};
use crate::runtime::Properties;

/// A connector's config as written, with its references not yet replaced.
#[derive(Clone, Default, PartialEq)]
pub struct Definition {
    pub properties: Properties,
    /// Whether the config comes from a worker's command line, and so may use any path or reference.
    pub is_trusted: bool,
}

/// What its user wants a connector to do.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Target {
    #[default]
    Running,
    Paused,
    Stopped,
}

named_values!(Target { Running = "RUNNING", Paused = "PAUSED", Stopped = "STOPPED" });

/// The body of a request to create a connector.
pub struct Creation {
    pub properties: Properties,
    pub target: Target,
}

impl Definition {
    pub fn get(&self, key: &str) -> &str {
        self.properties.get(key).map_or("", String::as_str)
    }
}

impl Creation {
    pub fn from_json(body: &Value) -> Result<Self, String> {
        let mut properties = text_map(&body["config"]).map_err(|why| format!("`config` {why}"))?;
        let name = body["name"].as_str().unwrap_or_default().trim();
        if properties.entry("name".into()).or_insert(name.into()) != name {
            return Err("`name` is missing, or is not that in `config`".into());
        }
        let target = match &body["initial_state"] {
            Value::Null => Ok(Target::Running),
            state => Target::from_text(state.as_str().unwrap_or_default()),
        };
        Ok(Self { properties, target: target.map_err(|why| format!("`initial_state` {why}"))? })
    }
}

/// Numbers and booleans become text, and nulls are left out.
pub fn text_map(value: &Value) -> Result<Properties, String> {
    let entries =
        value.as_object().ok_or("must be a JSON object")?.iter().filter(|(_, it)| !it.is_null());
    let entry = |(key, value): (&String, &Value)| match value {
        Value::String(text) => Ok((key.clone(), text.clone())),
        Value::Array(_) | Value::Object(_) => Err(format!("must be flat, but {key:?} is not")),
        other => Ok((key.clone(), other.to_string())),
    };
    entries.map(entry).collect()
}

/// Reads a connector file, and also returns a function that gives each key's origin. A JSON file
/// holds a flat config, or the body that `POST /connectors` takes.
pub fn read_connector_file(
    path: &Path,
) -> Result<(Creation, impl Fn(&str) -> Origin + use<>), ConfigError> {
    let name = path.display().to_string();
    let file = Origin::File(name.as_str().into());
    let text = read_text(path).map_err(|error| ConfigProblem::new(&file, error))?;
    let (mut origins, flat) =
        (BTreeMap::new(), |properties| Creation { properties, target: Target::Running });
    let named_json = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"));
    let creation = if named_json || text.trim_start().starts_with('{') {
        let body: Value = serde_json::from_str(&text)
            .map_err(|error| ConfigProblem::new(&file, format_args!("it is not JSON: {error}")))?;
        let creation = match body["config"].is_object() {
            true => Creation::from_json(&body),
            false => text_map(&body).map(flat).map_err(|why| format!("it {why}")),
        };
        creation.map_err(|why| ConfigProblem::new(&file, why))?
    } else {
        let properties = parse_properties(&text, &name);
        origins.extend(properties.iter().map(|it| (it.key.clone(), it.origin.clone())));
        flat(properties.iter().map(|it| (it.key.clone(), it.unescaped())).collect())
    };
    Ok((creation, move |key: &str| origins.get(key).unwrap_or(&file).clone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_json_file_is_not_read_as_properties() {
        let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
        std::fs::write(&file, "// A comment\n{\"name\": \"a\"}").unwrap();
        let error = read_connector_file(file.path()).err().unwrap().to_string();
        assert!(error.contains("it is not JSON"), "{error}");
    }
}
