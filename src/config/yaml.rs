//! YAML text to a tree of settings.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::{ConfigProblem, Node, Origin, Value, reference};

const MAX_DEPTH: usize = 32;
/// Aliases of aliases grow exponentially, so the tree's size needs a bound of its own.
const MAX_TREE_BYTES: usize = 64 << 20;

/// Returns the top-level block under `key`, with its references replaced. References in other
/// blocks are left alone, as they may only resolve elsewhere. `file` names the text in errors.
pub(crate) fn yaml_block(text: &str, file: &str, key: &str) -> Result<Node, ConfigProblem> {
    let document = parse_yaml(text, file)?;
    let (block, missing) = match (document.get(key), document.get("streams").map(|it| &it.value)) {
        (None, Some(Value::List(streams))) => (
            streams.first().filter(|_| streams.len() == 1).and_then(|it| it.get(key)),
            format!(
                "there is no top-level `{key}:` block, and `streams` is not one stream with such a block"
            ),
        ),
        (block, _) => (block, format!("there is no top-level `{key}:` block")),
    };
    let block = block.filter(|block| matches!(block.value, Value::Map(_)));
    let mut block =
        block.ok_or_else(|| ConfigProblem::new(&Origin::File(file.into()), missing))?.clone();
    reference::expand_references(&mut block).into_iter().next().map_or(Ok(block), Err)
}

/// Returns the whole document with its references replaced, and a problem for each reference that
/// could not be resolved.
pub(crate) fn yaml_document(
    text: &str,
    file: &str,
) -> Result<(Node, Vec<ConfigProblem>), ConfigProblem> {
    let mut document = parse_yaml(text, file)?;
    let problems = reference::expand_references(&mut document);
    Ok((document, problems))
}

/// Returns the document as it is written, with no reference replaced.
pub(crate) fn parse_yaml(text: &str, file: &str) -> Result<Node, ConfigProblem> {
    let text = &*encoding_rs::UTF_8.decode(text.as_bytes()).0;
    let mut loader = Loader {
        parser: Parser::new_from_str(text),
        file: file.into(),
        anchors: HashMap::new(),
        size: 0,
    };
    // The parser takes a NUL for the end of the text.
    if let Some((before, _)) = text.split_once('\0') {
        let origin = Origin::Line(loader.file, before.split('\n').count());
        return Err(ConfigProblem::new(&origin, "there is a NUL byte; save the file as UTF-8"));
    }
    loader.only_document().map_err(|problem| match text.split_once(":\u{a0}") {
        // Text copied from a web page can have no-break spaces, and the parser's own message would
        // mislead.
        Some((before, _)) => {
            let origin = Origin::Line(loader.file, before.split('\n').count());
            ConfigProblem::new(
                &origin,
                "there is a no-break space after the colon; type a plain one",
            )
        }
        None => problem,
    })
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: Arc<str>,
    anchors: HashMap<usize, Node>,
    size: usize,
}

impl<'a> Loader<'a> {
    fn only_document(&mut self) -> Result<Node, ConfigProblem> {
        let mut document = Node { value: Value::Null, origin: Origin::File(self.file.clone()) };
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(document),
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
                (event, origin) => match (self.node(event, origin, 0)?, &document.value) {
                    (Node { value: Value::Null, .. }, _) => {}
                    (node, Value::Null) => document = node,
                    (node, _) => {
                        return Err(ConfigProblem::new(
                            &node.origin,
                            "only one YAML document is read",
                        ));
                    }
                },
            }
        }
    }

    fn next(&mut self) -> Result<(Event<'a>, Origin), ConfigProblem> {
        let at = |line| Origin::Line(self.file.clone(), line);
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, at(span.start.line()))),
            Some(Err(error)) => {
                let message = format!("this is not valid YAML: {}", error.info());
                Err(ConfigProblem::new(&at(error.marker().line()), message))
            }
            None => Ok((Event::StreamEnd, Origin::File(self.file.clone()))),
        }
    }

    fn node(
        &mut self,
        event: Event<'a>,
        origin: Origin,
        depth: usize,
    ) -> Result<Node, ConfigProblem> {
        let fail = |message: String| ConfigProblem::new(&origin, message);
        if depth > MAX_DEPTH {
            return Err(fail(format!("blocks are nested more than {MAX_DEPTH} deep")));
        }
        let (value, anchor) = match event {
            Event::Scalar(text, ScalarStyle::Plain, anchor, None) if is_null(&text) => {
                (Value::Null, anchor)
            }
            Event::Scalar(text, _, anchor, _) => {
                self.size += text.len();
                (Value::Text(text.into()), anchor)
            }
            Event::SequenceStart(anchor, _) => (self.list(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.map(depth + 1)?, anchor),
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor);
                let node = node.ok_or_else(|| fail("an alias refers to itself".into()))?;
                self.size = self.size.saturating_add(weigh(node, depth));
                self.check_size(&origin)?;
                (node.value.clone(), 0)
            }
            _ => return Err(fail("a value is missing".into())),
        };
        let node = Node { value, origin };
        self.size += size_of::<Node>();
        if anchor != 0 {
            self.size = self.size.saturating_add(weigh(&node, depth));
            self.anchors.insert(anchor, node.clone());
        }
        self.check_size(&node.origin)?;
        Ok(node)
    }

    fn check_size(&self, origin: &Origin) -> Result<(), ConfigProblem> {
        if self.size > MAX_TREE_BYTES {
            return Err(ConfigProblem::new(origin, "aliases make this too large or too deep"));
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Value, ConfigProblem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Value::List(items)),
                (event, origin) => items.push(self.node(event, origin, depth)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Value, ConfigProblem> {
        let (mut entries, mut inherited, mut keys) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let (key, origin) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(key, ..), origin) => (key.into_owned(), origin),
                (_, origin) => return Err(ConfigProblem::new(&origin, "a key must be plain text")),
            };
            if !keys.insert(key.clone()) {
                return Err(ConfigProblem::of_key(&origin, &key, "is set twice"));
            }
            // A setting is at the line of its key, wherever its value starts.
            let (event, _) = self.next()?;
            let node = self.node(event, origin, depth)?;
            match key.as_str() {
                "<<" => inherit(node, &mut inherited)?,
                _ => entries.push((key, node)),
            }
        }
        entries.extend(inherited.into_iter().filter(|(key, _)| keys.insert(key.clone())));
        Ok(Value::Map(entries))
    }
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

