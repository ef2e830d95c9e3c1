//! The types that a setting can have.

use std::path::PathBuf;

use super::{Node, Value};

/// A type that a setting can have.
pub(crate) trait FromNode: Sized {
    /// An error continues a sentence that starts with the key.
    fn from_text(text: &str) -> Result<Self, String>;

    fn from_node(node: &Node) -> Result<Self, String> {
        match &node.value {
            Value::Text(text) => Self::from_text(text),
            Value::Null => Err("has an empty entry".into()),
            Value::List(_) => Err("must be one value, not a list".into()),
            Value::Map(_) => Err("must be a value, not a block".into()),
        }
    }
}

/// For a setting that may be text or a block.
impl FromNode for Node {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self::text(text))
    }

    fn from_node(node: &Node) -> Result<Self, String> {
        Ok(node.clone())
    }
}

impl FromNode for String {
    fn from_text(text: &str) -> Result<Self, String> {
        Ok(text.into())
    }
}

impl FromNode for PathBuf {
    fn from_text(text: &str) -> Result<Self, String> {
        match text {
            "" => Err("must not be empty".into()),
            _ if text.starts_with("~/") => {
                Err("starts with ~, which only a shell replaces; use ${env:HOME}".into())
            }
            _ => Ok(text.into()),
        }
    }
}

impl FromNode for bool {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(format!("must be true or false, not {text:?}")),
        }
    }
}

impl FromNode for i64 {
    fn from_text(text: &str) -> Result<Self, String> {
        let digits = text.trim().replace('_', "");
        digits.parse().map_err(|_| format!("must be a whole number, not {text:?}"))
    }
}

/// Reads a list, or one comma-separated string. An empty list is an error.
impl<T: FromNode> FromNode for Vec<T> {
    fn from_text(text: &str) -> Result<Self, String> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::from_text).collect()
    }

    fn from_node(node: &Node) -> Result<Self, String> {
        let nodes = match &node.value {
            Value::List(nodes) => nodes.as_slice(),
            _ => std::slice::from_ref(node),
        };
        let mut items = Vec::new();
        for node in nodes {
            items.extend(Self::from_text(&String::from_node(node)?)?);
        }
        if items.is_empty() { Err("must not be empty".into()) } else { Ok(items) }
    }
}

/// Gives an enum its names in settings: `FromNode` in any letter case, and `name`.
macro_rules! named_values {
    ($type:ty { $($variant:ident = $name:literal),* $(,)? }) => {
        impl $type {
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl $crate::config::FromNode for $type {
            fn from_text(text: &str) -> Result<Self, String> {
                let mut values = [$(Self::$variant),*].into_iter();
                let found = values.find(|value| value.name().eq_ignore_ascii_case(text.trim()));
                found.ok_or_else(|| format!("must be one of {}, not {text:?}", [$($name),*].join(", ")))
            }
        }
    };
}

pub(crate) use named_values;

/// Checks that the text is a `T`.
pub(crate) fn is_a<T: FromNode>(text: &str) -> Result<(), String> {
    T::from_text(text).map(drop)
}
