//! How far each source has come.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Change, Fold, Store};
use crate::error::Result;
use crate::runtime::{Fields, Offset, OffsetFile, run_blocking};

pub struct OffsetStore {
    pub store: Store<Offsets>,
    file: Option<Arc<Mutex<OffsetFile>>>,
}

/// The stored offsets, keyed by connector name and by the identity of the source partition.
#[derive(Clone, Default)]
pub struct Offsets(BTreeMap<(String, String), Stored>);

#[derive(Clone)]
struct Stored {
    /// The record key exactly as it was written. Java's worker finds an offset by these bytes.
    key: String,
    partition: Fields,
    offset: Fields,
}

impl OffsetStore {
    pub fn in_topic(store: Store<Offsets>) -> Self {
        Self { store, file: None }
    }

    pub async fn in_file(path: &Path) -> Result<Self> {
        let (file, offsets) = OffsetFile::open(path, "offset.storage.file.filename")?;
        let this = Self { store: Store::in_memory(), file: Some(Arc::new(file.into())) };
        let changes = offsets
            .iter()
            .map(|(connector, partition, offset)| this.change(connector, partition, Some(offset)));
        this.store.write(&Vec::from_iter(changes)).await?;
        Ok(this)
    }

    pub fn get(&self, connector: &str, partition: &Fields) -> Option<Fields> {
        self.store
            .read()
            .0
            .get(&(connector.into(), partition.identity()))
            .map(|it| it.offset.clone())
    }

    /// Each partition with its offset.
    pub fn all_of(&self, connector: &str) -> Vec<(Fields, Fields)> {
        let offsets = self.store.read();
        let own = offsets
            .0
            .range((connector.to_owned(), String::new())..)
            .take_while(|(key, _)| key.0 == connector);
        own.map(|(_, it)| (it.partition.clone(), it.offset.clone())).collect()
    }

    /// Stores offsets, and returns once they are durable. An offset of `None` deletes the
    /// partition's entry.
    pub async fn put(&self, connector: &str, offsets: &[Offset]) -> Result<()> {
        let changes = self.changes(connector, offsets);
        let Some(file) = self.file.clone().filter(|_| !changes.is_empty()) else {
            return self.store.write(&changes).await;
        };
        // The blocking task owns the lock and does the update, so that a cancelled call cannot undo
        // a later one.
        let (file, state) = (file.lock_owned().await, self.store.state.clone());
        run_blocking(move || {
            let mut next = state.borrow().clone();
            changes.iter().for_each(|(key, value)| _ = next.apply(key, value.as_ref(), 0));
            file.save(
                next.0
                    .iter()
                    .map(|((connector, _), it)| (connector.as_str(), &it.partition, &it.offset)),
            )?;
            state.send_replace(next);
            Ok(())
        })
        .await
    }

    pub fn changes(&self, connector: &str, offsets: &[Offset]) -> Vec<Change> {
        offsets
            .iter()
            .map(|(partition, offset)| self.change(connector, partition, offset.as_ref()))
            .collect()
    }

    fn change(&self, connector: &str, partition: &Fields, offset: Option<&Fields>) -> Change {
        let known = self
            .store
            .read()
            .0
            .get(&(connector.into(), partition.identity()))
            .map(|it| it.key.clone());
        (
            known.unwrap_or_else(|| as_jackson_writes(&json!([connector, partition.to_json()]))),
            offset.map(Fields::to_json),
        )
    }
}

impl Fold for Offsets {
    fn apply(&mut self, key: &str, value: Option<&Value>, _: i64) -> Option<()> {
        let (connector, partition): (String, Value) = serde_json::from_str(key).ok()?;
        let partition = Fields::from_json(&partition)?;
        let name = (connector, partition.identity());
        _ = match value {
            Some(value) => self.0.insert(
                name,
                Stored { key: key.into(), partition, offset: Fields::from_json(value)? },
            ),
            None => self.0.remove(&name),
        };
        Some(())
    }
}

/// Serializes JSON as Jackson does: with uppercase hex digits in escapes, and with characters
/// beyond 16 bits escaped.
fn as_jackson_writes(value: &Value) -> String {
    let (text, mut written) = (value.to_string(), String::new());
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some('u') => {
                    written +=
                        &format!("\\u{}", String::from_iter(chars.by_ref().take(4)).to_uppercase())
                }
                escaped => written.extend([c].into_iter().chain(escaped)),
            },
            '\u{10000}'.. => c
                .encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| written += &format!("\\u{unit:04X}")),
            _ => written.push(c),
        }
    }
    written
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn keys_are_written_as_java_does_and_found_whatever_the_order_of_their_fields() {
        let offsets = OffsetStore::in_topic(Store::in_memory());
        let partition = Fields::new().with_text("b", "é🦀\x1f\\uab\n").with_integer("a", 1);
        assert_eq!(
            offsets.change("c", &partition, None).0,
            r#"["c",{"b":"é\uD83E\uDD80\u001F\\uab\n","a":1}]"#
        );

        let javas = r#"["c",{"a":1,"b":"é\uD83E\uDD80\u001F\\uab\n"}]"#;
        offsets.store.write(&[(javas.into(), Some(json!({"position": 7})))]).await.unwrap();
        assert_eq!(offsets.get("c", &partition).unwrap().integer("position"), Some(7));
        assert_eq!(offsets.change("c", &partition, None).0, javas);
    }
}
