//! From `.proto` text or serialized descriptors to one message type.

use std::collections::HashMap;
use std::error::Error as _;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost_reflect::prost::Message;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorSet};
use prost_reflect::{Cardinality, Kind, MessageDescriptor};
use protox::Compiler;
use protox::file::{File, FileResolver, GoogleFileResolver};

use super::known;
use crate::config::{decode_text, read_bytes, read_text};
use crate::format::schema::{Document, Import, MAX_IMPORTS};
use crate::format::value_error::MAX_DEPTH;

/// The name under which the main file is compiled, and which errors show.
pub const MAIN: &str = "schema.proto";

#[derive(Clone)]
pub struct Schema {
    pub(super) message: MessageDescriptor,
    /// The unit of decoded timestamps and durations, in nanoseconds.
    pub(super) tick: i64,
    path: Vec<usize>,
}

impl Schema {
    /// Compiles the document, and selects the message with this `name`, or else the one at `path`,
    /// or else the first. An error message continues a sentence that starts with "the schema".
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
        if let Some(entry) = pool.all_messages().find(|it| it.is_map_entry() && !is_sound_entry(it))
        {
            return Err(format!(
                "has the map entry {}, which is not just a key and a value",
                entry.full_name()
            ));
        }
        // Message indexes count the messages that the source declares, and a `map<>` field declares
        // no entry message.
        let counts_entries = document.text.contains("map_entry") || !document.text.contains('{');
        let children = |outer: Option<&MessageDescriptor>| {
            let all: Vec<_> =
                outer.map_or_else(|| file.messages().collect(), |it| it.child_messages().collect());
            all.into_iter().filter(move |it| counts_entries || !it.is_map_entry())
        };
        let message = match name {
            Some(name) => {
                let found = pool.get_message_by_name(name).or_else(|| {
                    pool.get_message_by_name(&format!("{}.{name}", file.package_name()))
                });
                found.ok_or_else(|| format!("has no message {name:?}"))?
            }
            None => {
                let path = if path.is_empty() { &[0] } else { path };
                let found = path
                    .iter()
                    .try_fold(None, |outer, index| children(outer.as_ref()).nth(*index).map(Some));
                found
                    .flatten()
                    .filter(|it| !it.is_map_entry())
                    .ok_or_else(|| format!("has no message at the indexes {path:?}"))?
            }
        };
        let lineage = Vec::from_iter(std::iter::successors(
            Some(message.clone()),
            MessageDescriptor::parent_message,
        ));
        let indexes = lineage
            .iter()
            .rev()
            .map(|inner| children(inner.parent_message().as_ref()).position(|it| it == *inner));
        Ok(Self { path: indexes.collect::<Option<_>>().unwrap_or_default(), message, tick })
    }

    pub fn name(&self) -> &str {
        self.message.full_name()
    }

    /// The message indexes. Empty if the message is in an import, which a label cannot point to.
    pub fn path(&self) -> Vec<usize> {
        self.path.clone()
    }
}

/// Whether a map entry is just a valid key and a value, which the Protobuf libraries assume.
fn is_sound_entry(entry: &MessageDescriptor) -> bool {
    let is_key = |kind| {
        !matches!(kind, Kind::Message(_) | Kind::Enum(_) | Kind::Bytes | Kind::Float | Kind::Double)
    };
    let is_single = |number| {
        entry.get_field(number).is_some_and(|it| it.cardinality() != Cardinality::Repeated)
    };
    entry.fields().len() == 2
        && is_single(1)
        && is_single(2)
        && entry.get_field(1).is_some_and(|it| is_key(it.kind()))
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
            Some(text) => parse(name, &text).map(with_distinct_json_names),
            None => GoogleFileResolver::new().open_file(name),
        }
    }
}

/// protoc only warns if `shop_no` and `shopNo` are fields of one proto2 message, but prost-reflect
/// refuses it. Such fields then go by their own names in JSON.
fn with_distinct_json_names(file: File) -> File {
    fn rename(message: &mut DescriptorProto) -> bool {
        let folded = |name: &str| name.replace('_', "").to_lowercase();
        let mut counts = HashMap::<_, usize>::new();
        message.field.iter().for_each(|it| *counts.entry(folded(it.name())).or_default() += 1);
        let mut has_renamed = false;
        for field in message.field.iter_mut().filter(|it| counts[&folded(it.name())] > 1) {
            (field.json_name, has_renamed) = (field.name.clone(), true);
        }
        message.nested_type.iter_mut().for_each(|inner| has_renamed |= rename(inner));
        has_renamed
    }
    let (mut descriptor, mut has_renamed) = (file.file_descriptor_proto().clone(), false);
    descriptor.message_type.iter_mut().for_each(|message| has_renamed |= rename(message));
    match has_renamed && descriptor.syntax() != "proto3" {
        true => File::from_file_descriptor_proto(descriptor),
        false => file,
    }
}

/// Parses `.proto` source or a descriptor in base64. Some serializers register the latter, and some
/// registries return it unchanged.
fn parse(name: &str, text: &str) -> Result<File, protox::Error> {
    if let Ok(bytes) = STANDARD.decode(text.trim()) {
        let mut file = File::decode_file_descriptor_proto(&bytes[..])
            .map_err(protox::Error::new)?
            .file_descriptor_proto()
            .clone();
        if !["", "proto2", "proto3"].contains(&file.syntax()) {
            return Err(protox::Error::new(format!("{name:?} is neither proto2 nor proto3")));
        }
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

/// Measures how deeply the source is nested, because the parser recurses without a limit.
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

/// Formats the error with `Debug`, which includes the file and the line.
fn explain(error: &protox::Error) -> String {
    let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    format!("{error:?}{cause}")
}

/// Reads a descriptor set, whose last file is the main one, or a `.proto` file with its imports.
/// Imports are searched for in the file's folder and in each folder above it.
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

/// Adds each import to `imports`, after the files that it imports itself. Returns the names that
/// `text` imports directly.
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