/// Gathers the entries of a merge key's block, or list of blocks.
fn inherit(node: Node, inherited: &mut Vec<(String, Node)>) -> Result<(), ConfigProblem> {
    match node.value {
        Value::Map(entries) => inherited.extend(entries),
        Value::List(blocks) => blocks.into_iter().try_for_each(|it| inherit(it, inherited))?,
        _ => return Err(ConfigProblem::of_key(&node.origin, "<<", "must be a block of settings")),
    }
    Ok(())
}

/// Returns the memory that a copy of `node` would take at `depth`. A node that is nested too deeply
/// counts as over the limit.
fn weigh(node: &Node, depth: usize) -> usize {
    let within = match &node.value {
        _ if depth > MAX_DEPTH => MAX_TREE_BYTES,
        Value::Null => 0,
        Value::Text(text) => text.len(),
        Value::List(items) => items.iter().map(|item| weigh(item, depth + 1)).sum(),
        Value::Map(entries) => {
            entries.iter().map(|(key, it)| key.len() + weigh(it, depth + 1)).sum()
        }
    };
    (size_of::<Node>() + within).min(MAX_TREE_BYTES + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        yaml_block(text, "f.yaml", "a").err().expect("an error").to_string()
    }

    fn text<'a>(node: &'a Node, path: &[&str]) -> &'a str {
        match &path.iter().fold(node, |node, key| node.get(key).unwrap()).value {
            Value::Text(text) => text,
            _ => panic!("{path:?} is not text"),
        }
    }

    #[test]
    fn scalars_keep_their_spelling_and_merge_keys_yield_to_own_keys() {
        let yaml = "---\r\nbase: &b {x: 007, y: no}\r\nown:\r\n  <<: *b\r\n  y: 'null'\r\n---\r\n";
        let tree = parse_yaml(yaml, "f").unwrap();
        assert_eq!((text(&tree, &["own", "x"]), text(&tree, &["own", "y"])), ("007", "null"));
        assert_eq!(tree.get("own").unwrap().origin.line(), Some(3));
    }

    #[test]
    fn errors_name_their_line() {
        assert_eq!(error("a: 1\nb: 2\na: 3"), "f.yaml:3: `a` is set twice");
        assert_eq!(error("a: 1\n---\nb: 2"), "f.yaml:3: only one YAML document is read");
        assert!(error("a:\u{a0}1\nb: 2").starts_with("f.yaml:1: there is a no-break space"));
        assert!(error("a: 1\nb: [2\n").contains("not valid YAML"));
        assert!(error("a: 1\n\0b: 2").starts_with("f.yaml:2: there is a NUL"));
        assert!(error("a:\n  b: ${env:KAFLETCH_UNSET}").starts_with("f.yaml:2: the environment"));
    }

    #[test]
    fn bombs_are_refused() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        let wide: String = (1..12).map(level).collect();
        assert!(error(&format!("a0: &a0 x\n{wide}")).contains("too large"));
        let deep: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
        assert!(error(&format!("a0: &a0 x\n{deep}")).contains("too deep"));
        assert!(error(&"- ".repeat(10_000)).contains("nested"));
        assert!(error("a: &a [*a]").contains("itself"));
    }
}
