//! Detecting that one id names two schemas. Each context of a registry numbers its schemas
//! separately, while a decoder identifies a schema by its id alone.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::framing::SchemaId;
use super::registry::RegisteredSchema;
use crate::error::{Error, Result};

#[derive(Default)]
pub struct Contexts {
    /// For each id that exists, the hash of its schema and the subjects under which it was found.
    known: HashMap<SchemaId, (u64, Vec<String>)>,
}

impl Contexts {
    pub fn has(&self, id: SchemaId, subject: &str) -> bool {
        self.known.get(&id).is_some_and(|(_, subjects)| subjects.iter().any(|it| it == subject))
    }

    /// Records what the id names under this subject. Fails if it names another schema under another
    /// subject.
    pub fn note(
        &mut self,
        id: SchemaId,
        subject: &str,
        entry: Option<&RegisteredSchema>,
    ) -> Result<()> {
        let hash = entry.map(hash_of);
        if let Some(hash) = hash {
            self.known.entry(id).or_insert((hash, Vec::new()));
        }
        match self.known.get_mut(&id) {
            Some((known, subjects)) if Some(*known) != hash && subjects[0] != subject => {
                Err(Error::Registry {
                    action: format!("use schema {id} of subject {subject:?}"),
                    cause: format!(
                        "subject {:?} has another schema under that id; read topics of different schema contexts with separate inputs",
                        subjects[0]
                    ),
                })
            }
            Some((_, subjects)) if subjects.iter().all(|it| it != subject) => {
                subjects.push(subject.into());
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

fn hash_of(RegisteredSchema { document, .. }: &RegisteredSchema) -> u64 {
    let mut hasher = DefaultHasher::new();
    document.text.hash(&mut hasher);
    document.imports.iter().for_each(|it| it.text.hash(&mut hasher));
    hasher.finish()
}
