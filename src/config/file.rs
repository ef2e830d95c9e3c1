//! Reading small files as editors save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

/// This is far above any config or certificate bundle. It stops the read of a wrong path such as
/// `/dev/zero`.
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

/// Decodes UTF-8, or whatever a byte order mark announces, and drops that mark.
pub(crate) fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, has_errors) = UTF_8.decode(bytes);
    if has_errors {
        let line = text.split('\n').take_while(|it| !it.contains('\u{fffd}')).count() + 1;
        return Err(format!("line {line} is not {}; save the file as UTF-8", encoding.name()));
    }
    Ok(text.into())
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
