//! How the bytes of a header's value become text.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, mem};

use crate::config::FromNode;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Charset {
    Base64,
    /// The web's labels take this for Windows-1252, but producers mean what they say.
    Latin1,
    /// Big-endian unless it has a byte order mark, as in Java.
    Utf16,
    Other(&'static Encoding),
}

impl Charset {
    /// What is invalid becomes U+FFFD.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        match self {
            Self::Base64 => STANDARD.encode(bytes).into(),
            Self::Latin1 => mem::decode_latin1(bytes),
            Self::Utf16 => UTF_16BE.decode(bytes).0,
            Self::Other(encoding) => encoding.decode_without_bom_handling(bytes).0,
        }
    }
}

impl Default for Charset {
    fn default() -> Self {
        Self::Other(UTF_8)
    }
}

impl FromNode for Charset {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.trim().to_lowercase().replace(['-', '_'], "").as_str() {
            "iso88591" | "latin1" | "l1" => Ok(Self::Latin1),
            "utf16" => Ok(Self::Utf16),
            _ => [text.into(), text.replace('_', "-")]
                .iter()
                .find_map(|label: &String| Encoding::for_label_no_replacement(label.as_bytes()))
                .map(Self::Other)
                .ok_or(format!("must be a charset such as UTF-8 or ISO-8859-1, not {text:?}")),
        }
    }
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
            assert_eq!(Charset::from_text(label).unwrap().decode(bytes), text, "{label}");
        }
        assert!(Charset::from_text("klingon").is_err());
    }
}
