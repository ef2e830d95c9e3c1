//! Reading small files as editors save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Far above any config or certificate bundle. A wrong path such as `/dev/zero` ends here.
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(bytes)
}

/// Reads UTF-8, or the UTF-16 that Windows tools write, and drops a byte order mark.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    decode_text(&read_bytes(path)?).map_err(io::Error::other)
}

pub(crate) fn decode_text(bytes: &[u8]) -> Result<String, String> {
    match bytes {
        [0xff, 0xfe, rest @ ..] => decode_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => decode_utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => match str::from_utf8(rest) {
            Ok(text) => Ok(text.into()),
            Err(error) => {
                let line = rest[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                Err(format!("line {line} is not UTF-8; save the file as UTF-8"))
            }
        },
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
    text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "it is not valid UTF-16".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_choose_the_encoding() {
        assert_eq!(decode_text(b"\xef\xbb\xbfa: \xc3\xa9").unwrap(), "a: é");
        assert_eq!(decode_text(b"\xff\xfea\0\xe9\0").unwrap(), "aé");
        assert_eq!(decode_text(b"\xfe\xff\0a\0\xe9").unwrap(), "aé");
        assert!(decode_text(b"\xff\xfea").is_err());
        assert!(decode_text(b"a: 1\nb: \xe9").unwrap_err().starts_with("line 2 "));
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = read_bytes(Path::new("/dev/zero")).unwrap_err();
        assert_eq!(error.to_string(), "it is larger than 16 MiB");
    }
}
