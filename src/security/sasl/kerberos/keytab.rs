//! The keytab file format, version 2.

use bytes::Buf;

use super::key::{Key, Principal};
use crate::security::der::sized;

const MAGIC: &[u8] = &[5, 2];

/// Gives the principal's AES keys, the newest first. An error message is worded to follow the name
/// of the `keytab` setting.
pub fn keys_of(principal: &Principal, bytes: &[u8]) -> Result<Vec<Key>, String> {
    let mut entries = entries(bytes).ok_or("is not a keytab")?;
    let mut names: Vec<_> = entries.iter().map(|entry| entry.principal.to_string()).collect();
    entries.retain(|entry| entry.principal == *principal);
    if entries.is_empty() {
        names.dedup();
        return Err(format!(
            "has no key of {principal}, only of [{}]",
            names[..names.len().min(5)].join(", ")
        ));
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.version));
    let keys: Vec<_> = entries.into_iter().filter_map(|entry| entry.key).collect();
    if keys.is_empty() {
        return Err(format!("has no AES key of {principal}; RC4 and DES are not supported"));
    }
    Ok(keys)
}

struct KeytabEntry {
    principal: Principal,
    version: u32,
    key: Option<Key>,
}

fn entries(bytes: &[u8]) -> Option<Vec<KeytabEntry>> {
    let (mut rest, mut entries) = (bytes.strip_prefix(MAGIC)?, Vec::new());
    while let Some(size) = rest.try_get_i32().ok().filter(|size| *size != 0) {
        let record = rest.split_off(..size.unsigned_abs() as usize)?;
        // A negative size marks the hole that a deleted entry left.
        if size > 0 {
            entries.push(entry(record)?);
        }
    }
    Some(entries)
}

fn entry(mut record: &[u8]) -> Option<KeytabEntry> {
    let rest = &mut record;
    let text =
        |rest: &mut &[u8]| sized(rest, 2).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let (count, realm) = (rest.try_get_u16().ok()?, text(rest)?);
    let parts = (0..count).map(|_| text(rest)).collect::<Option<_>>()?;
    let (_name_type_and_time, short_version) = (rest.try_get_u64().ok()?, rest.try_get_u8().ok()?);
    let key = Key::new(rest.try_get_u16().ok()?.into(), sized(rest, 2)?);
    let version =
        rest.try_get_u32().ok().filter(|version| *version != 0).unwrap_or(short_version.into());
    Some(KeytabEntry { principal: Principal { parts, realm }, version, key })
}
