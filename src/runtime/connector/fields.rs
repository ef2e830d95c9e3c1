//! A source's partitions and offsets.

use serde_json::{Map, Value};

/// A flat map that names a part of a source, such as a file, or says how far it has been read.
///
/// To share an offsets topic with a Java connector, add the fields in the order that it writes
/// them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Fields(Map<String, Value>);

/// A partition, and its offset or `None` to delete that.
pub(crate) type Offset = (Fields, Option<Fields>);

impl Fields {
    /// Makes a map with no fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a field to text.
    pub fn with_text(self, name: &str, value: impl Into<String>) -> Self {
        self.with(name, value.into().into())
    }

    /// Sets a field to a whole number.
    pub fn with_integer(self, name: &str, value: i64) -> Self {
        self.with(name, value.into())
    }

    /// Sets a field to a boolean.
    pub fn with_flag(self, name: &str, value: bool) -> Self {
        self.with(name, value.into())
    }

    /// Returns a text field, or `None` if the field is absent or of another type.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// Returns an integer field, or `None` if the field is absent or of another type.
    pub fn integer(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.as_i64()
    }

    /// Returns a boolean field, or `None` if the field is absent or of another type.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.0.get(name)?.as_bool()
    }

    pub(crate) fn from_json(value: &Value) -> Option<Self> {
        let is_flat =
            |map: &&Map<_, Value>| map.values().all(|it| !it.is_object() && !it.is_array());
        value.as_object().filter(is_flat).cloned().map(Self)
    }

    pub(crate) fn to_json(&self) -> Value {
        self.0.clone().into()
    }

    pub(crate) fn map_text(&self, change: impl Fn(&str) -> String) -> Self {
        let changed =
            |value: &Value| value.as_str().map_or(value.clone(), |text| change(text).into());
        Self(self.0.iter().map(|(name, value)| (name.clone(), changed(value))).collect())
    }

    /// Returns a key that is equal for maps that differ only in the order of their fields.
    pub(crate) fn identity(&self) -> String {
        let mut sorted = self.to_json();
        sorted.sort_all_objects();
        sorted.to_string()
    }

    fn with(mut self, name: &str, value: Value) -> Self {
        self.0.insert(name.into(), value);
        self
    }
}
