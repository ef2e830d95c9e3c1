//! From `.proto` text or serialized descriptors to one message type.

use std::error::Error as _;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::MessageDescriptor;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::known;
use crate::config::{decode_text, read_bytes, read_text};
use crate::format::flaw::MAX_DEPTH;
use crate::format::schema::{Document, Import, MAX_IMPORTS};

const MAIN: &str = "schema.proto";

#[derive(Clone)]
pub struct Schema {
    pub(super) message: MessageDescriptor,
    /// That of its timestamps and durations.
    pub(super) tick: i64,
}

impl Schema {
    /// Takes the message of this name, or else at this path, or else the first. An error continues a
    /// sentence that starts with "the schema".
    pub fn compile(
        document: &Document,
        name: Option<&str>,
        path: &[usize],
        tick: i64,
    ) -> Result<Self, String> {
        let mut compiler = Compiler::with_file_resolver(Files(document.clone()));
        compiler
            .open_file(MAIN)
            .map_err(|error| format!("does not compile: {}", explain(&error)))?;
        let pool = compiler.descriptor_pool();
        let file = pool.get_file_by_name(MAIN).expect("it was just compiled");
        let message = match (name, path) {
            (Some(name), _) => {
                let found = pool.get_message_by_name(name).or_else(|| {
                    pool.get_message_by_name(&format!("{}.{name}", file.package_name()))
                });
                found.ok_or_else(|| format!("has no message {name:?}"))?
            }
            (None, []) => file.messages().next().ok_or("has no message")?,
            (None, [first, rest @ ..]) => {
                let nested =
                    |outer: MessageDescriptor, index: &usize| outer.child_messages().nth(*index);
                let found = file
                    .messages()
                    .nth(*first)
                    .and_then(|outer| rest.iter().try_fold(outer, nested));
                found
                    .filter(|it| !it.is_map_entry())
                    .ok_or_else(|| format!("has no message at the indexes {path:?}"))?
            }
        };
        Ok(Self { message, tick })
    }

    /// Empty if the message is in an import, where no label can point.
    pub fn path(&self) -> Vec<usize> {
        let indexes = self.message.path().iter().skip(1).step_by(2).map(|index| *index as usize);
        indexes.filter(|_| self.message.parent_file().name() == MAIN).collect()
    }
}

struct Files(Document);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let imported =
            || self.0.imports.iter().find(|it| it.name == name).map(|it| it.text.clone());
        match (name == MAIN)
            .then(|| self.0.text.clone())
            .or_else(imported)
            .or_else(|| known::source(name))
        {
            Some(text) => parse(name, &text),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// Some serializers register a descriptor in base64, and some registries hand it on like that.
fn parse(name: &str, text: &str) -> Result<File, protox::Error> {
    if let Ok(bytes) = STANDARD.decode(text.trim()) {
        let mut file = File::decode_file_descriptor_proto(&bytes[..])
            .map_err(protox::Error::new)?
            .file_descriptor_proto()
            .clone();
        file.name = Some(name.into());
        return Ok(File::from_file_descriptor_proto(file));
    }
    if nesting(text) > MAX_DEPTH / 2 {
        return Err(protox::Error::new(format!(
            "{name:?} is nested more than {} deep",
            MAX_DEPTH / 2
        )));
    }
    File::from_source(name, text)
}

/// The parser recurses without a limit.
fn nesting(mut text: &str) -> usize {
    let (mut depth, mut deepest) = (0usize, 0);
    while let Some(at) = text.find(['{', '}', '<', '>', '"', '\'', '/']) {
        let (mark, rest) = text[at..].split_at(1);
        text = match mark {
            "/" if rest.starts_with('/') => rest.split_once('\n').unwrap_or_default().1,
            "/" if rest.starts_with('*') => rest[1..].split_once("*/").unwrap_or_default().1,
            "\"" | "'" => {
                let mut is_escaped = false;
                let is_end = |c: char| {
                    !std::mem::replace(&mut is_escaped, false) && {
                        is_escaped = c == '\\';
                        c == '\n' || mark.starts_with(c)
                    }
                };
                rest.split_once(is_end).unwrap_or_default().1
            }
            _ => rest,
        };
        depth = match mark {
            "{" | "<" => depth + 1,
            "}" | ">" => depth.saturating_sub(1),
            _ => depth,
        };
        deepest = deepest.max(depth);
    }
    deepest
}

/// `Debug` has the file and the line.
fn explain(error: &protox::Error) -> String {
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    format!("{error:?}{cause}")
}

/// Reads a descriptor set, whose last file counts, or a `.proto` file with its imports. Those are
/// looked for from its folder and each one above.
pub fn read_document(path: &Path) -> Result<Document, String> {
    let bytes =
        read_bytes(path).map_err(|error| format!("cannot be read from {path:?}: {error}"))?;
    if let Ok(FileDescriptorSet { file: files }) = FileDescriptorSet::decode(&bytes[..])
        && let Some((main, others)) = files.split_last()
    {
        let encode = |file: &prost_reflect::prost_types::FileDescriptorProto| {
            STANDARD.encode(file.encode_to_vec())
        };
        let others = others.iter().filter(|it| !it.name().starts_with("google/protobuf/"));
        let imports = others.map(|it| Import {
            name: it.name().into(),
            text: encode(it),
            uses: it.dependency.clone(),
        });
        return Ok(Document {
            text: encode(main),
            uses: main.dependency.clone(),
            imports: imports.collect(),
        });
    }
    let text =
        decode_text(&bytes).map_err(|why| format!("{path:?} is no descriptor set, and {why}"))?;
    let (path, mut imports) = (std::path::absolute(path).unwrap_or(path.into()), Vec::new());
    let uses =
        gather_imports(&path.to_string_lossy(), &text, &path, &mut Vec::new(), &mut imports)?;
    Ok(Document { text, uses, imports })
}

/// Adds each import after its own, and gives the names that `text` imports.
fn gather_imports(
    name: &str,
    text: &str,
    near: &Path,
    seen: &mut Vec<String>,
    imports: &mut Vec<Import>,
) -> Result<Vec<String>, String> {
    let file =
        parse(name, text).map_err(|error| format!("does not compile: {}", explain(&error)))?;
    let uses = file.file_descriptor_proto().dependency.clone();
    for name in uses.iter().filter(|name| !name.starts_with("google/protobuf/")) {
        let found = near.ancestors().skip(1).find_map(|folder| read_text(&folder.join(name)).ok());
        if let Some(text) = found.filter(|_| !seen.contains(name) && seen.len() < MAX_IMPORTS) {
            seen.push(name.clone());
            let uses = gather_imports(name, &text, near, seen, imports)?;
            imports.push(Import { name: name.clone(), text, uses });
        }
    }
    Ok(uses)
}
