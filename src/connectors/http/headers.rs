//! A record's headers as a JSON object.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, mem};

use super::envelope::write_member;
use crate::batch::Raw;
use crate::config::FromNode;

/// What the bytes of header values are. Labels mean what they do in Java, where two differ from the
/// web's: ISO-8859-1 is not Windows-1252, and UTF-16 is big-endian without a byte order mark.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HeaderValues {
    Base64,
    Latin1,
    Utf16,
    Text(&'static Encoding),
}

impl HeaderValues {
    /// What is invalid becomes U+FFFD.
    fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Base64 => STANDARD.encode(bytes).into(),
            Self::Latin1 => mem::decode_latin1(bytes),
            Self::Utf16 => UTF_16BE.decode(bytes).0,
            Self::Text(encoding) => encoding.decode_without_bom_handling(bytes).0,
        }
    }
}

impl Default for HeaderValues {
    fn default() -> Self {
        Self::Text(UTF_8)
    }
}

impl FromNode for HeaderValues {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().replace('_', "-").as_str() {
            "iso-8859-1" | "iso8859-1" | "iso88591" | "latin1" | "latin-1" | "l1" => {
                Ok(Self::Latin1)
            }
            "utf-16" | "utf16" => Ok(Self::Utf16),
            label => Encoding::for_label_no_replacement(label.as_bytes())
                .map(Self::Text)
                .ok_or(format!("must be a charset such as UTF-8 or ISO-8859-1, not {text:?}")),
        }
    }
}

/// A name that is taken gets the next free suffix, from `_2`.
pub fn write_headers(raw: &Raw, row: usize, values: HeaderValues, json: &mut Vec<u8>) {
    let (mut taken, mut counts) = (HashSet::new(), HashMap::new());
    json.extend(br#","headers":{"#);
    for (index, (key, value)) in raw.headers(row).enumerate() {
        let key = String::from_utf8_lossy(key);
        let (mut name, count) = (key.clone(), counts.entry(key.clone()).or_insert(1));
        while !taken.insert(name.clone()) {
            *count += 1;
            name = format!("{key}_{count}").into();
        }
        write_member(if index == 0 { "" } else { "," }, Some(&name), json);
        write_member(":", value.map(|it| values.decode(it)).as_deref(), json);
    }
    json.push(b'}');
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_mean_what_they_do_in_java() {
        for (label, bytes, text) in [
            ("utf8", &b"\xef\xbb\xbf\xc3\xa9\xff"[..], "\u{feff}é\u{fffd}"),
            ("ISO_8859_1", b"\x80\xe9", "\u{80}é"),
            ("Cp1252", b"\x80", "€"),
            ("UTF-16", b"\0a", "a"),
            ("UTF-16", b"\xff\xfea\0", "a"),
            ("UTF_16LE", b"a\0", "a"),
            ("Shift_JIS", b"\x82\xa0", "あ"),
        ] {
            assert_eq!(HeaderValues::from_text(label).unwrap().decode(bytes), text, "{label}");
        }
        assert!(HeaderValues::from_text("klingon").is_err());
    }
}
