//! Reading typed settings from a tree, and collecting all that is wrong with them.

use std::fmt::Display;
use std::ops::RangeInclusive;

use std::time::Duration;

use super::{ConfigError, ConfigProblem, FromNode, Node, Origin, Value};

static EMPTY: Node = Node { value: Value::Null, origin: Origin::Code };

/// One block of settings. A getter that meets a bad value notes the problem and gives `None` or
/// the default, so that one pass finds every problem.
pub(crate) struct Section<'a> {
    node: &'a Node,
    /// The dotted path of this block, with a final dot unless it is the root.
    prefix: String,
    known: Vec<String>,
    /// Keys that are not settings, but that get a specific error message.
    refused: Vec<&'static str>,
    allows_all: bool,
    problems: Vec<ConfigProblem>,
}

impl<'a> Section<'a> {
    /// Runs `read` on `node`. Keys that it does not ask for are errors.
    pub fn read<T>(node: &'a Node, read: impl FnOnce(&mut Self) -> T) -> Result<T, ConfigError> {
        let (value, mut problems) = Self::visit(node, String::new(), read);
        problems.sort_by_key(ConfigProblem::line);
        if problems.is_empty() { Ok(value) } else { Err(ConfigError { problems }) }
    }

    /// Like [`Self::read`], but gives the value along with its problems.
    pub fn read_all<T>(
        node: &'a Node,
        read: impl FnOnce(&mut Self) -> T,
    ) -> (T, Vec<ConfigProblem>) {
        Self::visit(node, String::new(), read)
    }

    /// Runs `read` on each block of the list under `key`, with its index.
    pub fn list<T>(&mut self, key: &str, mut read: impl FnMut(&mut Self, usize) -> T) -> Vec<T> {
        self.known.push(key.into());
        let is_block = |item: &Node| matches!(item.value, Value::Map(_));
        let items = match self.node.get(key).map(|node| &node.value) {
            Some(Value::List(items)) if !items.is_empty() && items.iter().all(is_block) => items,
            _ => {
                self.reject(key, "must be a list of one or more blocks, each after a `-`");
                return Vec::new();
            }
        };
        let read_item = |(index, item)| {
            let (value, problems) =
                Self::visit(item, format!("{}{key}[{index}].", self.prefix), |it| read(it, index));
            self.problems.extend(problems);
            value
        };
        items.iter().enumerate().map(read_item).collect()
    }

    /// Whether there is anything under `key` but an empty list.
    pub fn has_items(&self, key: &str) -> bool {
        self.node.get(key).is_some_and(|node| {
            !node.is_blank() && !matches!(&node.value, Value::List(items) if items.is_empty())
        })
    }

