//! The tree of settings.

use std::fmt;
use std::sync::Arc;

/// A setting or a block of them. It may hold a secret, so it has no `Debug`.
#[derive(Clone, Default)]
pub(crate) struct Node {
    pub value: Value,
    pub origin: Origin,
}

/// Scalars stay text until a setting says what they are, so a topic may be called `007` or `no`.
#[derive(Clone, Default)]
pub(crate) enum Value {
    #[default]
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// Where a setting was written.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Origin {
    #[default]
    Code,
    File(Arc<str>),
    Line(Arc<str>, usize),
}

impl Node {
    pub fn text(text: impl ToString) -> Self {
        Value::Text(text.to_string()).into()
    }

    pub fn list(items: impl IntoIterator<Item: ToString>) -> Self {
        Value::List(items.into_iter().map(Self::text).collect()).into()
    }

    /// Whether there is nothing after the key.
    pub fn is_blank(&self) -> bool {
        matches!(&self.value, Value::Null)
            || matches!(&self.value, Value::Text(text) if text.is_empty())
    }

    pub fn entries(&self) -> &[(String, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// Merges `node` into the node at a dotted key.
    pub fn set(&mut self, path: &str, node: Node) {
        let origin = node.origin.clone();
        // The limit is deeper than any setting, and bounds the recursion when the tree is dropped.
        let keys = path.splitn(8, '.');
        keys.fold(self, |block, key| block.entry(key, &origin)).merge(node);
    }

    pub fn remove(&mut self, key: &str) {
        if let Value::Map(entries) = &mut self.value {
            entries.retain(|(name, _)| name != key);
        }
    }

    /// Lays `other` over this node. Blocks merge, and anything else is replaced.
    pub fn merge(&mut self, other: Node) {
        let is_blank = other.is_blank();
        match (&self.value, other.value) {
            // An empty `tls:` asks for TLS, not for dropping the CA that was set before.
            (Value::Map(_), _) if is_blank => {}
            (Value::Map(_), Value::Map(entries)) => {
                self.origin = other.origin;
                for (key, node) in entries {
                    self.entry(&key, &node.origin).merge(node);
                }
            }
            (_, value) => *self = Node { value, origin: other.origin },
        }
    }

    fn entry(&mut self, key: &str, origin: &Origin) -> &mut Node {
        if !matches!(self.value, Value::Map(_)) {
            self.value = Value::Map(Vec::new());
        }
        let Value::Map(entries) = &mut self.value else { unreachable!("it was just made a block") };
        let index = entries.iter().position(|(name, _)| name == key).unwrap_or_else(|| {
            entries.push((key.into(), Node { value: Value::Null, origin: origin.clone() }));
            entries.len() - 1
        });
        &mut entries[index].1
    }
}

impl From<Value> for Node {
    fn from(value: Value) -> Self {
        Self { value, origin: Origin::Code }
    }
}

impl Origin {
    pub fn line(&self) -> Option<usize> {
        match self {
            Self::Line(_, line) => Some(*line),
            _ => None,
        }
    }
}

/// Displays as the prefix of an error message, such as `FILE:LINE: `.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code => Ok(()),
            Self::File(file) => write!(f, "{}: ", file.escape_debug()),
            Self::Line(file, line) => write!(f, "{}:{line}: ", file.escape_debug()),
        }
    }
}
