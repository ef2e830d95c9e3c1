//! Keeping other people's bytes from steering a terminal.

use std::fmt::Write;

/// Control characters, and those that reorder or break the text around them.
pub fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Shows unsafe characters as `\n` or `\u{1b}`, and bytes that are not UTF-8 as `\xff`.
pub fn escape(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_unsafe(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_what_could_steer_a_terminal_is_escaped() {
        let escaped = super::escape(b"\x1b[2J\n\xc2\x9b\xe2\x80\xae\xff \"caf\xc3\xa9\"");
        assert_eq!(escaped, r#"\u{1b}[2J\n\u{9b}\u{202e}\xff "café""#);
    }
}