    /// Returns the keys that were not read. The caller must then validate them.
    pub fn take_unread(&mut self) -> Vec<&'a str> {
        self.allows_all = true;
        let keys = self.node.entries().iter().map(|(key, _)| key.as_str());
        keys.filter(|key| !self.knows(key)).collect()
    }

    /// Accepts every key. Use this when the block's kind, and so its set of valid keys, is unknown.
    pub fn allow_all(&mut self) {
        self.allows_all = true;
    }

    /// Runs `read` on the block under `key`. A key with nothing under it is an empty block.
    pub fn block<T>(&mut self, key: &str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.known.push(key.into());
        self.node.get(key).is_some().then(|| self.block_or_empty(key, read))
    }

    /// Runs `read` on the block under `key`, or on an empty one.
    pub fn block_or_empty<T>(&mut self, key: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        self.known.push(key.into());
        let node = self.node.get(key).unwrap_or(&EMPTY);
        if !node.is_blank() && !matches!(node.value, Value::Map(_)) {
            self.reject(key, "must be a block of settings");
        }
        let (value, problems) = Self::visit(node, format!("{}{key}.", self.prefix), read);
        self.problems.extend(problems);
        value
    }

    /// Marks keys as valid even if they are never read.
    pub fn allow(&mut self, keys: &[&str]) {
        self.known.extend(keys.iter().map(|key| key.to_string()));
    }

    /// Marks the keys that `read` asks for as known. Their values are not looked at.
    pub fn allow_keys_of<T>(&mut self, read: impl FnOnce(&mut Self) -> T) {
        let mut empty = Self::new(&EMPTY, String::new());
        read(&mut empty);
        self.known.extend(empty.known);
        self.refused.extend(empty.refused);
    }

    pub fn has(&self, key: &str) -> bool {
        self.node.get(key).is_some_and(|node| !matches!(node.value, Value::Null))
    }

    pub fn has_block(&self, key: &str) -> bool {
        self.node.get(key).is_some_and(|node| matches!(node.value, Value::Map(_)))
    }

    /// Accepts a `type` only if it is this one, and the `name` that ArkFlow gives to components.
    pub fn expect_type(&mut self, expected: &str) {
        if let Some(kind) =
            self.get::<String>("type").filter(|it| !it.eq_ignore_ascii_case(expected))
        {
            self.reject("type", format_args!("must be {expected}, not {kind:?}"));
        }
        self.get::<String>("name");
    }

    /// Rejects these ArkFlow keys. Each comes with advice on what to use instead.
    pub fn refuse_arkflows(&mut self, keys: &[(&'static str, &str)]) {
        for (key, advice) in keys {
            if self.has(key) && !self.refused.contains(key) {
                self.reject(
                    key,
                    format_args!(
                        "is a setting of ArkFlow that kafletch does not support; {advice}"
                    ),
                );
            }
            self.refused.push(key);
        }
    }

    pub fn has_problems(&self) -> bool {
        !self.problems.is_empty()
    }

    pub fn get<T: FromNode>(&mut self, key: &str) -> Option<T> {
        self.known.push(key.into());
        let node = self.node.get(key).filter(|_| self.has(key))?;
        T::from_node(node).map_err(|message| self.reject(key, message)).ok()
    }

    pub fn require<T: FromNode>(&mut self, key: &str) -> Option<T> {
        if !self.has(key) {
            self.reject(key, "is required");
        }
        self.get(key)
    }

    pub fn number(&mut self, key: &str, default: i64, range: RangeInclusive<i64>) -> i64 {
        #[cfg(test)]
        super::asked::note(key, Some(default));
        match self.get(key) {
            Some(number) if range.contains(&number) => return number,
            Some(number) => {
                let (least, most) = range.into_inner();
                self.reject(key, format_args!("must be from {least} to {most}, not {number}"));
            }
            None => {}
        }
        default
    }

    /// Reads a duration in milliseconds that fits the protocol's 32-bit fields.
    pub fn millis(&mut self, key: &str, default: i64, least: i64) -> Duration {
        Duration::from_millis(self.number(key, default, least..=i32::MAX.into()) as u64)
    }

    /// Notes a problem. `message` continues a sentence that starts with the key.
    pub fn reject(&mut self, key: &str, message: impl Display) {
        let nested = || key.split('.').fold(self.node, |node, step| node.get(step).unwrap_or(node));
        let origin = &self.node.get(key).unwrap_or_else(nested).origin;
        self.problems.push(ConfigProblem::of_key(
            origin,
            &format!("{}{key}", self.prefix),
            message,
        ));
    }

    /// Notes a problem of this block as a whole.
    pub fn reject_block(&mut self, message: impl Display) {
        self.problems.push(ConfigProblem::of_key(
            &self.node.origin,
            self.prefix.trim_end_matches('.'),
            message,
        ));
    }

    fn new(node: &'a Node, prefix: String) -> Self {
        let (known, refused, problems) = Default::default();
        Self { node, prefix, known, refused, allows_all: false, problems }
    }

    fn knows(&self, key: &str) -> bool {
        self.known.iter().any(|known| known == key)
    }

    fn visit<T>(
        node: &'a Node,
        prefix: String,
        read: impl FnOnce(&mut Self) -> T,
    ) -> (T, Vec<ConfigProblem>) {
        let mut section = Self::new(node, prefix);
        let value = read(&mut section);
        #[cfg(test)]
        section.known.iter().for_each(|key| super::asked::note(key, None));
        for (key, node) in node.entries() {
            if section.allows_all || section.knows(key) || section.refused.contains(&key.as_str()) {
                continue;
            }
            let is_word =
                key.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.-".contains(&byte));
            if (section.prefix.contains("security.") || section.knows("password"))
                && (node.is_blank() || !is_word)
            {
                // A comma or a missing space can turn a part of a password into a key.
                let message = "has something that is not a setting; quote values, and put a \
                               space after each colon";
                section.problems.push(ConfigProblem::of_key(
                    &node.origin,
                    section.prefix.trim_end_matches('.'),
                    message,
                ));
            } else {
                let message = match nearest(&spelled_out(key, node), &section.known) {
                    Some(nearest) => format!("is not a setting; the nearest is `{nearest}`"),
                    None => "is not a setting".into(),
                };
                let key = format!("{}{}", section.prefix, spelled_out(key, node));
                section.problems.push(ConfigProblem::of_key(&node.origin, &key, message));
            }
        }
        (value, section.problems)
    }
}

/// Undoes the nesting of a dotted key such as `session.timeout.ms`, which other clients use.
fn spelled_out(key: &str, node: &Node) -> String {
    match node.entries() {
        [(inner, child)] if node.origin.line().is_none() => {
            format!("{key}.{}", spelled_out(inner, child))
        }
        _ => key.into(),
    }
}

fn nearest<'a>(key: &str, known: &'a [String]) -> Option<&'a str> {
    let key: String = key.to_lowercase().replace(['.', '-'], "_").chars().take(100).collect();
    let likeness =
        |name: &str| strsim::jaro_winkler(&key, name) + strsim::sorensen_dice(&key, name);
    known.iter().map(String::as_str).max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
